//! OffsetCommit.

use std::ops::RangeInclusive;
use std::sync::Arc;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use stoa_engine::access::{Operation::Read, Resource};
use stoa_engine::catalog::Table;
use stoa_engine::groups::{Caller, Committed, MAX_METADATA_BYTES, Offsets};
use stoa_engine::ids::{Epoch, Offset};

use super::call::{Call, existing};
use crate::refusal::{Coded, Refusal, flatten};

pub(super) const VERSIONS: RangeInclusive<i16> = 2..=9;
pub(super) const SHAPE: &str = "s 4 s s@7.. 8@..4 [s [12 4@6.. s]]";

pub(super) async fn handle(call: &Call<'_>, request: OffsetCommitRequest) -> OffsetCommitResponse {
    let (mut offsets, permitted) =
        (Offsets::new(), call.check(Read, Resource::Group, &request.group_id));
    let mut topics = Vec::new();
    for wanted in request.topics {
        let topic = permitted.clone().and_then(|_| call.topic(Read, &wanted.name));
        let partitions = wanted.partitions.iter().map(|given| {
            let position = (
                given.committed_offset,
                given.committed_leader_epoch,
                given.committed_metadata.as_deref(),
            );
            let code = gather(&mut offsets, &topic, given.partition_index, position).code();
            OffsetCommitResponsePartition::default()
                .with_partition_index(given.partition_index)
                .with_error_code(code)
        });
        topics.push(
            OffsetCommitResponseTopic::default()
                .with_partitions(call.pace.collect(partitions).await)
                .with_name(wanted.name),
        );
    }
    let (member_id, instance_id) = (&*request.member_id, request.group_instance_id.as_deref());
    let caller =
        Caller { member_id, instance_id, generation: request.generation_id_or_member_epoch };
    let committed = call.shard.commit(|shard| {
        shard.commit_offsets_as(call.principal, &request.group_id, caller, offsets)
    });
    let outcome = flatten(committed.await.unwrap_or_else(|error| Ok(Err(error.into()))));
    for partition in topics
        .iter_mut()
        .flat_map(|topic| &mut topic.partitions)
        .filter(|partition| partition.error_code == 0)
    {
        partition.error_code = outcome.code();
    }
    OffsetCommitResponse::default().with_topics(topics)
}

/// Checks one partition's offset, leader epoch and metadata, and adds them to `offsets`.
pub(super) fn gather(
    offsets: &mut Offsets,
    topic: &Result<Arc<Table>, Refusal>,
    partition: i32,
    (offset, epoch, metadata): (i64, i32, Option<&str>),
) -> Result<(), Refusal> {
    let (at, metadata) = (existing(topic, partition)?, metadata.unwrap_or_default());
    if metadata.len() > MAX_METADATA_BYTES {
        return Err(Refusal::new(
            Code::OffsetMetadataTooLarge,
            format!("an offset's metadata has at most {MAX_METADATA_BYTES} bytes"),
        ));
    }
    offsets.insert(
        at,
        Committed { offset: Offset(offset), epoch: Epoch(epoch), metadata: metadata.to_owned() },
    );
    Ok(())
}
