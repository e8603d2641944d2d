//! Whether Stoa's background work delays acknowledgements on the same core.
//!
//! One event at a time goes to a topic of its own: first on a quiet server, then for as long as it
//! takes to seal and compact a backlog in another topic, which a query scans over and over.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use stoa_benches::broker::Stoa;
use stoa_benches::client::Topic;
use stoa_benches::load::{self, Produce, Report};
use stoa_benches::workload::{Batches, Workload};

use crate::bench::{Bench, Topics};
use crate::table::Target::AtMost;
use crate::turns::Side;
use crate::workloads::{JSON, ONE_EVENT, Shape};

/// How often the probe looks whether maintenance has ended.
const SLICE: Duration = Duration::from_millis(100);

pub(super) fn take(bench: &mut Bench) -> Result<()> {
    let (event, keyed) =
        (Arc::new(ONE_EVENT.build()), Arc::new(Workload { keys: 100_000, ..JSON }.build()));
    let turns = bench.rounds(&[Side::Stoa], Topics::Delete, |site, broker| {
        let probe = broker.create_topic(1, &[])?;
        let backlog =
            broker.create_topic(Shape::Json.partitions(), &[("cleanup.policy", "compact")])?;
        let quiet = load::produce(&probe, &event, Produce::one_at_a_time(site.window))?;
        load::produce(&backlog, &keyed, site.fill(&keyed))?;
        let stoa = broker.stoa.as_ref().context("only Stoa seals")?;
        Ok((quiet, probe_while_busy(stoa, &backlog, &probe, &event)?))
    })?;
    let quiet =
        turns.row("Quiet: acknowledgement p99, µs", |(quiet, _)| quiet.latency_us(0.99) as f64);
    let busy = turns
        .row("Sealing, compacting and scanning: acknowledgement p99, µs", |(_, busy)| {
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
