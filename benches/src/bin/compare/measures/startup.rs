//! A new broker on an empty directory: how soon it has stored an event, and how much memory it rests in.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use stoa_benches::load::{self, Produce};

use crate::bench::Bench;
use crate::table::Target::AtMost;
use crate::turns::{Side, Turns};
use crate::workloads::ONE_EVENT;

pub(super) fn take(bench: &mut Bench) -> Result<()> {
    let (site, event) = (&bench.site, Arc::new(ONE_EVENT.build()));
    let turns = Turns::take(site, &Side::AS_THEY_SHIP, |side| {
        let mut broker = site.start(side)?;
        let topic = broker.create_topic(1, &[])?;
        load::produce(
            &topic,
            &event,
            Produce { events_max: 1, ..Produce::one_at_a_time(Duration::from_secs(60)) },
        )?;
        let start_ms = broker.started.elapsed().as_secs_f64() * 1e3;
        broker.process.settle()?;
        Ok((start_ms, broker.process.resident_mib()?))
    })?;
    let start = turns.row("Start to first acknowledgement, ms", |&(start_ms, _)| start_ms);
    bench.show(start.against(Side::Kafka, AtMost(0.02)));
    bench.show(
        turns.row("Idle memory, MiB", |&(_, idle_mib)| idle_mib).against(Side::Kafka, AtMost(0.1)),
    );
    Ok(())
}
