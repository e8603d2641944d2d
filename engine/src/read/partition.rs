//! Walks one partition of a topic in order of offset, wherever its rows are.

use std::ops::ControlFlow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Events, Extent, Files, Stretch, Visibility};
use crate::batch::NO_TIMESTAMP;
use crate::catalog::Table;
use crate::error::StorageError;
use crate::ids::{Epoch, Offset, PartitionId, SegmentNumber, TableId};
use crate::segment::{RowsBlock, RunEntry};
use crate::shard::Bounds;
use crate::source::Source;

#[derive(Debug)]
pub struct PartitionReader {
    pub(crate) table: Arc<Table>,
    pub(crate) partition: PartitionId,
    pub(crate) from: Offset,
    pub(crate) until: Offset,
    pub(crate) visibility: Visibility,
    pub(crate) files: Files,
    /// The runs in the active segment.
    pub(crate) recent: Vec<RecentRun>,
    /// Whether no source can hold `from` or a later offset.
    pub(crate) all_recent: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RecentRun {
    pub(crate) segment: SegmentNumber,
    pub(crate) entry: RunEntry,
    #[serde(skip)]
    pub(crate) block: Option<Arc<RowsBlock>>,
}

/// An event that a search by time found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub offset: Offset,
    pub timestamp_ms: i64,
    pub epoch: Epoch,
}

pub(crate) type Step = Result<ControlFlow<()>, StorageError>;

impl PartitionReader {
    pub fn topic(&self) -> TableId {
        self.table.id
    }

    pub fn bounds(&self) -> Bounds {
        self.visibility.bounds
    }

    pub fn partition(&self) -> PartitionId {
        self.partition
    }

    /// Where the reader begins.
    pub fn start(&self) -> Offset {
        self.from
    }

    /// Where the reader stops.
    pub fn end(&self) -> Offset {
        self.until
    }

    /// The epoch that wrote the first offset to be read, if any wrote here.
    pub fn first_epoch(&self) -> Option<Epoch> {
        (!self.visibility.epochs.is_empty()).then(|| self.visibility.epoch_at(self.from).0)
    }

    /// Visits the stretches that hold readable rows. Returns whether it reached the end.
    pub(crate) fn walk(
        &self,
        mut visit: impl FnMut(Stretch<'_>) -> Step,
    ) -> Result<bool, StorageError> {
        let mut cursor = self.from;
        // A file that cannot be opened fails the walk only if it may hold the next offset.
        let mut unreadable = None;
        let mut step = |stretch: Stretch<'_>, unreadable: &mut Option<StorageError>| {
            let Extent { first, end, .. } = stretch.extent();
            if let Some(error) = unreadable.take().filter(|_| first > cursor) {
                return Err(error);
            }
            cursor = end;
            if first >= self.until {
                return Ok(Some(true));
            }
            let skip = self.visibility.is_aborted(stretch.transaction(), first);
            Ok((!skip && visit(stretch)?.is_break()).then_some(false))
        };
        for source in self.sources() {
            match self.files.contents(source) {
                Ok(contents) => {
                    for stretch in contents.stretches_from(self.partition, self.from) {
                        if let Some(reached_end) = step(stretch, &mut unreadable)? {
                            return Ok(reached_end);
                        }
                    }
                }
                Err(error) => drop(unreadable.get_or_insert(error)),
            }
        }
        for RecentRun { segment, entry, block } in &self.recent {
            let stretch = Stretch::Run {
                segment: *segment,
                partition: self.partition,
                entry,
                block: block.as_ref(),
            };
            if let Some(reached_end) = step(stretch, &mut unreadable)? {
                return Ok(reached_end);
            }
        }
        unreadable.filter(|_| cursor < self.until).map_or(Ok(true), Err)
    }

