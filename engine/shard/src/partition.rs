//! What a shard knows of one partition. An untouched partition has no entry at all.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoa_format::{Epoch, Offset, Producer, ProducerId, Run};
use stoa_storage::{Aborted, Bounds, Compaction, Resolution, Visibility};

use crate::mirrored::{MirrorPosition, SourceMark};
use crate::producers::Producers;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Partition {
    #[serde(rename = "s")]
    pub start: Offset,
    /// The offset that the next row gets. It is never derived from rows, which can all be gone.
    #[serde(rename = "n")]
    pub next: Offset,
    /// Rows before this are durable and visible.
    #[serde(skip)]
    pub high_watermark: Offset,
    /// The newest event that is in no open or aborted transaction. Retention keeps it.
    #[serde(rename = "v")]
    pub newest_event: Offset,
    #[serde(rename = "t")]
    pub broker_ms: i64,
    /// Each epoch that wrote here, with its first offset.
    #[serde(rename = "e")]
    pub epochs: Arc<Vec<(Epoch, Offset)>>,
    #[serde(rename = "p")]
    pub producers: Producers,
    #[serde(rename = "o")]
    pub open: Vec<OpenTransaction>,
    #[serde(rename = "a")]
    pub aborted: Aborted,
    /// Whether a transaction has ever ended here.
    #[serde(rename = "m")]
    pub has_markers: bool,
    #[serde(rename = "c")]
    pub compaction: Compaction,
    /// Events that came before the topic's expansion, and are still to be expanded.
    #[serde(rename = "b")]
    pub backfill: Range<Offset>,
    /// The same for a rebuild. In the table that it replaces, the rows that are still to be carried over.
    #[serde(rename = "r", default, skip_serializing_if = "Range::is_empty")]
    pub rebuild: Range<Offset>,
    /// In a keyed table.
    #[serde(rename = "k", default, skip_serializing_if = "Option::is_none")]
    pub resolution: Option<Box<Resolution>>,
    /// In a topic that a mirror has filled.
    #[serde(rename = "i", default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Box<SourceMark>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct OpenTransaction {
    pub(crate) producer: ProducerId,
    pub(crate) first: Offset,
    last: Offset,
}

impl Partition {
    pub fn bounds(&self) -> Bounds {
        let last_stable =
            self.open.iter().map(|open| open.first).fold(self.high_watermark, Offset::min);
        Bounds {
            start: self.start,
            last_stable: last_stable.max(self.start),
            high_watermark: self.high_watermark,
        }
    }

    pub(crate) fn resolution(&self) -> Resolution {
        self.resolution.as_deref().copied().unwrap_or_default()
    }

    pub(crate) fn visibility(&self) -> Visibility {
        Visibility {
            bounds: self.bounds(),
            aborted: self.aborted.clone(),
            open: self.open.iter().map(|open| (open.producer, open.first)).collect(),
            has_markers: self.has_markers,
            epochs: self.epochs.clone(),
        }
    }

    pub(crate) fn advance(&mut self, first: Offset, end: Offset, epoch: Epoch) {
        if self.epochs.last().is_none_or(|(last, _)| *last != epoch) {
            Arc::make_mut(&mut self.epochs).push((epoch, first));
        }
        self.next = end;
    }

    pub(crate) fn append(&mut self, run: &Run, epoch: Epoch) {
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
    pub(crate) fn end_transaction(&mut self, producer: Producer, commit: bool, epoch: Epoch) {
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
            self.aborted.insert(producer.id, first, marker);
        }
    }

    /// Passes over offsets that have no committed event at a mirror's source.
    pub(crate) fn follow(&mut self, position: MirrorPosition, epoch: Epoch) {
        if position.next > self.next {
            // Consumers get past them as they do past markers.
            self.has_markers = true;
            self.advance(self.next, position.next, epoch);
        }
        self.move_start(position.start);
        self.source = Some(position.mark.into());
    }

    pub(crate) fn move_start(&mut self, start: Offset) {
        self.start = self.start.max(start);
        let ended =
            self.epochs.partition_point(|(_, first)| *first <= self.start).saturating_sub(1);
        if ended > 0 {
            Arc::make_mut(&mut self.epochs).drain(..ended);
        }
    }

    /// The latest epoch that wrote here and is not after `epoch`, and the offset where it ended.
    pub(crate) fn end_of_epoch(&self, epoch: Epoch) -> (Epoch, Offset) {
        let later = self.epochs.partition_point(|(written, _)| *written <= epoch);
        let found = later.checked_sub(1).map_or(epoch, |at| self.epochs[at].0);
        let end = self.epochs.get(later).map_or(self.high_watermark, |(_, first)| *first);
        (found, end.clamp(self.start, self.high_watermark.max(self.start)))
    }
}
