//! Merges small sealed files, so that a quiet table does not gather thousands.

use super::budget::SLAB_BYTES;
use super::{Maintainer, Outcome, ShardAccess, Unreadable};
use crate::ids::TableId;
use crate::source::{Location, Source};

const MIN_FILES: usize = 4;
const MAX_FILES: usize = 32;
/// Of the events in a merged file, uncompressed.
const MAX_MERGED_BYTES: u64 = 128 << 20;

impl<A: ShardAccess> Maintainer<A> {
    pub(super) fn merge(&self, table: TableId) -> Outcome {
        loop {
            let survey = self.survey(table)?;
            // A slab of each file is in memory at a time.
            let most_files = self.store().memory.work.limit_bytes() / 4 / SLAB_BYTES;
            let (sources, most_files) =
                (&survey.snapshot.files.sources, most_files.clamp(MIN_FILES, MAX_FILES));
            let most_bytes = MAX_MERGED_BYTES.min(2 * self.store().memory.event_bytes as u64);
            let Some(files) = worth_merging(sources, most_files, most_bytes) else { return Ok(()) };
            self.replace(&survey, files, Unreadable::Fail)?;
        }
    }
}

/// Neighbours of which none is more than half. A row's file then at least doubles at each merge,
/// so the row is rewritten only a few times.
fn worth_merging(sources: &[Source], most_files: usize, most_bytes: u64) -> Option<&[Source]> {
    (0..sources.len()).find_map(|first| {
        let (mut total, mut largest, mut event_bytes, mut best) = (0, 0, 0, None);
        for (count, source) in (1..=most_files).zip(&sources[first..]) {
            event_bytes += source.summary.event_bytes + 16 * source.summary.rows;
            let (Location::Sealed(file), true) = (source.location, event_bytes <= most_bytes)
            else {
                break;
            };
            (total, largest) = (total + file.length, file.length.max(largest));
            if count >= MIN_FILES && 2 * largest <= total {
                best = Some(&sources[first..first + count]);
            }
        }
        best
    })
}
