//! Merges small sealed files, so that a quiet table does not gather thousands.

use stoa_format::{DataFile, SegmentNumber, TableId};
use stoa_io::StorageError;

use crate::maintenance::Maintainer;
use crate::maintenance::budget::SLAB_BYTES;
use crate::maintenance::error::{JobResult, MaintenanceError};
use crate::maintenance::rewrite::Unreadable;
use crate::maintenance::target::ShardAccess;

const MIN_FILES: usize = 4;
const MAX_FILES: usize = 32;
/// Of the events in a merged file, uncompressed.
const MAX_MERGED_BYTES: u64 = 128 << 20;

impl<A: ShardAccess> Maintainer<A> {
    pub(super) fn merge(&self, table: TableId) -> JobResult {
        // A slab of each file is in memory at a time.
        let most_files =
            (self.store().memory.work.limit_bytes() / 4 / SLAB_BYTES).clamp(MIN_FILES, MAX_FILES);
        let most_bytes = MAX_MERGED_BYTES.min(2 * self.store().memory.event_bytes as u64);
        let (mut from, mut outcome) = (SegmentNumber(0), Ok(()));
        loop {
            let job = self.unpinned_snapshot(table)?;
            let mut rest = job.rows.files.list.since_origin(from);
            let mut from_each = std::iter::from_fn(|| Some((rest.clone(), rest.next()?).0));
            let found =
                from_each.find_map(|files| worth_merging(files.take(most_files), most_bytes));
            let Some(files) = found else { return outcome };
            match self.replace(&job, &files, Unreadable::Fail) {
                // A damaged file does not keep the later ones small.
                Err(MaintenanceError::Storage(error)) if error.is_loss() => {
                    let is_damaged = |file: &&DataFile| matches!(&error, StorageError::Damaged { path, .. } | StorageError::Io { path, .. } if *path == self.store().path(file.location));
                    let last = files.iter().find(is_damaged).unwrap_or(&files[files.len() - 1]);
                    from = SegmentNumber(last.origin.0 + 1);
                    outcome = outcome.and(Err(error.into()));
                }
                replaced => replaced?,
            }
        }
    }
}

/// The most of the first `files` of which none is more than half of their total size. A row's file
/// then at least doubles at each merge, so the row is rewritten only a few times.
fn worth_merging<'a>(
    files: impl Iterator<Item = &'a DataFile> + Clone,
    most_bytes: u64,
) -> Option<Vec<DataFile>> {
    let (mut total, mut largest, mut event_bytes, mut best) = (0, 0, 0, None);
    for (count, data_file) in (1..).zip(files.clone()) {
        event_bytes += data_file.summary.event_bytes + 16 * data_file.summary.rows;
        let Some(file) = data_file.sealed().filter(|_| event_bytes <= most_bytes) else { break };
        (total, largest) = (total + file.length, file.length.max(largest));
        if count >= MIN_FILES && 2 * largest <= total {
            best = Some(count);
        }
    }
    best.map(|count| files.take(count).copied().collect())
}
