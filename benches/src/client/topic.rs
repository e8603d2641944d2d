//! A topic: who leads its partitions, and where they start and end.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{BrokerId, ListOffsetsRequest, MetadataRequest, TopicName};
use stoa_engine::ids::{Offset, PartitionId};

use super::{call, check};

#[derive(Clone, Debug)]
pub struct Topic {
    pub name: TopicName,
    pub leaders: Vec<Leader>,
    pub(super) bootstrap: String,
}

/// A broker, and the partitions of one topic that it leads.
#[derive(Clone, Debug)]
pub struct Leader {
    pub address: String,
    pub partitions: Vec<PartitionId>,
}

/// An end of a partition. The discriminants are the timestamps that ListOffsets takes for them.
#[derive(Clone, Copy, Debug)]
pub enum End {
    Earliest = -2,
    Latest = -1,
}

/// Whether a broker at `address` is ready to be given a topic.
pub(crate) fn is_serving(address: &str) -> bool {
    let request = MetadataRequest::default().with_topics(Some(Vec::new()));
    call(address, &request).is_ok_and(|metadata| !metadata.brokers.is_empty())
}

impl Topic {
    pub fn find(bootstrap: &str, name: &str) -> Result<Topic> {
        let name = TopicName(name.to_owned().into());
        let request = MetadataRequest::default()
            .with_topics(Some(vec![MetadataRequestTopic::default().with_name(Some(name.clone()))]))
            .with_allow_auto_topic_creation(false);
        let metadata = call(bootstrap, &request)?;
        let mut led = BTreeMap::<BrokerId, Vec<PartitionId>>::new();
        for topic in &metadata.topics {
            check(topic.error_code, None)
                .with_context(|| format!("cannot find the topic {}", name.0))?;
            for partition in &topic.partitions {
                check(partition.error_code, None)?;
                led.entry(partition.leader_id)
                    .or_default()
                    .push(PartitionId(partition.partition_index));
            }
        }
        ensure!(!led.is_empty(), "the topic {} has no partitions", name.0);
        let leaders = led.into_iter().map(|(id, mut partitions)| {
            let broker = metadata.brokers.iter().find(|broker| broker.node_id == id);
            let broker = broker.ok_or(ResponseError::LeaderNotAvailable)?;
            partitions.sort();
            Ok(Leader { address: format!("{}:{}", broker.host, broker.port), partitions })
        });
        Ok(Topic {
            name,
            leaders: leaders.collect::<Result<_>>()?,
            bootstrap: bootstrap.to_owned(),
        })
    }

    pub fn partition_count(&self) -> usize {
        self.leaders.iter().map(|leader| leader.partitions.len()).sum()
    }

    pub fn offsets(&self, end: End) -> Result<BTreeMap<PartitionId, Offset>> {
        let mut offsets = BTreeMap::new();
        for leader in &self.leaders {
            let partitions = leader.partitions.iter().map(|partition| {
                ListOffsetsPartition::default()
                    .with_partition_index(partition.0)
                    .with_timestamp(end as i64)
            });
            let topic = ListOffsetsTopic::default()
                .with_name(self.name.clone())
                .with_partitions(partitions.collect());
            let request = ListOffsetsRequest::default()
                .with_replica_id(BrokerId(-1))
                .with_topics(vec![topic]);
            for answer in
                call(&leader.address, &request)?.topics.iter().flat_map(|topic| &topic.partitions)
            {
                check(answer.error_code, None)?;
                offsets.insert(PartitionId(answer.partition_index), Offset(answer.offset));
            }
        }
        ensure!(
            offsets.len() == self.partition_count(),
            "the broker left partitions out of ListOffsets"
        );
        Ok(offsets)
    }
}
