//! ListConfigResources: the topics and the brokers, which are all that has settings.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::list_config_resources_response::ConfigResource;
use kafka_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};
use stoa_engine::access::Operation::DescribeConfigs;

use super::Call;
use super::describe_configs::{BROKER, TOPIC};
use crate::codec::text;
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=1;
pub(super) const SHAPE: &str = "{1}@1..";

/// Brokers' loggers, clients' metrics and groups. Version 0 asks only for the second.
const WITHOUT_SETTINGS: [i8; 3] = [8, 16, 32];

pub(super) async fn handle(
    call: &Call<'_>,
    request: ListConfigResourcesRequest,
) -> ListConfigResourcesResponse {
    let kinds = &request.resource_types;
    let is_known = |kind: &i8| [TOPIC, BROKER].contains(kind) || WITHOUT_SETTINGS.contains(kind);
    let outcome =
        call.check_cluster(DescribeConfigs).and_then(|()| match kinds.iter().all(is_known) {
            true => Ok(()),
            false => {
                Err(Refusal::new(Code::UnsupportedVersion, "there is no such type of resource"))
            }
        });
    call.room_for_a_large_answer().await;
    let is_wanted =
        |kind| outcome.is_ok() && call.version > 0 && (kinds.is_empty() || kinds.contains(&kind));
    let (view, wants_brokers, wants_topics) = (call.view(), is_wanted(BROKER), is_wanted(TOPIC));
    let brokers = call
        .brokers()
        .into_iter()
        .filter(|_| wants_brokers)
        .map(|leader| (BROKER, leader.id.to_string()));
    let topics = view
        .topics()
        .filter(|topic| wants_topics && call.sees(topic))
        .map(|topic| (TOPIC, topic.name.table.clone()));
    let all = brokers.chain(topics).map(|(kind, name)| {
        ConfigResource::default().with_resource_type(kind).with_resource_name(text(name))
    });
    ListConfigResourcesResponse::default()
        .with_error_code(outcome.code())
        .with_config_resources(call.pace.collect(all).await)
}
