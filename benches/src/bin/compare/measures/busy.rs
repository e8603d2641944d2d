//! Whether Stoa's background work delays acknowledgements on the same core.
//!
//! Each load runs first on a server with nothing else to do, and then beside that work.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use stoa_benches::broker::Stoa;
use stoa_benches::client::Topic;
use stoa_benches::load::{self, Produce, Report};
use stoa_benches::workload::{Batches, Workload};

use super::steady::long_load;
use crate::bench::{Bench, Topics};
use crate::table::Target::AtMost;
use crate::turns::Side;
use crate::workloads::{JSON, ONE_EVENT, Shape};

/// How often the probe looks whether maintenance has ended.
const SLICE: Duration = Duration::from_millis(100);

const COMPACT: [(&str, &str); 1] = [("cleanup.policy", "compact")];

pub(super) fn take(bench: &mut Bench) -> Result<()> {
    let keyed = Arc::new(Workload { keys: 100_000, ..JSON }.build());
    one_at_a_time(bench, &keyed)?;
    at_half_the_rate(bench, &keyed)
}

/// Half of the server's steady rate, while it seals that, compacts another topic, and serves a
/// consumer that catches up on a third. It seals the load itself in the quiet turn too.
fn at_half_the_rate(bench: &mut Bench, keyed: &Arc<Batches>) -> Result<()> {
    let batches = Shape::Headline.batches();
    let turns = bench.rounds(&[Side::Stoa], Topics::Delete, |site, broker| {
        let partitions = Shape::Headline.partitions();
        let steady = broker.create_topic(partitions, &[])?;
        let rate =
            load::produce(&steady, &batches, long_load(&batches))?.steady_events_per_second() / 2.0;
        broker.delete_topics()?;
        let (old, topic) =
            (broker.create_topic(partitions, &[])?, broker.create_topic(partitions, &[])?);
        let backlog = broker.create_topic(Shape::Json.partitions(), &COMPACT)?;
        load::produce(&old, &batches, site.short_load(&batches))?;
        broker.settle(&old)?;
        let paced = Produce { events_per_second: Some(rate), ..Produce::flat_out(2 * site.window) };
        let quiet = load::produce(&topic, &batches, paced)?;
        broker.settle(&topic)?;
        load::produce(&backlog, keyed, site.fill(keyed))?;
        let stoa = broker.stoa.as_ref().context("only Stoa seals")?;
        thread::scope(|scope| {
            let maintenance = scope.spawn(|| stoa.maintain(&backlog));
            let (busy, fetched) = load::produce_beside_catch_up(&topic, &batches, paced, &old)?;
            maintenance.join().expect("running a command does not panic")?;
            Ok((rate, quiet, busy, fetched as f64 / paced.duration.as_secs_f64()))
        })
    })?;
    bench.show(
        turns.row(format!("{}: half the steady rate, events/s", Shape::Headline), |turn| turn.0),
    );
    let quiet =
        turns.row("… quiet: acknowledgement p99, µs", |turn| turn.1.latency_us(0.99) as f64);
    let busy = turns
        .row("… sealing, compacting and a catch-up: p99, µs", |turn| {
            turn.2.latency_us(0.99) as f64
        })
        .against_figure("quiet", quiet.stoa(), AtMost(2.0));
    bench.show(quiet);
    bench.show(busy);
    bench.show(turns.row("… that catch-up, events/s", |turn| turn.3));
    Ok(())
}

/// One event at a time, for as long as it takes to seal and compact a backlog in another topic, which
/// a query scans over and over.
fn one_at_a_time(bench: &mut Bench, keyed: &Arc<Batches>) -> Result<()> {
    let event = Arc::new(ONE_EVENT.build());
    let turns = bench.rounds(&[Side::Stoa], Topics::Delete, |site, broker| {
        let probe = broker.create_topic(1, &[])?;
        let backlog = broker.create_topic(Shape::Json.partitions(), &COMPACT)?;
        let quiet = load::produce(&probe, &event, Produce::one_at_a_time(site.window))?;
        load::produce(&backlog, keyed, site.fill(keyed))?;
        let stoa = broker.stoa.as_ref().context("only Stoa seals")?;
        Ok((quiet, probe_while_busy(stoa, &backlog, &probe, &event)?))
    })?;
    let quiet = turns
        .row("One 1 KiB event at a time, quiet: acknowledgement p99, µs", |(quiet, _)| {
            quiet.latency_us(0.99) as f64
        });
    let busy = turns
        .row("… sealing, compacting and scanning: p99, µs", |(_, busy)| {
            busy.latency_us(0.99) as f64
        })
        .against_figure("quiet", quiet.stoa(), AtMost(2.0));
    bench.show(quiet);
    bench.show(busy);
    // One event at a time, a long stall is a single sample, which no p99 shows.
    bench.show(turns.row("… the longest, µs", |(_, busy)| busy.latency_us(1.0) as f64));
    Ok(())
}

fn probe_while_busy(
    stoa: &Stoa,
    backlog: &Topic,
    probe: &Topic,
    event: &Arc<Batches>,
) -> Result<Report> {
    let maintained = AtomicBool::new(false);
    thread::scope(|scope| {
        let maintenance = scope.spawn(|| {
            let result = stoa.maintain(backlog);
            maintained.store(true, Ordering::Relaxed);
            result
        });
        let scans = scope.spawn(|| {
            while !maintained.load(Ordering::Relaxed) {
                stoa.scan(backlog)?;
            }
            Ok(())
        });
        let mut report = Report::default();
        while report.events == 0 || !maintained.load(Ordering::Relaxed) {
            report.absorb(&load::produce(probe, event, Produce::one_at_a_time(SLICE))?);
        }
        for work in [maintenance, scans] {
            work.join().expect("running a command does not panic")?;
        }
        Ok(report)
    })
}
