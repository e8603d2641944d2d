//! Watches the room on the disk: keeps the reserve whole, and tells when writes are refused.

use std::time::Duration;

use stoa_shard::headroom_bytes;

use crate::engine::Engine;
use crate::shard_thread::handle::ShardHandle;

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// How much room a server's disk has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DiskRoom {
    Enough,
    /// Rows are refused, and everything else goes on.
    NearlyFull,
    /// Even that has to come out of the reserve, or soon will.
    Full,
}

impl Engine {
    /// Whether every shard that this server should serve can commit, on a disk that is not full.
    pub fn is_ready(&self) -> bool {
        let can_commit = |shard: &ShardHandle| {
            shard.signals.is_available()
                || self.0.node.is_some() && shard.signals.tenure().is_none()
        };
        self.is_current()
            && self.shards().iter().all(can_commit)
            && self.disk_room() != DiskRoom::Full
    }

    /// How much of the disk may hold what is not the log's, such as a query's spill files. Producers are
    /// refused only well after this has come down to 0.
    pub fn spare_disk_bytes(&self) -> u64 {
        let spare = |space: stoa_io::Space| {
            let headroom_bytes =
                headroom_bytes(self.memory().segment, space, self.shards().len() as u16);
            space.free_bytes.saturating_sub(2 * headroom_bytes)
        };
        self.disk_space().map_or(0, spare)
    }

    pub fn disk_room(&self) -> DiskRoom {
        let Some(space) = self.disk_space() else { return DiskRoom::Enough };
        let headroom_bytes =
            headroom_bytes(self.memory().segment, space, self.shards().len() as u16);
        if space.free_bytes > headroom_bytes {
            DiskRoom::Enough
        } else if self
            .0
            .reserve
            .as_ref()
            .is_some_and(|reserve| space.free_bytes <= headroom_bytes / 4 + reserve.missing_bytes())
        {
            // Stoa's own writes stop long before this, so something else has filled the disk.
            DiskRoom::Full
        } else {
            DiskRoom::NearlyFull
        }
    }

    pub(crate) async fn keep_watching_space(self) {
        let mut known = DiskRoom::Enough;
        loop {
            let engine = self.clone();
            let look = move || {
                // What cannot be made now is tried again at the next look.
                let short = engine.0.reserve.as_ref().filter(|reserve| !reserve.is_whole());
                let _ = short.map(|reserve| reserve.refill());
                engine.disk_room()
            };
            let (room, directory) = (self.offload(look).await, self.directory().display());
            let advice = "Delete a topic, shorten a retention or add space";
            match room {
                _ if room == known => {}
                DiskRoom::Enough => tracing::info!(%directory, "the disk has room again"),
                DiskRoom::NearlyFull => {
                    tracing::warn!(%directory, "the disk is nearly full, so events are refused. {advice}")
                }
                DiskRoom::Full => {
                    tracing::error!(%directory, "the disk is full, so Stoa cannot write events. {advice}")
                }
            }
            known = room;
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}
