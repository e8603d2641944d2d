//! AlterPartitionReassignments. Only the assignment that a partition has already is accepted.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
};
use stoa_engine::access::Operation::Alter;
use stoa_engine::ids::PartitionId;

use super::Call;
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=1;
pub(super) const SHAPE: &str = "4 1@1.. [s [4 {4}]]";

pub(super) async fn handle(
    call: &Call<'_>,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let (permitted, view, leaders, mut topics) =
        (call.check_cluster(Alter), call.view(), call.brokers(), Vec::new());
    for wanted in request.topics.into_iter().filter(|_| permitted.is_ok()) {
        let partitions = wanted.partitions.iter().map(|partition| {
            let shard = view
                .topic(&wanted.name)
                .ok()
                .and_then(|topic| topic.shard_of(PartitionId(partition.partition_index)));
            let outcome = match (shard, &partition.replicas) {
                (None, _) => Err(Refusal::unknown_partition()),
                (_, None) => {
                    Err(Refusal::new(Code::NoReassignmentInProgress, "no partition is being moved"))
                }
                (Some(shard), Some(replicas))
                    if *replicas == [leaders[usize::from(shard.0)].id] =>
                {
                    Ok(())
                }
                _ => Err(Refusal::new(
                    Code::InvalidReplicaAssignment,
                    "Stoa places partitions itself, each on one broker; see `stoa-tools reshard`",
                )),
            };
            ReassignablePartitionResponse::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(outcome.code())
                .with_error_message(outcome.message())
        });
        let partitions = call.pace.collect(partitions).await;
        topics.push(
            ReassignableTopicResponse::default().with_name(wanted.name).with_partitions(partitions),
        );
    }
    AlterPartitionReassignmentsResponse::default()
        .with_allow_replication_factor_change(request.allow_replication_factor_change)
        .with_error_code(permitted.code())
        .with_error_message(permitted.message())
        .with_responses(topics)
}
