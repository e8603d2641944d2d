//! `dump`: a topic's events, for people or for scripts.

use std::io::{self, BufWriter, Write};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::compute::kernels::cast_utils::string_to_timestamp_nanos;
use arrow::datatypes::{DataType, FieldRef, Int64Type};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use clap::{Args, ValueEnum};
use serde_json::{Value, json};
use stoa_engine::batch::NO_TIMESTAMP;
use stoa_engine::catalog::topic;
use stoa_engine::read::{Events, Prune, Scan, Zones};

use crate::{grid, time};

/// A long dump is printed as several tables, so that it need not fit in memory.
const TABLE_ROWS: usize = 1000;
/// A table shows this much of a key or a value.
const CELL_BYTES: usize = 200;

#[derive(Args)]
pub(crate) struct Options {
    dir: PathBuf,
    #[arg(long)]
    topic: String,
    #[arg(long, value_name = "N")]
    partition: Option<i64>,
    /// The first offset
    #[arg(long, value_name = "OFFSET", visible_alias = "offset", default_value_t = 0)]
    from_offset: i64,
    /// The last offset
    #[arg(long, value_name = "OFFSET")]
    to_offset: Option<i64>,
    /// The earliest time of the broker's, such as 2026-03-04T09:00:00Z
    #[arg(long, value_name = "TIME", value_parser = time_ms)]
    since: Option<i64>,
    /// The latest time of the broker's
    #[arg(long, value_name = "TIME", value_parser = time_ms)]
    until: Option<i64>,
    /// Stops after this many events
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    #[command(flatten)]
    scope: crate::Scope,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Long values are cut, and bytes that are not plain text are escaped
    Table,
    /// One object on each line. Bytes that are not UTF-8 become {"base64": "..."}
    Json,
}

fn time_ms(text: &str) -> Result<i64, &'static str> {
    let time_ms =
        text.parse().ok().or_else(|| Some(string_to_timestamp_nanos(text).ok()? / 1_000_000));
    time_ms.ok_or("it is a time like 2026-03-04T09:00:00Z, or milliseconds since 1970")
}

/// The wanted partitions, offsets and times.
struct Wanted {
    fields: [FieldRef; 3],
    ranges: [RangeInclusive<i64>; 3],
}

impl Prune for Wanted {
    fn fields(&self) -> &[FieldRef] {
        &self.fields
    }

    fn keep(&self, zones: &Zones) -> Vec<bool> {
        let mut keep = vec![true; zones.rows.len()];
        let numbers = |array: &ArrayRef| {
            Some(cast(array, &DataType::Int64).ok()?.as_primitive::<Int64Type>().clone())
        };
        for (field, range) in self.fields.iter().zip(&self.ranges) {
            let column = zones.columns.iter().find(|column| column.name == *field.name());
            let Some((min, max)) =
                column.and_then(|column| numbers(&column.min).zip(numbers(&column.max)))
            else {
                continue;
            };
            for (keep, (min, max)) in keep.iter_mut().zip(min.iter().zip(&max)) {
                *keep &= min.is_none_or(|min| min <= *range.end())
                    && max.is_none_or(|max| max >= *range.start());
            }
        }
        keep
    }
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let (directory, table) = options.scope.open(&options.dir, &options.topic)?;
    ensure!(
        table.is_topic(),
        "{} is not a topic; `stoa-tools export` writes any table",
        table.name
    );
    let count = table.partition_count() as i64;
    ensure!(
        options.partition.is_none_or(|partition| (0..count).contains(&partition)),
        "the topic has the partitions 0 to {}",
        count - 1
    );
    let wanted = Arc::new(Wanted {
        fields: [topic::PARTITION, topic::OFFSET, topic::TIME]
            .map(|position| table.schema().fields()[position].clone()),
        ranges: [
            options.partition.map_or(0..=count, |only| only..=only),
            options.from_offset..=options.to_offset.unwrap_or(i64::MAX),
            options.since.unwrap_or(i64::MIN)..=options.until.unwrap_or(i64::MAX),
        ],
    });
    let mut batches = Arc::new(Scan::new(
        &directory.snapshots(&table)?,
        table.schema().clone(),
        Some(wanted.clone()),
    ))
    .batches();
    let (mut output, mut rows, mut left) =
        (BufWriter::new(io::stdout()), Vec::new(), options.limit.unwrap_or(usize::MAX));
    let header = ["partition", "offset", "received", "key", "value", "headers"];
    while left > 0
        && let Some(batch) = batches.next().transpose()?
    {
        let events = Events::new(&batch);
        let place = |row: usize| {
            [events.partition(row).0.into(), events.offset(row).0, events.broker_ms(row)]
        };
        for row in (0..batch.num_rows())
            .filter(|row| {
                wanted.ranges.iter().zip(place(*row)).all(|(range, at)| range.contains(&at))
            })
            .take(left)
        {
            match options.format {
                Format::Json => writeln!(output, "{}", object(&events, row))?,
                Format::Table if rows.len() == TABLE_ROWS => {
                    grid(header, std::mem::replace(&mut rows, vec![cells(&events, row)]))?
                }
                Format::Table => rows.push(cells(&events, row)),
            }
            left -= 1;
        }
    }
    match options.format {
        Format::Json => Ok(output.flush()?),
        Format::Table => grid(header, rows),
    }
}

fn object(events: &Events<'_>, row: usize) -> Value {
    let bytes = |bytes: Option<&[u8]>| {
        bytes.map(|bytes| {
            std::str::from_utf8(bytes)
                .map_or_else(|_| json!({ "base64": BASE64_STANDARD.encode(bytes) }), Value::from)
        })
    };
    json!({
        "partition": events.partition(row),
        "offset": events.offset(row),
        "timestamp_broker": time(events.broker_ms(row)),
        "timestamp_producer": Some(events.producer_ms(row)).filter(|time_ms| *time_ms != NO_TIMESTAMP).map(time),
        "key": bytes(events.key(row)),
        "value": bytes(events.value(row)),
        "headers": events.headers(row).map(|(key, value)| json!({ "key": bytes(Some(key)), "value": bytes(value) })).collect::<Value>(),
    })
}

/// Nothing in the result can steer a terminal.
fn shown(bytes: Option<&[u8]>) -> String {
    let Some(bytes) = bytes else { return "NULL".into() };
    let mut text = String::new();
    for chunk in bytes[..bytes.len().min(CELL_BYTES)].utf8_chunks() {
        for letter in chunk.valid().chars() {
            if letter.is_control() {
                text.extend(letter.escape_default())
            } else {
                text.push(letter)
            }
        }
        text += &chunk.invalid().escape_ascii().to_string();
    }
    if bytes.len() > CELL_BYTES { format!("{text}... ({} bytes)", bytes.len()) } else { text }
}

fn cells(events: &Events<'_>, row: usize) -> [String; 6] {
    let headers: Vec<_> = events
        .headers(row)
        .map(|(key, value)| format!("{}={}", shown(Some(key)), shown(value)))
        .collect();
    let [partition, offset] = [events.partition(row).to_string(), events.offset(row).to_string()];
    [
        partition,
        offset,
        time(events.broker_ms(row)),
        shown(events.key(row)),
        shown(events.value(row)),
        headers.join(", "),
    ]
}
