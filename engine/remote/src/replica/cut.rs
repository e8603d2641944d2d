//! Where shards leave their newest durable commits, for the copier to take all at once.
//!
//! A shard publishes a commit before it acts on it, so nothing in one cut depends on what another
//! cut of the same instant lacks.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use stoa_format::ShardId;
use stoa_storage::{Cut, Follower, Store};

use crate::replica::ahead::Ahead;

/// While the replica is further behind than this, maintenance does not wait for the bucket.
const MAX_LAG_MS: i64 = 5000;

#[derive(Clone, Copy, Debug)]
pub struct ReplicaStatus {
    /// The age of the oldest commit that the replica lacks.
    pub lag_ms: i64,
    /// Whether copying has stopped for good, as it does when another machine has taken over.
    pub stopped: bool,
}

#[derive(Debug)]
pub struct Cuts {
    /// Only the copier ever contends for one.
    slots: Vec<Mutex<CutSlot>>,
    stopped: AtomicBool,
    pub(super) rounds: AtomicU64,
    pub(super) ahead: Ahead,
}

#[derive(Debug, Default)]
struct CutSlot {
    cut: Option<Cut>,
    /// When the oldest commit that the replica lacks became durable.
    uncopied_ms: Option<i64>,
    /// The same, of those since the copier last took the cuts.
    untaken_ms: Option<i64>,
}

impl Cuts {
    pub fn new(shards: u16) -> Arc<Cuts> {
        Arc::new(Cuts {
            slots: (0..shards).map(|_| Mutex::default()).collect(),
            stopped: false.into(),
            rounds: 0.into(),
            ahead: Ahead::default(),
        })
    }

    fn all(&self) -> Vec<MutexGuard<'_, CutSlot>> {
        self.slots.iter().map(|slot| slot.lock().expect("no holder panics")).collect()
    }

    /// `None` if the replica has them all.
    pub(super) fn take(&self) -> Option<Vec<Cut>> {
        let mut slots = self.all();
        slots.iter().find(|slot| slot.uncopied_ms.is_some())?;
        slots.iter_mut().for_each(|slot| slot.untaken_ms = None);
        slots.iter().map(|slot| slot.cut.clone()).collect()
    }

    /// The replica has those that were taken last.
    pub(super) fn copied(&self) {
        self.all().iter_mut().for_each(|slot| slot.uncopied_ms = slot.untaken_ms);
    }

    /// How many the copier has finished, each with the removal of what was no longer needed.
    pub fn rounds(&self) -> u64 {
        self.rounds.load(Ordering::Relaxed)
    }

    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    pub fn status(&self, now_ms: i64) -> ReplicaStatus {
        let oldest_ms = self.all().iter().filter_map(|slot| slot.uncopied_ms).min();
        ReplicaStatus {
            lag_ms: oldest_ms.map_or(0, |oldest_ms| now_ms - oldest_ms),
            stopped: self.stopped.load(Ordering::Relaxed),
        }
    }
}

impl Follower for Cuts {
    fn committed(&self, shard: ShardId, cut: Cut, now_ms: i64) {
        let mut slot = self.slots[usize::from(shard.0)].lock().expect("no holder panics");
        slot.cut = Some(cut);
        slot.uncopied_ms.get_or_insert(now_ms);
        slot.untaken_ms.get_or_insert(now_ms);
    }

    /// If it fails, a round copies the file.
    fn file_written(&self, store: &Store, path: &Path, now_ms: i64) {
        let status = self.status(now_ms);
        if !status.stopped && status.lag_ms <= MAX_LAG_MS {
            self.ahead.copy(store, path);
        }
    }
}
