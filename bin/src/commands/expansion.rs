//! `stoa expansion`.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Arg, ArgGroup, Args, Subcommand};
use serde::Serialize;
use serde_json::{Value, json};
use ureq::http::Method;

use super::Options;
use crate::client::Client;
use crate::output::{self, cell};

const POLL: Duration = Duration::from_millis(50);
const SWITCHES: [&str; 6] = ["registry", "unframed", "evolve", "explode", "strict", "connect"];
const EXAMPLES: &str = "\
Examples:
  stoa expansion create orders --into shop.orders --infer --backfill
  stoa expansion create orders --into shop.orders --registry --backfill
  stoa expansion create prices --into shop.prices --infer --upsert --backfill
  stoa expansion create shop.public.customers --into shop.customers --debezium --backfill
  stoa expansion create orders --into shop.orders --flatten \\
      --columns 'id BIGINT, at TIMESTAMP, tags VARCHAR[], buyer STRUCT(name VARCHAR, age INT)'";

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Expand a topic's new events into a table, in the commit that stores them
    #[command(after_help = EXAMPLES)]
    Create(Create),
    /// Expand a topic again beside its table, and swap the two when that has caught up
    #[command(
        after_help = "What is not given stays as it is. Turn an option off like this: --strict=false"
    )]
    Rebuild(Rebuild),
    /// Show a topic's expansion, its errors, and how far its backfill or its rebuild is
    Show { topic: String },
    /// Add columns. Older rows read null in them, until a rebuild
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

/// A switch that a rebuild can also turn off.
fn switch(flag: Arg) -> Arg {
    flag.num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true")
        .value_name("BOOL")
        .hide_possible_values(true)
}

#[derive(Args, Serialize)]
#[command(mut_args = |flag| if SWITCHES.contains(&flag.get_id().as_str()) { switch(flag) } else { flag })]
struct Reading {
    /// Each is NAME TYPE [PATH 'a.b'] [UNIT u] [NOT NULL], such as 'id BIGINT, at TIMESTAMP UNIT seconds'
    #[arg(long)]
    columns: Option<String>,
    /// Take the columns from the topic's events
    #[arg(long, conflicts_with = "columns")]
    infer: bool,
    /// Take the columns from the topic's schema, and follow its new versions
    #[arg(long)]
    registry: Option<bool>,
    /// The subject of that schema [default: TOPIC-value]
    #[arg(long, value_name = "NAME")]
    subject: Option<String>,
    /// Which of a Protobuf schema's messages the events are
    #[arg(long, value_name = "NAME")]
    message: Option<String>,
    /// The events are Avro or Protobuf that names no schema, so read them by the subject's
    #[arg(long)]
    unframed: Option<bool>,
    /// Give each new field a column
    #[arg(long)]
    evolve: Option<bool>,
    /// Give a row for each object in an array, or of several in a row
    #[arg(long)]
    explode: Option<bool>,
    /// Refuse a batch with an event that would get an _error
    #[arg(long)]
    strict: Option<bool>,
    /// Take off Kafka Connect's envelope, and use the types in it
    #[arg(long)]
    connect: Option<bool>,
    /// Keep one row for each key, that of its latest event. A tombstone deletes it
    #[arg(long)]
    upsert: bool,
    /// Keep the table that Debezium's change events describe, with its columns and types
    #[arg(long, conflicts_with = "upsert")]
    debezium: bool,
}

#[derive(Args)]
pub(crate) struct Rebuild {
    topic: String,
    #[command(flatten)]
    reading: Reading,
    /// Leave it to run, and return at once
    #[arg(long)]
    no_wait: bool,
    /// Give up the rebuild that is under way
    #[arg(long, conflicts_with_all = ["Reading", "no_wait"])]
    cancel: bool,
}

#[derive(Args)]
#[command(group = ArgGroup::new("source").required(true).multiple(true).args(["columns", "infer", "registry", "evolve", "connect", "debezium"]))]
pub(crate) struct Create {
    topic: String,
    /// The target. It and its schema are created if they are missing
    #[arg(long, value_name = "SCHEMA.TABLE")]
    into: String,
    #[command(flatten)]
    reading: Reading,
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
    let shows_backfill = matches!(command, Command::Create(_) | Command::Show { .. });
    let answer = match command {
        Command::Create(options) => create(client, options)?,
        Command::Rebuild(options) => rebuild(client, options)?,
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
    if answer.get("proposed_columns").is_some() {
        notes(&answer).try_for_each(|note| writeln!(std::io::stderr(), "{note}"))?;
    }
    output.print(&answer, |answer| describe(answer, shows_backfill))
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
        reading,
        dry_run,
        backfill,
        no_wait,
        flatten,
        delimiter,
        copy_source,
    } = options;
    let mut body = json!({
        "into": into, "dry_run": dry_run, "backfill": backfill,
        "flatten": flatten, "delimiter": delimiter, "copy_source": copy_source,
    });
    for (name, value) in
        json!(reading).as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
    {
        body[name] = value.clone();
    }
    let answer = client.call(Method::POST, &["topics", &topic, "expansion"], &body)?;
    let remaining = |answer: &Value| {
        answer["backfill_remaining"].as_u64().filter(|count| *count > 0 && !no_wait)
    };
    wait(client, &topic, answer, remaining, |done, total| {
        format!("Backfilled {done} of {total} events")
    })
}

