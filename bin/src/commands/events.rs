//! `stoa produce` and `stoa consume`.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use anyhow::{Context, Result, ensure};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use clap::{Args, ValueEnum};
use serde_json::{Value, json};
use ureq::http::Method;

use crate::client::Client;
use crate::output::cell;

/// Lines go in one request until they have this much, or until no more are waiting.
const REQUEST_BYTES: usize = 1 << 20;
const MAX_LINE_BYTES: u64 = 64 << 20;
const FOLLOW_WAIT_MS: u64 = 5000;

#[derive(Args)]
#[command(
    after_help = "Example:\n  printf 'ada:1\\ngrace:2\\n' | stoa produce scores --key-separator :"
)]
pub(crate) struct Produce {
    topic: String,
    /// Takes what stands before this in each line as the event's key
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key_separator: Option<String>,
    /// Sends a null for an empty value: a tombstone, for a compacted topic or a keyed table
    #[arg(long)]
    empty_as_null: bool,
    /// Sends no event for a line that is empty or has only spaces
    #[arg(long, visible_alias = "skip-blank")]
    skip_blank_lines: bool,
    /// [default: chosen by the key, as Kafka's Java client does]
    #[arg(long, value_name = "N")]
    partition: Option<i32>,
}

#[derive(Args)]
#[command(after_help = "It reads committed events, joins no group, and commits no offsets.")]
pub(crate) struct Consume {
    topic: String,
    /// Waits for new events, and does not stop at the end
    #[arg(long, short)]
    follow: bool,
    /// earliest, latest, or an offset
    #[arg(long, value_name = "WHERE", default_value = "earliest", value_parser = start)]
    from: i64,
    /// Reads only this partition
    #[arg(long, value_name = "N")]
    partition: Option<i32>,
    /// Stops after this many events
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<usize>,
    /// Prints each key, and this, before its value
    #[arg(long, value_name = "TEXT")]
    key_separator: Option<String>,
    /// Prints keys and values as they are stored, and not as JSON where they name a registered schema
    #[arg(long)]
    raw: bool,
    #[arg(long, value_enum, default_value_t = Format::Value)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    /// The value alone
    Value,
    /// An object with the partition, offset, time, key, value and headers
    Json,
}

fn start(text: &str) -> Result<i64, &'static str> {
    match text {
        "earliest" => Ok(0),
        "latest" => Ok(i64::MAX),
        _ => text
            .parse()
            .ok()
            .filter(|offset| *offset >= 0)
            .ok_or("it is earliest, latest or an offset"),
    }
}

/// Returns once every line is acknowledged.
pub(crate) fn produce(client: &Client, options: &Produce) -> Result<()> {
    let mut partitions = client.get(&["topics", &options.topic])?["partitions"]
        .as_i64()
        .map(|count| (0..count as i32).cycle());
    // Lines without keys stay in one partition, and so in order.
    let keyless = partitions.as_mut().and_then(|all| all.nth(std::process::id() as usize % 20_000));
    let mut input = BufReader::with_capacity(REQUEST_BYTES, io::stdin());
    let (mut events, mut size_bytes, mut stored) = (Vec::new(), 0, 0);
    let (mut lines, mut blank_lines) = (0, 0);
    loop {
        let mut line = Vec::new();
        let at_end = input
            .by_ref()
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line)
            .context("cannot read standard input")?
            == 0;
        let is_blank = !at_end
            && line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii().is_empty();
        (lines, blank_lines) = (lines + 1, blank_lines + usize::from(is_blank));
        if !(at_end || is_blank && options.skip_blank_lines) {
            let event = event(options, &line, keyless);
            events
                .push(event.with_context(|| format!("line {lines} ({stored} lines were stored)"))?);
            size_bytes += line.len() + 64;
        }
        if !events.is_empty() && (size_bytes >= REQUEST_BYTES || input.buffer().is_empty()) {
            let body = json!({ "encoding": "base64", "events": events });
            let sent = client.call(Method::POST, &["topics", &options.topic, "events"], &body);
            sent.map_err(|error| {
                if stored == 0 {
                    error
                } else {
                    error.context(format!("after {stored} lines were stored"))
                }
            })?;
            (stored, size_bytes) = (stored + std::mem::take(&mut events).len(), 0);
        }
        if at_end {
            break;
        }
    }
    if blank_lines > 0 && !options.skip_blank_lines && !options.empty_as_null {
        let count = if blank_lines == 1 {
            "1 blank line".into()
        } else {
            format!("{blank_lines} blank lines")
        };
        writeln!(
            io::stderr(),
            "Sent {count} among {stored} events; --skip-blank-lines leaves such lines out"
        )?;
    }
    Ok(())
}

fn event(options: &Produce, line: &[u8], keyless: Option<i32>) -> Result<Value> {
    ensure!((line.len() as u64) < MAX_LINE_BYTES, "it has more than {} MiB", MAX_LINE_BYTES >> 20);
    let line = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
    let (key, value) = match options.key_separator.as_deref().map(str::as_bytes) {
        Some(separator) => {
            let at = line
                .windows(separator.len())
                .position(|window| window == separator)
                .context("it has no key separator")?;
            (Some(&line[..at]), &line[at + separator.len()..])
        }
        None => (None, line),
    };
    let value = Some(value).filter(|value| !(value.is_empty() && options.empty_as_null));
    let encode = |bytes: Option<&[u8]>| bytes.map(|bytes| BASE64_STANDARD.encode(bytes));
    Ok(
        json!({ "key": encode(key), "value": encode(value), "partition": options.partition.or(keyless.filter(|_| key.is_none())) }),
    )
}

pub(crate) fn consume(client: &Client, options: &Consume) -> Result<()> {
    let count = client.get(&["topics", &options.topic])?["partitions"].as_i64().unwrap_or(0) as i32;
    let partitions = options.partition.map_or(0..count, |only| only..only.saturating_add(1));
    let mut from: Value =
        partitions.map(|partition| (partition.to_string(), options.from)).collect();
    let (mut output, mut left) =
        (BufWriter::new(io::stdout().lock()), options.count.unwrap_or(usize::MAX));
    while left > 0 {
        let encoding = if options.format == Format::Json { "text" } else { "base64" };
        let body = json!({ "from": from, "encoding": encoding, "decode": !options.raw, "wait_ms": if options.follow { FOLLOW_WAIT_MS } else { 0 } });
        let mut answer = client.call(Method::POST, &["topics", &options.topic, "read"], &body)?;
        for event in answer["events"].as_array().into_iter().flatten().take(left) {
            let bytes =
                |field: &str| BASE64_STANDARD.decode(event[field].as_str().unwrap_or_default());
            match (options.format, &options.key_separator) {
                (Format::Json, _) => write!(output, "{event}")?,
                (_, Some(separator)) => output.write_all(
                    &[&bytes("key")?, separator.as_bytes(), &bytes("value")?].concat(),
                )?,
                (_, None) => output.write_all(&bytes("value")?)?,
            }
            output.write_all(b"\n")?;
            if let (Format::Value, Some(error)) = (options.format, event.get("error")) {
                writeln!(
                    io::stderr(),
                    "stoa: partition {} offset {}: {}",
                    event["partition"],
                    event["offset"],
                    cell(error)
                )?;
            }
            left -= 1;
        }
        output.flush()?;
        if answer["at_end"] == true && !options.follow {
            break;
        }
        from = answer["next"].take();
    }
    Ok(())
}
