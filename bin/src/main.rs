//! `stoa`: the server, and the commands that talk to it.

mod addresses;
mod client;
mod commands;
mod output;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use client::Client;
use commands::{events, expansion, group, sql, table, topic, view};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Start here:
  stoa serve &
  stoa topic create orders --partitions 4
  echo '{\"id\": 1, \"total\": 9.5}' | stoa produce orders
  stoa expansion create orders --into shop.orders --infer --backfill
  stoa sql 'SELECT sum(total) FROM shop.orders'";

/// A Kafka-compatible event broker in which every topic is a columnar table.
#[derive(Parser)]
#[command(name = "stoa", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    server: client::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(serve::Options),
    /// Run a SQL statement, or open a shell
    Sql(sql::Options),
    /// Create, list, describe, change and delete topics
    Topic(topic::Options),
    /// Send each line of standard input to a topic as one event
    Produce(events::Produce),
    /// Print a topic's events, one to a line
    Consume(events::Consume),
    /// Look at consumer groups and their lag, and reset their offsets
    Group(group::Options),
    /// Parse a topic's JSON values into a typed table as they are written
    Expansion(expansion::Options),
    /// Describe, maintain and set the retention of ordinary tables
    Table(table::Options),
    /// List views and change their settings
    View(view::Options),
}

fn main() -> ExitCode {
    let Arguments { command, server } = Arguments::parse();
    let client = || Client::new(server);
    let outcome = match command {
        Command::Serve(options) => serve::run(options),
        Command::Sql(options) => sql::run(&client(), options),
        Command::Topic(options) => topic::run(&client(), options),
        Command::Produce(options) => events::produce(&client(), &options),
        Command::Consume(options) => events::consume(&client(), &options),
        Command::Group(options) => group::run(&client(), options),
        Command::Expansion(options) => expansion::run(&client(), options),
        Command::Table(options) => table::run(&client(), options),
        Command::View(options) => view::run(&client(), options),
    };
    match outcome {
        Err(error) if !output::is_closed_pipe(&error) => {
            output::complain(&error);
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
