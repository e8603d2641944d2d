//! Compares Stoa with Apache Kafka on this machine.
//!
//! A ratio against a cold or throttled Kafka is worth nothing, and neither is one between figures
//! taken minutes apart on a shared machine. So Kafka is warmed first, and the brokers take
//! turns under the same load, one core for the broker and one for the generator.

mod bench;
mod chart;
mod measures;
mod site;
mod table;
mod turns;
mod warm_up;
mod workloads;

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use stoa_benches::{machine, parse_seconds};

use crate::bench::Bench;
use crate::measures::Measure;
use crate::site::Site;
use crate::turns::Side;
use crate::workloads::Shape;

/// Compare Stoa with Apache Kafka, and print a Markdown table.
///
/// Needs two cores, 40 GB of disk, Java 17, Maven and fio. Each round of a full run takes about 50 minutes.
#[derive(Parser)]
struct Arguments {
    /// Take only these measures
    #[arg(long, value_delimiter = ',', value_name = "MEASURES")]
    only: Vec<Measure>,
    /// Run only these workloads, in the measures that have several
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<Shape>,
    /// Run only these brokers
    #[arg(long, value_delimiter = ',')]
    brokers: Vec<Side>,
    /// How many turns each broker gets in each measure
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
    /// How long the load of one turn lasts, in the measures that do not fix it
    #[arg(long, value_name = "SECONDS", default_value = "3", value_parser = parse_seconds)]
    window: Duration,
    /// The load that each Kafka gets before it is measured. Less than 30 is unfair to it
    #[arg(long, value_name = "SECONDS", default_value = "36", value_parser = parse_seconds)]
    warm_up: Duration,
    /// How long the overload lasts
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = parse_seconds)]
    overload: Duration,
    /// Stoa's binary [default: build it for release]
    #[arg(long, value_name = "PATH")]
    stoa: Option<PathBuf>,
    #[arg(long, value_name = "VERSION", default_value = "4.4.0")]
    kafka_version: String,
    #[arg(long, value_name = "VERSION", default_value = "4.3.0")]
    spark_version: String,
    /// A directory on the disk to measure [default: $XDG_CACHE_HOME/stoa]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Also write an SVG bar chart
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

/// What a flag picked, in the order of the declaration. A flag that is left out picks everything.
fn chosen<T: ValueEnum + PartialEq>(picked: &[T]) -> Vec<T> {
    T::value_variants()
        .iter()
        .filter(|each| picked.is_empty() || picked.contains(each))
        .cloned()
        .collect()
}

fn run(arguments: &Arguments) -> Result<()> {
    let hardware = machine::describe()?;
    let mut bench = Bench::new(Site::prepare(arguments)?);
    let start = Instant::now();
    println!(
        "{hardware}. Apache Kafka {}, warmed for {:?}.",
        arguments.kafka_version, arguments.warm_up
    );
    println!("Rounds: {}. A cell has the median, then the least and the most.", arguments.rounds);
    println!("\n{}", table::HEADER);

    let mut failures = 0;
    for measure in chosen(&arguments.only) {
        if let Err(error) = measure.take(&mut bench) {
            bench.site.check_interrupt()?;
            eprintln!("compare: the measure {measure:?} failed: {error:#}");
            failures += 1;
        }
    }
    if let Some(path) = &arguments.chart {
        fs::write(path, chart::draw(bench.rows()))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    eprintln!("Took {:.1} minutes", start.elapsed().as_secs_f64() / 60.0);
    ensure!(failures == 0, "{failures} of the measures failed");
    Ok(())
}

fn main() -> ExitCode {
    if let Err(error) = run(&Arguments::parse()) {
        eprintln!("compare: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
