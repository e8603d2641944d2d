//! The headline again, with Kafka's own tools as the clients.
//!
//! On one core the Java client is the limit, as its core's busy share shows. The figure that tells
//! the brokers apart is then their CPU.

use anyhow::Result;

use crate::bench::{Bench, Topics};
use crate::site::TURN_BYTES_MAX;
use crate::turns::{Cost, Side, per_gigabyte};
use crate::workloads::Shape;

/// About what the Java producer manages in twice that time.
const EVENTS_PER_WINDOW_SECOND: f64 = 100_000.0;

struct Run {
    events_per_second: f64,
    cost: Cost,
}

pub(super) fn take(bench: &mut Bench) -> Result<()> {
    let event_bytes = Shape::Headline.workload().event_bytes();
    let events = (EVENTS_PER_WINDOW_SECOND * bench.site.window.as_secs_f64()) as u64;
    let events = events.min(TURN_BYTES_MAX / event_bytes as u64);
    let turns = bench.rounds(&Side::AS_THEY_SHIP, Topics::Delete, |site, broker| {
        let topic = broker.create_topic(Shape::Headline.partitions(), &[])?;
        let (kafka, address) = (&site.kafka, &broker.address);

        let (events_per_second, mut cost) = Cost::of(site, broker, || {
            kafka.producer_performance(address, &topic, events, event_bytes)
        })?;
        cost.broker_cpu_seconds +=
            Cost::of(site, broker, || broker.seal(&topic))?.1.broker_cpu_seconds;
        let producer = Run { events_per_second, cost };

        let (events_per_second, cost) =
            Cost::of(site, broker, || kafka.consumer_performance(address, &topic, events))?;
        Ok([producer, Run { events_per_second, cost }])
    })?;
    for (index, tool) in ["ProducerPerformance", "ConsumerPerformance"].into_iter().enumerate() {
        let row = |label: &str, figure: &dyn Fn(&Run) -> f64| {
            turns.row(label, |runs| figure(&runs[index]))
        };
        bench.show(row(&format!("{tool}, 1 KiB, 128 partitions: events/s"), &|run| {
            run.events_per_second
        }));
        bench.show(row("… client's core busy, %", &|run| run.cost.generator_busy_percent));
        bench.show(row("… broker's CPU seconds for each GB", &|run| {
            per_gigabyte(run.cost.broker_cpu_seconds, events, event_bytes)
        }));
    }
    Ok(())
}
