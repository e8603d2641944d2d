//! Reading a whole topic of sealed data, with nothing of it in any cache.

use anyhow::{Result, ensure};
use stoa_benches::load::{self, Fetch};

use crate::bench::{Bench, Topics};
use crate::table::Target::AtLeast;
use crate::turns::{Cost, Side, per_gigabyte};
use crate::workloads::Shape;

pub(super) fn take(bench: &mut Bench) -> Result<()> {
    // Kafka serves JSON still compressed, so the work of expanding it counts only if the consumer does it.
    for (shape, decode) in [(Shape::Headline, false), (Shape::Json, true)] {
        let batches = shape.batches();
        let turns = bench.rounds(&[Side::Stoa, Side::Kafka], Topics::Delete, |site, broker| {
            let (topic, fill) =
                (broker.create_topic(shape.partitions(), &[])?, site.fill(&batches));
            let written = load::produce(&topic, &batches, fill)?.events;
            broker.seal(&topic)?;
            broker.drop_caches()?;
            let options = Fetch { connections: fill.connections, decode, duration: fill.duration };
            let (report, cost) = Cost::of(site, broker, || load::fetch(&topic, options))?;
            ensure!(report.events == written, "wrote {written} events but read {}", report.events);
            Ok((report, cost))
        })?;
        let label =
            format!("{shape}: cold fetch{}, events/s", if decode { " and decode" } else { "" });
        bench.show(
            turns
                .row(label, |(report, _)| report.events_per_second())
                .against(Side::Kafka, AtLeast(1.0)),
        );
        bench
            .show(turns.row("… generator's core busy, %", |(_, cost)| cost.generator_busy_percent));
        bench.show(turns.row("… CPU seconds for each GB", |(report, cost)| {
            per_gigabyte(cost.broker_cpu_seconds, report.events, batches.workload.event_bytes())
        }));
    }
    Ok(())
}
