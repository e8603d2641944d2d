//! Reads a client's file, or its Arrow batches, into a table.
//!
//! A file is first copied to the spill directory. Text is then read twice: once to find its columns' types
//! and how it writes numbers and dates, from all of its rows, and once to load it.

mod batches;
mod cells;
mod csv;
mod csv_columns;
mod csv_rows;
mod json;
pub(crate) mod options;
mod target;
mod text;

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_flight::decode::FlightRecordBatchStream;
use futures::StreamExt;
use futures::executor::block_on;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use stoa_engine::catalog::TableName;

use crate::change::Existing;
use crate::load::options::LoadOptions;
use crate::load::target::Target;
use crate::load::text::TextFile;
use crate::messages::Failure;
use crate::worker::link::Link;
use crate::worker::spill::SpillDirectory;

const BATCH_BYTES: i64 = 2 << 20;

/// Returns what a person should know of how the file was read.
pub(crate) fn file(
    link: &Arc<Link>,
    spill: &SpillDirectory,
    name: &TableName,
    options: &LoadOptions,
) -> Result<Vec<String>, Failure> {
    let mut copy = spill.create()?;
    link.input().try_for_each(|chunk| copy.write_all(&chunk?.body))?;
    let (mut target, mut magic) = (Target::find(link, name)?, [0; 4]);
    copy.file().read_at(&mut magic, 0)?;
    match (options.format.as_deref(), &magic) {
        (Some("parquet"), _) | (None, b"PAR1") => parquet(copy.file().try_clone()?, &mut target)?,
        (None | Some("csv" | "json"), b"PK\x03\x04" | b"\xd0\xcf\x11\xe0") => {
            return Err(Failure::invalid(
                "the file is a workbook or a ZIP archive; save the sheet as CSV, or unpack it",
            ));
        }
        (format @ (None | Some("csv" | "json")), _) => {
            let text = TextFile::new(copy.file(), options)?;
            match format == Some("json") || format.is_none() && text.begins_like_json()? {
                true => json::load(&text, &mut target)?,
                false => csv::load(&text, options, &mut target)?,
            }
        }
        (Some(other), _) => {
            return Err(Failure::Invalid(format!(
                "the format is csv, json or parquet, not {other:?}"
            )));
        }
    }
    Ok(target.notes)
}

fn parquet(file: std::fs::File, target: &mut Target<'_>) -> Result<(), Failure> {
    let unreadable = |error: &dyn std::fmt::Display| {
        Failure::Invalid(format!("the file is not whole and sound Parquet: {error}"))
    };
    let builder =
        ParquetRecordBatchReaderBuilder::try_new(file).map_err(|error| unreadable(&error))?;
    let row_bytes = builder
        .metadata()
        .row_groups()
        .iter()
        .map(|group| group.total_byte_size() / group.num_rows().max(1))
        .max();
    let (schema, rows) =
        (builder.schema().clone(), (BATCH_BYTES / row_bytes.unwrap_or(1).max(1)).clamp(1, 8192));
    let reader =
        builder.with_batch_size(rows as usize).build().map_err(|error| unreadable(&error))?;
    batches::load(&schema, reader.map(|batch| batch.map_err(|error| unreadable(&error))), target)
}

/// Adds the batches that a Flight client sends.
pub(crate) fn ingest(
    link: &Arc<Link>,
    name: &TableName,
    creates: bool,
    existing: Option<Existing>,
) -> Result<(), Failure> {
    let mut target = Target::find(link, name)?;
    target.require(creates, existing)?;
    let (schema, rows) = flight_batches(link)?;
    batches::load(
        &*schema.ok_or_else(|| Failure::invalid("the data has no columns"))?,
        rows,
        &mut target,
    )
}

type Batches = Box<dyn Iterator<Item = Result<RecordBatch, Failure>>>;

/// The statement's input, if that is Flight's messages, with its schema.
pub(crate) fn flight_batches(link: &Arc<Link>) -> Result<(Option<SchemaRef>, Batches), Failure> {
    let messages =
        link.input().map(|chunk| Ok(chunk.map_err(arrow::error::ArrowError::from)?.into()));
    let mut stream = FlightRecordBatchStream::new_from_flight_data(futures::stream::iter(messages));
    let first = block_on(stream.next());
    let schema = stream.schema().cloned();
    let all = first.into_iter().chain(std::iter::from_fn(move || block_on(stream.next())));
    let mut all = all.map(|batch| {
        batch.map_err(|error| Failure::Invalid(format!("the Arrow data cannot be read: {error}")))
    });
    match schema {
        None => all
            .try_for_each(|batch| batch.map(drop))
            .map(|()| (None, Box::new(std::iter::empty()) as _)),
        schema => Ok((schema, Box::new(all))),
    }
}
