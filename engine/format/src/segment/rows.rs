//! The body of a rows block: rows of one table, from any number of its partitions.
//!
//! ```text
//! events          the values of all runs | the other columns of each run | directory | its length u32
//! whole batches   each run's record batch                                | directory | its length u32
//! other tables    Arrow's buffers, each on a multiple of 8               | directory | its length u32
//! ```
//!
//! A topic's run can be read and verified without the rest of its block: see [`RunParts`].

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{
    ArrayRef, AsArray, Int32Array, Int64Array, RecordBatch, RecordBatchOptions,
    TimestampMillisecondArray,
};
use arrow::compute::cast;
use arrow::datatypes::{ArrowNativeType, DataType, Field, SchemaRef, TimestampMillisecondType};
use arrow::error::ArrowError;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use stoa_io::AlignedBuffer;

use crate::batch::NO_TIMESTAMP;
use crate::batch::header::{Sequence, count_of};
use crate::crc;
use crate::encoding::{decode, encode};
use crate::ids::{FieldId, Offset, PartitionId, ProducerId, TableId};
use crate::mirrored::next_ms;
use crate::schema::{field, topic, topic_schema};
use crate::segment::columns::{AbsentColumns, Body, Span, StoredColumn};
use crate::segment::transpose::Transposer;
use crate::widening::{former_columns, widened};

/// More than a request can bring, even of rows that are all nulls and so take no room.
const MAX_ROWS: u64 = 1 << 31;
/// For each row, the columns that are not stored and are made when a block is read.
pub const MADE_ROW_BYTES: usize = 48;

/// Consecutive rows of one partition that arrived together.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    #[serde(rename = "p")]
    pub partition: PartitionId,
    #[serde(rename = "f")]
    pub first: Offset,
    #[serde(rename = "r")]
    pub rows: u32,
    /// Keys, values and headers, uncompressed. Retention by size counts these.
    #[serde(rename = "e")]
    pub event_bytes: u32,
    /// Of its last row, and unless it is mirrored of all.
    #[serde(rename = "t")]
    pub broker_ms: i64,
    /// Set if a mirror has copied it: the broker's time of its first row.
    #[serde(rename = "i", default, skip_serializing_if = "Option::is_none")]
    pub mirrored_ms: Option<i64>,
    #[serde(rename = "m")]
    pub max_producer_ms: i64,
    /// Recovery rebuilds the producer's state from this. An expansion's rows carry their source's.
    #[serde(rename = "s", default, skip_serializing_if = "Option::is_none")]
    pub sequence: Option<Sequence>,
    /// The record batch as it arrived, if it was compressed or part of a large request.
    #[serde(rename = "b", default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<Span>,
    /// Only a topic's runs have them, and none of format 1.
    #[serde(rename = "a", default, skip_serializing_if = "Option::is_none")]
    pub parts: Option<RunParts>,
}

/// The two ranges of a block that hold all of one run.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct RunParts {
    /// The values, or the whole batch.
    #[serde(rename = "v")]
    pub values: Span,
    /// The other columns. Empty for a whole batch.
    #[serde(rename = "o")]
    pub others: Span,
    /// Of both, in that order.
    #[serde(rename = "c")]
    pub checksum: u32,
}

impl RunParts {
    pub(super) fn of_batch(values: Span, batch: &[u8]) -> RunParts {
        RunParts { values, others: Span::default(), checksum: crc::of(batch) }
    }
}

impl Run {
    /// The same run, stored as the whole batch that `parts` has.
    pub fn in_batch(self, parts: RunParts) -> Run {
        Run { batch: Some(parts.values), parts: Some(parts), ..self }
    }

    /// Its parts, if it is in columns of its own.
    fn own_columns(&self) -> Option<RunParts> {
        self.parts.filter(|_| self.batch.is_none())
    }

    pub fn end(&self) -> Offset {
        self.first + self.rows.into()
    }

    /// The broker's times of its first row and of its last.
    pub fn times_ms(&self) -> (i64, i64) {
        (self.mirrored_ms.unwrap_or(self.broker_ms), self.broker_ms)
    }

