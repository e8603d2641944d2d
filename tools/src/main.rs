//! `stoa-tools`: works on a data directory with no server.

mod dump;
mod export;
mod inspect;
mod mapped;
mod reshard;
mod verify;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::{Args, CommandFactory, Parser, Subcommand};
use stoa_engine::catalog::Table;
use stoa_engine::offline::DataDirectory;

/// Works on a Stoa data directory with no server. Only `repair --apply` and `reshard` change it.
#[derive(Parser)]
#[command(name = "stoa-tools", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show what a directory, a shard's manifest or one file holds
    Inspect {
        /// The data directory, one of its shard directories, or a .segment or .parquet file in one
        path: PathBuf,
    },
    /// Check every checksum and invariant, and name what is damaged
    Verify { dir: PathBuf },
    /// Print a topic's committed events
    Dump(dump::Options),
    /// Write a table's live rows, sealed or not, as one Parquet file
    Export(export::Options),
    /// Show what damage has cost, and with --apply set it aside so that a server starts
    Repair {
        dir: PathBuf,
        /// Turn the damage into gaps in the offsets. Damaged files are kept in each shard's set-aside directory
        #[arg(long)]
        apply: bool,
    },
    /// Change the number of shards. It needs room for a second copy of the data
    Reshard {
        dir: PathBuf,
        /// From 1 to 256
        #[arg(long, value_name = "N")]
        shards: u16,
    },
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Write a manual page for each command into a directory
    Manual { dir: PathBuf },
}

fn open(path: &Path) -> Result<DataDirectory> {
    Ok(DataDirectory::open(Arc::new(mapped::MappedDisk), path)?)
}

#[derive(Args)]
struct Scope {
    #[arg(long, default_value = "default")]
    view: String,
    /// Leave out the rows that only the directory's replica has
    #[arg(long)]
    local_only: bool,
}

impl Scope {
    /// `name` is a topic's, or `SCHEMA.TABLE`.
    fn open(&self, path: &Path, name: &str) -> Result<(DataDirectory, Arc<Table>)> {
        let mut directory = open(path)?;
        if self.local_only {
            directory.keep_to_local_files();
        }
        let view = directory.catalog().view_named(&self.view)?;
        let qualified = |table: &&Arc<Table>| {
            name == format!("{}.{}", table.name.schema, table.name.table)
                || name == table.name.to_string()
        };
        let table = view.topic(name).ok().or_else(|| view.tables().find(qualified));
        let table = table.cloned().with_context(|| {
            format!("there is no topic or table named {name:?}; `stoa-tools inspect` lists them")
        })?;
        Ok((directory, table))
    }
}

fn grid<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::ASCII_FULL_CONDENSED).set_header(header).add_rows(rows);
    Ok(writeln!(io::stdout(), "{table}")?)
}

fn time(time_ms: i64) -> String {
    let time = chrono::DateTime::from_timestamp_millis(time_ms);
    time.map_or_else(
        || time_ms.to_string(),
        |time| time.to_rfc3339_opts(chrono::SecondsFormat::Millis, true),
    )
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "stoa-tools", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Inspect { path } => inspect::run(&path),
        Command::Verify { dir } => verify::verify(&dir),
        Command::Dump(options) => dump::run(&options),
        Command::Export(options) => export::run(&options),
        Command::Repair { dir, apply } => verify::repair(&dir, apply),
        Command::Reshard { dir, shards } => reshard::run(&dir, shards),
        Command::Completions { shell } => completions(shell),
        Command::Manual { dir } => std::fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(Arguments::command(), &dir))
            .with_context(|| dir.display().to_string()),
    };
    match outcome {
        // Whoever read the output has seen enough.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "stoa-tools: {error:#}");
            ExitCode::FAILURE
        }
        Ok(()) => ExitCode::SUCCESS,
    }
}
