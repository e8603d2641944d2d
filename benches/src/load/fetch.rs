//! Reading a topic from its start to where it ended when the reading began.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::task::JoinSet;

use super::consumer::{Consumer, Positions};
use super::{Produce, Report, produce};
use crate::client::{End, Topic, block_on};
use crate::workload::Batches;

const EXPANDED_BYTES_MAX: usize = 256 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Fetch {
    pub connections: usize,
    /// Whether to decompress each batch and walk its events. Its checksum is always checked.
    pub decode: bool,
    /// Reading stops after this long, even short of the end.
    pub duration: Duration,
}

/// The latency is that of one fetch, with the reading of its batches.
pub fn fetch(topic: &Topic, options: Fetch) -> Result<Report> {
    let (starts, ends) = (topic.offsets(End::Earliest)?, Arc::new(topic.offsets(End::Latest)?));
    block_on(async {
        let consumers = Consumer::open_all(topic, options.connections, &starts).await?;
        let start = Instant::now();
        let mut readers: JoinSet<_> = consumers
            .into_iter()
            .map(|consumer| {
                read(consumer, Arc::clone(&ends), options.decode, start + options.duration)
            })
            .collect();
        let mut total = Report::default();
        while let Some(report) = readers.join_next().await {
            total.absorb(&report??);
        }
        total.elapsed = start.elapsed();
        Ok(total)
    })
}

/// Produces to `topic`, while one consumer reads `old` from its start again and again. Returns the
/// producers' report, and how many events the consumer got.
pub fn produce_beside_catch_up(
    topic: &Topic,
    batches: &Arc<Batches>,
    options: Produce,
    old: &Topic,
) -> Result<(Report, u64)> {
    let (starts, ends) = (old.offsets(End::Earliest)?, Arc::new(old.offsets(End::Latest)?));
    let deadline = Instant::now() + options.duration;
    let catching_up = async {
        let mut events = 0;
        while Instant::now() < deadline {
            for consumer in Consumer::open_all(old, 1, &starts).await? {
                events += read(consumer, Arc::clone(&ends), false, deadline).await?.events;
            }
        }
        Ok(events)
    };
    // On one thread, so that the two never wait for the generator's core by whole time slices.
    block_on(async {
        tokio::try_join!(produce::run(topic, batches, options, None, |_| {}), catching_up)
    })
}

async fn read(
    mut consumer: Consumer,
    ends: Arc<Positions>,
    decode: bool,
    deadline: Instant,
) -> Result<Report> {
    let (mut report, mut scratch) = (Report::default(), Vec::new());
    loop {
        consumer.positions.retain(|partition, position| *position < ends[partition]);
        let asked = Instant::now();
        if consumer.positions.is_empty() || asked >= deadline {
            return Ok(report);
        }
        let poll = consumer.poll(|_, batch, _| {
            if decode {
                for record in batch.records(&mut scratch, EXPANDED_BYTES_MAX)? {
                    black_box(record?);
                }
            }
            report.events += u64::try_from(batch.record_count())?;
            report.bytes += batch.bytes().len() as u64;
            Ok(())
        });
        poll.await?;
        report.record(asked.elapsed());
    }
}
