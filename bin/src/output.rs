//! Tables for people and JSON for scripts.

use std::io::{self, Write};

use anyhow::Result;
use clap::{Args, ValueEnum};
use comfy_table::Table;
use serde_json::Value;

#[derive(Args)]
pub(crate) struct Output {
    /// Tables for people, or JSON for scripts
    #[arg(long, global = true, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// The same as --format json
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Table,
    Json,
}

impl Output {
    /// Prints the server's answer, or what `for_people` makes of it.
    pub(crate) fn print(
        &self,
        answer: &Value,
        for_people: impl FnOnce(&Value) -> String,
    ) -> Result<()> {
        let text = if self.json || self.format == Format::Json {
            answer.to_string()
        } else {
            for_people(answer)
        };
        Ok(writeln!(io::stdout(), "{text}")?)
    }
}

/// Users' text must not steer the terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() && letter != '\n' {
            shown.extend(letter.escape_default())
        } else {
            shown.push(letter)
        }
    }
    shown
}

pub(crate) fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => printable(text),
        Value::Array(values) => values.iter().map(cell).collect::<Vec<_>>().join("\n"),
        other => other.to_string(),
    }
}

pub(crate) fn grid(
    header: impl IntoIterator<Item = String>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::ASCII_FULL_CONDENSED).set_header(header).add_rows(rows);
    table.to_string()
}

/// A table of some fields of each object in a list.
pub(crate) fn list(objects: &Value, fields: &[&str]) -> String {
    let rows = objects
        .as_array()
        .into_iter()
        .flatten()
        .map(|object| fields.iter().map(|field| cell(&object[field])).collect());
    grid(fields.iter().map(|field| field.replace('_', " ")), rows)
}

/// The settings of a topic, a table or a view.
pub(crate) fn settings(described: &Value) -> String {
    let changed = |name: &str| {
        described["changed_settings"]
            .as_array()
            .is_some_and(|names| names.iter().any(|changed| changed == name))
    };
    let all = described["settings"].as_object().into_iter().flatten();
    let rows = all.map(|(name, value)| {
        vec![name.clone(), cell(value), if changed(name) { "set" } else { "default" }.to_owned()]
    });
    grid(["setting", "value", "source"].map(String::from), rows)
}

/// Whoever read the output has seen enough, which is no failure.
pub(crate) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// One line on standard error.
pub(crate) fn complain(error: &anyhow::Error) {
    let message = format!("{error:#}")
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    let _ = writeln!(io::stderr(), "stoa: {}", printable(&message));
}
