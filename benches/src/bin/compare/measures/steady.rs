//! Producing flat out for a long time, of which only the last quarter counts.
//!
//! Either broker may leave work for later: Stoa its sealing, and Kafka the writing of its pages. So
//! each rate has the backlog beside it.

use std::time::Duration;

use anyhow::Result;
use stoa_benches::broker::Broker;
use stoa_benches::load::{self, Produce, Report};
use stoa_benches::machine;
use stoa_benches::workload::Batches;

use crate::bench::{Bench, Topics};
use crate::site::Site;
use crate::table::Samples;
use crate::table::Target::AtLeast;
use crate::turns::{Cost, Side, Turns, per_gigabyte};
use crate::workloads::Shape;

const DURATION: Duration = Duration::from_secs(75);
/// As they are sent.
const MAX_BYTES: u64 = 18_000_000_000;

pub(super) fn long_load(batches: &Batches) -> Produce {
    Produce { events_max: batches.events_in(MAX_BYTES), ..Produce::flat_out(DURATION) }
}

struct Steady {
    report: Report,
    cost: Cost,
    backlog_bytes: f64,
    peak_mib: f64,
}

impl Steady {
    fn of(
        site: &Site,
        broker: &Broker,
        batches: &Batches,
        load: impl FnOnce(Produce) -> Result<Report>,
    ) -> Result<Steady> {
        broker.process.reset_peak()?;
        let (report, cost) = Cost::of(site, broker, || load(long_load(batches)))?;
        let (backlog_bytes, peak_mib) = (broker.backlog_bytes()?, broker.process.peak_mib()?);
        Ok(Steady { report, cost, backlog_bytes, peak_mib })
    }
}

pub(super) fn take(bench: &mut Bench) -> Result<()> {
    for shape in bench.site.shapes.clone() {
        let (batches, mut disk_limits) = (shape.batches(), Vec::new());
        let topics = if shape == Shape::Wide { Topics::Keep } else { Topics::Delete };
        let sides = if shape == Shape::Headline { &Side::ALL[..] } else { &Side::AS_THEY_SHIP };
        let turns = bench.rounds(sides, topics, |site, broker| {
            let topic = match broker.topics.first() {
                Some(kept) => kept.clone(),
                None => site.create_topic(broker, shape, &batches)?,
            };
            if broker.stoa.is_some() {
                disk_limits.push(machine::disk_limit(site.directory(), DURATION, MAX_BYTES)?);
            }
            Steady::of(site, broker, &batches, |options| load::produce(&topic, &batches, options))
        })?;
        show_rate(
            bench,
            &format!("{shape}: steady"),
            if shape == Shape::Json { 2.0 } else { 1.5 },
            &turns,
        );
        let mut sent = turns.row("… MB/s as sent", |Steady { report, .. }| {
            report.steady_events_per_second() * report.bytes_per_event() / 1e6
        });
        if let Some(fio) = Samples::new(disk_limits).filter(|_| shape != Shape::Json) {
            sent = sent.against_figure(format!("fio's {fio}"), Some(&fio), AtLeast(0.85));
        }
        bench.show(sent);
        show_costs(bench, &batches, &turns);
    }
    Ok(())
}

pub(super) fn take_with_tail(bench: &mut Bench) -> Result<()> {
    for shape in bench.site.main_shapes() {
        let batches = shape.batches();
        let turns = bench.rounds(&Side::AS_THEY_SHIP, Topics::Delete, |site, broker| {
            let topic = site.create_topic(broker, shape, &batches)?;
            Steady::of(site, broker, &batches, |options| load::tail(&topic, &batches, options))
        })?;
        let label = format!("{shape}: steady with consumers at the tail");
        show_rate(bench, &label, 1.5, &turns);
        bench.show(
            turns.row("… end-to-end p99, ms", |turn| turn.report.latency_us(0.99) as f64 / 1e3),
        );
        show_costs(bench, &batches, &turns);
    }
    Ok(())
}

fn show_rate(bench: &mut Bench, label: &str, times_kafka: f64, turns: &Turns<Steady>) {
    let rate =
        turns.row(format!("{label}, events/s"), |turn| turn.report.steady_events_per_second());
    bench.show(rate.against(Side::Kafka, AtLeast(times_kafka)));
    bench.show(
        turns.row("… not yet sealed or synced at the end, GB", |turn| turn.backlog_bytes / 1e9),
    );
}

fn show_costs(bench: &mut Bench, batches: &Batches, turns: &Turns<Steady>) {
    bench.show(turns.row("… CPU seconds for each GB", |turn| {
        per_gigabyte(
            turn.cost.broker_cpu_seconds,
            turn.report.events,
            batches.workload.event_bytes(),
        )
    }));
    bench.show(turns.row("… peak memory, MiB", |turn| turn.peak_mib));
    bench.show(turns.row("… generator's core busy, %", |turn| turn.cost.generator_busy_percent));
}
