//! DeleteRecords: moves a partition's start.

use std::ops::RangeInclusive;

use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};
use stoa_engine::access::Operation::Delete;
use stoa_engine::ids::{Offset, PartitionId};

use super::Call;
use crate::refusal::{Outcome, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=2;
pub(super) const SHAPE: &str = "[s [12]] 4";

const HIGH_WATERMARK: i64 = -1;

pub(super) async fn handle(
    call: &Call<'_>,
    request: DeleteRecordsRequest,
) -> DeleteRecordsResponse {
    let found: Vec<_> =
        request.topics.iter().map(|wanted| call.topic(Delete, &wanted.name)).collect();
    let mut starts = Vec::new();
    let committed = call.shard.commit(|shard| {
        for (wanted, topic) in request.topics.iter().zip(found) {
            starts.extend(wanted.partitions.iter().map(|wanted| {
                let before = (wanted.offset != HIGH_WATERMARK).then_some(Offset(wanted.offset));
                Ok(shard.delete_records(
                    &*topic.clone()?,
                    PartitionId(wanted.partition_index),
                    before,
                )?)
            }));
        }
    });
    let (committed, mut starts) = (committed.await, starts.into_iter());
    let topics = request.topics.into_iter().map(|wanted| {
        let partitions = wanted.partitions.iter().zip(&mut starts).map(|(wanted, start)| {
            let outcome = committed.map_err(Refusal::from).and(start);
            DeleteRecordsPartitionResult::default()
                .with_partition_index(wanted.partition_index)
                .with_error_code(outcome.code())
                .with_low_watermark(outcome.map_or(-1, |start| start.0))
        });
        DeleteRecordsTopicResult::default()
            .with_partitions(partitions.collect())
            .with_name(wanted.name)
    });
    DeleteRecordsResponse::default().with_topics(topics.collect())
}
