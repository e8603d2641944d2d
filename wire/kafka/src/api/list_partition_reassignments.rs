//! ListPartitionReassignments, which `kafka-topics --describe` asks. Partitions never move.

use std::ops::RangeInclusive;

use kafka_protocol::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};
use stoa_engine::access::Operation::Describe;

use super::Call;
use crate::refusal::Coded;

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=0;
pub(super) const SHAPE: &str = "4 [s {4}]";

pub(super) async fn handle(
    call: &Call<'_>,
    _: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    let outcome = call.check_cluster(Describe);
    ListPartitionReassignmentsResponse::default()
        .with_error_code(outcome.code())
        .with_error_message(outcome.message())
}
