//! `stoa mirror`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Subcommand;
use indicatif::HumanCount;
use serde_json::{Value, json};
use ureq::http::Method;

use super::Options;
use crate::client::Client;
use crate::output::{self, cell};

const BAR_WIDTH: usize = 30;

/// How the settings begin that a mirror takes from a client's own file. Its others are about producing and consuming.
const OF_LOGINS: [&str; 5] =
    ["security.protocol", "sasl.", "ssl.", "basic.auth.", "schema.registry.basic.auth.user"];

/// The settings that name a file on this machine, each with those that its text is sent as.
const FILES: [(&str, &[&str]); 5] = [
    ("ssl.ca.location", &["ssl.ca.pem"]),
    ("ssl.certificate.location", &["ssl.certificate.pem"]),
    ("ssl.key.location", &["ssl.key.pem"]),
    ("ssl.truststore.location", &["ssl.ca.pem"]),
    ("ssl.keystore.location", &["ssl.certificate.pem", "ssl.key.pem"]),
];

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Start copying topics, groups' offsets and ACLs from a Kafka cluster
    #[command(
        after_help = "Example:\n  stoa mirror create prod --from kafka:9093 --topics 'orders|payments.*' \\\n    -X security.protocol=SASL_SSL -X sasl.mechanism=SCRAM-SHA-512 -X ssl.ca.location=ca.pem -F login.properties"
    )]
    Create {
        name: String,
        /// One of the source's brokers, or several with commas between them
        #[arg(long, value_name = "HOST:PORT")]
        from: String,
        /// Only the topics whose whole names match [default: all but the brokers' own]
        #[arg(long, value_name = "REGEX")]
        topics: Option<String>,
        /// The source's schema registry. Its schemas get the same IDs here
        #[arg(long, value_name = "URL")]
        registry: Option<String>,
        /// A Kafka client's setting for TLS or SASL. A PEM file that it names is read on this machine
        #[arg(short = 'X', value_name = "KEY=VALUE")]
        property: Vec<String>,
        /// A file of such settings, one to a line, which keeps secrets off the command line
        #[arg(short = 'F', value_name = "FILE")]
        properties: Option<PathBuf>,
        /// Only finds out whether everything can be copied
        #[arg(long)]
        check: bool,
    },
    /// List the mirrors
    List,
    /// Show how far a mirror is behind its source, and what holds it up
    Show { name: String },
    /// Copy the rest, and open the topics to producers. Stop the source's producers first
    Promote {
        name: String,
        /// Even if the source takes events or cannot be reached, or retention would remove events
        #[arg(long)]
        force: bool,
    },
    /// Stop copying, and forget the mirror. Its topics stay as they are, and become ordinary ones
    Delete { name: String },
}

pub(crate) fn run(client: &Client, Options { command, output }: Options<Command>) -> Result<()> {
    match command {
        Command::Create { name, from, topics, registry, property, properties, check } => {
            let properties = read_properties(properties, property)?;
            let body = json!({ "name": name, "from": from, "topics": topics, "registry": registry, "properties": properties, "check": check });
            output.print(&client.call(Method::POST, &["mirrors"], &body)?, |plan| {
                let topics = plan["topics"].as_array().map_or(0, Vec::len);
                let size = format!(
                    "topics: {topics}, partitions: {}, events: up to {}, groups: {}, schemas: {}",
                    plan["partitions"],
                    count(&plan["offsets"]),
                    plan["groups"],
                    plan["schemas"]
                );
                let outcome = match check {
                    true if topics == 0 => format!("There is nothing to copy ({size})"),
                    true => format!("This can be copied ({size})"),
                    false => format!(
                        "Created mirror {name} ({size}). Follow it with `stoa mirror show {name}`"
                    ),
                };
                with_lines(outcome, &plan["notes"])
            })
        }
        Command::List => output.print(&client.get(&["mirrors"])?, |mirrors| {
            output::list(mirrors, &["name", "from", "state", "lag"])
        }),
        Command::Show { name } => output.print(&client.get(&["mirrors", &name])?, show),
        Command::Promote { name, force } => {
            let promoted = client.call(
                Method::POST,
                &["mirrors", &name, "promote"],
                &json!({ "force": force }),
            )?;
            output.print(&promoted, |promoted| {
                with_lines(
                    format!("Promoted mirror {name}. Its topics take producers now"),
                    &promoted["notes"],
                )
            })
        }
        Command::Delete { name } => output.print(&client.delete(&["mirrors", &name])?, |_| {
            format!("Deleted mirror {name}. Its topics stay")
        }),
    }
}

