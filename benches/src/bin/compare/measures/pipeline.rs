//! JSON events into typed Parquet that a query can read: Stoa with an expansion, against Kafka with a
//! Spark Structured Streaming job. Either has the broker's core for all of its work.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use stoa_benches::broker::{Broker, Process, Spark, Stoa};
use stoa_benches::client::Topic;
use stoa_benches::json::JsonEvents;
use stoa_benches::load::{self, Produce};
use stoa_benches::workload::Batches;

use crate::bench::{Bench, Topics};
use crate::site::Site;
use crate::table::Samples;
use crate::turns::Side;
use crate::workloads::Shape;

/// Spark's JIT compiler sees this many loads of this many events first, with a core to spare.
const WARM_UPS: usize = 4;
const WARM_UP_EVENTS: u64 = 1_000_000;
const EVENTS: u64 = 10_000_000;
const PROBES: usize = 9;
const PATIENCE: Duration = Duration::from_secs(300);

/// What makes the table.
enum Sink<'a> {
    Expansion(&'a Stoa, String),
    Spark(Spark),
}

struct Turn {
    events_per_second: f64,
    cpu_seconds_per_million: f64,
    peak_mib: f64,
    disk_bytes_per_event: f64,
    freshness_ms: f64,
}

struct Pipeline<'a> {
    broker: &'a Broker,
    topic: &'a Topic,
    batches: &'a Arc<Batches>,
    sink: Sink<'a>,
    events: u64,
}

pub(super) fn take(bench: &mut Bench) -> Result<()> {
    let batches = Shape::Json.batches();
    let turns = bench.rounds(&Side::AS_THEY_SHIP, Topics::Delete, |site, broker| {
        let topic = broker.create_topic(Shape::Json.partitions(), &[])?;
        Pipeline::start(site, broker, &topic, &batches)?.measure()
    })?;
    let label = "JSON into typed Parquet, Kafka with Spark: events/s";
    bench.show(turns.row(label, |turn| turn.events_per_second));
    bench
        .show(turns.row("… CPU seconds for a million events", |turn| turn.cpu_seconds_per_million));
    bench.show(turns.row("… peak memory, MiB", |turn| turn.peak_mib));
    bench.show(
        turns.row("… lasting bytes on the disk for each event", |turn| turn.disk_bytes_per_event),
    );
    bench.show(
        turns.row("… from acknowledgement to a query's answer, ms", |turn| turn.freshness_ms),
    );
    Ok(())
}

impl<'a> Pipeline<'a> {
    fn start(
        site: &Site,
        broker: &'a Broker,
        topic: &'a Topic,
        batches: &'a Arc<Batches>,
    ) -> Result<Pipeline<'a>> {
        let sink = match &broker.stoa {
            Some(stoa) => {
                let table = format!("typed.{}", topic.name.as_str());
                stoa.run(&[
                    "expansion",
                    "create",
                    &topic.name,
                    "--into",
                    &table,
                    "--columns",
                    JsonEvents::COLUMNS,
                ])?;
                Sink::Expansion(stoa, table)
            }
            None => Sink::Spark(site.start_spark(broker, topic)?),
        };
        let mut pipeline = Pipeline { broker, topic, batches, sink, events: 0 };
        for _ in 0..WARM_UPS {
            pipeline.load(WARM_UP_EVENTS)?;
            pipeline.freshness_ms()?;
        }
        pipeline.processes().try_for_each(|process| process.pin(&[site.broker_core]))?;
        Ok(pipeline)
    }

    fn spark(&self) -> Option<&Spark> {
        match &self.sink {
            Sink::Spark(spark) => Some(spark),
            Sink::Expansion(..) => None,
        }
    }

    fn processes(&self) -> impl Iterator<Item = &Process> {
        self.spark().map(|spark| &spark.process).into_iter().chain([&self.broker.process])
    }

    fn sum(&self, figure: impl Fn(&Process) -> Result<f64>) -> Result<f64> {
        self.processes().map(figure).sum()
    }

    /// Produces about so many events, and returns once they are all in Parquet.
    fn load(&mut self, events_max: u64) -> Result<()> {
        let options = Produce { events_max, ..Produce::flat_out(PATIENCE) };
        self.events += load::produce(self.topic, self.batches, options)?.events;
        self.spark().map_or_else(|| self.broker.seal(self.topic), Spark::drain)
    }

    /// From the acknowledgement of one batch until a query has counted it.
    fn freshness_ms(&mut self) -> Result<f64> {
        let options = Produce { events_max: 1, ..Produce::one_at_a_time(PATIENCE) };
        self.events += load::produce(self.topic, self.batches, options)?.events;
        let acknowledged = Instant::now();
        let counted = match &self.sink {
            Sink::Expansion(stoa, table) => stoa.count(table)?,
            // Asking over and over would take the core from the job.
            Sink::Spark(spark) => spark.drain().and_then(|()| spark.count())?,
        };
        ensure!(counted == self.events, "the table has {counted} rows of {}", self.events);
        Ok(acknowledged.elapsed().as_secs_f64() * 1e3)
    }

    fn measure(mut self) -> Result<Turn> {
        self.processes().try_for_each(Process::reset_peak)?;
        let (began, cpu_seconds, earlier) =
            (Instant::now(), self.sum(Process::cpu_seconds)?, self.events);
        self.load(EVENTS)?;
        let events = (self.events - earlier) as f64;
        let events_per_second = events / began.elapsed().as_secs_f64();
        let cpu_seconds_per_million =
            (self.sum(Process::cpu_seconds)? - cpu_seconds) / (events / 1e6);
        let peak_mib = self.sum(Process::peak_mib)?;
        // The topic and the table, for both. Stoa's replay window is a cache of bounded size.
        let disk_bytes = match &self.sink {
            Sink::Expansion(stoa, _) => stoa.metric("sealed_bytes")?,
            Sink::Spark(spark) => (spark.disk_bytes() + self.broker.disk_bytes()) as f64,
        };
        let disk_bytes_per_event = disk_bytes / self.events as f64;
        let probes: Vec<_> = (0..PROBES).map(|_| self.freshness_ms()).collect::<Result<_>>()?;
        let freshness_ms = Samples::new(probes).context("no probe was made")?.median();
        if let Sink::Expansion(stoa, table) = &self.sink {
            stoa.run(&["expansion", "drop", &self.topic.name])?;
            stoa.run(&["sql", &format!("DROP TABLE {table}")])?;
        }
        Ok(Turn {
            events_per_second,
            cpu_seconds_per_million,
            peak_mib,
            disk_bytes_per_event,
            freshness_ms,
        })
    }
}
