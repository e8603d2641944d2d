//! How the cost of one operation grows with the number of files, topics and partitions. It drives one
//! shard on the real disk, with no network, and counts what the disk is asked for.

mod files;
mod partitions;
mod rig;
mod topics;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use stoa_benches::machine;

/// The server's own.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(about)]
struct Arguments {
    /// Which figures to measure [default: all]
    #[arg(value_enum)]
    figures: Vec<Figure>,
    /// Where the shards keep their data, which is up to 5 GB
    #[arg(long, default_value = ".")]
    data_dir: PathBuf,
    /// The sealed files of the large shard
    #[arg(long, default_value_t = 500_000)]
    files: u64,
    #[arg(long, default_value_t = 10_000)]
    topics: usize,
    /// How long the quiet topics are written to, on a clock that waits for the shard
    #[arg(long, default_value_t = 60)]
    minutes: i64,
    /// Measures nothing, and leaves a data directory of --files files for the figures of Iceberg
    #[arg(long, value_name = "DIRECTORY")]
    write_for_iceberg: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Figure {
    Files,
    Creation,
    Quiet,
    Partitions,
}

fn main() -> Result<()> {
    let Arguments { figures, data_dir, files, topics, minutes, write_for_iceberg } =
        Arguments::parse();
    if let Some(path) = write_for_iceberg {
        return files::write_for_iceberg(&path, files);
    }
    println!("{}", machine::describe()?);
    for figure in if figures.is_empty() { Figure::value_variants() } else { &figures } {
        match figure {
            Figure::Files => files::measure(&data_dir, files),
            Figure::Creation => topics::creation(&data_dir, topics),
            Figure::Quiet => topics::quiet(&data_dir, topics, minutes),
            Figure::Partitions => partitions::measure(&data_dir),
        }?;
    }
    Ok(())
}
