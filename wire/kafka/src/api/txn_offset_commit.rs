//! TxnOffsetCommit: offsets that count only if their transaction commits.

use std::ops::RangeInclusive;

use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};
use stoa_engine::access::Operation::{Read, Write};
use stoa_engine::groups::{Caller, Offsets};

use super::call::{Call, producer};
use super::offset_commit::gather;
use crate::refusal::{Outcome, Refusal};

/// Version 5 belongs to the second transaction protocol, which Stoa does not offer.
pub(super) const VERSIONS: RangeInclusive<i16> = 0..=4;
pub(super) const SHAPE: &str = "s s 10 4@3.. s@3.. s@3.. [s [12 4@2.. s]]";

pub(super) async fn handle(
    call: &Call<'_>,
    request: TxnOffsetCommitRequest,
) -> TxnOffsetCommitResponse {
    let permitted = call
        .transaction(Write, &request.transactional_id)
        .and_then(|_| call.group(Read, &request.group_id));
    let mut offsets = Offsets::new();
    let topics = request.topics.into_iter().map(|wanted| {
        let topic = permitted.clone().and_then(|_| call.topic(Read, &wanted.name));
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
        TxnOffsetCommitResponseTopic::default()
            .with_partitions(partitions.collect())
            .with_name(wanted.name)
    });
    let mut topics: Vec<_> = topics.collect();
    let caller = Caller {
        member_id: &request.member_id,
        instance_id: request.group_instance_id.as_deref(),
        generation: request.generation_id,
    };
    let outcome = async {
        let (group, producer) = (permitted?, producer(request.producer_id, request.producer_epoch));
        let outcome = call
            .shard
            .commit(|shard| shard.commit_offsets_in_transaction(&group, caller, producer, offsets))
            .await;
        outcome
            .unwrap_or_else(|error| Err(error.into()))
            .map_err(|error| Refusal::of_transaction(error, false))
    }
    .await;
    for partition in topics
        .iter_mut()
        .flat_map(|topic| &mut topic.partitions)
        .filter(|partition| partition.error_code == 0)
    {
        partition.error_code = outcome.code();
    }
    TxnOffsetCommitResponse::default().with_topics(topics)
}
