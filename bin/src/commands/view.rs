//! `stoa view`.

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use ureq::http::Method;

use super::{Changes, Options, key_value};
use crate::client::Client;
use crate::output::{self, cell};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Create a view, and open its Kafka ports
    #[command(
        after_help = "Example:\n  stoa view create staging --listen 127.0.0.1:9192\n  stoa --view staging topic list"
    )]
    Create {
        name: String,
        #[command(flatten)]
        listeners: Listeners,
        /// A view setting. `stoa view describe` lists them
        #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
        set: Vec<(String, String)>,
    },
    /// List the views and their Kafka addresses
    List,
    /// Show a view's settings
    Describe { name: String },
    /// Change a view's settings
    #[command(
        after_help = "Example:\n  stoa view set default num.partitions=4 auto.create.topics.enable=true"
    )]
    Set {
        name: String,
        #[command(flatten)]
        changes: Changes,
    },
    /// Replace a view's listeners
    Listen {
        name: String,
        #[command(flatten)]
        listeners: Listeners,
    },
    /// Delete a view with all its topics, tables, groups and users
    Delete { name: String },
}

#[derive(Args)]
pub(crate) struct Listeners {
    /// For Kafka clients. Shard n listens on this port plus n. Give it again for a second listener
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', required = true)]
    listen: Vec<String>,
    /// Where Kafka clients are told to connect, once for each --listen. {shard} in the host stands for the shard's number
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',')]
    advertise: Vec<String>,
}

impl Listeners {
    fn body(&self) -> Result<Value> {
        Ok(json!(crate::serve::endpoints(&self.listen, &self.advertise)?))
    }
}

pub(crate) fn run(client: &Client, Options { command, output }: Options<Command>) -> Result<()> {
    let listening = |view: &Value| {
        format!(
            "View {} listens on {}",
            cell(&view["name"]),
            cell(&view["addresses"]).replace('\n', " and ")
        )
    };
    match command {
        Command::Create { name, listeners, set } => {
            let body = json!({ "name": name, "listeners": listeners.body()?, "settings": set.into_iter().collect::<Value>() });
            output.print(&client.call(Method::POST, &["views"], &body)?, listening)
        }
        Command::List => output.print(&client.get(&["views"])?, |views| {
            output::list(views, &["name", "topics", "addresses"])
        }),
        Command::Describe { name } => {
            let views = client.get(&["views"])?;
            let view = views.as_array().into_iter().flatten().find(|view| view["name"] == name);
            let view = view.with_context(|| format!("there is no view named {name:?}"))?;
            output.print(view, |view| format!("{}\n{}", listening(view), output::settings(view)))
        }
        Command::Set { name, changes } => output.print(
            &client.call(Method::PATCH, &["views", &name], &changes.body())?,
            output::settings,
        ),
        Command::Listen { name, listeners } => {
            let body = json!({ "listeners": listeners.body()? });
            output.print(&client.call(Method::PATCH, &["views", &name], &body)?, listening)
        }
        Command::Delete { name } => {
            output.print(&client.delete(&["views", &name])?, |_| format!("Deleted view {name}"))
        }
    }
}
