//! OffsetDelete.

use std::ops::RangeInclusive;

use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};
use stoa_engine::access::Operation::{Delete, Read};
use stoa_engine::groups::GroupError;
use stoa_engine::ids::PartitionId;

use super::call::{Call, existing};
use crate::refusal::{Outcome, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=0;
pub(super) const SHAPE: &str = "s [s [4]]";

pub(super) async fn handle(call: &Call<'_>, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    let found: Vec<_> =
        request.topics.iter().map(|wanted| call.topic(Read, &wanted.name)).collect();
    let outcome = call.in_group(Delete, &request.group_id, |shard, group| {
        shard.delete_offsets(group, None, &[])?;
        let topics = request.topics.iter().zip(&found).map(|(wanted, topic)| {
            let partitions: Vec<_> = wanted
                .partitions
                .iter()
                .map(|wanted| PartitionId(wanted.partition_index))
                .collect();
            let deleted = shard
                .delete_offsets(group, topic.as_deref().ok(), &partitions)
                .map_err(Refusal::from);
            let partitions = partitions.iter().map(|partition| {
                let code = existing(topic, partition.0).and(deleted.clone()).code();
                OffsetDeleteResponsePartition::default()
                    .with_partition_index(partition.0)
                    .with_error_code(code)
            });
            OffsetDeleteResponseTopic::default()
                .with_name(wanted.name.clone())
                .with_partitions(partitions.collect())
        });
        Ok::<_, GroupError>(topics.collect())
    });
    let outcome = outcome.await;
    OffsetDeleteResponse::default()
        .with_error_code(outcome.code())
        .with_topics(outcome.unwrap_or_default())
}
