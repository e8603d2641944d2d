//! `stoa expansion`.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use ureq::http::Method;

use super::Options;
use crate::client::Client;
use crate::output::{self, cell};

const POLL: Duration = Duration::from_millis(50);
const EXAMPLES: &str = "\
Examples:
  stoa expansion create orders --into shop.orders --infer --backfill
  stoa expansion create orders --into shop.orders --flatten \\
      --columns 'id BIGINT, at TIMESTAMP, tags VARCHAR[], buyer STRUCT(name VARCHAR, age INT)'";

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Expand a topic's new events into a table, in the commit that stores them
    #[command(after_help = EXAMPLES)]
    Create(Create),
    /// Show a topic's expansion, and how far its backfill is
    Show { topic: String },
    /// Add columns. Older rows read null in them
    AddColumns {
        topic: String,
        #[command(flatten)]
        columns: Columns,
    },
    /// Drop columns, given by name, and their values
    DropColumns {
        topic: String,
        #[command(flatten)]
        columns: Columns,
    },
    /// Stop expanding. The table keeps its rows
    Drop { topic: String },
}

#[derive(Args)]
#[group(required = true)]
pub(crate) struct Columns {
    /// Separated by commas
    #[arg(value_name = "COLUMNS")]
    listed: Vec<String>,
    /// The same, as an option
    #[arg(long)]
    columns: Vec<String>,
}

#[derive(Args)]
pub(crate) struct Create {
    topic: String,
    /// The target. It and its schema are created if they are missing
    #[arg(long, value_name = "SCHEMA.TABLE")]
    into: String,
    /// Such as 'id BIGINT, at TIMESTAMP'
    #[arg(long, required_unless_present = "infer")]
    columns: Option<String>,
    /// Take the columns from the topic's recent events
    #[arg(long, conflicts_with = "columns")]
    infer: bool,
    /// Print the columns, and create nothing
    #[arg(long)]
    dry_run: bool,
    /// Expand the events that the topic has already, and wait for that
    #[arg(long)]
    backfill: bool,
    /// Leave the backfill to run, and return at once
    #[arg(long, requires = "backfill")]
    no_wait: bool,
    /// Make a column of each field of a struct, named outer__inner
    #[arg(long)]
    flatten: bool,
    /// What joins those names [default: __]
    #[arg(long, requires = "flatten", allow_hyphen_values = true)]
    delimiter: Option<String>,
    /// Keep every raw value in _value, and not only those with an _error
    #[arg(long)]
    copy_source: bool,
}

pub(crate) fn run(client: &Client, Options { command, output }: Options<Command>) -> Result<()> {
    let change =
        |topic: &str, body| client.call(Method::PATCH, &["topics", topic, "expansion"], &body);
    let answer = match command {
        Command::Create(options) => create(client, options)?,
        Command::Show { topic } => client.get(&["topics", &topic, "expansion"])?,
        Command::AddColumns { topic, columns } => {
            change(&topic, json!({ "add_columns": columns.joined() }))?
        }
        Command::DropColumns { topic, columns } => {
            let names: Vec<_> = columns
                .joined()
                .split(',')
                .map(|name| name.trim().trim_matches('"').to_owned())
                .collect();
            change(&topic, json!({ "drop_columns": names }))?
        }
        Command::Drop { topic } => {
            return output.print(&client.delete(&["topics", &topic, "expansion"])?, |_| {
                format!("Topic {topic} is no longer expanded")
            });
        }
    };
    output.print(&answer, describe)
}

impl Columns {
    fn joined(self) -> String {
        [self.listed, self.columns].concat().join(",")
    }
}

fn create(client: &Client, options: Create) -> Result<Value> {
    let Create {
        topic,
        into,
        columns,
        infer,
        dry_run,
        backfill,
        no_wait,
        flatten,
        delimiter,
        copy_source,
    } = options;
    let body = json!({
        "into": into, "columns": columns, "infer": infer, "dry_run": dry_run, "backfill": backfill,
        "flatten": flatten, "delimiter": delimiter, "copy_source": copy_source,
    });
    let path = ["topics", &topic, "expansion"];
    let mut answer = client.call(Method::POST, &path, &body)?;
    let remaining = |answer: &Value| answer["backfill_remaining"].as_u64().unwrap_or(0);
    let (total, mut reported) = (remaining(&answer), Instant::now());
    while !no_wait && remaining(&answer) > 0 {
        std::thread::sleep(POLL);
        answer = client.get(&path)?;
        if reported.elapsed() >= Duration::from_secs(1) {
            reported = Instant::now();
            let end = if std::io::stderr().is_terminal() { '\r' } else { '\n' };
            write!(
                std::io::stderr(),
                "Backfilled {} of {total} events{end}",
                total.saturating_sub(remaining(&answer))
            )?;
        }
    }
    Ok(answer)
}

fn describe(expansion: &Value) -> String {
    if let Some(proposal) = expansion.get("proposed_columns") {
        return cell(proposal);
    }
    let backfill = match (expansion["backfill"].as_bool(), expansion["backfill_remaining"].as_u64())
    {
        (Some(true), Some(0)) => ". The backfill is done".to_owned(),
        (Some(true), Some(remaining)) => format!(". The backfill has {remaining} events to go"),
        _ => String::new(),
    };
    let columns = output::list(&expansion["columns"], &["name", "type", "field"]);
    format!(
        "Topic {} is expanded into {}{backfill}\n{columns}",
        cell(&expansion["topic"]),
        cell(&expansion["into"])
    )
}