    pub fn transaction(&self) -> Option<ProducerId> {
        self.sequence.filter(|sequence| sequence.transactional).map(|sequence| sequence.producer.id)
    }
}

/// Either every run is a whole batch, or none is and the columns hold the runs' rows in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct BlockDirectory {
    #[serde(rename = "t")]
    pub(super) table: TableId,
    #[serde(rename = "r")]
    pub(super) runs: Vec<Run>,
    #[serde(rename = "c")]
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
        let values_end = self.runs.iter().try_fold(0, |start, run| {
            let RunParts { values, others, .. } = run.own_columns()?;
            let is_inside = values.range().end.max(others.range().end) <= buffers.len();
            (values.range().start == start && is_inside && run.rows <= others.length)
                .then(|| values.range().end)
        });
        let in_columns = self.runs.iter().all(|run| run.batch.is_none() && run.parts.is_none())
            && self.columns.iter().all(has_all_rows);
        (in_columns || values_end.is_some() || self.runs.iter().all(is_whole_batch))
            && rows <= most_rows
            && self.runs.iter().all(|run| run.rows > 0 && run.first >= Offset(0))
    }

    pub(super) fn write(&self, body: &mut Body<'_>) {
        let bytes = encode(self);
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
    /// The position in the stored block of the first run here, which may be the only one that was read.
    first_run: u32,
    /// What its buffer takes beyond the body.
    slack_bytes: usize,
    /// The runs' own columns joined into those of the block, with the buffers that they lie in.
    joined: OnceLock<Option<(Bytes, Vec<StoredColumn>)>>,
    /// Consumers at the tail share one decoding.
    events: OnceLock<Result<RecordBatch, String>>,
}

impl RowsBlock {
    pub(super) fn new(body: Bytes, directory: BlockDirectory) -> RowsBlock {
        let mut starts = vec![0];
        for run in &directory.runs {
            starts.push(starts[starts.len() - 1] + run.rows as usize);
        }
        RowsBlock {
            body,
            directory,
            starts,
            first_run: 0,
            slack_bytes: 0,
            joined: OnceLock::new(),
            events: OnceLock::new(),
        }
    }

    pub fn decode(body: Bytes) -> Option<RowsBlock> {
        let (rest, length) = body.split_last_chunk()?;
        let start = rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?;
        let directory: BlockDirectory = decode(&rest[start..])?;
        directory.fits(&rest[..start]).then(|| RowsBlock::new(body, directory))
    }

    /// Counts the rest of the buffer that its body lies in as its own.
    pub fn in_buffer_of(self, buffer_bytes: usize) -> RowsBlock {
        RowsBlock { slack_bytes: buffer_bytes.saturating_sub(self.body.len()), ..self }
    }

    /// One run that was read without its block, in which it is at `position`. `None` unless the
    /// bytes of its parts verify.
    pub fn of_run(
        table: TableId,
        (position, run): (u32, Run),
        [values, others]: [&[u8]; 2],
    ) -> Option<RowsBlock> {
        let checksum = crc::extend(crc::of(values), others);
        run.parts.filter(|parts| parts.checksum == checksum)?;
        let length = values.len() as u32;
        let parts = RunParts {
            values: Span { start: 0, length },
            others: Span { start: length, length: others.len() as u32 },
            checksum,
        };
        let run =
            if others.is_empty() { run.in_batch(parts) } else { Run { parts: Some(parts), ..run } };
        let (body, directory) = (
            [values, others].concat(),
            BlockDirectory { table, runs: vec![run], columns: Vec::new() },
        );
        directory
            .fits(&body)
            .then(|| RowsBlock { first_run: position, ..RowsBlock::new(body.into(), directory) })
    }

    /// Where the run that is at `position` in the stored block is among [`RowsBlock::runs`].
    pub fn position_of(&self, position: u32) -> usize {
        position.wrapping_sub(self.first_run) as usize
    }

