//! Rows as the bytes that a client gets.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow::json::writer::LineDelimited;
use arrow_flight::utils::{batches_to_flight_data, flight_data_to_arrow_batch};
use arrow_flight::{FlightData, IpcMessage, SchemaAsIpc};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};

use crate::cells::{self, Column};
use crate::floats::NamedFloats;

const TEXT_CHUNK_BYTES: usize = 256 << 10;
const ROW_GROUP_BYTES: usize = 8 << 20;
/// gRPC's clients refuse a message of twice this.
const MESSAGE_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Format {
    /// One object on each line.
    Json,
    /// With a header.
    Csv,
    /// Arrow's IPC stream.
    Arrow,
    Parquet,
    /// CSV with bytes as text, in which no cell is a formula.
    Spreadsheet,
    /// A JSON array on each line: first the columns, and then each row with its values as text.
    Cells,
}

/// Some bytes of a stream, or one of Flight's messages. Only the latter has a header.
#[derive(Clone, Debug, Default)]
pub(crate) struct Chunk {
    pub(crate) header: Bytes,
    pub(crate) body: Bytes,
}

impl From<FlightData> for Chunk {
    fn from(data: FlightData) -> Chunk {
        Chunk { header: data.data_header, body: data.data_body }
    }
}

impl From<Chunk> for FlightData {
    fn from(chunk: Chunk) -> FlightData {
        FlightData { data_header: chunk.header, data_body: chunk.body, ..FlightData::default() }
    }
}

impl Chunk {
    /// For a message that [`encode`] made.
    pub(crate) fn rows(self, schema: SchemaRef) -> Result<RecordBatch, ArrowError> {
        flight_data_to_arrow_batch(&self.into(), schema, &Default::default())
    }
}

pub(crate) fn schema_bytes(schema: &Schema) -> Result<Bytes, ArrowError> {
    Ok(IpcMessage::try_from(SchemaAsIpc::new(schema, &IpcWriteOptions::default()))?.0)
}

pub(crate) fn schema_from(bytes: Bytes) -> Result<SchemaRef, ArrowError> {
    Schema::try_from(IpcMessage(bytes)).map(Arc::new)
}

struct Chunks<S>(S);

