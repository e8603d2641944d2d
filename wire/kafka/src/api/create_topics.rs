//! CreateTopics. All the topics of one request are one change to the catalog.

use std::ops::RangeInclusive;
use std::sync::Arc;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{
    CreatableTopicConfigs, CreatableTopicResult,
};
use kafka_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};
use stoa_engine::access::{Operation, Resource};
use stoa_engine::catalog::{CatalogEditor, SettingChange, Table, TableName};
use stoa_engine::clock::Clock;
use stoa_engine::ids::ViewId;

use super::call::{Call, uuid};
use super::describe_configs::{DEFAULT_SOURCE, TOPIC_SOURCE};
use crate::codec::text;
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 2..=7;
pub(super) const SHAPE: &str = "[s 6 [4 {4}] [s s]] 5";

pub(super) async fn handle(call: &Call<'_>, request: CreateTopicsRequest) -> CreateTopicsResponse {
    let view = call.view;
    let outcomes = call.change_topics(
        request.topics,
        |topic| topic.name.clone(),
        request.validate_only,
        |topic| permit(call, &topic.name),
        move |catalog, clock, topic| create(catalog, view, topic, clock),
    );
    let results = outcomes.await.map(|(name, outcome)| {
        let result = CreatableTopicResult::default()
            .with_name(name)
            .with_error_code(outcome.code())
            .with_error_message(outcome.message());
        let Ok(topic) = outcome else { return result };
        let result = result.with_topic_id(if request.validate_only {
            Default::default()
        } else {
            uuid(topic.id)
        });
        if let refused @ Err(_) =
            call.check(Operation::DescribeConfigs, Resource::Topic, &topic.name.table)
        {
            return result.with_topic_config_error_code(call.since(5, refused.code()));
        }
        let configs = topic.settings.all().map(|(definition, given)| {
            CreatableTopicConfigs::default()
                .with_name(text(definition.name))
                .with_value(given.or(definition.default).map(text))
                .with_config_source(if given.is_some() { TOPIC_SOURCE } else { DEFAULT_SOURCE })
        });
        result
            .with_num_partitions(topic.partition_count() as i32)
            .with_replication_factor(1)
            .with_configs(Some(configs.collect()))
    });
    CreateTopicsResponse::default().with_topics(call.pace.collect(results).await)
}

pub(super) fn permit(call: &Call<'_>, topic: &str) -> Result<(), Refusal> {
    Ok(call
        .view()
        .rights(call.principal)
        .check_table(Operation::Create, &TableName::topic(topic))?)
}

fn create(
    catalog: &mut CatalogEditor<'_>,
    view: ViewId,
    topic: &CreatableTopic,
    clock: &dyn Clock,
) -> Result<Arc<Table>, Refusal> {
    if topic.replication_factor == 0 || topic.replication_factor < -1 {
        return Err(Refusal::new(
            Code::InvalidReplicationFactor,
            "the replication factor is positive, or -1",
        ));
    }
    // Stoa places partitions itself, so an assignment gives only their number.
    let partitions = match (topic.assignments.len(), topic.num_partitions, topic.replication_factor)
    {
        (0, -1, _) => None,
        (0, count, _) => Some(count),
        (count, -1, -1) => Some(count as i32),
        _ => {
            return Err(Refusal::invalid(
                "give either an assignment, or a partition count and a replication factor",
            ));
        }
    };
    let settings =
        topic.configs.iter().map(|config| Some((config.name.as_str(), config.value.as_deref()?)));
    let settings = settings
        .collect::<Option<SettingChange>>()
        .ok_or_else(|| Refusal::new(Code::InvalidConfig, "a setting's value cannot be null"))?;
    Ok(catalog.create_topic(view, &topic.name, partitions, &settings, clock)?)
}
