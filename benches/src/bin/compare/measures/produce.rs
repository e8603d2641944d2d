//! Producing flat out.
//!
//! The burst rate counts events as they are acknowledged. Stoa cannot hold it, because sealing is
//! still owed, so its held rate counts the same events until they are all sealed too. Kafka's burst
//! stands for its held rate, which flatters it: the write-back that it owes is never charged.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use stoa_benches::broker::Broker;
use stoa_benches::client::Topic;
use stoa_benches::load::{self, Produce, Report};
use stoa_benches::machine::{self, DiskLimits};
use stoa_benches::workload::Batches;

use crate::bench::{Bench, Topics};
use crate::site::Site;
use crate::table::Target::AtLeast;
use crate::turns::{Cost, Side, Turns, per_gigabyte};
use crate::workloads::Shape;

pub(super) struct Burst {
    report: Report,
    generator_busy_percent: f64,
    held_events_per_second: f64,
    /// With the sealing.
    pub(super) cpu_seconds_per_gigabyte: f64,
    peak_mib: f64,
    disk: Option<DiskLimits>,
}

pub(super) fn take(bench: &mut Bench) -> Result<()> {
    for shape in bench.site.shapes.clone() {
        let batches = shape.batches();
        let topics = if shape == Shape::Wide { Topics::Keep } else { Topics::Delete };
        let turns = bench.rounds(&Side::ALL, topics, |site, broker| {
            let topic = match broker.topics.first() {
                Some(kept) => kept.clone(),
                None => create_topic(site, broker, shape, &batches)?,
            };
            let mut burst = burst(site, broker, &topic, &batches)?;
            if shape == Shape::Headline && broker.stoa.is_some() {
                burst.disk = Some(machine::disk_limits(site.directory(), site.window)?);
            }
            Ok(burst)
        })?;
        show(bench, shape, &turns);
    }
    Ok(())
}

/// Creates a topic and writes a batch to each partition: Kafka makes its index files only then.
pub(super) fn create_topic(
    site: &Site,
    broker: &mut Broker,
    shape: Shape,
    batches: &Arc<Batches>,
) -> Result<Topic> {
    let topic = broker.create_topic(shape.partitions(), &[])?;
    let events_max = batches.events_per_batch * topic.partition_count() as u64;
    load::produce(&topic, batches, Produce { events_max, ..site.fill(batches) })?;
    broker.seal(&topic)?;
    machine::write_back(site.directory())?;
    broker.process.settle()?;
    Ok(topic)
}

pub(super) fn burst(
    site: &Site,
    broker: &Broker,
    topic: &Topic,
    batches: &Arc<Batches>,
) -> Result<Burst> {
    broker.process.reset_peak()?;
    let (report, producing) =
        Cost::of(site, broker, || load::produce(topic, batches, site.burst(batches)))?;
    let acknowledged = Instant::now();
    let ((), sealing) = Cost::of(site, broker, || broker.seal(topic))?;
    let cpu_seconds = producing.broker_cpu_seconds + sealing.broker_cpu_seconds;
    Ok(Burst {
        generator_busy_percent: producing.generator_busy_percent,
        held_events_per_second: report.events as f64
            / (report.elapsed + acknowledged.elapsed()).as_secs_f64(),
        cpu_seconds_per_gigabyte: per_gigabyte(
            cpu_seconds,
            report.events,
            batches.workload.event_bytes(),
        ),
        peak_mib: broker.process.peak_mib()?,
        disk: None,
        report,
    })
}

fn show(bench: &mut Bench, shape: Shape, turns: &Turns<Burst>) {
    let mut burst = turns
        .row(format!("{shape}: burst, events/s"), |turn| turn.report.events_per_second())
        .against(Side::Kafka, AtLeast(2.5));
    let mut held = turns
        .row(format!("{shape}: held with sealing, events/s"), |turn| turn.held_events_per_second)
        .against(Side::Flushing, AtLeast(1.0));
    let mut written =
        turns.row("… burst, MB/s as sent", |turn| turn.report.megabytes_per_second());
    if shape == Shape::Headline {
        burst = burst.against(Side::Flushing, AtLeast(25.0));
        held = held.against(Side::Kafka, AtLeast(1.0));
    }
    if let Some(disk) = turns.row("", |turn| turn.disk.map(|disk| disk.overwriting)).stoa() {
        written = written.against_figure(
            format!("fio's direct writes at {disk}"),
            Some(disk),
            AtLeast(0.8),
        );
    }
    bench.show(burst);
    bench.show(written);
    if shape == Shape::Headline {
        bench.show(turns.row("… fio into new space with flushes, MB/s", |turn| {
            turn.disk.map(|disk| disk.flushing)
        }));
    }
    bench.show(turns.row("… generator's core busy, %", |turn| turn.generator_busy_percent));
    bench.show(held);
    bench.show(turns.row("… CPU seconds for each GB", |turn| turn.cpu_seconds_per_gigabyte));
    bench.show(turns.row("… peak memory, MiB", |turn| turn.peak_mib));
}
