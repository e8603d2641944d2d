//! `stoa schema`.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand, ValueEnum};
use serde_json::{Value, json};
use ureq::http::Method;

use super::Options;
use crate::client::Client;
use crate::output::{self, cell, printable};

/// More than the server takes.
const MAX_FILE_BYTES: u64 = 4 << 20;
/// Any JSON object is a valid JSON Schema, so one is taken for that only if it has such a member.
const JSON_KEYWORDS: [&str; 6] = ["$schema", "$ref", "$defs", "oneOf", "anyOf", "allOf"];
const EXAMPLES: &str = "\
Examples:
  stoa schema register orders-value order.avsc
  stoa schema register orders-value order.proto --reference money.proto=money";

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the subjects, each with its latest version
    List,
    /// Print a subject's schema
    Show {
        subject: String,
        /// A number
        #[arg(long, default_value = "latest")]
        version: String,
    },
    /// Add a file's schema to a subject, if it is compatible with the earlier ones
    #[command(after_help = EXAMPLES)]
    Register(Register),
    /// Show or set which changes a subject takes, or without one all subjects
    Compatibility {
        subject: Option<String>,
        /// NONE, BACKWARD, FORWARD or FULL, or one of the last three with _TRANSITIVE
        #[arg(long, value_name = "LEVEL")]
        set: Option<String>,
    },
    /// Delete a subject, or one version. Its events can still be read
    Delete {
        subject: String,
        #[arg(long)]
        version: Option<u32>,
        /// Also forget the schemas, so that their events can no longer be decoded
        #[arg(long)]
        permanent: bool,
    },
}

#[derive(Args)]
pub(crate) struct Register {
    subject: String,
    /// Or - for standard input
    file: PathBuf,
    /// [default: by the file's extension, or else by what it holds]
    #[arg(long, value_enum, ignore_case = true)]
    r#type: Option<SchemaType>,
    /// A schema that it imports by NAME. Without a version, the subject's latest
    #[arg(long, value_name = "NAME=SUBJECT[:VERSION]", value_parser = reference)]
    reference: Vec<Value>,
}

#[derive(Clone, Copy, ValueEnum)]
enum SchemaType {
    Avro,
    Protobuf,
    Json,
}

fn reference(text: &str) -> Result<Value, &'static str> {
    let (name, subject) =
        text.rsplit_once('=').ok_or("write it as NAME=SUBJECT or NAME=SUBJECT:VERSION")?;
    let numbered = subject
        .rsplit_once(':')
        .and_then(|(subject, version)| Some((subject, version.parse().ok()?)));
    let (subject, version) = numbered.unwrap_or((subject, -1));
    Ok(json!({ "name": name, "subject": subject, "version": version }))
}

fn read(path: &Path) -> Result<String> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    ensure!((bytes.len() as u64) < MAX_FILE_BYTES, "a schema has at most 1 MiB");
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed && !text.contains('\0'), "it is not UTF-8; save it so");
    Ok(text.into_owned())
}

/// Avro's schemas are often saved as `.json` too.
fn type_of(path: &Path, text: &str) -> Result<SchemaType> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let json = serde_json::from_str::<Value>(text).unwrap_or_default();
    Ok(match (extension.to_str(), json["type"].as_str()) {
        (Some("avsc" | "avro"), _) | (_, Some("record" | "enum" | "fixed")) => SchemaType::Avro,
        (Some("proto"), _) => SchemaType::Protobuf,
        _ if json["fields"].is_array() => SchemaType::Avro,
        _ if json["type"] == "object"
            || JSON_KEYWORDS.iter().any(|own| json.get(own).is_some()) =>
        {
            SchemaType::Json
        }
        _ if json.is_null() && text.contains("message ") => SchemaType::Protobuf,
        _ => bail!(
            "it does not look like a schema; if it is one, give --type avro, protobuf or json"
        ),
    })
}

