//! The commands that talk to a running server, one file for each.

pub(crate) mod acl;
pub(crate) mod backup;
pub(crate) mod bucket;
pub(crate) mod cluster;
pub(crate) mod demo;
pub(crate) mod describe;
pub(crate) mod events;
pub(crate) mod expansion;
pub(crate) mod group;
mod load;
pub(crate) mod mirror;
pub(crate) mod query;
pub(crate) mod quota;
pub(crate) mod schema;
pub(crate) mod sql;
pub(crate) mod table;
pub(crate) mod topic;
pub(crate) mod user;
pub(crate) mod view;

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use crate::output::Output;

#[derive(Args)]
pub(crate) struct Options<C: Subcommand> {
    #[command(subcommand)]
    command: C,
    #[command(flatten)]
    output: Output,
}

pub(crate) fn key_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.trim().to_owned(), value.to_owned()))
        .ok_or("write it as KEY=VALUE")
}

#[derive(Args)]
pub(crate) struct Changes {
    /// Such as retention.ms=86400000
    #[arg(value_name = "KEY=VALUE", value_parser = key_value, required_unless_present = "reset")]
    settings: Vec<(String, String)>,
    /// Returns a setting to its default
    #[arg(long, value_name = "KEY")]
    reset: Vec<String>,
}

impl Changes {
    fn body(self) -> Value {
        let given = self.settings.into_iter().map(|(key, value)| (key, Some(value)));
        json!({ "settings": given.chain(self.reset.into_iter().map(|key| (key, None))).collect::<Value>() })
    }
}
