//! DescribeProducers: the idempotent producers that a partition remembers.

use std::ops::RangeInclusive;

use kafka_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};
use stoa_engine::access::Operation::Read;
use stoa_engine::ids::PartitionId;

use super::call::{Call, distinct};
use crate::refusal::{Coded, flatten};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=0;
pub(super) const SHAPE: &str = "[s {4}]";

pub(super) async fn handle(
    call: &Call<'_>,
    request: DescribeProducersRequest,
) -> DescribeProducersResponse {
    call.room_for_a_large_answer().await;
    let mut topics = Vec::new();
    for wanted in distinct(request.topics, |topic| topic.name.clone()) {
        let topic = call.topic(Read, &wanted.name);
        let partitions =
            distinct(wanted.partition_indexes, |partition| *partition).map(|partition| {
                let outcome = topic.clone().and_then(|topic| {
                    flatten(call.shard.with(|shard| {
                        shard.producers_as(call.principal, &topic, PartitionId(partition))
                    }))
                });
                let producers = outcome.iter().flatten().map(|status| {
                    ProducerState::default()
                        .with_producer_id(status.producer.id.0.into())
                        .with_producer_epoch(status.producer.epoch.into())
                        .with_last_sequence(status.last_sequence.unwrap_or(-1))
                        .with_last_timestamp(status.timestamp_ms)
                        .with_coordinator_epoch(-1)
                        .with_current_txn_start_offset(
                            status.transaction_start.map_or(-1, |start| start.0),
                        )
                });
                PartitionResponse::default()
                    .with_partition_index(partition)
                    .with_error_code(outcome.code())
                    .with_error_message(outcome.message())
                    .with_active_producers(producers.collect())
            });
        topics.push(
            TopicResponse::default()
                .with_partitions(call.pace.collect(partitions).await)
                .with_name(wanted.name),
        );
    }
    DescribeProducersResponse::default().with_topics(topics)
}
