//! The body of a rows block: rows of one table, from any number of its partitions.
//!
//! ```text
//! buffers, each on a multiple of 8 | directory | directory length u32
//! ```

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{
    ArrayRef, Int32Array, Int64Array, RecordBatch, RecordBatchOptions, TimestampMillisecondArray,
};
use arrow::compute::cast;
use arrow::datatypes::{ArrowNativeType, DataType, Field, SchemaRef};
use arrow::error::ArrowError;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::batch::header::{Sequence, count_of};
use crate::ids::{FieldId, Offset, PartitionId, ProducerId, TableId};
use crate::schema::{field, topic_schema};
use crate::segment::columns::{AbsentColumns, Body, Span, StoredColumn};

/// More than a request can bring, even of rows that are all nulls and so take no room.
const MAX_ROWS: u64 = 1 << 31;
/// For each row, the columns that are not stored and are made when a block is read.
pub const MADE_ROW_BYTES: usize = 48;

/// Consecutive rows of one partition that arrived together.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    pub partition: PartitionId,
    pub first: Offset,
    pub rows: u32,
    /// Keys, values and headers, uncompressed. Retention by size counts these.
    pub event_bytes: u32,
    pub broker_ms: i64,
    pub max_producer_ms: i64,
    /// Recovery rebuilds the producer's state from this. An expansion's rows carry their source's.
    pub sequence: Option<Sequence>,
    /// The record batch as it arrived, if it was compressed or part of a large request.
    pub batch: Option<Span>,
}

impl Run {
    pub fn end(&self) -> Offset {
        self.first + self.rows.into()
    }

    pub fn transaction(&self) -> Option<ProducerId> {
        self.sequence.filter(|sequence| sequence.transactional).map(|sequence| sequence.producer.id)
    }
}

/// Either every run is a whole batch, or none is and the columns hold the runs' rows in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct BlockDirectory {
    pub(super) table: TableId,
    pub(super) runs: Vec<Run>,
    pub(super) columns: Vec<StoredColumn>,
}

impl BlockDirectory {
    /// Whether the counts are those of `buffers`, so that nothing is sized by a wrong one.
    fn fits(&self, buffers: &[u8]) -> bool {
        let rows: u64 = self.runs.iter().map(|run| u64::from(run.rows)).sum();
        let is_whole_batch = |run: &Run| {
            let batch = run.batch.and_then(|span| buffers.get(span.range()));
            batch.and_then(count_of) == Some(run.rows)
        };
        let has_all_rows = |column: &StoredColumn| {
            column.nodes.first().is_some_and(|node| u64::from(node.rows) == rows)
        };
        let most_rows = if self.columns.is_empty() { MAX_ROWS } else { 8 * buffers.len() as u64 };
        let in_columns = self.runs.iter().all(|run| run.batch.is_none())
            && self.columns.iter().all(has_all_rows);
        (in_columns || self.runs.iter().all(is_whole_batch))
            && rows <= most_rows
            && self.runs.iter().all(|run| run.rows > 0 && run.first >= Offset(0))
    }

    pub(super) fn write(&self, body: &mut Body<'_>) {
        let bytes = postcard::to_stdvec(self).expect("a directory is plain data");
        body.buffer.extend(&bytes);
        body.buffer.extend(&(bytes.len() as u32).to_le_bytes());
    }
}

#[derive(Debug)]
pub struct RowsBlock {
    body: Bytes,
    directory: BlockDirectory,
    /// The first row of each run, and then the number of rows.
    starts: Vec<usize>,
    /// Consumers at the tail share one decoding.
    events: OnceLock<Result<RecordBatch, String>>,
}

impl RowsBlock {
    pub(super) fn new(body: Bytes, directory: BlockDirectory) -> RowsBlock {
        let mut starts = vec![0];
        for run in &directory.runs {
            starts.push(starts[starts.len() - 1] + run.rows as usize);
        }
        RowsBlock { body, directory, starts, events: OnceLock::new() }
    }

    pub fn decode(body: Bytes) -> Option<RowsBlock> {
        let (rest, length) = body.split_last_chunk()?;
        let start = rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?;
        let directory: BlockDirectory = postcard::from_bytes(&rest[start..]).ok()?;
        directory.fits(&rest[..start]).then(|| RowsBlock::new(body, directory))
    }

    pub fn table(&self) -> TableId {
        self.directory.table
    }

    pub fn runs(&self) -> &[Run] {
        &self.directory.runs
    }

    /// What the block keeps in memory, with the columns that are made when it is read.
    pub fn size_bytes(&self) -> usize {
        let made = if self.holds_batches() { 0 } else { MADE_ROW_BYTES * self.row_count() };
        self.body.len() + size_of_val(self.runs()) + made
    }

    pub fn column_sizes(&self) -> impl Iterator<Item = (FieldId, u64)> {
        self.directory.columns.iter().map(|column| (column.field, column.size_bytes()))
    }

    pub fn holds_batches(&self) -> bool {
        self.runs().first().is_some_and(|run| run.batch.is_some())
    }

    fn row_count(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// Where a run's rows are in the columns.
    pub fn rows_of(&self, run: usize) -> Range<usize> {
        self.starts[run]..self.starts[run + 1]
    }

    pub fn batch(&self, run: &Run) -> Option<&[u8]> {
        run.batch.map(|span| &self.body[span.range()])
    }

    /// Empty if the run is in columns.
    pub(super) fn batch_bytes(&self, run: &Run) -> Bytes {
        self.body.slice(run.batch.unwrap_or_default().range())
    }

    /// All the columns of a topic's block that is in columns.
    pub fn events(&self) -> Result<&RecordBatch, ArrowError> {
        let decode = || self.columns(topic_schema()).map_err(|error| error.to_string());
        self.events
            .get_or_init(decode)
            .as_ref()
            .map_err(|error| ArrowError::ParseError(error.clone()))
    }

    /// The columns in `schema`, found by their field IDs, of a block that is in columns.
    pub fn columns(&self, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
        let mut absent = AbsentColumns::new(self.row_count());
        let arrays = schema.fields().iter().map(|field| self.column(field, &mut absent));
        let arrays = arrays.collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(self.row_count()));
        RecordBatch::try_new_with_options(schema.clone(), arrays, &options)
    }

    fn column(&self, field: &Field, absent: &mut AbsentColumns) -> Result<ArrayRef, ArrowError> {
        Ok(match FieldId::of(field) {
            Some(field::PARTITION) => {
                Arc::new(Int32Array::from(self.each_row(|run, _| run.partition.0)))
            }
            Some(field::OFFSET) => {
                Arc::new(Int64Array::from(self.each_row(|run, row| (run.first + row).0)))
            }
            Some(field::TIME) => {
                let times = TimestampMillisecondArray::from(self.each_row(|run, _| run.broker_ms));
                Arc::new(times.with_data_type(field.data_type().clone()))
            }
            id => match self.directory.columns.iter().find(|column| Some(column.field) == id) {
                Some(column) if *field.data_type() == DataType::Utf8View => {
                    cast(&column.decode(&self.body, &DataType::Utf8)?, field.data_type())?
                }
                Some(column) => column.decode(&self.body, field.data_type())?,
                None => absent.column(field),
            },
        })
    }

    /// Makes a column out of what the directory says of each run.
    fn each_row<T: ArrowNativeType>(&self, value: impl Fn(&Run, i64) -> T) -> Vec<T> {
        let mut values = Vec::with_capacity(self.row_count());
        for run in self.runs() {
            values.extend((0..i64::from(run.rows)).map(|row| value(run, row)));
        }
        values
    }
}
