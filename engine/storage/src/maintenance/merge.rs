//! Merges small sealed files, so that a quiet table does not gather thousands.

use stoa_format::{DataFile, FileLocation, TableId};

use crate::maintenance::Maintainer;
use crate::maintenance::budget::SLAB_BYTES;
use crate::maintenance::error::JobResult;
use crate::maintenance::rewrite::Unreadable;
use crate::maintenance::target::ShardAccess;

const MIN_FILES: usize = 4;
const MAX_FILES: usize = 32;
/// Of the events in a merged file, uncompressed.
const MAX_MERGED_BYTES: u64 = 128 << 20;

impl<A: ShardAccess> Maintainer<A> {
    pub(super) fn merge(&self, table: TableId) -> JobResult {
        loop {
            let job = self.job_snapshot(table)?;
            // A slab of each file is in memory at a time.
            let most_files = self.store().memory.work.limit_bytes() / 4 / SLAB_BYTES;
            let (data_files, most_files) =
                (&job.rows.files.list, most_files.clamp(MIN_FILES, MAX_FILES));
            let most_bytes = MAX_MERGED_BYTES.min(2 * self.store().memory.event_bytes as u64);
            let Some(files) = worth_merging(data_files, most_files, most_bytes) else {
                return Ok(());
            };
            self.replace(&job, files, Unreadable::Fail)?;
        }
    }
}

/// Neighbours of which none is more than half. A row's file then at least doubles at each merge,
/// so the row is rewritten only a few times.
fn worth_merging(
    data_files: &[DataFile],
    most_files: usize,
    most_bytes: u64,
) -> Option<&[DataFile]> {
    (0..data_files.len()).find_map(|first| {
        let (mut total, mut largest, mut event_bytes, mut best) = (0, 0, 0, None);
        for (count, data_file) in (1..=most_files).zip(&data_files[first..]) {
            event_bytes += data_file.summary.event_bytes + 16 * data_file.summary.rows;
            let (FileLocation::Sealed(file), true) =
                (data_file.location, event_bytes <= most_bytes)
            else {
                break;
            };
            (total, largest) = (total + file.length, file.length.max(largest));
            if count >= MIN_FILES && 2 * largest <= total {
                best = Some(&data_files[first..first + count]);
            }
        }
        best
    })
}