    /// The sources that may hold `from` or later offsets. A binary search opens only a few files.
    fn sources(&self) -> Vec<&Source> {
        if self.all_recent || self.from >= self.until {
            return Vec::new();
        }
        let possible = |source: &&Source| {
            let (lowest, highest) = source.summary.partitions;
            (lowest..=highest).contains(&self.partition) && source.summary.offsets.1 >= self.from
        };
        let mut sources: Vec<_> = self.files.sources.iter().filter(possible).collect();
        // `None` for a source that says nothing about this partition.
        let ends_before = |source: &Source| {
            let contents = self.files.contents(source).ok()?;
            contents.stretches_from(self.partition, Offset(0)).next()?;
            Some(contents.stretches_from(self.partition, self.from).next().is_none())
        };
        let (mut low, mut high) = (0, sources.len());
        while low + 1 < high {
            let middle = (low + high) / 2;
            match (middle..high).find_map(|at| Some((at, ends_before(sources[at])?))) {
                Some((at, true)) => low = at + 1,
                _ => high = middle,
            }
        }
        sources.split_off(low)
    }

    /// Hands each readable event of the stretches that are `wanted` to `visit`.
    pub(crate) fn each_event(
        &self,
        mut wanted: impl FnMut(&Extent) -> bool,
        mut visit: impl FnMut(&Events<'_>, usize) -> ControlFlow<()>,
    ) -> Result<bool, StorageError> {
        self.walk(|stretch| {
            if !wanted(&stretch.extent()) {
                return Ok(ControlFlow::Continue(()));
            }
            let _permit = stretch.permit(&self.files.store);
            stretch.each_event(&self.files.store, self.from..self.until, &mut visit)
        })
    }

    /// Hands each readable event to `visit`, until that breaks.
    pub fn read(
        &self,
        visit: impl FnMut(&Events<'_>, usize) -> ControlFlow<()>,
    ) -> Result<(), StorageError> {
        self.each_event(|_| true, visit).map(drop)
    }

    fn latest_ms(&self, extent: &Extent) -> i64 {
        if self.table.settings.log_append_time {
            extent.broker_ms.1
        } else {
            extent.max_producer_ms
        }
    }

    /// The timestamp that consumers get.
    #[inline(always)]
    pub(super) fn timestamp_ms(&self, events: &Events<'_>, row: usize) -> i64 {
        if self.table.settings.log_append_time {
            events.broker_ms(row)
        } else {
            events.producer_ms(row)
        }
    }

    fn position(&self, events: &Events<'_>, row: usize) -> Position {
        let offset = events.offset(row);
        Position {
            offset,
            timestamp_ms: self.timestamp_ms(events, row),
            epoch: self.visibility.epoch_at(offset).0,
        }
    }

    /// The first event whose timestamp is `time_ms` or later.
    pub fn find_time(&self, time_ms: i64) -> Result<Option<Position>, StorageError> {
        let mut found = None;
        self.each_event(
            |extent| self.latest_ms(extent) >= time_ms,
            |events, row| {
                found =
                    (self.timestamp_ms(events, row) >= time_ms).then(|| self.position(events, row));
                if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            },
        )?;
        Ok(found)
    }

    /// The first event with the largest timestamp.
    pub fn find_latest(&self) -> Result<Option<Position>, StorageError> {
        let (mut of_whole_ms, mut of_cut_ms) = (NO_TIMESTAMP, NO_TIMESTAMP);
        self.each_event(
            |extent| {
                let is_cut = extent.first < self.from || extent.end > self.until;
                of_whole_ms =
                    of_whole_ms.max(if is_cut { NO_TIMESTAMP } else { self.latest_ms(extent) });
                is_cut
            },
            |events, row| {
                of_cut_ms = of_cut_ms.max(self.timestamp_ms(events, row));
                ControlFlow::Continue(())
            },
        )?;
        match of_whole_ms.max(of_cut_ms) {
            NO_TIMESTAMP => Ok(None),
            latest_ms => self.find_time(latest_ms),
        }
    }
}