fn register(
    client: &Client,
    Register { subject, file, r#type, reference }: Register,
) -> Result<Value> {
    let text = read(&file).with_context(|| format!("cannot read {}", file.display()))?;
    let name = match r#type.map_or_else(|| type_of(&file, &text), Ok)? {
        SchemaType::Avro => "AVRO",
        SchemaType::Protobuf => "PROTOBUF",
        SchemaType::Json => "JSON",
    };
    let body = json!({ "schema": text, "schemaType": name, "references": reference });
    client.registry(Method::POST, &["subjects", &subject, "versions"], &[], &body)
}

fn list(client: &Client) -> Result<Value> {
    let mut all = Vec::new();
    loop {
        let options = [("latestOnly", "true".to_owned()), ("offset", all.len().to_string())];
        let page = client.registry(Method::GET, &["schemas"], &options, &Value::Null)?;
        let Some(page) = page.as_array().filter(|page| !page.is_empty()) else {
            return Ok(all.into());
        };
        all.extend(page.iter().map(|one| {
            let kind = one["schemaType"].as_str().unwrap_or("AVRO");
            json!({ "subject": one["subject"], "version": one["version"], "id": one["id"], "type": kind })
        }));
    }
}

fn delete(
    client: &Client,
    subject: &str,
    version: Option<u32>,
    is_permanent: bool,
) -> Result<Value> {
    let version = version.map(|number| number.to_string());
    let path = Vec::from_iter(
        ["subjects", subject]
            .into_iter()
            .chain(version.iter().flat_map(|number| ["versions", number])),
    );
    let softly = client.registry(Method::DELETE, &path, &[], &Value::Null);
    if !is_permanent {
        return softly;
    }
    // It may have been deleted softly before. If it is still not, the first refusal says why.
    let permanently =
        client.registry(Method::DELETE, &path, &[("permanent", "true".into())], &Value::Null);
    permanently.map_err(|error| softly.err().unwrap_or(error))
}

pub(crate) fn run(client: &Client, Options { command, output }: Options<Command>) -> Result<()> {
    match command {
        Command::List => output
            .print(&list(client)?, |all| output::list(all, &["subject", "version", "id", "type"])),
        Command::Show { subject, version } => {
            let found = client.registry(
                Method::GET,
                &["subjects", &subject, "versions", &version],
                &[],
                &Value::Null,
            )?;
            output.print(&found, |found| {
                let lines = found["schema"].as_str().unwrap_or_default().lines();
                Vec::from_iter(lines.map(|line| printable(&line.replace('\t', "    ")))).join("\n")
            })
        }
        Command::Register(options) => output.print(&register(client, options)?, |done| {
            let (subject, kind) =
                (cell(&done["subject"]), done["schemaType"].as_str().unwrap_or("AVRO"));
            format!(
                "Version {} of subject {subject} is the {kind} schema with ID {}",
                done["version"], done["id"]
            )
        }),
        Command::Compatibility { subject, set } => {
            let path = Vec::from_iter(["config"].into_iter().chain(subject.as_deref()));
            if let Some(level) = set {
                client.registry(Method::PUT, &path, &[], &json!({ "compatibility": level }))?;
            }
            let config = client.registry(
                Method::GET,
                &path,
                &[("defaultToGlobal", "true".into())],
                &Value::Null,
            )?;
            if let Some(name) = &subject
                && client
                    .registry(Method::GET, &["subjects", name, "versions"], &[], &Value::Null)
                    .is_err()
            {
                writeln!(std::io::stderr(), "Subject {} has no schema yet", printable(name))?;
            }
            output.print(&config, |config| cell(&config["compatibilityLevel"]))
        }
        Command::Delete { subject, version, permanent } => {
            output.print(&delete(client, &subject, version, permanent)?, |_| {
                let what = version.map_or_else(
                    || "Subject".to_owned(),
                    |number| format!("Version {number} of subject"),
                );
                format!(
                    "{what} {} is deleted{}",
                    printable(&subject),
                    if permanent { " permanently" } else { "" }
                )
            })
        }
    }
}
