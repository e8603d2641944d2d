//! Brings a new broker to its best before it is measured.
//!
//! Kafka is several times slower until its JIT compiler has seen half a minute of load, and the
//! compiler needs a core to spare. It must also have seen every kind of load, or it throws compiled
//! code away in the middle of a measurement.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use stoa_benches::broker::Broker;
use stoa_benches::load::{self, Fetch, Produce};

use crate::site::Site;
use crate::turns::Side;
use crate::workloads::{ONE_EVENT, Shape};

const SHAPES: [Shape; 4] = [Shape::Large, Shape::Json, Shape::Small, Shape::Headline];

pub(crate) fn start(site: &Site, side: Side) -> Result<Broker> {
    eprintln!("Starting and warming {side}");
    let mut broker = site.start(side)?;
    if side == Side::Stoa {
        // It compiles nothing, but its memory and its files are touched for the first time.
        burst(site, &mut broker, Shape::Headline, site.window)?;
        return Ok(broker);
    }

    broker.process.pin(&site.two_cores)?;
    let share = site.warm_up / (SHAPES.len() as u32 + 2);
    let topic = broker.create_topic(Shape::Headline.partitions(), &[])?;
    let event = Arc::new(ONE_EVENT.build());
    load::produce(&topic, &event, Produce::one_at_a_time(share))?;
    load::tail(
        &topic,
        &event,
        Produce { request_bytes: 0, in_flight: 1, ..Produce::flat_out(share) },
    )?;
    for shape in SHAPES {
        // On a fast machine a burst ends early, at its limit on the disk.
        let mut left = share;
        while !left.is_zero() {
            site.check_interrupt()?;
            left = left.saturating_sub(burst(site, &mut broker, shape, left)?);
        }
    }
    broker.process.settle()?;
    broker.process.pin(&[site.broker_core])?;
    Ok(broker)
}

/// Produces for up to `duration`, reads some of it back, and deletes it. Returns how long the load lasted.
fn burst(site: &Site, broker: &mut Broker, shape: Shape, duration: Duration) -> Result<Duration> {
    let (batches, topic) = (shape.batches(), broker.create_topic(shape.partitions(), &[])?);
    let produced =
        load::produce(&topic, &batches, Produce { duration, ..site.short_load(&batches) })?;
    let fetched =
        load::fetch(&topic, Fetch { connections: 8, decode: false, duration: duration / 4 })?;
    broker.delete_topics()?;
    Ok(produced.elapsed + fetched.elapsed)
}
