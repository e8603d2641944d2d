//! Where shards leave their newest durable commits, for the copier to take all at once.
//!
//! A shard publishes a commit before it acts on it, so nothing in one cut depends on what another
//! cut of the same instant lacks.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use super::ahead::Ahead;
use crate::catalog::Catalog;
use crate::ids::{Epoch, SegmentNumber, ShardId};
use crate::segment::Manifest;
use crate::shard::State;
use crate::source::{Location, SealedFile};

/// A shard as of one commit.
#[derive(Clone, Debug)]
pub(crate) struct Cut {
    pub(crate) segment: SegmentNumber,
    pub(crate) manifest: Manifest,
    pub(crate) epoch: Epoch,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) files: Arc<LiveFiles>,
    pub(crate) _pin: Arc<()>,
}

#[derive(Debug, Default)]
pub(crate) struct LiveFiles {
    /// The closed ones, with their lengths.
    pub(crate) segments: BTreeMap<SegmentNumber, u64>,
    /// Each with the time of its newest row.
    pub(crate) sealed: Vec<(i64, SealedFile)>,
}

impl LiveFiles {
    pub(crate) fn of(state: &State) -> LiveFiles {
        let mut files = LiveFiles::default();
        for (_, source) in state.sources() {
            match source.location {
                Location::Segment(segment) => {
                    files.segments.insert(segment.number, segment.length);
                }
                Location::Sealed(file) => files.sealed.push((source.summary.broker_ms.1, file)),
            }
        }
        files
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ReplicaStatus {
    /// The age of the oldest commit that the replica lacks.
    pub lag_ms: i64,
    /// Whether copying has stopped for good, as it does when another machine has taken over.
    pub stopped: bool,
}

#[derive(Debug)]
pub(crate) struct Cuts {
    /// Only the copier ever contends for one.
    slots: Vec<Mutex<Slot>>,
    stopped: AtomicBool,
    pub(super) ahead: Ahead,
}

#[derive(Debug, Default)]
struct Slot {
    cut: Option<Cut>,
    /// When the oldest commit that the replica lacks became durable.
    uncopied_ms: Option<i64>,
    /// The same, of those since the copier last took the cuts.
    untaken_ms: Option<i64>,
}

impl Cuts {
    pub(crate) fn new(shards: u16) -> Arc<Cuts> {
        Arc::new(Cuts {
            slots: (0..shards).map(|_| Mutex::default()).collect(),
            stopped: false.into(),
            ahead: Ahead::default(),
        })
    }

    fn all(&self) -> Vec<MutexGuard<'_, Slot>> {
        self.slots.iter().map(|slot| slot.lock().expect("no holder panics")).collect()
    }

    pub(crate) fn publish(&self, shard: ShardId, cut: Cut, now_ms: i64) {
        let mut slot = self.slots[usize::from(shard.0)].lock().expect("no holder panics");
        slot.cut = Some(cut);
        slot.uncopied_ms.get_or_insert(now_ms);
        slot.untaken_ms.get_or_insert(now_ms);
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

    pub(crate) fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    pub(crate) fn status(&self, now_ms: i64) -> ReplicaStatus {
        let oldest_ms = self.all().iter().filter_map(|slot| slot.uncopied_ms).min();
        ReplicaStatus {
            lag_ms: oldest_ms.map_or(0, |oldest_ms| now_ms - oldest_ms),
            stopped: self.stopped.load(Ordering::Relaxed),
        }
    }
}
