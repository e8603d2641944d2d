//! Producing with consumers at the tail, to time an event from end to end.
//!
//! Prebuilt events cannot carry the time of their sending, and a consumer may get one before its
//! producer has the acknowledgement. So both sides note offsets, and they are matched afterwards.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use stoa_engine::ids::{Offset, PartitionId};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::consumer::{Consumer, Positions};
use super::produce::{self, Receipt};
use super::{Produce, Report};
use crate::client::{End, Topic, block_on};
use crate::wait::PATIENCE;
use crate::workload::Batches;

/// Producers wait while they have sent this much that no consumer has, so the consumers always keep up.
const MAX_LEAD_BYTES: u64 = 64 << 20;

/// When each fetched batch arrived, by the offset after its last event.
type Arrivals = BTreeMap<(PartitionId, Offset), Instant>;

/// The latency is a batch's, from when it was due to be sent until a consumer had all of it.
pub fn tail(topic: &Topic, batches: &Arc<Batches>, options: Produce) -> Result<Report> {
    let starts = topic.offsets(End::Latest)?;
    let events_per_batch = batches.events_per_batch as i64;
    block_on(async {
        let ends = Arc::new(OnceLock::new());
        let consumers = Consumer::open_all(topic, options.connections, &starts).await?;
        let credit = Arc::new(Semaphore::new(batches.events_in(MAX_LEAD_BYTES) as usize));
        let follow = |consumer| follow(consumer, Arc::clone(&ends), Arc::clone(&credit));
        let mut followers: JoinSet<_> = consumers.into_iter().map(follow).collect();

        let (sender, receipts) = mpsc::channel();
        let on_receipt =
            move |receipt| sender.send(receipt).expect("the receiver outlives the producers");
        let producing =
            produce::run(topic, batches, options, Some(Arc::clone(&credit)), on_receipt);
        let mut report = tokio::select! {
            report = producing => report?,
            // Only an error ends one so early, and the producers would wait for it for ever.
            Some(ended) = followers.join_next() => return Err(ended?.err().context("a consumer left")?),
        };
        let receipts: Vec<Receipt> = receipts.try_iter().collect();
        let mut last = starts;
        for receipt in &receipts {
            last.entry(receipt.partition)
                .and_modify(|end| *end = (*end).max(receipt.base_offset + events_per_batch));
        }
        ends.get_or_init(|| (last, Instant::now() + PATIENCE));

        let mut arrivals = Arrivals::new();
        while let Some(more) = followers.join_next().await {
            arrivals.append(&mut more??);
        }
        report.forget_latencies();
        for Receipt { partition, base_offset, due } in receipts {
            let arrived = arrival(&arrivals, partition, base_offset + events_per_batch);
            report
                .record(arrived.context("an acknowledged event never reached its consumer")? - due);
        }
        Ok(report)
    })
}

/// Reads until the producers have said where they ended, and it has got there.
async fn follow(
    mut consumer: Consumer,
    ends: Arc<OnceLock<(Positions, Instant)>>,
    credit: Arc<Semaphore>,
) -> Result<Arrivals> {
    let mut arrivals = Arrivals::new();
    loop {
        if let Some((ends, deadline)) = ends.get() {
            if consumer.positions.iter().all(|(partition, position)| *position >= ends[partition]) {
                return Ok(arrivals);
            }
            ensure!(Instant::now() < *deadline, "acknowledged events never reached their consumer");
        }
        let poll = consumer.poll(|partition, batch, arrived| {
            arrivals.entry((partition, batch.end_offset())).or_insert(arrived);
            credit.add_permits(batch.record_count().try_into()?);
            Ok(())
        });
        poll.await?;
    }
}

/// When the consumer had everything before `end`. The broker may have cut the batches anew.
fn arrival(arrivals: &Arrivals, partition: PartitionId, end: Offset) -> Option<Instant> {
    arrivals
        .range((partition, end)..=(partition, Offset(i64::MAX)))
        .next()
        .map(|(_, arrived)| *arrived)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_batch_has_arrived_once_its_last_event_has() {
        let (first, second) = (Instant::now(), Instant::now() + Duration::from_secs(1));
        let (ours, other) = (PartitionId(0), PartitionId(1));
        let arrivals = Arrivals::from([
            ((ours, Offset(10)), first),
            ((ours, Offset(30)), second),
            ((other, Offset(99)), first),
        ]);
        assert_eq!(arrival(&arrivals, ours, Offset(10)), Some(first));
        assert_eq!(arrival(&arrivals, ours, Offset(11)), Some(second));
        assert_eq!(arrival(&arrivals, ours, Offset(31)), None);
    }
}
