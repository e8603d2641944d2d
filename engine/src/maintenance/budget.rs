//! How much working memory a job needs. It takes all of that before it reads a row.

use bytesize::ByteSize;

use super::loaded::{entry, runs_within};
use crate::catalog::Table;
use crate::error::StorageError;
use crate::expansion::MAX_ADDED_BYTES;
use crate::ids::SegmentNumber;
use crate::memory::{LARGE_BYTES, MIB};
use crate::read::{Contents, Snapshot, Stretch};
use crate::sealed::writer_bytes;
use crate::segment::MADE_ROW_BYTES;
use crate::shard::ShardContext;
use crate::source::Source;
use crate::store::Store;

/// A slab that is read stays in memory until its last survivor is written, and they may be few.
pub(super) const MAX_HELD_SLABS: usize = 8;
/// What an ordinary slab takes once it is decoded.
pub(super) const SLAB_BYTES: usize = 2 * MIB;
/// The blocks of a single partition are needed only one after another.
const SEQUENTIAL_BYTES: usize = 16 * MIB;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub(super) total_bytes: usize,
    /// No row is larger.
    pub(crate) largest_bytes: usize,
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
        ByteSize(8 * row_bytes.next_power_of_two() as u64),
    );
    Err(StorageError::unusable(&store.segment_path(segment), detail))
}

impl Budget {
    /// `runs` are in order of partition.
    pub(super) fn for_sealing(
        context: &ShardContext,
        table: &Table,
        segment: SegmentNumber,
        runs: &[Stretch<'_>],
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
        let (event_bytes, rows) = entries().fold((0, 0), |(bytes, rows), run| {
            (bytes + u64::from(run.event_bytes), rows + run.rows as usize)
        });
        let is_sequential = runs.is_sorted_by_key(|run| entry(run).place.position);
        let made_bytes =
            if is_sequential { 0 } else { context.memory.segment.min(rows * MADE_ROW_BYTES) };
        let unpacking_bytes = runs.iter().map(|run| run.working_bytes(store)).max().unwrap_or(0);
        let other_bytes =
            writer_bytes(table, event_bytes, largest_bytes) + unpacking_bytes + made_bytes;

        let room_bytes = store.memory.work.limit_bytes().saturating_sub(other_bytes);
        let blocks_bytes = match is_sequential {
            true => SEQUENTIAL_BYTES.min(room_bytes.max(LARGE_BYTES)),
            // With less than a segment, every block would be read again for each partition.
            false => room_bytes.max(context.memory.segment + 2 * context.memory.write_buffers),
        };
        let total_bytes = other_bytes + runs_within(runs, usize::MAX).1.min(blocks_bytes);
        Ok(Budget { total_bytes, largest_bytes, blocks_bytes })
    }

    /// For making one file of sealed `sources`.
    pub(crate) fn for_rewriting(
        snapshot: &Snapshot,
        sources: &[Source],
    ) -> Result<Budget, StorageError> {
        let (mut open_bytes, mut largest_bytes, mut event_bytes) = (0, 0, 0);
        for source in sources {
            if let Contents::Sealed(footer) = snapshot.files.contents(source)? {
                // A slab of each file is open at a time.
                open_bytes += footer.size_bytes() + 2 * footer.largest_slab_bytes();
                largest_bytes = footer.largest_slab_bytes().max(largest_bytes);
                event_bytes += source.summary.event_bytes;
            }
        }
        let held_bytes = (MAX_HELD_SLABS * SLAB_BYTES).min(2 * event_bytes as usize);
        let writing_bytes = writer_bytes(&snapshot.table, event_bytes, largest_bytes);
        let total_bytes = open_bytes + held_bytes + writing_bytes;
        Ok(Budget { total_bytes, largest_bytes, blocks_bytes: 0 })
    }
}
