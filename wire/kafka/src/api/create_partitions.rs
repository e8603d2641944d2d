//! CreatePartitions, which is always refused.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};
use stoa_engine::access::Operation::Alter;

use super::Call;
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=3;
pub(super) const SHAPE: &str = "[s 4 [{4}]] 5";

pub(super) async fn handle(
    call: &Call<'_>,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    let results = request.topics.into_iter().map(|wanted| {
        let outcome: Result<(), Refusal> = call.topic(Alter, &wanted.name).and_then(|topic| {
            let count = topic.partition_count();
            let reason = format!("a topic's partition count is fixed, and this one has {count}. Make a new topic with more");
            Err(Refusal::new(Code::InvalidPartitions, reason))
        });
        CreatePartitionsTopicResult::default().with_name(wanted.name).with_error_code(outcome.code()).with_error_message(outcome.message())
    });
    CreatePartitionsResponse::default().with_results(call.pace.collect(results).await)
}
