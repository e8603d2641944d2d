//! Merges small sealed files, so that a quiet table does not gather thousands.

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
            let Some(files) = worth_merging(&survey.snapshot.files.sources) else { return Ok(()) };
            self.replace(&survey, files, Unreadable::Fail, |_, _| true)?;
        }
    }
}

/// Neighbours of which none is more than half. A row's file then at least doubles at each merge,
/// so the row is rewritten only a few times.
fn worth_merging(sources: &[Source]) -> Option<&[Source]> {
    (0..sources.len()).find_map(|first| {
        let (mut total, mut largest, mut event_bytes, mut best) = (0, 0, 0, None);
        for (count, source) in (1..=MAX_FILES).zip(&sources[first..]) {
            event_bytes += source.summary.event_bytes + 16 * source.summary.rows;
            let (Location::Sealed(file), true) = (source.location, event_bytes <= MAX_MERGED_BYTES)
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
