//! Walks one partition of a topic in order of offset, wherever its rows are.

use std::ops::ControlFlow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoa_catalog::Table;
use stoa_format::{
    Epoch, Events, Extent, NO_TIMESTAMP, Offset, PartitionId, RowSet, RowsBlock, RunEntry,
    SegmentNumber, TableId,
};
use stoa_io::StorageError;

use crate::deletions::DeletionVector;
use crate::read::files::{RowRange, Step, TableFiles};
use crate::read::search::FileSearch;
use crate::read::sparseness::Sparseness;
use crate::visibility::{Bounds, Visibility};
use crate::writer::Writer;

#[derive(Debug)]
pub struct PartitionReader {
    pub(crate) table: Arc<Table>,
    pub(crate) partition: PartitionId,
    pub(crate) from: Offset,
    pub(crate) until: Offset,
    pub(crate) visibility: Visibility,
    pub(crate) files: TableFiles,
    /// The runs in the active segment.
    pub recent: Vec<RecentRun>,
    /// Whether no data file can hold `from` or a later offset.
    pub(crate) all_recent: bool,
    /// The part of the topic's partitions on this shard that is read beside it, and with it.
    pub(crate) share: f32,
    /// Whether its topic has other partitions on this shard.
    pub(crate) has_neighbours: bool,
    /// About how large its next answer will be, if a read-ahead has found that out.
    pub(crate) expected_bytes: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RecentRun {
    pub segment: SegmentNumber,
    pub entry: RunEntry,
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

impl PartitionReader {
    /// A reader of `offsets`, in `files` and in the active segment of `writer`. It is sure to reach
    /// `max_bytes` of events, or else their end.
    pub fn new(
        topic: &Arc<Table>,
        partition: PartitionId,
        offsets: std::ops::Range<Offset>,
        visibility: Visibility,
        files: TableFiles,
        writer: &Writer,
        max_bytes: usize,
    ) -> PartitionReader {
        let from = offsets.start;
        let mut until = offsets.end.max(from);

        let segment = writer.appender.segment().number;
        let unsealed = writer.appender.index().tables.get(&topic.id);
        let runs = unsealed.map_or(&[][..], |index| index.runs_from(partition, from));
        // Data files end where the active segment's runs begin. Before the first of these runs there
        // may be more, or only markers.
        let all_recent = runs.first().is_some_and(|run| run.first <= from)
            || unsealed
                .is_some_and(|index| index.runs_from(partition, Offset(0)).len() > runs.len());
        let mut recent = Vec::new();
        let mut size_bytes = 0;
        for entry in runs.iter().take_while(|run| run.first < offsets.end) {
            if size_bytes > max_bytes {
                until = entry.first;
                break;
            }
            // Aborted and deleted rows count for nothing, or a reader could come back empty-handed.
            let is_deleted = |vector: &DeletionVector| {
                vector.has_stored(partition, entry.first)
                    || vector.recent.within(partition, entry.first..entry.end()).len()
                        == u64::from(entry.rows)
            };
            if !visibility.is_aborted(entry.transaction, entry.first)
                && !files.vector().is_some_and(is_deleted)
            {
                size_bytes += entry.event_bytes as usize + 8 * entry.rows as usize;
            }
            recent.push(RecentRun {
                segment,
                entry: *entry,
                block: writer.tail.get(segment, entry.location),
            });
        }
        PartitionReader {
            table: topic.clone(),
            partition,
            from,
            until,
            visibility,
            files,
            recent,
            all_recent,
            share: 1.0,
            has_neighbours: false,
            expected_bytes: None,
        }
    }

    /// Says that it is one of `count` partitions that its topic has on the shard.
    pub fn one_of(self, count: usize) -> PartitionReader {
        PartitionReader { share: 1.0 / count.max(1) as f32, has_neighbours: count > 1, ..self }
    }

    /// Says that `count` of those are read together. The more they are, the sooner it reads the
    /// others' rows along with its own, and leaves them in the cache.
    pub fn read_with(&mut self, count: usize) {
        self.share *= count as f32;
    }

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

    /// It may block, unless the reader [is quick](PartitionReader::is_quick).
    #[inline]
    pub(crate) fn deleted_in(&self, extent: &Extent) -> Result<RowSet, StorageError> {
        self.files.deleted(self.partition, extent.first..extent.end)
    }

    /// Hands `visit` each readable event of one row range, until it breaks.
    #[inline]
    pub(crate) fn each_event_in(
        &self,
        range: &RowRange<'_>,
        mut visit: impl FnMut(&Events<'_>, usize) -> ControlFlow<()>,
    ) -> Step {
        let deleted = self.deleted_in(&range.extent())?;
        range.each_event(&self.files.store, self.from..self.until, |events, row| {
            match !deleted.is_empty() && deleted.contains(self.partition, events.offset(row)) {
                true => ControlFlow::Continue(()),
                false => visit(events, row),
            }
        })
    }

    /// Visits the row ranges that hold readable rows. Returns whether it reached the end.
    pub(crate) fn walk(
        &self,
        mut visit: impl FnMut(RowRange<'_>) -> Step,
    ) -> Result<bool, StorageError> {
        self.walk_from(i64::MIN, false, |range, _| visit(range))
    }

    /// The same, but it may pass over those that have no timestamp of `time_ms`
    /// or later. If it `replays`, it takes rows from the replay window, and tells `visit` which.
    pub(super) fn walk_from(
        &self,
        time_ms: i64,
        replays: bool,
        mut visit: impl FnMut(RowRange<'_>, bool) -> Step,
    ) -> Result<bool, StorageError> {
        let from = self.from;
        let (mut cursor, mut sparseness) = (from, Sparseness::new(self.share));
        // A file that cannot be opened fails the walk only if it may hold the next offset.
        let mut unreadable = None;
        let mut step =
            |mut range: RowRange<'_>, is_replayed, unreadable: &mut Option<StorageError>| {
                let Extent { first, end, .. } = range.extent();
                if let Some(error) = unreadable.take().filter(|_| first > cursor) {
                    return Err(error);
                }
                cursor = end;
                if first >= self.until {
                    return Ok(Some(true));
                }
                if let RowRange::Run { segment, entry, alone, block: None, .. } = &mut range {
                    *alone = sparseness.reads_alone(*segment, entry).then_some(self.table.id);
                }
                let skip = self.visibility.is_aborted(range.transaction(), first)
                    || self.deleted_in(&range.extent())?.len() as i64 == end - first;
                Ok((!skip && visit(range, is_replayed)?.is_break()).then_some(false))
            };
        let wanted = FileSearch {
            partition: self.partition,
            from,
            time_ms,
            by_broker: self.table.settings.log_append_time,
        };
        let is_in_files = !self.all_recent && from < self.until;
        for data_file in is_in_files.then(|| self.files.search(wanted)).into_iter().flatten() {
            let replayed =
                replays.then(|| self.files.replayed(data_file, self.partition)).flatten();
            let is_replayed = replayed.is_some();
            match replayed
                .map_or_else(|| self.files.contents_of(data_file, Some(self.partition)), Ok)
            {
                Ok(contents) => {
                    for range in contents.row_ranges_from(self.partition, from) {
                        if let Some(reached_end) = step(range, is_replayed, &mut unreadable)? {
                            return Ok(reached_end);
                        }
                    }
                }
                Err(error) => drop(unreadable.get_or_insert(error)),
            }
        }
        for RecentRun { segment, entry, block } in
            self.recent.iter().filter(|run| run.entry.end() > from)
        {
            let range = RowRange::Run {
                segment: *segment,
                partition: self.partition,
                entry,
                block: block.as_ref(),
                alone: None,
            };
            if let Some(reached_end) = step(range, false, &mut unreadable)? {
                return Ok(reached_end);
            }
        }
        unreadable.filter(|_| cursor < self.until).map_or(Ok(true), Err)
    }

    /// Hands each readable event of the row ranges that are `wanted` to `visit`.
    pub(crate) fn each_event(
        &self,
        time_ms: i64,
        mut wanted: impl FnMut(&Extent) -> bool,
        mut visit: impl FnMut(&Events<'_>, usize) -> ControlFlow<()>,
    ) -> Result<bool, StorageError> {
        self.walk_from(time_ms, false, |range, _| {
            if !wanted(&range.extent()) {
                return Ok(ControlFlow::Continue(()));
            }
            let _permit = range.permit(&self.files.store);
            self.each_event_in(&range, &mut visit)
        })
    }

    /// Hands each readable event to `visit`, until that breaks.
    pub fn read(
        &self,
        visit: impl FnMut(&Events<'_>, usize) -> ControlFlow<()>,
    ) -> Result<(), StorageError> {
        self.each_event(i64::MIN, |_| true, visit).map(drop)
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
            time_ms,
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
            i64::MIN,
            |extent| {
                let is_cut = extent.first < self.from
                    || extent.end > self.until
                    || !self.deleted_in(extent).is_ok_and(|rows| rows.is_empty());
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
