//! Rows as the bytes that a client gets.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow::json::writer::{EncoderOptions, LineDelimited, make_encoder};
use arrow_flight::utils::{batches_to_flight_data, flight_data_to_arrow_batch};
use arrow_flight::{FlightData, IpcMessage, SchemaAsIpc};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::floats::NamedFloats;

const TEXT_CHUNK_BYTES: usize = 256 << 10;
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
        Format::Csv => {
            for (number, batch) in batches.enumerate() {
                arrow::csv::WriterBuilder::new()
                    .with_header(number == 0)
                    .build(&mut output)
                    .write(&flat(&batch?)?)?;
                output.flush().map_err(ArrowError::from)?;
            }
        }
    }
    Ok(())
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
    let options = EncoderOptions::default()
        .with_explicit_nulls(true)
        .with_encoder_factory(Arc::new(NamedFloats));
    let columns = batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, column)| {
        if !field.data_type().is_nested() {
            return Ok((field.clone(), column.clone()));
        }
        let mut encoder = make_encoder(field, column, &options)?;
        let texts = (0..column.len()).map(|row| {
            let mut text = Vec::new();
            (!encoder.is_null(row)).then(|| encoder.encode(row, &mut text))?;
            String::from_utf8(text).ok()
        });
        Ok((
            Arc::new(field.as_ref().clone().with_data_type(DataType::Utf8)),
            Arc::new(texts.collect::<StringArray>()) as ArrayRef,
        ))
    });
    let (fields, columns): (Vec<_>, Vec<_>) = columns.collect::<Result<_, ArrowError>>()?;
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)
}
