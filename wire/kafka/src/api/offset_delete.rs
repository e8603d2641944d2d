//! OffsetDelete.

use std::ops::RangeInclusive;

use kafka_protocol::messages::offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};
use stoa_engine::groups::GroupError;
use stoa_engine::ids::PartitionId;

use super::call::{Call, existing};
use crate::refusal::{Outcome, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=0;
pub(super) const SHAPE: &str = "s [s [4]]";

pub(super) async fn handle(call: &Call<'_>, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    let (group, view) = (call.name(&request.group_id), call.view());
    let outcome = call.in_group(|shard| {
        shard.delete_offsets(&group, None, &[])?;
        let topics = request.topics.iter().map(|wanted| {
            let topic = view.topic(&wanted.name).ok().map(|topic| &**topic);
            let partitions: Vec<_> = wanted.partitions.iter().map(|wanted| PartitionId(wanted.partition_index)).collect();
            let deleted = shard.delete_offsets(&group, topic, &partitions).map_err(Refusal::from);
            let partitions = partitions.iter().map(|partition| {
                let code = existing(topic, partition.0).and(deleted.clone()).code();
                OffsetDeleteResponsePartition::default().with_partition_index(partition.0).with_error_code(code)
            });
            OffsetDeleteResponseTopic::default().with_name(wanted.name.clone()).with_partitions(partitions.collect())
        });
        Ok::<_, GroupError>(topics.collect())
    });
    let outcome = outcome.await.map_err(Refusal::from);
    OffsetDeleteResponse::default().with_error_code(outcome.code()).with_topics(outcome.unwrap_or_default())
}
