//! Finds the data files that a reader of one partition needs, and opens few others.

use stoa_format::{DataFile, Offset, PartitionId, SegmentNumber};

use crate::file_list::page::{ListStatistics, Page};
use crate::read::files::TableFiles;

/// What a reader is looking for.
#[derive(Clone, Copy)]
pub(super) struct FileSearch {
    pub(super) partition: PartitionId,
    pub(super) from: Offset,
    /// Rows with earlier timestamps are of no use.
    pub(super) time_ms: i64,
    /// Whether the timestamps are the broker's.
    pub(super) by_broker: bool,
}

/// A search that meets this many files in a row without the partition looks further back instead.
const MAX_PROBES: usize = 4;

impl FileSearch {
    fn is_late_enough(&self, broker_ms: i64, producer_ms: i64) -> bool {
        self.time_ms <= if self.by_broker { broker_ms } else { producer_ms }
    }

    fn may_be_in(&self, files: &ListStatistics) -> bool {
        files.summary.is_some_and(|rows| {
            (rows.partitions.0..=rows.partitions.1).contains(&self.partition)
                && rows.offsets.1 >= self.from
                && self.is_late_enough(rows.broker_ms.1, files.max_producer_ms)
        })
    }
}

impl TableFiles {
    /// In order. Any of them may turn out to have nothing.
    pub(super) fn search(&self, wanted: FileSearch) -> impl Iterator<Item = &DataFile> {
        let first = self.first_origin(wanted);
        let pages = first.map_or(&[][..], |origin| &self.list.pages()[self.list.page_of(origin)..]);
        let pages = pages.iter().filter(move |page| wanted.may_be_in(page.statistics()));
        pages.enumerate().flat_map(move |(count, page)| {
            // Most readers find what they want in the first page, and need no index.
            let has_stored = count == 0 || self.may_have_stored(page, wanted);
            let files =
                &page.files()[page.files().partition_point(|file| Some(file.origin) < first)..];
            files.iter().filter(move |file| {
                (has_stored || !page.is_stored(file)) && wanted.may_be_in(&ListStatistics::of(file))
            })
        })
    }

    fn may_have_stored(&self, page: &Page, wanted: FileSearch) -> bool {
        let Some(Ok(index)) = page.stored().map(|stored| self.store.page_index(stored)) else {
            return true;
        };
        (*index).as_ref().is_none_or(|index| {
            index.get(wanted.partition).is_some_and(|reached| {
                reached.end > wanted.from
                    && wanted.is_late_enough(reached.broker_ms, reached.producer_ms)
            })
        })
    }

    /// No file with an earlier origin is needed. Where the statistics leave a choice, because the
    /// partitions are not equally far, a binary search opens a few files.
    fn first_origin(&self, wanted: FileSearch) -> Option<SegmentNumber> {
        let mut low = self.list.matching(|files| wanted.may_be_in(files)).next()?.origin;
        let mut later =
            self.list.matching(|files| files.summary.is_some() && files.last_start > wanted.from);
        let mut high = later.next().or_else(|| self.list.iter().next_back())?.origin;
        // `None` for a file that says nothing about the partition.
        let ends_before = |file: &DataFile| {
            let contents = self.contents_of(file, Some(wanted.partition)).ok()?;
            contents.row_ranges_from(wanted.partition, Offset(0)).next()?;
            Some(contents.row_ranges_from(wanted.partition, wanted.from).next().is_none())
        };
        while low < high {
            let middle = SegmentNumber(low.0 + (high.0 - low.0) / 2);
            let probes = self.list.since_origin(middle).take_while(|file| file.origin < high);
            match probes.take(MAX_PROBES).find_map(|file| Some((file.origin, ends_before(file)?))) {
                Some((origin, true)) => low = SegmentNumber(origin.0 + 1),
                _ => high = middle,
            }
        }
        Some(low)
    }
}
