//! A new Stoa on two cores, with one shard and with two, each under the same load until it is sealed.
//!
//! One shard's backlog must use both cores, and a second shard must cost no CPU. The generator may
//! have to share a core, so rates are not compared.

use anyhow::Result;

use super::settled::Settled;
use crate::bench::Bench;
use crate::table::Target::{AtLeast, AtMost};
use crate::turns::{Side, Turns};
use crate::workloads::Shape;

pub(super) fn take(bench: &mut Bench) -> Result<()> {
    let site = &bench.site;
    let settle = |shards, shape: Shape| {
        let (mut broker, batches) = (site.start_stoa(shards, &site.two_cores)?, shape.batches());
        let topic = site.create_topic(&mut broker, shape, &batches)?;
        Settled::of(&broker, &topic, &batches, site.short_load(&batches))
    };
    let turns = Turns::take(site, &[Side::Stoa], |_| {
        Ok([settle(1, Shape::Headline)?, settle(2, Shape::Headline)?, settle(1, Shape::Json)?])
    })?;
    let one =
        turns.row("One shard: CPU seconds for each GB", |[one, ..]| one.cpu_seconds_per_gigabyte);
    let two = turns
        .row("Two shards: CPU seconds for each GB", |[_, two, _]| two.cpu_seconds_per_gigabyte);
    let two = two.against_figure("one shard", one.stoa(), AtMost(1.0));
    let cores = turns
        .row("One shard's backlog of JSON: cores busy, of two", |[.., json]| json.settling_cores);
    bench.show(one);
    bench.show(two);
    bench.show(cores.within(AtLeast(1.8)));
    Ok(())
}
