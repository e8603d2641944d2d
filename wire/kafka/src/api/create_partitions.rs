//! CreatePartitions. All the topics of one request are one change to the catalog.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};
use stoa_engine::access::{Operation::Alter, Resource};

use super::call::Call;
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=3;
pub(super) const SHAPE: &str = "[s 4 [{4}]] 5";

pub(super) async fn handle(
    call: &Call<'_>,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    let view = call.view;
    let outcomes = call.change_topics(
        request.topics,
        |topic| topic.name.clone(),
        request.validate_only,
        |topic| call.check(Alter, Resource::Topic, &topic.name),
        move |catalog, _, topic| {
            let present = catalog.view(view)?.topic(&topic.name)?.partition_count();
            // Stoa places partitions itself, so an assignment is only counted.
            let added = usize::try_from(topic.count).unwrap_or(0).saturating_sub(present);
            if topic
                .assignments
                .as_ref()
                .is_some_and(|all| added > 0 && !all.is_empty() && all.len() != added)
            {
                return Err(Refusal::new(
                    Code::InvalidReplicaAssignment,
                    "give one assignment for each new partition",
                ));
            }
            Ok(catalog.grow_topic(view, &topic.name, topic.count)?)
        },
    );
    let results = outcomes.await.map(|(name, outcome)| {
        CreatePartitionsTopicResult::default()
            .with_name(name)
            .with_error_code(outcome.code())
            .with_error_message(outcome.message())
    });
    CreatePartitionsResponse::default().with_results(call.pace.collect(results).await)
}
