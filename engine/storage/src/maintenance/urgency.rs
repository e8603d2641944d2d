//! Decides which rows should be sealed now, and whether that may cost the producers anything.
//!
//! The log never waits for Parquet: a closed segment serves fetches and queries, and expires, as it is.
//! So sealing takes what the commits leave, unless one of the reasons here holds.

use stoa_format::{SegmentNumber, TableId};
use stoa_io::{HOUR_MS, MINUTE_MS, SECOND_MS};

use crate::maintenance::Maintainer;
use crate::maintenance::error::JobResult;
use crate::maintenance::target::{Backlog, Room, ShardAccess, Unsealed};

/// A quiet table's rows wait for others for this long, and it gets a file no more often.
const GATHERING_MS: i64 = 10 * MINUTE_MS;
/// The same while they keep expired segments on the disk: this long, or longer with many such tables.
const SHORTEST_GATHERING_MS: i64 = 5 * SECOND_MS;
const GATHERING_MS_FOR_EACH_TABLE: i64 = 60;
/// Compaction and the removal of expired rows from a file need it sealed, and both are promised within a day.
const LONGEST_WAIT_MS: i64 = 6 * HOUR_MS;
/// A restore or a new owner downloads every segment, so with a bucket no more than these should wait.
const BUCKET_BACKLOG_SEGMENTS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// With the cores and the disk time that commits leave.
    Idle,
    /// Also under overload, because it takes little or somebody waits for it.
    Prompt,
    /// On equal terms with commits: the disk is short, a table is past its lag, or a bucket past its backlog.
    First,
    /// Producers wait while it runs.
    Exclusive,
}

/// A data file that should be sealed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Due {
    pub origin: SegmentNumber,
    pub table: TableId,
    pub urgency: Urgency,
}

impl<A: ShardAccess> Maintainer<A> {
    /// Oldest first.
    pub fn due_for_sealing(&self) -> JobResult<Vec<Due>> {
        let backlog = self.shard.call(|shard| shard.backlog())?;
        let Backlog { files, segment_bytes, urgent_through, expired_through, .. } = &backlog;
        // Gathering keeps whole segments on the disk, so it must take little of what is free.
        let has_room =
            self.store().space().is_ok_and(|space| *segment_bytes < space.free_bytes / 8);
        let (now_ms, of_all) = (self.context.clock.wall_ms(), self.urgency_of_all(&backlog));
        let minor_files = files.iter().filter(|file| file.is_minor).count() as i64;
        let hurried_ms =
            (GATHERING_MS_FOR_EACH_TABLE * minor_files).clamp(SHORTEST_GATHERING_MS, GATHERING_MS);
        let urgency = |file: &Unsealed| {
            let since_ms = self
                .notes
                .sealed_ms(file.table)
                .map_or(file.oldest_ms, |sealed_ms| sealed_ms.max(file.oldest_ms));
            // A clock that has stepped back must not make them wait.
            let has_waited = |time_ms| !(0..time_ms).contains(&(now_ms - since_ms));
            let keeps_expired = file.is_minor && file.origin <= *expired_through;
            let own = match file.can_grow {
                _ if now_ms - file.oldest_ms >= file.max_wait_ms.min(LONGEST_WAIT_MS) => {
                    Some(Urgency::First)
                }
                false if keeps_expired => Some(Urgency::Prompt),
                false => Some(Urgency::Idle),
                true if has_waited(if keeps_expired { hurried_ms } else { GATHERING_MS }) => {
                    Some(Urgency::Prompt)
                }
                true => (!has_room || file.origin <= *urgent_through).then_some(Urgency::Idle),
            };
            own.max(of_all)
        };
        let due = files.iter().filter(|file| !file.is_closing).filter_map(|file| {
            Some(Due { origin: file.origin, table: file.table, urgency: urgency(file)? })
        });
        let mut due: Vec<_> = due.collect();
        due.sort();
        Ok(due)
    }

    fn urgency_of_all(&self, backlog: &Backlog) -> Option<Urgency> {
        let has_bucket = self.context.follower.is_some() || !self.store().log.rules().is_flush;
        match (
            backlog.disk,
            if has_bucket { backlog.segments / BUCKET_BACKLOG_SEGMENTS } else { 0 },
        ) {
            (Room::VeryShort, _) | (_, 2..) => Some(Urgency::Exclusive),
            (Room::Short, _) | (_, 1) => Some(Urgency::First),
            (Room::Plenty, 0) => None,
        }
    }
}
