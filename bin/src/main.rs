//! `stoa`: the server, and the commands that talk to it.

mod allocator;
mod client;
mod commands;
mod output;
mod serve;
mod worker;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use client::Client;
use commands::{
    Options, acl, backup, bucket, cluster, demo, describe, events, expansion, group, mirror, query,
    quota, schema, sql, table, topic, user, view,
};

#[global_allocator]
static ALLOCATOR: allocator::Allocator = allocator::Allocator::new();

const EXAMPLES: &str = "\
Start here:
  stoa serve &
  stoa demo       # live examples, or your own events:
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
    Serve(Box<serve::Options>),
    /// Fill a running server with a made-up shop's live events, and their tables
    Demo(demo::Demo),
    /// Run a SQL statement, or open a shell
    Sql(sql::Options),
    /// List and cancel running SQL statements
    Query(Options<query::Command>),
    /// Create, list, describe, change and delete topics
    Topic(Options<topic::Command>),
    /// Send each line of standard input to a topic as one event
    Produce(events::Produce),
    /// Print a topic's events, one to a line
    Consume(events::Consume),
    /// Look at consumer groups and their lag, and reset their offsets
    Group(Options<group::Command>),
    /// Parse a topic's JSON, Avro or Protobuf into a typed table as it is written
    Expansion(Options<expansion::Command>),
    /// List, show, register and delete the schemas of events
    Schema(Options<schema::Command>),
    /// Load files into ordinary tables, describe and maintain them, and set their retention
    Table(Options<table::Command>),
    /// Create, list, change and delete views, each a Kafka cluster and a database of its own
    View(Options<view::Command>),
    /// Manage users, their passwords and their S3 keys
    User(Options<user::Command>),
    /// Say what each user may do
    Acl(Options<acl::Command>),
    /// Limit what a user, a client or a whole view may produce and fetch
    Quota(Options<quota::Command>),
    /// Copy topics from a Kafka cluster, with their offsets, and take its place
    Mirror(Options<mirror::Command>),
    /// Copy a running server into a directory
    Backup(backup::Backup),
    /// List a cluster's nodes and their shards
    Cluster(output::Output),
    /// Make a data directory from a replica, and take the replica from its old server
    Restore(bucket::Restore),
    /// Make a cluster of a stopped server's data directory
    Upload(bucket::Upload),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Write a manual page for each command into a directory
    Manual { dir: PathBuf },
}

const WITHOUT_A_SERVER: [&str; 5] = ["serve", "restore", "upload", "completions", "manual"];

fn command_line() -> clap::Command {
    Arguments::command().mut_subcommands(|own| match WITHOUT_A_SERVER.contains(&own.get_name()) {
        true => client::Options::hide_in(own),
        false => own,
    })
}

fn run(matches: &ArgMatches) -> anyhow::Result<()> {
    let Arguments { command, server } = Arguments::from_arg_matches(matches)?;
    if matches.subcommand_name().is_some_and(|name| WITHOUT_A_SERVER.contains(&name)) {
        client::Options::check_unused(matches)?;
    }
    let client = || serve::check_variables().and_then(|()| Client::new(server));
    match command {
        Command::Serve(options) => {
            serve::run(*options, matches.subcommand().expect("it is serve").1)
        }
        Command::Demo(options) => demo::run(&client()?, options),
        Command::Sql(options) => sql::run(&client()?, options),
        Command::Query(options) => query::run(&client()?, options),
        Command::Topic(options) => topic::run(&client()?, options),
        Command::Produce(options) => events::produce(&client()?, &options),
        Command::Consume(options) => events::consume(&client()?, &options),
        Command::Group(options) => group::run(&client()?, options),
        Command::Expansion(options) => expansion::run(&client()?, options),
        Command::Schema(options) => schema::run(&client()?, options),
        Command::Table(options) => table::run(&client()?, options),
        Command::View(options) => view::run(&client()?, options),
        Command::User(options) => user::run(&client()?, options),
        Command::Acl(options) => acl::run(&client()?, options),
        Command::Quota(options) => quota::run(&client()?, options),
        Command::Mirror(options) => mirror::run(&client()?, options),
        Command::Backup(options) => backup::run(&client()?, options),
        Command::Cluster(output) => cluster::run(&client()?, &output),
        Command::Restore(options) => bucket::restore(options),
        Command::Upload(options) => bucket::upload(options),
        Command::Completions { shell } => describe::completions(command_line(), shell),
        Command::Manual { dir } => describe::manual(command_line(), &dir),
    }
}

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == worker::ARGUMENT) {
        return worker::run();
    }
    match run(&command_line().get_matches()) {
        Err(error) if !output::is_closed_pipe(&error) => {
            output::complain(&error);
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
