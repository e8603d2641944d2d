//! `stoa table load`: sends a file, and shows how far the server has got with it.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};
use serde_json::Value;

use crate::client::Client;
use crate::output::{Output, cell};

const REDRAW_EVERY: Duration = Duration::from_millis(500);
/// Where there is no terminal, progress is a line now and then.
const LINE_EVERY: Duration = Duration::from_secs(5);

#[derive(Args)]
pub(crate) struct Load {
    /// It is made if it is missing
    #[arg(value_name = "SCHEMA.TABLE")]
    name: String,
    /// CSV, JSON Lines or Parquet. Text may be gzipped. - is standard input
    file: PathBuf,
    /// [default: by what the file begins with]
    #[arg(long, value_name = "KIND", value_parser = ["csv", "json", "parquet"])]
    file_format: Option<String>,
    /// Such as windows-1252 [default: UTF-8, or as a byte order mark says]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// One character, or tab [default: whichever of , ; | and tab fits]
    #[arg(long, value_name = "CHARACTER", help_heading = "CSV")]
    delimiter: Option<String>,
    /// Whether the first row has the columns' names [default: true; a row that looks like data is refused]
    #[arg(long, value_name = "BOOLEAN", help_heading = "CSV")]
    header: Option<bool>,
    /// Lines before that row [default: those that look like a title]
    #[arg(long, value_name = "LINES", help_heading = "CSV")]
    skip: Option<u64>,
    /// Rows at the end that are no data, such as totals
    #[arg(long, value_name = "ROWS", help_heading = "CSV")]
    skip_last: Option<u16>,
    /// For a file in which 1,234 or 1.234 can be read in two ways
    #[arg(long, value_name = "MARK", value_parser = [".", ","], help_heading = "CSV")]
    decimal_mark: Option<String>,
    /// For a file in which 01/02/2026 can be read in two ways
    #[arg(long, value_name = "ORDER", value_parser = ["dmy", "mdy"], help_heading = "CSV")]
    date_order: Option<String>,
    /// What stands for null, in text columns too [default: an empty cell, and NA, NULL and the like in other columns]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "CSV")]
    null: Option<String>,
}

pub(crate) fn run(client: &Client, output: &Output, load: Load) -> Result<()> {
    let (name, path) = (stoa_sql::parse_table_name(&load.name)?, load.file.display());
    let (file, bar): (Box<dyn Read + Send>, _) = if load.file.as_os_str() == "-" {
        (Box::new(io::stdin()), ProgressBar::no_length())
    } else {
        let file = File::open(&load.file).with_context(|| format!("cannot read {path}"))?;
        let metadata = file.metadata()?;
        ensure!(!metadata.is_dir(), "{path} is a directory");
        (Box::new(file), ProgressBar::new(metadata.len()))
    };
    bar.set_style(ProgressStyle::with_template("{bar:30} {bytes} sent, {msg}")?);
    let options = [
        ("format", load.file_format),
        ("encoding", load.encoding),
        ("delimiter", load.delimiter),
        ("header", load.header.map(|header| header.to_string())),
        ("skip", load.skip.map(|lines| lines.to_string())),
        ("skip_last", load.skip_last.map(|rows| rows.to_string())),
        ("decimal_mark", load.decimal_mark),
        ("date_order", load.date_order),
        ("null", load.null),
    ];
    let options: Vec<_> =
        options.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
    let (listed_as, (done, is_done)) = (format!("(loading {name})"), mpsc::channel::<()>());
    let loaded = std::thread::scope(|scope| {
        scope.spawn(|| show_progress(client, &listed_as, &bar, is_done));
        let loaded = client.upload(
            &["tables", &name.schema, &name.table, "load"],
            &options,
            &mut bar.wrap_read(file),
        );
        drop(done);
        loaded
    });
    bar.finish_and_clear();
    output.print(&loaded.with_context(|| path.to_string())?, |loaded| {
        let notes = loaded["notes"].as_array().into_iter().flatten().map(|note| cell(note) + "\n");
        format!(
            "{}Loaded {} row{} into {}",
            notes.collect::<String>(),
            loaded["rows"],
            if loaded["rows"] == 1 { "" } else { "s" },
            cell(&loaded["table"])
        )
    })
}

fn show_progress(client: &Client, listed_as: &str, bar: &ProgressBar, is_done: mpsc::Receiver<()>) {
    let is_terminal = io::stderr().is_terminal();
    while is_done.recv_timeout(if is_terminal { REDRAW_EVERY } else { LINE_EVERY })
        == Err(RecvTimeoutError::Timeout)
    {
        // The load does not depend on this.
        let queries = client.get(&["queries"]).unwrap_or(Value::Null);
        let own =
            queries.as_array().into_iter().flatten().find(|query| query["query"] == listed_as);
        let rows = format!(
            "{} rows written",
            HumanCount(own.and_then(|query| query["written_rows"].as_u64()).unwrap_or(0))
        );
        match is_terminal {
            true => bar.set_message(rows),
            false => drop(writeln!(io::stderr(), "{} sent, {rows}", HumanBytes(bar.position()))),
        }
    }
}
