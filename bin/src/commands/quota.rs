//! `stoa quota`.

use anyhow::Result;
use bytesize::ByteSize;
use clap::{ArgGroup, Args, Subcommand};
use serde_json::{Value, json};
use ureq::http::Method;

use super::Options;
use crate::client::Client;
use crate::output::{self, cell};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the quotas
    List,
    /// Limit how many bytes a second somebody may produce or fetch
    #[command(
        group = ArgGroup::new("rates").required(true).multiple(true),
        after_help = "Examples:\n  stoa quota set --for-user ana --produce 10MiB\n  stoa quota set --for-client '*' --fetch 50MiB\n  stoa --view staging quota set --for-view --produce 20MiB --fetch 40MiB"
    )]
    Set {
        #[command(flatten)]
        whom: Whom,
        /// Such as 10MiB, or `none`
        #[arg(long, value_name = "SIZE", value_parser = rate, group = "rates")]
        produce: Option<Value>,
        /// Such as 10MiB, or `none`
        #[arg(long, value_name = "SIZE", value_parser = rate, group = "rates")]
        fetch: Option<Value>,
    },
    /// Remove both limits of a quota
    Delete(Whom),
}

#[derive(Args)]
#[group(required = true, multiple = true)]
pub(crate) struct Whom {
    /// `*` is each user who has no quota of their own
    #[arg(long, value_name = "NAME")]
    for_user: Option<String>,
    /// A Kafka client ID. `*` is each that has no quota of its own
    #[arg(long, value_name = "ID")]
    for_client: Option<String>,
    /// All of the view's clients together
    #[arg(long, conflicts_with_all = ["for_user", "for_client"])]
    for_view: bool,
}

fn rate(text: &str) -> Result<Value, &'static str> {
    match text.trim_end_matches("/s").parse::<ByteSize>() {
        _ if text == "none" => Ok(Value::Null),
        Ok(size) => Ok(size.as_u64().into()),
        Err(_) => Err("write it like 10MiB, as a number of bytes, or as `none`"),
    }
}

pub(crate) fn run(client: &Client, Options { command, output }: Options<Command>) -> Result<()> {
    let change = |whom: Whom, produce: Option<Value>, fetch: Option<Value>| {
        let given = [
            ("user", Some(json!(whom.for_user))),
            ("client_id", Some(json!(whom.for_client))),
            ("produce", produce),
            ("fetch", fetch),
        ];
        client.call(
            Method::PATCH,
            &["quotas"],
            &given.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
        )
    };
    let quotas = match command {
        Command::List => client.get(&["quotas"]),
        Command::Set { whom, produce, fetch } => change(whom, produce, fetch),
        Command::Delete(whom) => change(whom, Some(Value::Null), Some(Value::Null)),
    };
    output.print(&quotas?, |quotas| {
        let rate = |rate: &Value| {
            rate.as_u64().map(|bytes| format!("{}/s", ByteSize(bytes))).unwrap_or_default()
        };
        let rows = quotas.as_array().into_iter().flatten().map(|quota| {
            let is_for_view = quota["user"].is_null() && quota["client_id"].is_null();
            let user = if is_for_view { "(the whole view)".into() } else { cell(&quota["user"]) };
            vec![user, cell(&quota["client_id"]), rate(&quota["produce"]), rate(&quota["fetch"])]
        });
        output::grid(["user", "client id", "produce", "fetch"].map(String::from), rows)
    })
}
