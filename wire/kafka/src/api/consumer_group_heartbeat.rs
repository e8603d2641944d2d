//! ConsumerGroupHeartbeat: the one request of a member whose partitions the broker assigns.

use std::ops::RangeInclusive;

use kafka_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use stoa_engine::access::{Operation, Resource};
use stoa_engine::groups::BeatRequest;
use stoa_engine::ids::{PartitionId, TableId, TablePartition};

use super::call::{Call, partition_numbers, uuid};
use crate::codec::text;
use crate::refusal::{Coded, Refusal, flatten};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=1;
pub(super) const SHAPE: &str = "s s 4 s s 4 {s} s@1.. s [16 {4}]";

pub(super) async fn handle(
    call: &Call<'_>,
    request: ConsumerGroupHeartbeatRequest,
) -> ConsumerGroupHeartbeatResponse {
    // From version 1, a member chooses its own ID.
    if request.member_id.is_empty() && (call.version >= 1 || request.member_epoch != 0) {
        let refused: Result<(), _> = Err(Refusal::invalid("the member ID is empty"));
        return ConsumerGroupHeartbeatResponse::default()
            .with_error_code(refused.code())
            .with_error_message(refused.message());
    }
    let owned = request.topic_partitions.map(|topics| {
        let partitions = topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|partition| (topic.topic_id, *partition))
        });
        partitions
            .map(|(id, partition)| TablePartition {
                table: TableId(id.into_bytes()),
                partition: PartitionId(partition),
            })
            .collect()
    });
    let beat = BeatRequest {
        member_id: request.member_id.to_string(),
        epoch: request.member_epoch,
        instance_id: request.instance_id.map(|id| id.to_string()),
        client: call.client(),
        principal: call.principal.clone(),
        rebalance_timeout_ms: (request.rebalance_timeout_ms >= 0)
            .then_some(request.rebalance_timeout_ms.into()),
        topics: request
            .subscribed_topic_names
            .map(|names| names.iter().map(|name| name.to_string()).collect()),
        pattern: request.subscribed_topic_regex.map(|pattern| pattern.to_string()),
        assignor: request.server_assignor.map(|name| name.to_string()),
        owned,
    };
    let outcome = async {
        call.check(Operation::Read, Resource::Group, &request.group_id)?;
        for topic in beat.topics.iter().flatten() {
            call.check(Operation::Describe, Resource::Topic, topic)?;
            call.pace.step().await;
        }
        flatten(call.engine.consumer_heartbeat_as(&call.shard, &request.group_id, beat).await)
    }
    .await;
    let response = ConsumerGroupHeartbeatResponse::default()
        .with_error_code(outcome.code())
        .with_error_message(outcome.message());
    let Ok(beat) = outcome else { return response };
    let assignment = beat.assignment.map(|partitions| {
        let topics = partition_numbers(&partitions);
        let topics = topics.map(|(table, partitions)| {
            TopicPartitions::default().with_topic_id(uuid(table)).with_partitions(partitions)
        });
        Assignment::default().with_topic_partitions(topics.collect())
    });
    response
        .with_member_id(Some(text(beat.member_id)))
        .with_member_epoch(beat.epoch)
        .with_heartbeat_interval_ms(beat.interval_ms)
        .with_assignment(assignment)
}
