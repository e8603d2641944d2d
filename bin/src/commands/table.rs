//! `stoa table`. SQL creates and drops ordinary tables.

use anyhow::Result;
use clap::Subcommand;
use serde_json::{Value, json};
use ureq::http::Method;

use super::Changes;
use super::Options;
use super::load;
use super::topic::size;
use crate::client::Client;
use crate::output;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Add all the rows of a CSV, JSON Lines or Parquet file to a table, or none
    Load(Box<load::Load>),
    /// Show a table's size and retention
    Describe {
        #[arg(value_name = "SCHEMA.TABLE")]
        name: String,
    },
    /// Change a table's settings. With retention.ms=-1 it keeps its rows for ever
    Set {
        #[arg(value_name = "SCHEMA.TABLE")]
        name: String,
        #[command(flatten)]
        changes: Changes,
    },
    /// Seal and expire a table now, and wait for that
    Maintain {
        #[arg(value_name = "SCHEMA.TABLE")]
        name: String,
    },
}

pub(crate) fn run(client: &Client, Options { command, output }: Options<Command>) -> Result<()> {
    let (name, method, action, body) = match command {
        Command::Load(load) => return load::run(client, &output, *load),
        Command::Describe { name } => (name, Method::GET, None, Value::Null),
        Command::Set { name, changes } => (name, Method::PATCH, None, changes.body()),
        Command::Maintain { name } => (name, Method::POST, Some("maintain"), json!({})),
    };
    let name = stoa_sql::parse_table_name(&name)?;
    let path: Vec<_> = ["tables", &name.schema, &name.table].into_iter().chain(action).collect();
    output.print(&client.call(method, &path, &body)?, |table| {
        [size(table), output::settings(table)].join("\n")
    })
}
