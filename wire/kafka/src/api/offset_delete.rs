//! OffsetDelete.

use std::ops::RangeInclusive;

use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};
use stoa_engine::access::Operation::Read;
use stoa_engine::groups::GroupError;
use stoa_engine::ids::PartitionId;

use super::call::{Call, existing};
use crate::pace::MAX_NARROW;
use crate::refusal::{Coded, Refusal, flatten};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=0;
pub(super) const SHAPE: &str = "s [s [4]]";

pub(super) async fn handle(call: &Call<'_>, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    let began = call.shard.with(|shard| shard.epoch());
    let outcome = async {
        let group = &request.group_id;
        let exists =
            call.shard.with(|shard| shard.delete_offsets_as(call.principal, group, None, &[]))?;
        let mut topics = Vec::new();
        for wanted in request.topics.into_iter().filter(|_| exists.is_ok()) {
            let topic = call.topic(Read, &wanted.name);
            let mut partitions = Vec::with_capacity(wanted.partitions.len());
            for part in wanted.partitions.chunks(MAX_NARROW) {
                let part: Vec<_> =
                    part.iter().map(|wanted| PartitionId(wanted.partition_index)).collect();
                let deleted = flatten(call.shard.with(|shard| {
                    shard.delete_offsets_as(call.principal, group, topic.as_deref().ok(), &part)
                }));
                let answers = part.iter().map(|partition| {
                    let code = existing(&topic, partition.0).and(deleted.clone()).code();
                    OffsetDeleteResponsePartition::default()
                        .with_partition_index(partition.0)
                        .with_error_code(code)
                });
                partitions.extend(call.pace.collect(answers).await);
            }
            call.pace.pause().await;
            topics.push(
                OffsetDeleteResponseTopic::default()
                    .with_name(wanted.name)
                    .with_partitions(partitions),
            );
        }
        call.commit_since(began).await.map_err(GroupError::from).and(exists)?;
        Ok::<_, Refusal>(topics)
    };
    let outcome = outcome.await;
    OffsetDeleteResponse::default()
        .with_error_code(outcome.code())
        .with_topics(outcome.unwrap_or_default())
}