fn rebuild(client: &Client, Rebuild { topic, reading, no_wait, cancel }: Rebuild) -> Result<Value> {
    let path = ["topics", &topic, "expansion", "rebuild"];
    if cancel {
        return client.delete(&path);
    }
    let answer = client.call(Method::POST, &path, &json!(reading))?;
    let version = answer["rebuild"].get("version").unwrap_or(&answer["version"]).clone();
    let remaining = |answer: &Value| {
        let own = Some(&answer["rebuild"]).filter(|own| own["version"] == version && !no_wait)?;
        Some(own["events_remaining"].as_u64()? + own["rows_remaining"].as_u64()?)
    };
    let answer = wait(client, &topic, answer, remaining, |done, total| {
        format!("Rebuilding: {}%", 100 * done / total.max(1))
    })?;
    ensure!(
        no_wait || answer["version"] == version,
        "somebody has cancelled the rebuild, or begun another"
    );
    Ok(answer)
}

/// Asks again until nothing `remains`, and reports progress. Returns the last answer, with the first one's notes.
fn wait(
    client: &Client,
    topic: &str,
    mut answer: Value,
    remains: impl Fn(&Value) -> Option<u64>,
    progress: impl Fn(u64, u64) -> String,
) -> Result<Value> {
    let (total, notes, mut reported) =
        (remains(&answer).unwrap_or(0), answer["notes"].take(), Instant::now());
    while let Some(remaining) = remains(&answer) {
        if reported.elapsed() >= Duration::from_secs(1) {
            reported = Instant::now();
            let end = if std::io::stderr().is_terminal() { '\r' } else { '\n' };
            write!(std::io::stderr(), "{}{end}", progress(total.saturating_sub(remaining), total))?;
        }
        std::thread::sleep(POLL);
        answer = client.get(&["topics", topic, "expansion"])?;
    }
    answer["notes"] = notes;
    Ok(answer)
}

fn notes(expansion: &Value) -> impl Iterator<Item = String> {
    expansion["notes"].as_array().into_iter().flatten().map(cell)
}

fn describe(expansion: &Value, shows_backfill: bool) -> String {
    if let Some(proposal) = expansion.get("proposed_columns") {
        return cell(proposal);
    }
    let (into, rebuild) = (cell(&expansion["into"]), &expansion["rebuild"]);
    let mut heading = format!("Topic {} is expanded into {into}", cell(&expansion["topic"]));
    let switches = Vec::from_iter(
        (SWITCHES.iter().chain(&["upsert", "debezium"]))
            .filter(|name| expansion[name] == true)
            .map(|name| format!("--{name}")),
    );
    if !switches.is_empty() {
        heading += &format!(", with {}", switches.join(" "));
    }
    heading += &match expansion["backfill_remaining"].as_u64() {
        _ if !rebuild.is_null() => format!(
            ". A rebuild has {} events and {} old rows to go",
            rebuild["events_remaining"], rebuild["rows_remaining"]
        ),
        Some(remaining @ 1..) => format!(". The backfill has {remaining} events to go"),
        _ if shows_backfill && expansion["backfill"] == true => ". The backfill is done".to_owned(),
        _ => String::new(),
    };
    let columns = &expansion["columns"];
    let is_used = |name: &&str| {
        columns.as_array().into_iter().flatten().any(|column| column.get(name).is_some())
    };
    let fields = Vec::from_iter(
        ["name", "type", "field"]
            .into_iter()
            .chain(["unit", "not_null"].into_iter().filter(is_used)),
    );
    let errors = expansion["errors"].as_u64().filter(|count| *count > 0).map(|count| {
        let rows = if count == 1 { "1 row has".into() } else { format!("{count} rows have") };
        format!("{rows} an error; see SELECT _error, _value FROM {into} WHERE _error IS NOT NULL")
    });
    Vec::from_iter(
        [heading, output::list(columns, &fields)].into_iter().chain(errors).chain(notes(expansion)),
    )
    .join("\n")
}
