//! A rows block that is built and checksummed away from its shard, which then has only to add the
//! directory.

use arrow::array::RecordBatch;
use stoa_io::{AlignedBuffer, SECTOR_BYTES};

use crate::crc;
use crate::segment::block::BLOCK_HEADER_BYTES;
use crate::segment::columns::{Body, StoredColumn};
use crate::segment::rows::RunParts;

/// What a run, or an array, takes in a directory at most.
const ENTRY_BYTES: usize = 192;

#[derive(Debug)]
pub struct Draft {
    /// Room for the header, and the body so far.
    pub(super) buffer: AlignedBuffer,
    pub(super) columns: Vec<StoredColumn>,
    /// Of the body so far.
    pub(super) checksum: u32,
}

impl Draft {
    fn new(body_bytes: usize, entries: usize) -> Draft {
        let capacity = BLOCK_HEADER_BYTES + body_bytes + (1 + entries) * ENTRY_BYTES + SECTOR_BYTES;
        let mut buffer = AlignedBuffer::with_capacity(capacity);
        buffer.extend(&[0; BLOCK_HEADER_BYTES]);
        Draft { buffer, columns: Vec::new(), checksum: 0 }
    }

    fn body(&mut self) -> Body<'_> {
        Body { buffer: &mut self.buffer, start: BLOCK_HEADER_BYTES }
    }

    fn checksummed(self) -> Draft {
        Draft { checksum: crc::of(&self.buffer[BLOCK_HEADER_BYTES..]), ..self }
    }

    /// Holds record batches as they are. Also returns where each is.
    pub fn of_batches(batches: &[&[u8]]) -> (Draft, Vec<RunParts>) {
        let mut draft = Draft::new(batches.iter().map(|batch| batch.len()).sum(), batches.len());
        let spans = batches
            .iter()
            .map(|batch| RunParts::of_batch(draft.body().put(batch), batch))
            .collect();
        (draft.checksummed(), spans)
    }

    /// Holds one run of an ordinary table, with room for `later_bytes` of columns that the shard adds.
    pub fn of_columns(columns: &RecordBatch, later_bytes: usize) -> Draft {
        let arrays = 2 * columns.schema_ref().flattened_fields().len();
        let mut draft = Draft::new(stored_bytes(columns) + later_bytes, arrays + 2);
        draft.columns = draft.body().put_columns(columns);
        // The shard should not be the one that faults these pages in.
        let length = draft.buffer.len();
        draft.buffer.pad_to(length + later_bytes);
        draft.buffer.truncate(length);
        draft.checksummed()
    }

    pub fn size_bytes(&self) -> usize {
        self.buffer.capacity()
    }
}

/// What the columns take in a block.
pub fn stored_bytes(columns: &RecordBatch) -> usize {
    let stored = columns.columns().iter().filter(|column| column.null_count() < column.len());
    stored.map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).sum()
}
