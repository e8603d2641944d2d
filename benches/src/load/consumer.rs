//! One connection that reads some partitions, with no group and no fetch session.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Context, Result};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{FetchRequest, TopicName};
use stoa_engine::batch::Batch;
use stoa_engine::ids::{Offset, PartitionId};

use crate::client::{Connection, Topic, check};

// The sizes are the defaults of Kafka's own consumer.
const RESPONSE_BYTES: i32 = 50 << 20;
const PARTITION_BYTES: i32 = 1 << 20;
const WAIT_MS: i32 = 100;

pub(super) type Positions = BTreeMap<PartitionId, Offset>;

pub(super) struct Consumer {
    connection: Connection,
    topic: TopicName,
    /// The next offset of each partition that is still being read.
    pub(super) positions: Positions,
}

impl Consumer {
    /// Shares the topic's partitions out among about `connections` consumers.
    pub(super) async fn open_all(
        topic: &Topic,
        connections: usize,
        from: &Positions,
    ) -> Result<Vec<Consumer>> {
        let mut consumers = Vec::new();
        for leader in &topic.leaders {
            let count = (connections / topic.leaders.len()).clamp(1, leader.partitions.len());
            for first in 0..count {
                let partitions = leader.partitions[first..].iter().step_by(count);
                consumers.push(Consumer {
                    connection: Connection::open(&leader.address).await?,
                    topic: topic.name.clone(),
                    positions: partitions.map(|partition| (*partition, from[partition])).collect(),
                });
            }
        }
        Ok(consumers)
    }

    /// Fetches once. Hands `on_batch` each batch, with its partition and the time that it arrived.
    pub(super) async fn poll(
        &mut self,
        mut on_batch: impl FnMut(PartitionId, Batch<'_>, Instant) -> Result<()>,
    ) -> Result<()> {
        let partitions = self.positions.iter().map(|(partition, offset)| {
            FetchPartition::default()
                .with_partition(partition.0)
                .with_fetch_offset(offset.0)
                .with_partition_max_bytes(PARTITION_BYTES)
        });
        let topic = FetchTopic::default()
            .with_topic(self.topic.clone())
            .with_partitions(partitions.collect());
        let request = FetchRequest::default()
            .with_max_wait_ms(WAIT_MS)
            .with_min_bytes(1)
            .with_max_bytes(RESPONSE_BYTES)
            .with_topics(vec![topic]);
        let response = self.connection.call(&request).await?;
        let arrived = Instant::now();

        check(response.error_code, None)?;
        for answer in response.responses.iter().flat_map(|topic| &topic.partitions) {
            let partition = PartitionId(answer.partition_index);
            check(answer.error_code, None)
                .with_context(|| format!("cannot fetch partition {partition}"))?;
            let position = self
                .positions
                .get_mut(&partition)
                .context("the broker sent a partition unasked")?;
            let mut records = answer.records.as_deref().unwrap_or_default();
            while starts_with_whole_batch(records) {
                let batch = Batch::read(&mut records)?;
                *position = batch.end_offset();
                on_batch(partition, batch, arrived)?;
            }
        }
        Ok(())
    }
}

/// A broker may cut the last batch short. A batch's length follows its 8-byte offset.
fn starts_with_whole_batch(records: &[u8]) -> bool {
    let length_and_rest = records.get(8..).and_then(<[u8]>::split_first_chunk);
    length_and_rest.is_some_and(|(length, rest)| u32::from_be_bytes(*length) as usize <= rest.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::Workload;

    #[test]
    fn a_batch_cut_anywhere_is_left_for_the_next_fetch() {
        let batch = &Workload::random(10, 200).build_pool(1).pool[0];
        assert!(starts_with_whole_batch(batch));
        assert!((0..batch.len()).all(|length| !starts_with_whole_batch(&batch[..length])));
    }
}
