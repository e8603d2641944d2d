//! TxnOffsetCommit: offsets that count only if their transaction commits.

use std::ops::RangeInclusive;

use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};
use stoa_engine::access::{
    Operation::{Read, Write},
    Resource,
};
use stoa_engine::groups::{Caller, Offsets};

use super::call::{Call, producer};
use super::offset_commit::gather;
use crate::refusal::{Coded, flatten_transaction};

/// Version 5 belongs to the second transaction protocol, which Stoa does not offer.
pub(super) const VERSIONS: RangeInclusive<i16> = 0..=4;
pub(super) const SHAPE: &str = "s s 10 4@3.. s@3.. s@3.. [s [12 4@2.. s]]";

pub(super) async fn handle(
    call: &Call<'_>,
    request: TxnOffsetCommitRequest,
) -> TxnOffsetCommitResponse {
    let permitted = call
        .check(Write, Resource::TransactionalId, &request.transactional_id)
        .and_then(|()| call.check(Read, Resource::Group, &request.group_id));
    let mut offsets = Offsets::new();
    let mut topics = Vec::new();
    for wanted in request.topics {
        let topic = permitted.clone().and_then(|()| call.topic(Read, &wanted.name));
        let partitions = wanted.partitions.iter().map(|given| {
            let position = (
                given.committed_offset,
                given.committed_leader_epoch,
                given.committed_metadata.as_deref(),
            );
            let code = gather(&mut offsets, &topic, given.partition_index, position).code();
            TxnOffsetCommitResponsePartition::default()
                .with_partition_index(given.partition_index)
                .with_error_code(code)
        });
        topics.push(
            TxnOffsetCommitResponseTopic::default()
                .with_partitions(call.pace.collect(partitions).await)
                .with_name(wanted.name),
        );
    }
    let caller = Caller {
        member_id: &request.member_id,
        instance_id: request.group_instance_id.as_deref(),
        generation: request.generation_id,
    };
    let transaction =
        (&**request.transactional_id, producer(request.producer_id, request.producer_epoch));
    let committed = call.engine.commit_offsets_in_transaction_as(
        call.principal,
        &call.shard,
        transaction,
        (&request.group_id, caller),
        offsets,
    );
    let outcome = flatten_transaction(committed.await, false);
    for partition in topics
        .iter_mut()
        .flat_map(|topic| &mut topic.partitions)
        .filter(|partition| partition.error_code == 0)
    {
        partition.error_code = outcome.code();
    }
    TxnOffsetCommitResponse::default().with_topics(topics)
}
