//! ElectLeaders. A partition has one replica, which leads it.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use kafka_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse};
use stoa_engine::access::Operation::Alter;

use super::call::{Call, existing};
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=2;
pub(super) const SHAPE: &str = "1@1.. [s {4}] 4";

pub(super) async fn handle(call: &Call<'_>, request: ElectLeadersRequest) -> ElectLeadersResponse {
    let (permitted, mut results) = (call.check_cluster(Alter), Vec::new());
    // As in Kafka, a request for all partitions is told only of those that needed an election.
    for wanted in request.topic_partitions.into_iter().flatten() {
        let topic = permitted.clone().and_then(|()| Ok(call.view().topic(&wanted.topic)?.clone()));
        let partitions = wanted.partitions.iter().map(|partition| {
            let not_needed = |_| {
                Err::<(), _>(Refusal::new(Code::ElectionNotNeeded, "its only replica leads it"))
            };
            let outcome = existing(&topic, *partition).and_then(not_needed);
            PartitionResult::default()
                .with_partition_id(*partition)
                .with_error_code(outcome.code())
                .with_error_message(outcome.message())
        });
        let partitions = call.pace.collect(partitions).await;
        results.push(
            ReplicaElectionResult::default()
                .with_topic(wanted.topic)
                .with_partition_result(partitions),
        );
    }
    ElectLeadersResponse::default()
        .with_error_code(call.since(1, permitted.code()))
        .with_replica_election_results(results)
}
