//! `stoa group`.

use anyhow::{Result, bail};
use arrow::compute::kernels::cast_utils::string_to_timestamp_nanos;
use clap::Subcommand;
use serde_json::{Value, json};
use ureq::http::Method;

use super::Options;
use crate::client::Client;
use crate::output::{self, cell};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the groups
    List,
    /// Show a group's members, offsets and lag
    Describe { name: String },
    /// Delete a group that has no members, and its offsets
    Delete { name: String },
    /// Move the offsets of a group that has no members
    #[command(
        after_help = "Example:\n  stoa group reset billing --topic orders --to 2026-03-04T09:00:00Z"
    )]
    Reset {
        name: String,
        #[arg(long)]
        topic: String,
        /// Only this partition. Give it several times for more [default: all]
        #[arg(long, value_name = "N")]
        partition: Vec<i32>,
        /// earliest, latest, an offset, or a time
        #[arg(long, value_name = "WHERE")]
        to: String,
    },
}

pub(crate) fn run(client: &Client, Options { command, output }: Options<Command>) -> Result<()> {
    match command {
        Command::List => output.print(&client.get(&["groups"])?, |groups| {
            output::list(groups, &["name", "protocol", "state", "member_count", "lag"])
        }),
        Command::Describe { name } => output.print(&client.get(&["groups", &name])?, describe),
        Command::Delete { name } => output.print(&client.delete(&["groups", &name])?, |answer| {
            format!("Deleted group {}", cell(&answer["deleted"]))
        }),
        Command::Reset { name, topic, partition, to } => {
            let body = json!({ "topic": topic, "partitions": (!partition.is_empty()).then_some(partition), "to": target(&to)? });
            output.print(&client.call(Method::POST, &["groups", &name, "reset"], &body)?, describe)
        }
    }
}

fn target(text: &str) -> Result<Value> {
    Ok(match (text, text.parse::<u64>(), string_to_timestamp_nanos(text)) {
        ("earliest" | "latest", ..) => text.into(),
        (_, Ok(offset), _) => json!({ "offset": offset }),
        (.., Ok(time_ns)) => json!({ "timestamp_ms": time_ns / 1_000_000 }),
        _ => bail!(
            "--to takes earliest, latest, an offset, or a time like 2026-03-04T09:00:00Z; not {text:?}"
        ),
    })
}

fn describe(group: &Value) -> String {
    let mut parts = vec![format!(
        "{}: {}, {} members, lag {}",
        cell(&group["name"]),
        cell(&group["state"]),
        group["member_count"],
        group["lag"]
    )];
    parts.extend(
        (group["member_count"] != 0)
            .then(|| output::list(&group["members"], &["id", "instance_id", "client_id", "host"])),
    );
    parts.push(output::list(&group["offsets"], &["topic", "partition", "committed", "end", "lag"]));
    parts.join("\n")
}
