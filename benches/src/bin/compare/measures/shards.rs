//! Whether a second shard costs CPU: the same burst, sealed, on a new Stoa with one and with two.
//!
//! Both get the same two cores. The generator may have to share one, so only CPU is compared.

use anyhow::Result;

use super::produce;
use crate::bench::Bench;
use crate::table::Target::AtMost;
use crate::turns::{Side, Turns};
use crate::workloads::Shape;

pub(super) fn take(bench: &mut Bench) -> Result<()> {
    let (site, batches) = (&bench.site, Shape::Headline.batches());
    let cost = |shards| {
        let mut broker = site.start_stoa(shards, &site.two_cores)?;
        let topic = produce::create_topic(site, &mut broker, Shape::Headline, &batches)?;
        anyhow::Ok(produce::burst(site, &broker, &topic, &batches)?.cpu_seconds_per_gigabyte)
    };
    let turns = Turns::take(site, &[Side::Stoa], |_| Ok((cost(1)?, cost(2)?)))?;
    let one = turns.row("One shard: CPU seconds for each GB", |&(one, _)| one);
    let two = turns.row("Two shards: CPU seconds for each GB", |&(_, two)| two);
    let two = two.against_figure("one shard", one.stoa(), AtMost(1.0));
    bench.show(one);
    bench.show(two);
    Ok(())
}
