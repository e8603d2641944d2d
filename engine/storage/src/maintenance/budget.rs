//! How much working memory a job needs. It takes all of that before it reads a row.

use std::collections::BTreeSet;

use bytesize::ByteSize;
use stoa_catalog::Table;
use stoa_decode::MAX_ADDED_BYTES;
use stoa_format::{DataFile, MADE_ROW_BYTES, RunEntry, SegmentNumber, writer_bytes};
use stoa_io::{LARGE_BYTES, MIB, StorageError};

use crate::context::ShardContext;
use crate::read::files::{Contents, RowRange};
use crate::read::snapshot::Snapshot;
use crate::store::Store;

/// A slab that is read stays in memory until its last survivor is written, and they may be few.
pub(super) const MAX_HELD_SLABS: usize = 8;
/// What an ordinary slab takes once it is decoded.
pub(super) const SLAB_BYTES: usize = 2 * MIB;
/// The blocks of a single partition are needed only one after another.
const SEQUENTIAL_BYTES: usize = 16 * MIB;

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub(super) total_bytes: usize,
    /// No row is larger.
    pub largest_bytes: usize,
    /// The most of a segment that is in memory at a time.
    pub(super) blocks_bytes: usize,
}

/// What a row can have beyond its event: an expansion can hold that twice, and more in its lists.
fn row_excess_bytes(store: &Store, table: &Table) -> usize {
    if table.is_topic() { 0 } else { store.memory.event_bytes + MAX_ADDED_BYTES }
}

/// Refuses a row that only a server with more memory, or with no such limit, can have stored.
pub(super) fn check_sealable(
    store: &Store,
    table: &Table,
    segment: SegmentNumber,
    row_bytes: usize,
) -> Result<(), StorageError> {
    if row_bytes <= 2 * store.memory.event_bytes + row_excess_bytes(store, table) {
        return Ok(());
    }
    let detail = format!(
        "{} has events of {}, which stay unsealed until --memory is {} or more",
        table.name,
        ByteSize(row_bytes as u64),
        ByteSize((8 * row_bytes).next_multiple_of(16 * MIB) as u64),
    );
    Err(StorageError::unusable(&store.segment_path(segment), detail))
}

impl Budget {
    /// `runs` are in order of partition.
    pub(super) fn for_sealing(
        context: &ShardContext,
        table: &Table,
        segment: SegmentNumber,
        runs: &[RowRange<'_>],
    ) -> Result<Budget, StorageError> {
        let (store, entries) = (&context.store, || runs.iter().map(entry));
        for run in entries() {
            // A batch may have a few times the size of the largest event.
            check_sealable(
                store,
                table,
                segment,
                (run.event_bytes / run.rows.clamp(1, 4)) as usize,
            )?;
        }
        let row_limit = store.memory.event_bytes + row_excess_bytes(store, table);
        let largest_bytes =
            entries().map(|run| run.event_bytes as usize).max().unwrap_or(0).min(row_limit);
        let event_bytes = entries().map(|run| u64::from(run.event_bytes)).sum();
        // Whole batches become columns only a slab at a time.
        let rows: usize =
            entries().filter(|run| !run.is_whole_batch()).map(|run| run.rows as usize).sum();
        let is_sequential = runs.is_sorted_by_key(block_of);
        let made_bytes =
            if is_sequential { 0 } else { context.memory.segment.min(rows * MADE_ROW_BYTES) };
        let decoding_bytes = runs.iter().map(|run| run.working_bytes(store)).max().unwrap_or(0);
        let other_bytes =
            writer_bytes(table.schema(), event_bytes, largest_bytes) + decoding_bytes + made_bytes;

        let room_bytes = store.memory.work.limit_bytes().saturating_sub(other_bytes);
        let blocks_bytes = match is_sequential {
            true => SEQUENTIAL_BYTES.min(room_bytes.max(LARGE_BYTES)),
            // With less than a segment, every block would be read again for each partition.
            false => room_bytes.max(context.memory.segment + 2 * context.memory.write_buffers),
        };
        let total_bytes = other_bytes + runs_within(runs, usize::MAX).1.min(blocks_bytes);
        Ok(Budget { total_bytes, largest_bytes, blocks_bytes })
    }

    /// For making one file of sealed `data_files`.
    pub fn for_rewriting(
        snapshot: &Snapshot,
        data_files: &[DataFile],
    ) -> Result<Budget, StorageError> {
        let (mut open_bytes, mut largest_bytes, mut event_bytes) = (0, 0, 0);
        for data_file in data_files {
            if let Contents::Sealed(footer) = snapshot.files.contents(data_file)? {
                // A slab of each file is open at a time.
                open_bytes += footer.size_bytes() + 2 * footer.largest_slab_bytes();
                largest_bytes = footer.largest_slab_bytes().max(largest_bytes);
                event_bytes += data_file.summary.event_bytes;
            }
        }
        let held_bytes = (MAX_HELD_SLABS * SLAB_BYTES).min(2 * event_bytes as usize);
        let writing_bytes = writer_bytes(snapshot.table.schema(), event_bytes, largest_bytes);
        let total_bytes = open_bytes + held_bytes + writing_bytes;
        Ok(Budget { total_bytes, largest_bytes, blocks_bytes: 0 })
    }
}

pub(super) fn entry<'a>(range: &RowRange<'a>) -> &'a RunEntry {
    match range {
        RowRange::Run { entry, .. } => entry,
        RowRange::Sealed(..) => unreachable!("a segment holds runs"),
    }
}

/// The segment of a run, and the position there of its block.
pub(super) fn block_of(range: &RowRange<'_>) -> (SegmentNumber, u64) {
    match range {
        RowRange::Run { segment, entry, .. } => (*segment, entry.location.position),
        RowRange::Sealed(..) => unreachable!("a segment holds runs"),
    }
}

/// How many of the first runs have their blocks within `limit_bytes`, and what those take. The first
/// run always counts.
pub(super) fn runs_within(runs: &[RowRange<'_>], limit_bytes: usize) -> (usize, usize) {
    let (mut positions, mut total_bytes) = (BTreeSet::new(), 0);
    for (count, run) in runs.iter().enumerate() {
        let location = entry(run).location;
        if positions.insert(block_of(run)) {
            if count > 0 && total_bytes + location.length as usize > limit_bytes {
                return (count, total_bytes);
            }
            total_bytes += location.length as usize;
        }
    }
    (runs.len(), total_bytes)
}
