//! Stoa's figures that have no counterpart in Kafka: partitions, storage, restart, compaction,
//! expansion, keyed tables and scaling. Each runs on a fresh server with one shard and the default settings.

mod keyed;
mod scaling;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use stoa_benches::binary::Encoding;
use stoa_benches::broker::{Broker, Program, Stoa, build_stoa};
use stoa_benches::client::Topic;
use stoa_benches::json::JsonEvents;
use stoa_benches::load::{Produce, produce};
use stoa_benches::machine;
use stoa_benches::workload::{Batches, Values, Workload};
use stoa_engine::batch::Codec;

const JSON: Workload =
    Workload { values: Values::Json, keys: 0, codec: Codec::None, batch_bytes: 16 << 10 };
const KEYS: u64 = 50_000_000;

#[derive(Parser)]
#[command(about)]
struct Arguments {
    /// Which figures to measure [default: all]
    #[arg(value_enum)]
    figures: Vec<Figure>,
    /// The binary [default: a release build of this workspace]
    #[arg(long)]
    stoa: Option<PathBuf>,
    /// Where the servers keep their data, which is up to 35 GB
    #[arg(long, default_value = ".")]
    data_dir: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Figure {
    Partitions,
    Storage,
    Expansion,
    Avro,
    Protobuf,
    Restart,
    Compaction,
    Keyed,
    Scaling,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let (binary, cores) = (arguments.stoa.map_or_else(build_stoa, Ok)?, machine::cores()?);
    println!("{}", machine::describe()?);
    machine::pin(None, &cores[cores.len() - 1..])?;
    for figure in
        if arguments.figures.is_empty() { Figure::value_variants() } else { &arguments.figures }
    {
        let mut broker = Broker::start(
            Program::Stoa { binary: &binary, shards: 1 },
            &cores[..1],
            &arguments.data_dir,
        )?;
        let stoa = broker.stoa.clone().context("it is Stoa")?;
        match figure {
            Figure::Partitions => partitions(&mut broker, &stoa),
            Figure::Storage => storage(&mut broker, &stoa),
            Figure::Expansion => expansion(&mut broker, &stoa, None),
            Figure::Avro => expansion(&mut broker, &stoa, Some(Encoding::Avro)),
            Figure::Protobuf => expansion(&mut broker, &stoa, Some(Encoding::Protobuf)),
            Figure::Restart => restart(&mut broker, &stoa),
            Figure::Scaling => scaling::measure(&mut broker),
            Figure::Keyed => keyed::measure(&mut broker, &stoa),
            Figure::Compaction => compaction(&mut broker, &stoa),
        }?;
    }
    Ok(())
}

fn send(topic: &Topic, batches: &Arc<Batches>, events: u64) -> Result<stoa_benches::load::Report> {
    produce(
        topic,
        batches,
        Produce { events_max: events, ..Produce::flat_out(Duration::from_secs(3600)) },
    )
}

fn partitions(broker: &mut Broker, stoa: &Stoa) -> Result<()> {
    let (resident_mib, mut slowest) = (broker.process.resident_mib()?, Duration::ZERO);
    for number in 0..10 {
        let began = Instant::now();
        stoa.run(&["topic", "create", &format!("wide_{number}"), "--partitions", "20000"])?;
        slowest = slowest.max(began.elapsed());
    }
    let bytes_each = |broker: &Broker| {
        anyhow::Ok((broker.process.resident_mib()? - resident_mib) * f64::from(1 << 20) / 200_000.0)
    };
    println!("Creating a topic of 20,000 partitions: {slowest:.0?} at worst of 10");
    println!("200,000 partitions, never written: {:.0} bytes of memory each", bytes_each(broker)?);
    let batches = Arc::new(Workload::random(10, 0).build());
    for number in 0..10 {
        let topic = Topic::find(&broker.address, &format!("wide_{number}"))?;
        send(&topic, &batches, 40_000)?;
        stoa.maintain(&topic)?;
    }
    broker.crash()?;
    println!(
        "200,000 partitions, all written, after a restart: {:.0} bytes of memory each",
        bytes_each(broker)?
    );
    Ok(())
}

fn storage(broker: &mut Broker, stoa: &Stoa) -> Result<()> {
    // No more than the generator has distinct events, or the figure would come from repetition.
    let (topic, batches) = (broker.create_topic(16, &[])?, Arc::new(JSON.build()));
    let (empty_bytes, report) = (broker.disk_bytes(), send(&topic, &batches, 300_000)?);
    stoa.maintain(&topic)?;
    let ratio = report.bytes as f64 / (broker.disk_bytes() - empty_bytes) as f64;
    println!(
        "200-byte JSON, sealed: {ratio:.1} times smaller than its record batches, which are what Kafka stores"
    );
    Ok(())
}

/// With an `encoding`, the columns come from the registry.
fn expansion(broker: &mut Broker, stoa: &Stoa, encoding: Option<Encoding>) -> Result<()> {
    let values = encoding.map_or(Values::Json, Values::Binary);
    let (topic, batches) =
        (broker.create_topic(16, &[])?, Arc::new(Workload { values, ..JSON }.build()));
    let mut source = vec!["--columns", JsonEvents::COLUMNS];
    if let Some((name, text)) = encoding.map(Encoding::schema) {
        let directory = tempfile::tempdir()?;
        let file = directory.path().join(name);
        std::fs::write(&file, text)?;
        stoa.run(&[
            "schema",
            "register",
            &format!("{}-value", topic.name.as_str()),
            &file.to_string_lossy(),
        ])?;
        source = vec!["--registry"];
    }
    stoa.run(&[&["expansion", "create", &topic.name, "--into", "expanded"], &source[..]].concat())?;
    let (cpu_seconds, report) = (broker.process.cpu_seconds()?, send(&topic, &batches, 5_000_000)?);
    let per_cpu_second = report.events as f64 / (broker.process.cpu_seconds()? - cpu_seconds);
    let counts =
        stoa.run(&["sql", "--format", "csv", "SELECT count(amount), count(_error) FROM expanded"])?;
    ensure!(counts.trim().ends_with(&format!("\n{},0", report.events)), "the table has {counts}");
    println!(
        "Expanding {} into 8 columns: {:.0} events a second, and {per_cpu_second:.0} for each second of CPU",
        encoding.map_or("200-byte JSON".into(), |encoding| format!("{encoding:?}")),
        report.events_per_second()
    );
    Ok(())
}

fn restart(broker: &mut Broker, stoa: &Stoa) -> Result<()> {
    let (topic, batches) =
        (broker.create_topic(128, &[])?, Arc::new(Workload::random(1024, 16 << 10).build()));
    for events in [2_000_000, 18_000_000] {
        send(&topic, &batches, events)?;
        stoa.maintain(&topic)?;
        // Most of a segment, which is the most that a restart reads.
        send(&topic, &batches, 80_000)?;
        broker.crash()?;
        let (elapsed, resident_mib) = (broker.started.elapsed(), broker.process.resident_mib()?);
        println!(
            "Restart after kill -9 with {:.0} GB stored: {elapsed:.0?}, and {resident_mib:.0} MiB resident",
            broker.disk_bytes() as f64 / 1e9
        );
    }
    Ok(())
}

fn compaction(broker: &mut Broker, stoa: &Stoa) -> Result<()> {
    const STEP: u64 = 2_000_000;
    let topic = broker.create_topic(1, &[])?;
    // Every key once, and then the first of them again.
    for first in (0..KEYS).step_by(STEP as usize).chain([0]) {
        let batches = Arc::new(Batches::of_keys(first..first + STEP));
        produce(
            &topic,
            &batches,
            Produce { events_max: STEP, ..Produce::one_at_a_time(Duration::from_secs(3600)) },
        )?;
    }
    stoa.maintain(&topic)?;
    broker.crash()?;
    let began = Instant::now();
    stoa.run(&["topic", "set", &topic.name, "cleanup.policy=compact"])?;
    stoa.maintain(&topic)?;
    let (elapsed, peak_mib) = (began.elapsed(), broker.process.peak_mib()?);
    let count = stoa.run(&[
        "sql",
        "--format",
        "csv",
        &format!("SELECT count(*) FROM kafka_topics.{}", topic.name.as_str()),
    ])?;
    ensure!(count.trim().ends_with(&format!("\n{KEYS}")), "the topic has {count}");
    println!("Compacting 50 million keys: {elapsed:.0?}, with at most {peak_mib:.0} MiB resident");
    Ok(())
}