    /// The stored columns, and the buffers that they lie in but for a topic's values.
    fn stored(&self) -> Result<(&Bytes, &[StoredColumn]), ArrowError> {
        if self.runs().first().and_then(Run::own_columns).is_none() {
            return Ok((&self.body, &self.directory.columns));
        }
        let join = || {
            let (mut transposer, mut buffer) = (Transposer::default(), AlignedBuffer::default());
            for run in self.runs() {
                let RunParts { values, others, .. } = run.own_columns()?;
                transposer.add_run(
                    &self.body[others.range()],
                    run.rows as usize,
                    values.length as usize,
                )?;
            }
            buffer.reserve(self.own_columns_bytes() + 64);
            let columns = transposer.finish(&mut Body { buffer: &mut buffer, start: 0 });
            Some((Bytes::from_owner(buffer), columns))
        };
        let joined = self
            .joined
            .get_or_init(join)
            .as_ref()
            .map(|(buffers, columns)| (buffers, &columns[..]));
        joined.ok_or_else(|| ArrowError::ParseError("a run's columns do not fit its rows".into()))
    }

    fn own_columns_bytes(&self) -> usize {
        self.runs()
            .iter()
            .filter_map(Run::own_columns)
            .map(|parts| parts.others.length as usize)
            .sum()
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
        self.body.len()
            + self.slack_bytes
            + size_of_val(self.runs())
            + made
            + self.own_columns_bytes()
    }

    pub fn column_sizes(&self) -> impl Iterator<Item = (FieldId, u64)> {
        let columns = self.stored().map_or(&[][..], |(_, columns)| columns);
        columns.iter().map(|column| (column.field, column.size_bytes()))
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
    pub fn batch_bytes(&self, run: &Run) -> Bytes {
        self.body.slice(run.batch.unwrap_or_default().range())
    }

    /// All the columns of a topic's block that is in columns.
    pub fn events(&self) -> Result<&RecordBatch, ArrowError> {
        let read = || self.columns(topic_schema()).map_err(|error| error.to_string());
        self.events
            .get_or_init(read)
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
                let times = TimestampMillisecondArray::from(self.broker_times(absent)?);
                Arc::new(times.with_data_type(field.data_type().clone()))
            }
            Some(field::EXTERNAL_OFFSET) if self.has_mirrored_rows() => {
                let of_run = |run: &Run| {
                    let is_mirrored = run.mirrored_ms.is_some();
                    (run.first.0..run.end().0).map(move |offset| is_mirrored.then_some(offset))
                };
                Arc::new(Int64Array::from_iter(self.runs().iter().flat_map(of_run)))
            }
            id => {
                let (buffers, columns) = self.stored()?;
                let buffers =
                    [buffers, if id == Some(field::VALUE) { &self.body } else { buffers }];
                match columns.iter().find(|column| Some(column.field) == id) {
                    Some(column) if *field.data_type() == DataType::Utf8View => {
                        cast(&column.decode(buffers, &DataType::Utf8)?, field.data_type())?
                    }
                    Some(column) => column.decode(buffers, field.data_type())?,
                    None => {
                        let former = former_columns(field).into_iter().find_map(|(id, kind)| {
                            Some((columns.iter().find(|column| column.field == id)?, kind))
                        });
                        match former {
                            Some((column, kind)) => {
                                widened(&column.decode(buffers, &kind.data_type())?, field)?
                            }
                            None => absent.column(field),
                        }
                    }
                }
            }
        })
    }

    fn has_mirrored_rows(&self) -> bool {
        self.runs().iter().any(|run| run.mirrored_ms.is_some())
    }

    fn broker_times(&self, absent: &mut AbsentColumns) -> Result<Vec<i64>, ArrowError> {
        let mut times_ms = self.each_row(|run, _| run.broker_ms);
        if !self.has_mirrored_rows() {
            return Ok(times_ms);
        }
        let given = self.column(topic_schema().field(topic::PRODUCER_TIME), absent)?;
        let mut given_ms = given.as_primitive::<TimestampMillisecondType>().iter();
        for (position, run) in self.runs().iter().enumerate() {
            let (mut before_ms, last_ms) = run.times_ms();
            for (time_ms, own_ms) in times_ms[self.rows_of(position)].iter_mut().zip(&mut given_ms)
            {
                before_ms = next_ms(before_ms, own_ms.unwrap_or(NO_TIMESTAMP), last_ms);
                *time_ms = before_ms;
            }
        }
        Ok(times_ms)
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
