//! AddPartitionsToTxn. It adds all of the partitions or none.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};
use stoa_engine::access::{Operation::Write, Resource};
use stoa_engine::shard::AppendError;

use super::call::{Call, existing, producer};
use crate::refusal::{Coded, Refusal, flatten_transaction};

/// Later versions are for brokers.
pub(super) const VERSIONS: RangeInclusive<i16> = 0..=3;
pub(super) const SHAPE: &str = "s 10 [s {4}]";

pub(super) async fn handle(
    call: &Call<'_>,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    let id = &request.v3_and_below_transactional_id;
    let permitted = call.check(Write, Resource::TransactionalId, id);
    let find = |name: &str, partition: i32| {
        let topic = permitted.clone().and_then(|()| call.topic(Write, name));
        let topic = topic.and_then(|topic| {
            if topic.is_mirrored() { Err(AppendError::Mirrored.into()) } else { Ok(topic) }
        });
        existing(&topic, partition)
    };
    let wanted = request
        .v3_and_below_topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(|partition| find(&topic.name, *partition)));
    let outcome =
        match (&permitted, call.pace.collect(wanted.map(Result::ok)).await.into_iter().collect()) {
            (Ok(()), Some(partitions)) => {
                let producer =
                    producer(request.v3_and_below_producer_id, request.v3_and_below_producer_epoch);
                let added = call.engine.add_to_transaction_as(
                    call.principal,
                    &call.shard,
                    id,
                    producer,
                    partitions,
                    None,
                );
                flatten_transaction(added.await, call.version >= 2)
            }
            _ => Err(Refusal::new(Code::OperationNotAttempted, "another partition was refused")),
        };
    let mut topics = Vec::new();
    for topic in &request.v3_and_below_topics {
        let partitions = topic.partitions.iter().map(|partition| {
            let code = find(&topic.name, *partition).and(outcome.clone()).code();
            AddPartitionsToTxnPartitionResult::default()
                .with_partition_index(*partition)
                .with_partition_error_code(code)
        });
        topics.push(
            AddPartitionsToTxnTopicResult::default()
                .with_name(topic.name.clone())
                .with_results_by_partition(call.pace.collect(partitions).await),
        );
    }
    AddPartitionsToTxnResponse::default().with_results_by_topic_v3_and_below(topics)
}
