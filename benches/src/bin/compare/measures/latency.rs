//! Latency on a broker that is not saturated: to the acknowledgement, and to a consumer at the tail.

use std::sync::Arc;

use anyhow::Result;
use stoa_benches::load::{self, Produce, Report};

use crate::bench::{Bench, Topics};
use crate::table::Target::AtMost;
use crate::table::rounded;
use crate::turns::{Side, Turns};
use crate::workloads::{ONE_EVENT, Shape};

pub(super) fn take(bench: &mut Bench) -> Result<()> {
    one_at_a_time(bench)?;
    at_a_fixed_rate(bench)
}

fn one_at_a_time(bench: &mut Bench) -> Result<()> {
    let event = Arc::new(ONE_EVENT.build());
    let turns = bench.rounds(&Side::ALL, Topics::Delete, |site, broker| {
        let topic = broker.create_topic(1, &[])?;
        load::produce(&topic, &event, Produce::one_at_a_time(site.window / 10))?;
        load::produce(&topic, &event, Produce::one_at_a_time(site.window))
    })?;
    show(bench, "One 1 KiB event at a time: acknowledgement", &turns, |report| report);
    Ok(())
}

/// Each request holds one batch, as it does from a real producer that the broker keeps up with.
fn at_a_fixed_rate(bench: &mut Bench) -> Result<()> {
    let batches = Shape::Headline.batches();
    let flat_out = Produce { request_bytes: 0, ..bench.site.short_load(&batches) };

    // Flushing Kafka sets the pace. In a run without it, the next slowest broker does.
    let pacer = *bench.site.sides.last().expect("a run has a broker");
    let top = bench.rounds(&[pacer], Topics::Delete, |site, broker| {
        load::produce(&site.create_topic(broker, Shape::Headline, &batches)?, &batches, flat_out)
    })?;
    let rate = top.row("", Report::events_per_second).samples[&pacer].median() / 2.0;

    // Two loads share the turn's room on the disk.
    let paced =
        Produce { events_per_second: Some(rate), events_max: flat_out.events_max / 2, ..flat_out };
    let turns = bench.rounds(&Side::ALL, Topics::Delete, |site, broker| {
        let topic = site.create_topic(broker, Shape::Headline, &batches)?;
        Ok((load::produce(&topic, &batches, paced)?, load::tail(&topic, &batches, paced)?))
    })?;
    let load = format!("{} events/s, half of {pacer}'s top rate", rounded(rate));
    show(bench, &format!("{load}: acknowledgement"), &turns, |(produced, _)| produced);
    show(bench, &format!("{load}, consumers at the tail: end-to-end"), &turns, |(_, tailed)| {
        tailed
    });
    Ok(())
}

fn show<T>(bench: &mut Bench, label: &str, turns: &Turns<T>, report: fn(&T) -> &Report) {
    let p99 = turns.row(format!("{label} p99, µs"), |turn| report(turn).latency_us(0.99) as f64);
    bench.show(p99.against(Side::Flushing, AtMost(0.5)));
    bench.show(turns.row("… p50, µs", |turn| report(turn).latency_us(0.5) as f64));
}