/// No error quotes a line, since that may be a secret.
fn read_properties(file: Option<PathBuf>, given: Vec<String>) -> Result<BTreeMap<String, String>> {
    let mut all = BTreeMap::new();
    if let Some(path) = file {
        let text =
            std::fs::read_to_string(&path).with_context(|| format!("-F {}", path.display()))?;
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace("\\\n", "");
        for line in text
            .lines()
            .map(str::trim)
            .filter(|line| OF_LOGINS.iter().any(|start| line.starts_with(start)))
        {
            let (key, value) = line
                .split_once(['=', ':', ' '])
                .with_context(|| format!("{} has a setting without a value", path.display()))?;
            let has_sign = line[key.len()..].starts_with(['=', ':']);
            let value =
                value.trim().strip_prefix(['=', ':']).filter(|_| !has_sign).unwrap_or(value);
            all.insert(key.trim().to_owned(), value.trim().to_owned());
        }
    }
    for pair in given {
        let (key, value) = pair.split_once('=').context("write -X as KEY=VALUE")?;
        all.insert(key.trim().to_owned(), value.to_owned());
    }
    for (name, sent_as) in FILES {
        if let Some(path) = all.remove(name) {
            let pem = std::fs::read_to_string(&path).with_context(|| {
                format!("cannot read {name}={path} as PEM. `keytool -list -rfc -keystore FILE` prints a Java store's certificates as PEM")
            })?;
            all.extend(sent_as.iter().map(|name| ((*name).to_owned(), pem.clone())));
        }
    }
    Ok(all)
}

fn count(number: &Value) -> HumanCount {
    HumanCount(number.as_u64().unwrap_or(0))
}

fn with_lines(first: String, lines: &Value) -> String {
    Vec::from_iter([first].into_iter().chain(lines.as_array().into_iter().flatten().map(cell)))
        .join("\n")
}

fn bar(of: &Value) -> String {
    let (copied, lag) = (count(&of["copied"]).0 as f64, count(&of["lag"]).0 as f64);
    let part = if lag == 0.0 { 1.0 } else { copied / (copied + lag) };
    format!(
        "[{:-<BAR_WIDTH$}] {:>3}%",
        "#".repeat((part * BAR_WIDTH as f64) as usize),
        (part * 100.0) as u8
    )
}

fn show(mirror: &Value) -> String {
    let heading = format!(
        "{}: {}, from {}",
        cell(&mirror["name"]),
        cell(&mirror["state"]),
        cell(&mirror["from"])
    );
    if mirror["state"] == "promoted" {
        return format!("{heading}\n{}", output::list(&mirror["topics"], &["name", "state"]));
    }
    let rows = mirror["topics"].as_array().into_iter().flatten().map(|topic| {
        let partitions = topic["partitions"].as_array().map_or(0, Vec::len).to_string();
        vec![
            cell(&topic["name"]),
            partitions,
            cell(&topic["state"]),
            count(&topic["copied"]).to_string(),
            count(&topic["lag"]).to_string(),
            bar(topic),
        ]
    });
    let topics = output::grid(
        ["topic", "partitions", "state", "copied", "lag", "progress"].map(String::from),
        rows,
    );
    let problems = mirror["problems"].as_array().into_iter().flatten().map(
        |problem| match &problem["topic"] {
            Value::Null => format!("\nProblem: {}", cell(&problem["message"])),
            topic => format!("\nProblem with {}: {}", cell(topic), cell(&problem["message"])),
        },
    );
    let doubt =
        if mirror["state"] == "stalled" { " or more, because of the problems below" } else { "" };
    let progress = format!("{} lag {}{doubt}", bar(mirror), count(&mirror["lag"]));
    with_lines(
        format!("{heading}\n{progress}\n{topics}{}", String::from_iter(problems)),
        &mirror["notes"],
    )
}
