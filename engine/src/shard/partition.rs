//! What a shard knows of one partition. An untouched partition has no entry at all.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::producers::Producers;
use crate::ids::{Epoch, Offset, Producer, ProducerId};
use crate::segment::Run;

/// The most groups of tombstones that wait with a clock of their own.
const MAX_TOMBSTONE_CLOCKS: usize = 16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Partition {
    pub(crate) start: Offset,
    /// The offset that the next row gets. It is never derived from rows, which can all be gone.
    pub(crate) next: Offset,
    /// Rows before this are durable and visible.
    #[serde(skip)]
    pub(crate) high_watermark: Offset,
    /// The newest event that is in no open or aborted transaction. Retention keeps it.
    pub(crate) newest_event: Offset,
    pub(crate) broker_ms: i64,
    /// Each epoch that wrote here, with its first offset.
    pub(crate) epochs: Arc<Vec<(Epoch, Offset)>>,
    pub(crate) producers: Producers,
    pub(crate) open: Vec<OpenTransaction>,
    pub(crate) aborted: Aborted,
    /// Whether a transaction has ever ended here.
    pub(crate) has_markers: bool,
    pub(crate) compaction: Compaction,
    /// Events that came before the topic's expansion, and are still to be expanded.
    pub(crate) backfill: std::ops::Range<Offset>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct OpenTransaction {
    pub(crate) producer: ProducerId,
    pub(crate) first: Offset,
    last: Offset,
}

/// The first offset of each aborted transaction that still has unsealed rows, by its producer
/// and its marker's offset.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Aborted(Option<Arc<BTreeMap<(ProducerId, Offset), Offset>>>);

impl Aborted {
    pub(crate) fn contains(&self, producer: ProducerId, offset: Offset) -> bool {
        let next_abort = self.0.as_ref().and_then(|all| all.range((producer, offset)..).next());
        next_abort.is_some_and(|((owner, _), first)| *owner == producer && *first <= offset)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Forgets the transactions that ended before `offset`.
    pub(crate) fn forget_before(&mut self, offset: Offset) {
        if let Some(all) = &mut self.0 {
            Arc::make_mut(all).retain(|(_, marker), _| *marker >= offset);
        }
        self.0.take_if(|all| all.is_empty());
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Compaction {
    /// No key occurs twice before this offset.
    pub(crate) clean: Offset,
    /// Tombstones before each offset have been the only version of their key since each time.
    pub(crate) tombstones: Vec<(Offset, i64)>,
}

impl Compaction {
    pub(super) fn start_tombstone_clock(&mut self, now_ms: i64) {
        // Restarting the newest clock only keeps its tombstones for longer.
        self.tombstones.truncate(MAX_TOMBSTONE_CLOCKS - 1);
        self.tombstones.push((self.clean, now_ms));
    }

    /// The offset before which tombstones have waited since `since_ms` or longer.
    pub(crate) fn tombstones_due(&self, since_ms: i64) -> Offset {
        let due = self.tombstones.iter().take_while(|(_, started_ms)| *started_ms <= since_ms);
        due.last().map_or(Offset(0), |(offset, _)| *offset)
    }
}

/// The offsets that readers can see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub start: Offset,
    /// Where the oldest open transaction begins, or else the high watermark.
    pub last_stable: Offset,
    pub high_watermark: Offset,
}

impl Bounds {
    /// How many offsets a group that has committed `offset` has still to read.
    pub fn lag(&self, offset: Offset) -> i64 {
        (self.high_watermark - self.start.max(offset)).max(0)
    }

    pub fn end(&self, read_committed: bool) -> Offset {
        if read_committed { self.last_stable } else { self.high_watermark }
    }
}

impl Partition {
    pub(crate) fn bounds(&self) -> Bounds {
        let last_stable =
            self.open.iter().map(|open| open.first).fold(self.high_watermark, Offset::min);
        Bounds {
            start: self.start,
            last_stable: last_stable.max(self.start),
            high_watermark: self.high_watermark,
        }
    }

    pub(super) fn advance(&mut self, first: Offset, end: Offset, epoch: Epoch) {
        if self.epochs.last().is_none_or(|(last, _)| *last != epoch) {
            Arc::make_mut(&mut self.epochs).push((epoch, first));
        }
        self.next = end;
    }

    pub(super) fn append(&mut self, run: &Run, epoch: Epoch) {
        self.advance(run.first, run.end(), epoch);
        self.broker_ms = run.broker_ms;
        self.producers.record(run);
        let last = run.end() + -1;
        let Some(producer) = run.transaction() else {
            self.newest_event = last;
            return;
        };
        match self.open.iter_mut().find(|open| open.producer == producer) {
            Some(open) => open.last = last,
            None => self.open.push(OpenTransaction { producer, first: run.first, last }),
        }
    }

    /// Ends a transaction. Its marker takes an offset, as in Kafka, but is no row.
    pub(super) fn end_transaction(&mut self, producer: Producer, commit: bool, epoch: Epoch) {
        let marker = self.next;
        self.has_markers = true;
        self.advance(marker, marker + 1, epoch);
        let Some(at) = self.open.iter().position(|open| open.producer == producer.id) else {
            return;
        };
        let OpenTransaction { first, last, .. } = self.open.swap_remove(at);
        if commit {
            self.newest_event = self.newest_event.max(last);
        } else {
            Arc::make_mut(self.aborted.0.get_or_insert_default())
                .insert((producer.id, marker), first);
        }
    }

    pub(super) fn move_start(&mut self, start: Offset) {
        self.start = self.start.max(start);
        let ended =
            self.epochs.partition_point(|(_, first)| *first <= self.start).saturating_sub(1);
        if ended > 0 {
            Arc::make_mut(&mut self.epochs).drain(..ended);
        }
    }

    /// The latest epoch that wrote here and is not after `epoch`, and the offset where it ended.
    pub(super) fn end_of_epoch(&self, epoch: Epoch) -> (Epoch, Offset) {
        let later = self.epochs.partition_point(|(written, _)| *written <= epoch);
        let found = later.checked_sub(1).map_or(epoch, |at| self.epochs[at].0);
        let end = self.epochs.get(later).map_or(self.high_watermark, |(_, first)| *first);
        (found, end.clamp(self.start, self.high_watermark.max(self.start)))
    }
}
