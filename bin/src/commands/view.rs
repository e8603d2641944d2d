//! `stoa view`.

use anyhow::Result;
use clap::{Args, Subcommand};
use ureq::http::Method;

use super::Changes;
use crate::client::Client;
use crate::output::{self, Output, cell};

#[derive(Args)]
pub(crate) struct Options {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    output: Output,
}

#[derive(Subcommand)]
enum Command {
    /// List the views and their settings
    List,
    /// Change a view's settings
    #[command(
        after_help = "Example:\n  stoa view set default num.partitions=4 auto.create.topics.enable=true"
    )]
    Set {
        name: String,
        #[command(flatten)]
        changes: Changes,
    },
}

pub(crate) fn run(client: &Client, Options { command, output }: Options) -> Result<()> {
    match command {
        Command::List => output.print(&client.get(&["views"])?, |views| {
            let views = views.as_array().into_iter().flatten();
            views
                .map(|view| {
                    format!(
                        "{}: {} topics\n{}",
                        cell(&view["name"]),
                        view["topics"],
                        output::settings(view)
                    )
                })
                .collect::<Vec<_>>()
                .join("\n")
        }),
        Command::Set { name, changes } => output.print(
            &client.call(Method::PATCH, &["views", &name], &changes.body())?,
            output::settings,
        ),
    }
}
