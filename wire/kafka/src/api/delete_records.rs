//! DeleteRecords: moves a partition's start.

use std::ops::RangeInclusive;

use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};
use stoa_engine::access::Operation::Delete;
use stoa_engine::ids::{Offset, PartitionId};

use super::Call;
use crate::refusal::{Coded, Refusal, flatten};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=2;
pub(super) const SHAPE: &str = "[s [12]] 4";

const HIGH_WATERMARK: i64 = -1;

pub(super) async fn handle(
    call: &Call<'_>,
    request: DeleteRecordsRequest,
) -> DeleteRecordsResponse {
    let (began, mut starts) = (call.shard.with(|shard| shard.epoch()), Vec::new());
    for wanted in &request.topics {
        let topic = call.topic(Delete, &wanted.name);
        let each =
            wanted.partitions.iter().map(|wanted| {
                let before = (wanted.offset != HIGH_WATERMARK).then_some(Offset(wanted.offset));
                let (topic, partition) = (topic.clone()?, PartitionId(wanted.partition_index));
                flatten(call.shard.with(|shard| {
                    shard.delete_records_as(call.principal, &topic, partition, before)
                }))
            });
        starts.push(call.pace.collect(each).await);
    }
    let (committed, mut topics) = (call.commit_since(began).await, Vec::new());
    for (wanted, starts) in request.topics.into_iter().zip(starts) {
        let partitions = wanted.partitions.iter().zip(starts).map(|(wanted, start)| {
            let in_doubt = |error| Refusal::new(Refusal::IN_DOUBT, error);
            let outcome = start.and_then(|start| committed.map(|()| start).map_err(in_doubt));
            DeleteRecordsPartitionResult::default()
                .with_partition_index(wanted.partition_index)
                .with_error_code(outcome.code())
                .with_low_watermark(outcome.map_or(-1, |start| start.0))
        });
        let partitions = call.pace.collect(partitions).await;
        topics.push(
            DeleteRecordsTopicResult::default().with_partitions(partitions).with_name(wanted.name),
        );
    }
    DeleteRecordsResponse::default().with_topics(topics)
}
