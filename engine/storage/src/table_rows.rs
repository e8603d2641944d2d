//! Rows of an ordinary table, laid out as blocks away from the shard's thread.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, TimestampMillisecondArray, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{Int64Type, TimestampMillisecondType};
use stoa_catalog::provenance;
use stoa_format::{Draft, Run, stored_bytes};
use stoa_io::MIB;

const BLOCK_BYTES: usize = MIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowTooLarge {
    pub size_bytes: usize,
    pub limit_bytes: usize,
}

/// One run of a table.
#[derive(Debug)]
pub struct TableRows {
    pub block: Draft,
    pub rows: u32,
    pub event_bytes: u32,
    /// How many have an `_error`.
    pub errors: u64,
    /// `_offset`, counted from the start of the events' batch, and `_timestamp`.
    origins: Option<RecordBatch>,
}

impl TableRows {
    /// The fields of `columns` are the table's own. It has at least one row, and is no slice of more.
    pub(crate) fn of(columns: &RecordBatch) -> TableRows {
        TableRows::with(columns, None)
    }

    /// For expanded rows whose events have no offsets yet.
    pub fn awaiting_offsets(mut columns: RecordBatch) -> TableRows {
        let positions = [provenance::OFFSET, provenance::TIMESTAMP]
            .map(|name| columns.schema_ref().index_of(name).expect("every expansion has it"));
        let origins = columns.project(&positions).expect("they were found");
        positions.into_iter().rev().for_each(|position| drop(columns.remove_column(position)));
        TableRows::with(&columns, Some(origins))
    }

    fn with(columns: &RecordBatch, origins: Option<RecordBatch>) -> TableRows {
        let later_bytes = origins.as_ref().map_or(0, stored_bytes);
        TableRows {
            block: Draft::of_columns(columns, later_bytes),
            rows: columns.num_rows() as u32,
            event_bytes: (stored_bytes(columns) + later_bytes) as u32,
            errors: count_errors(columns),
            origins,
        }
    }

    /// Cuts rows into blocks of about a mebibyte. It refuses one of more than `row_bytes`.
    pub fn split(
        columns: &RecordBatch,
        row_bytes: usize,
        blocks: &mut Vec<TableRows>,
    ) -> Result<(), RowTooLarge> {
        let rows = columns.num_rows();
        let step = rows.div_ceil(stored_bytes(columns).div_ceil(BLOCK_BYTES).max(1)).max(1);
        for first in (0..rows).step_by(step) {
            // A slice would bring all of its buffers along.
            let wanted = UInt32Array::from_iter_values(first as u32..rows.min(first + step) as u32);
            let part = take_record_batch(columns, &wanted).expect("the rows are in range");
            match stored_bytes(&part) {
                bytes if bytes > 2 * BLOCK_BYTES && part.num_rows() > 1 => {
                    TableRows::split(&part, row_bytes, blocks)?
                }
                size_bytes if size_bytes > row_bytes => {
                    return Err(RowTooLarge { size_bytes, limit_bytes: row_bytes });
                }
                _ => blocks.push(TableRows::of(&part)),
            }
        }
        Ok(())
    }

    pub fn size_bytes(&self) -> usize {
        self.block.size_bytes() + self.origins.as_ref().map_or(0, stored_bytes)
    }

    /// The columns that were waiting for the events to be accepted as `source`.
    pub fn origins_in(&self, source: &Run) -> Option<RecordBatch> {
        let origins = self.origins.as_ref()?;
        let deltas = origins.column(0).as_primitive::<Int64Type>();
        let (first_ms, last_ms) = source.times_ms();
        let times = origins.column(1).as_primitive::<TimestampMillisecondType>();
        let times: TimestampMillisecondArray =
            times.unary(|time_ms| time_ms.clamp(first_ms, last_ms));
        let columns: Vec<ArrayRef> = vec![
            Arc::new(deltas.unary::<_, Int64Type>(|delta| source.first.0 + delta)),
            Arc::new(times.with_data_type(origins.column(1).data_type().clone())),
        ];
        Some(RecordBatch::try_new(origins.schema(), columns).expect("the types are as they were"))
    }
}

pub fn count_errors(columns: &RecordBatch) -> u64 {
    let errors = columns.column_by_name(provenance::ERROR);
    errors.map_or(0, |errors| (errors.len() - errors.null_count()) as u64)
}
