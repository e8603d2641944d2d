//! `stoa sql`: one statement, a script on standard input, or a shell.

use std::io::{self, IsTerminal, Read, Write};

use anyhow::{Context, Result, bail};
use arrow::array::{Array, AsArray, RecordBatch};
use arrow::ipc::reader::StreamReader;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use clap::{Args, ValueEnum};
use rustyline::error::ReadlineError;
use serde_json::json;
use ureq::http::Method;

use crate::client::Client;
use crate::output::{self, printable};

/// A long result is printed as several tables, so that it need not fit in memory.
const TABLE_ROWS: usize = 10_000;
const BROKE_OFF: &str = "the result broke off; the server's log says why";
const EXAMPLES: &str = "\
Examples:
  stoa sql 'SHOW TABLES'
  stoa sql 'SELECT _offset, text(key), text(value) FROM kafka_topics.orders LIMIT 5'
  stoa sql \"SELECT json_get(value, 'buyer.country'), count(*) FROM kafka_topics.orders GROUP BY 1\"";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Options {
    /// Without it, statements come from a shell or from standard input, and end with a semicolon
    #[arg(allow_hyphen_values = true)]
    query: Option<String>,
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// The same as --format json
    #[arg(long)]
    json: bool,
    /// Such as Europe/Paris. SET TIME ZONE changes it for the statements that follow
    #[arg(long, env = "STOA_TIME_ZONE", value_name = "ZONE", default_value = "UTC")]
    time_zone: String,
}

struct Session<'a> {
    client: &'a Client,
    format: Format,
    time_zone: String,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Csv,
    /// One object on each line
    Json,
}

pub(crate) fn run(
    client: &Client,
    Options { query, format, json, time_zone }: Options,
) -> Result<()> {
    let mut session =
        Session { client, format: if json { Format::Json } else { format }, time_zone };
    let script = match query {
        Some(query) => query,
        None if io::stdin().is_terminal() => return shell(&mut session),
        None => io::read_to_string(io::stdin()).context("cannot read standard input")?,
    };
    let (statements, rest) = stoa_sql::split_statements(&script);
    let mut statements = statements.into_iter().chain(rest);
    let outcome = statements.try_for_each(|statement| execute(&mut session, &statement));
    match (outcome, statements.count()) {
        (Err(error), left @ 1..) if output::is_closed_pipe(&error) => {
            bail!("the output was closed, so {left} more of the script's statements did not run")
        }
        (outcome, _) => outcome,
    }
}

fn shell(session: &mut Session<'_>) -> Result<()> {
    let mut editor = rustyline::DefaultEditor::new()?;
    let history = std::env::home_dir().unwrap_or_default().join(".stoa_history");
    // A shell works without its history.
    let _ = editor.load_history(&history);
    writeln!(
        io::stdout(),
        "End a statement with a semicolon. SHOW TABLES; lists the tables, and Ctrl-D leaves."
    )?;
    let mut typed = String::new();
    loop {
        match editor.readline(if typed.is_empty() { "stoa> " } else { "   ... " }) {
            Ok(line)
                if typed.is_empty()
                    && matches!(line.trim().trim_end_matches(';'), "exit" | "quit" | "\\q") =>
            {
                return Ok(());
            }
            Ok(line) => typed = typed + &line + "\n",
            Err(ReadlineError::Interrupted) => typed.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        if let (statements, None) = stoa_sql::split_statements(&typed) {
            let _ = editor
                .add_history_entry(std::mem::take(&mut typed).trim())
                .and_then(|_| editor.append_history(&history));
            statements
                .iter()
                .try_for_each(|statement| execute(session, statement))
                .unwrap_or_else(|error| output::complain(&error));
        }
    }
}

fn execute(Session { client, format, time_zone }: &mut Session<'_>, query: &str) -> Result<()> {
    let wire_format = match format {
        Format::Table => "arrow",
        Format::Csv => "csv",
        Format::Json => "json",
    };
    let response = client.send(
        Method::POST,
        &["sql"],
        &json!({ "query": query, "format": wire_format, "time_zone": time_zone }),
    )?;
    if let Some(zone) = response.headers().get("stoa-time-zone").and_then(|zone| zone.to_str().ok())
    {
        zone.clone_into(time_zone);
    }
    let mut result = response.into_body().into_reader();
    if matches!(format, Format::Table) {
        return print_tables(StreamReader::try_new_buffered(result, None).context(BROKE_OFF)?);
    }
    let mut buffer = vec![0; 64 << 10];
    while let count @ 1.. = result.read(&mut buffer).context(BROKE_OFF)? {
        io::stdout().write_all(&buffer[..count])?;
    }
    Ok(())
}

fn print_tables(batches: StreamReader<impl Read>) -> Result<()> {
    let header: Vec<_> =
        batches.schema().fields().iter().map(|field| printable(field.name())).collect();
    let (mut rows, mut printed) = (Vec::new(), false);
    for batch in batches {
        rows.extend(cells(&batch.context(BROKE_OFF)?)?);
        if rows.len() >= TABLE_ROWS {
            writeln!(io::stdout(), "{}", output::grid(header.clone(), std::mem::take(&mut rows)))?;
            printed = true;
        }
    }
    if !printed || !rows.is_empty() {
        writeln!(io::stdout(), "{}", output::grid(header, rows))?;
    }
    Ok(())
}

/// Bytes are shown as text if they are text, and in hexadecimal otherwise.
fn cells(batch: &RecordBatch) -> Result<Vec<Vec<String>>> {
    let (options, mut rows) =
        (FormatOptions::new().with_null("NULL"), vec![Vec::new(); batch.num_rows()]);
    for column in batch.columns() {
        let formatter = ArrayFormatter::try_new(column, &options)?;
        for (row, cells) in rows.iter_mut().enumerate() {
            let bytes = column
                .as_binary_opt::<i32>()
                .filter(|bytes| bytes.is_valid(row))
                .map(|bytes| bytes.value(row));
            cells.push(match bytes.map(std::str::from_utf8) {
                Some(Ok(text)) => printable(text),
                Some(Err(_)) => format!("0x{}", formatter.value(row)),
                None => printable(&formatter.value(row).to_string()),
            });
        }
    }
    Ok(rows)
}
