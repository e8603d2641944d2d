//! `stoa topic`.

use anyhow::Result;
use bytesize::ByteSize;
use clap::Subcommand;
use serde_json::{Value, json};
use ureq::http::Method;

use super::{Changes, Options, key_value};
use crate::client::Client;
use crate::output::{self, cell};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Create a topic, which SQL sees as kafka_topics.NAME
    #[command(
        after_help = "Example:\n  stoa topic create profiles --partitions 8 --set cleanup.policy=compact"
    )]
    Create {
        name: String,
        /// From 1 to 20000, and fixed unless the view allows `topic grow`. It is the most consumers that a group can use
        #[arg(long, value_name = "N", allow_negative_numbers = true)]
        partitions: Option<i32>,
        /// A topic setting. `stoa topic describe` lists them
        #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
        set: Vec<(String, String)>,
    },
    /// List the topics
    List,
    /// Show a topic's size, offsets and settings
    Describe { name: String },
    /// Change a live topic's settings
    Set {
        name: String,
        #[command(flatten)]
        changes: Changes,
    },
    /// Add partitions to a live topic. Keys then go to other partitions than before
    Grow {
        name: String,
        /// How many it is to have in all. The view needs create.partitions.enable=true
        #[arg(long, value_name = "N", allow_negative_numbers = true)]
        partitions: i32,
    },
    /// Delete a topic, its events and every group's offsets for it
    Delete { name: String },
    /// Seal all that is acknowledged so far, expire and compact, and wait for that
    Maintain { name: String },
}

pub(crate) fn run(client: &Client, Options { command, output }: Options<Command>) -> Result<()> {
    match command {
        Command::Create { name, partitions, set } => {
            let body = json!({ "name": name, "partitions": partitions, "settings": set.into_iter().collect::<Value>() });
            let created = client.call(Method::POST, &["topics"], &body)?;
            output.print(&created, |topic| {
                format!("Created topic {name} with {} partitions", topic["partitions"])
            })
        }
        Command::List => output.print(&client.get(&["topics"])?, |topics| {
            output::list(topics, &["name", "partitions", "expanded_into"])
        }),
        Command::Describe { name } => output.print(&client.get(&["topics", &name])?, describe),
        Command::Set { name, changes } => output
            .print(&client.call(Method::PATCH, &["topics", &name], &changes.body())?, |_| {
                format!("Changed topic {name}")
            }),
        Command::Grow { name, partitions } => {
            let grown = client.call(
                Method::POST,
                &["topics", &name, "grow"],
                &json!({ "partitions": partitions }),
            )?;
            output.print(&grown, |_| format!("Topic {name} has {partitions} partitions"))
        }
        Command::Delete { name } => {
            output.print(&client.delete(&["topics", &name])?, |_| format!("Deleted topic {name}"))
        }
        Command::Maintain { name } => output
            .print(&client.call(Method::POST, &["topics", &name, "maintain"], &json!({}))?, size),
    }
}

pub(super) fn size(table: &Value) -> String {
    let bytes = |field: &str| ByteSize(table[field].as_u64().unwrap_or(0));
    let damage: String = table["damage"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|message| format!("\nDamage: {}", cell(message)))
        .collect();
    let notes = table["notes"].as_array().into_iter().flatten();
    let notes: String = notes.map(|note| format!("\n{}", cell(note))).collect();
    let to_convert = table["files_to_convert"].as_u64().filter(|files| *files > 0);
    let to_convert =
        to_convert.map(|files| format!("\nFiles still to be written again for Iceberg: {files}"));
    let to_convert = to_convert.unwrap_or_default();
    format!(
        "{}: {} in {} sealed file{}, and {} unsealed{to_convert}{damage}{notes}",
        cell(&table["name"]),
        bytes("sealed_bytes"),
        table["sealed_files"],
        if table["sealed_files"] == 1 { "" } else { "s" },
        bytes("unsealed_bytes")
    )
}

fn describe(topic: &Value) -> String {
    [
        size(topic),
        output::list(&topic["offsets"], &["partition", "shard", "start", "end"]),
        output::settings(topic),
    ]
    .join("\n")
}
