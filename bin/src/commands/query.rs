//! `stoa query`.

use anyhow::Result;
use bytesize::ByteSize;
use clap::Subcommand;
use serde_json::Value;

use super::Options;
use crate::client::Client;
use crate::output::{self, cell};

const SHOWN_LETTERS: usize = 60;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the statements that are running or waiting: all of the view's for an admin, and otherwise your own
    List,
    /// Stop a statement. It changes nothing
    Cancel { id: u64 },
}

pub(crate) fn run(client: &Client, Options { command, output }: Options<Command>) -> Result<()> {
    match command {
        Command::Cancel { id } => output
            .print(&client.delete(&["queries", &id.to_string()])?, |_| {
                format!("Cancelled query {id}")
            }),
        Command::List => output.print(&client.get(&["queries"])?, |all| {
            let header = ["id", "user", "state", "seconds", "memory", "spilled", "query"];
            output::grid(header.map(String::from), all.as_array().into_iter().flatten().map(row))
        }),
    }
}

fn row(query: &Value) -> Vec<String> {
    let number = |name: &str| query[name].as_u64().unwrap_or(0);
    let text = cell(&query["query"]).split_whitespace().collect::<Vec<_>>().join(" ");
    vec![
        cell(&query["id"]),
        cell(&query["user"]),
        cell(&query["state"]),
        format!("{:.1}", number("elapsed_ms") as f64 / 1000.0),
        ByteSize(number("memory_bytes")).to_string(),
        ByteSize(number("spill_bytes")).to_string(),
        text.chars().take(SHOWN_LETTERS).collect(),
    ]
}