impl<S: FnMut(Chunk) -> io::Result<()>> Write for Chunks<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let part = &bytes[..bytes.len().min(TEXT_CHUNK_BYTES)];
        self.0(Chunk { header: Bytes::new(), body: Bytes::copy_from_slice(part) })
            .map(|()| part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Without a `format`, each chunk is one of Flight's messages, and there is none for the schema.
pub(crate) fn encode<E: From<ArrowError>>(
    format: Option<Format>,
    schema: &SchemaRef,
    mut batches: impl Iterator<Item = Result<RecordBatch, E>>,
    mut send: impl FnMut(Chunk) -> io::Result<()>,
) -> Result<(), E> {
    let Some(format) = format else {
        return batches.try_for_each(|batch| {
            let batch = batch?;
            let slice_bytes =
                |column: &ArrayRef| column.to_data().get_slice_memory_size().unwrap_or(0);
            Ok(send_messages(&batch, batch.columns().iter().map(slice_bytes).sum(), &mut send)?)
        });
    };
    // A result without rows still has its header.
    let first = batches.next().unwrap_or_else(|| Ok(RecordBatch::new_empty(schema.clone())))?;
    let batches = std::iter::once(Ok(first)).chain(batches);
    let mut output = io::BufWriter::with_capacity(TEXT_CHUNK_BYTES, Chunks(send));
    match format {
        Format::Arrow => {
            let mut writer = StreamWriter::try_new(output, schema)?;
            for batch in batches {
                writer.write(&batch?).and_then(|()| writer.flush())?;
            }
            writer.finish().and_then(|()| writer.flush())?;
        }
        Format::Json => {
            for batch in batches {
                let builder = arrow::json::WriterBuilder::new()
                    .with_explicit_nulls(true)
                    .with_encoder_factory(Arc::new(NamedFloats));
                builder.build::<_, LineDelimited>(&mut output).write(&batch?)?;
                output.flush().map_err(ArrowError::from)?;
            }
        }
        Format::Csv | Format::Spreadsheet => {
            let prepare = if format == Format::Csv { flat } else { cells::for_spreadsheet };
            if format == Format::Spreadsheet {
                // Without this mark, Excel does not read UTF-8.
                output.write_all("\u{feff}".as_bytes()).map_err(ArrowError::from)?;
            }
            for (number, batch) in batches.enumerate() {
                arrow::csv::WriterBuilder::new()
                    .with_header(number == 0)
                    .build(&mut output)
                    .write(&prepare(&batch?)?)?;
                output.flush().map_err(ArrowError::from)?;
            }
        }
        Format::Cells => {
            let columns = Vec::from_iter(schema.fields().iter().map(|field| Column::of(field)));
            cells::write_line(&mut output, &columns)?;
            for batch in batches {
                cells::write_rows(&mut output, &batch?)?;
                output.flush().map_err(ArrowError::from)?;
            }
        }
        Format::Parquet => write_parquet(&mut output, schema, batches)?,
    }
    Ok(())
}

fn write_parquet<E: From<ArrowError>>(
    output: &mut impl Write,
    schema: &SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch, E>>,
) -> Result<(), E> {
    // Parquet's intervals have no room for nanoseconds.
    let storable = |field: &FieldRef| match field.data_type() {
        DataType::Interval(_) => Arc::new(field.as_ref().clone().with_data_type(DataType::Utf8)),
        _ => field.clone(),
    };
    let schema = Arc::new(Schema::new(Vec::from_iter(schema.fields().iter().map(storable))));
    let settings = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    // The writer wants a sink that can go to another thread, so its bytes are taken from a buffer.
    let mut writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(settings))
        .map_err(ArrowError::from)?;
    for batch in batches {
        let batch = batch?;
        let columns = batch
            .columns()
            .iter()
            .zip(schema.fields())
            .map(|(column, field)| cast(column, field.data_type()));
        let batch = RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?;
        writer.write(&batch).map_err(ArrowError::from)?;
        if writer.memory_size() > ROW_GROUP_BYTES {
            writer.flush().map_err(ArrowError::from)?;
        }
        output.write_all(&std::mem::take(writer.inner_mut())).map_err(ArrowError::from)?;
    }
    let rest = writer.into_inner().map_err(ArrowError::from)?;
    Ok(output.write_all(&rest).and_then(|()| output.flush()).map_err(ArrowError::from)?)
}

/// Cuts the rows evenly by `size_bytes`, and again where a part turns out too large.
fn send_messages(
    batch: &RecordBatch,
    size_bytes: usize,
    send: &mut impl FnMut(Chunk) -> io::Result<()>,
) -> Result<(), ArrowError> {
    let step = batch.num_rows().div_ceil(size_bytes.div_ceil(MESSAGE_BYTES).max(1)).max(1);
    for first in (0..batch.num_rows()).step_by(step) {
        let part = batch.slice(first, step.min(batch.num_rows() - first));
        let message =
            batches_to_flight_data(batch.schema_ref(), [&part])?.pop().expect("it has the rows");
        match message.data_body.len() {
            size_bytes if size_bytes > 3 * MESSAGE_BYTES / 2 && part.num_rows() > 1 => {
                drop(message);
                send_messages(&part, size_bytes, send)?
            }
            _ => send(message.into())?,
        }
    }
    Ok(())
}

/// CSV has no lists or structs, so they become JSON text.
fn flat(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, column)| {
        if !field.data_type().is_nested() {
            return Ok((field.clone(), column.clone()));
        }
        Ok((
            Arc::new(field.as_ref().clone().with_data_type(DataType::Utf8)),
            Arc::new(StringArray::from(cells::as_json(field, column, Arc::new(NamedFloats))?))
                as ArrayRef,
        ))
    });
    let (fields, columns): (Vec<_>, Vec<_>) = columns.collect::<Result<_, ArrowError>>()?;
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)
}
