//! A short load, timed until the broker owes nothing more for it, and then a consumer that reads all of
//! it with nothing in any cache.
//!
//! Stoa serves that consumer twice: from its replay window, and from Parquet alone.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use stoa_benches::broker::Broker;
use stoa_benches::client::Topic;
use stoa_benches::load::{self, Fetch, Produce, Report};
use stoa_benches::workload::Batches;

use crate::bench::{Bench, Topics};
use crate::site::Site;
use crate::table::Target::{AtLeast, AtMost};
use crate::turns::{Cost, Side, Turns, per_gigabyte};
use crate::workloads::Shape;

const DURATION: Duration = Duration::from_secs(8);
/// As they are sent. It fits in the replay window, even on a machine that is faster than that.
const MAX_BYTES: u64 = 10_000_000_000;
const SEALING_THREADS: &str = "stoa-maintain";

pub(super) struct Settled {
    events: u64,
    pub(super) events_per_second: f64,
    pub(super) cpu_seconds_per_gigabyte: f64,
    /// How many cores were busy between the last acknowledgement and the end.
    pub(super) settling_cores: f64,
    sealing_cpu_seconds: Option<f64>,
}

impl Settled {
    pub(super) fn of(
        broker: &Broker,
        topic: &Topic,
        batches: &Arc<Batches>,
        options: Produce,
    ) -> Result<Settled> {
        let cpu_seconds = || {
            anyhow::Ok([
                broker.process.cpu_seconds()?,
                broker.process.cpu_seconds_of(SEALING_THREADS)?,
            ])
        };
        let before = cpu_seconds()?;
        let Report { events, elapsed, .. } = load::produce(topic, batches, options)?;
        let (acknowledged, between) = (Instant::now(), cpu_seconds()?);
        broker.settle(topic)?;
        let (settling, after) = (acknowledged.elapsed(), cpu_seconds()?);
        Ok(Settled {
            events,
            events_per_second: events as f64 / (elapsed + settling).as_secs_f64(),
            cpu_seconds_per_gigabyte: per_gigabyte(
                after[0] - before[0],
                events,
                batches.workload.event_bytes(),
            ),
            settling_cores: (after[0] - between[0]) / settling.as_secs_f64(),
            sealing_cpu_seconds: broker.stoa.is_some().then(|| after[1] - before[1]),
        })
    }
}

struct Turn {
    settled: Settled,
    disk_bytes_per_event: f64,
    /// From the replay window, and from Parquet. Kafka has one way, which stands for both.
    catch_ups: [(Report, Cost); 2],
}

pub(super) fn take(bench: &mut Bench) -> Result<()> {
    for shape in bench.site.main_shapes() {
        let batches = shape.batches();
        let turns = bench.rounds(&Side::AS_THEY_SHIP, Topics::Delete, |site, broker| {
            let topic = broker.create_topic(shape.partitions(), &[])?;
            let options =
                Produce { events_max: batches.events_in(MAX_BYTES), ..Produce::flat_out(DURATION) };
            let settled = Settled::of(broker, &topic, &batches, options)?;
            let first = catch_up(site, broker, &topic, settled.events, &[])?;
            let second = match broker.stoa {
                Some(_) => catch_up(site, broker, &topic, settled.events, &["--replay-size", "0"])?,
                None => first.clone(),
            };
            let disk_bytes_per_event = broker.disk_bytes() as f64 / settled.events as f64;
            // The next turn gets Stoa's usual flags, and memory that it has touched.
            if broker.stoa.is_some() {
                broker.drop_caches(&[])?;
                load::produce(&topic, &batches, Produce::flat_out(Duration::from_millis(300)))?;
            }
            Ok(Turn { settled, disk_bytes_per_event, catch_ups: [first, second] })
        })?;
        show(bench, shape, batches.workload.event_bytes(), &turns);
    }
    Ok(())
}

fn catch_up(
    site: &Site,
    broker: &mut Broker,
    topic: &Topic,
    events: u64,
    flags: &[&str],
) -> Result<(Report, Cost)> {
    broker.drop_caches(flags)?;
    let options = Fetch { connections: 8, decode: false, duration: Duration::from_secs(3600) };
    let (report, cost) = Cost::of(site, broker, || load::fetch(topic, options))?;
    ensure!(report.events == events, "wrote {events} events but read {}", report.events);
    Ok((report, cost))
}

fn show(bench: &mut Bench, shape: Shape, event_bytes: usize, turns: &Turns<Turn>) {
    let is_json = shape == Shape::Json;
    let rate =
        turns.row(format!("{shape}: settled, events/s"), |turn| turn.settled.events_per_second);
    bench.show(rate.against(Side::Kafka, AtLeast(if is_json { 0.65 } else { 0.8 })));
    bench
        .show(turns.row("… CPU seconds for each GB", |turn| turn.settled.cpu_seconds_per_gigabyte));
    bench.show(if is_json {
        let rate = |Turn { settled, .. }: &Turn| {
            Some(settled.events as f64 / settled.sealing_cpu_seconds?)
        };
        turns.row("… events sealed in a CPU second", rate).within(AtLeast(1.5e6))
    } else {
        let cost = |Turn { settled, .. }: &Turn| {
            Some(per_gigabyte(settled.sealing_cpu_seconds?, settled.events, event_bytes))
        };
        turns.row("… of which for sealing", cost).within(AtMost(1.0))
    });
    bench.show(
        turns.row("… lasting bytes on the disk for each event", |turn| turn.disk_bytes_per_event),
    );
    for (at, source) in ["the replay window", "Parquet alone"].into_iter().enumerate() {
        let label = format!("{shape}: catching up from {source}, events/s");
        let rate = turns.row(label, |turn| turn.catch_ups[at].0.events_per_second());
        // JSON from Parquet is decompressed and compressed again, and the codecs set its pace.
        bench.show(if is_json && at == 1 { rate } else { rate.against(Side::Kafka, AtLeast(1.0)) });
        let sent = turns.row("… bytes on the wire for each event", |turn| {
            turn.catch_ups[at].0.bytes_per_event()
        });
        bench.show(sent.against(Side::Kafka, AtMost(1.25)));
        bench.show(turns.row("… CPU seconds for each GB", |turn| {
            let (report, cost) = &turn.catch_ups[at];
            per_gigabyte(cost.broker_cpu_seconds, report.events, event_bytes)
        }));
        bench.show(turns.row("… generator's core busy, %", |turn| {
            turn.catch_ups[at].1.generator_busy_percent
        }));
    }
}
