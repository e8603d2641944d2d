//! DeleteTopics, by name or by ID.

use std::ops::RangeInclusive;

use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse, TopicName};
use stoa_engine::access::{Operation::Delete, Resource};
use stoa_engine::catalog::TableName;
use stoa_engine::ids::TableId;

use super::call::{Call, topic_name, uuid};
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 1..=6;
pub(super) const SHAPE: &str = "[s 16]@6.. {s}@..5 4";

pub(super) async fn handle(call: &Call<'_>, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let named = request
        .topic_names
        .into_iter()
        .map(|name| DeleteTopicState::default().with_name(Some(name)));
    let wanted: Vec<_> = call
        .pace
        .collect(named.chain(request.topics).map(|topic| (topic.name, topic.topic_id)))
        .await;
    let (catalog, view) = (call.catalog(), call.view);
    let permit = |(name, id): &(Option<TopicName>, uuid::Uuid)| match (
        name,
        catalog.topic_with_id(view, TableId(id.into_bytes())),
    ) {
        (Some(name), _) => call.check(Delete, Resource::Topic, name),
        (None, Some(topic)) => call.topic(Delete, &topic.name.table).map(drop),
        (None, None) if id.is_nil() => Ok(()),
        (None, None) => Err(Refusal::unknown_topic_id()),
    };
    let outcomes =
        call.change_topics(wanted, Clone::clone, false, permit, move |catalog, _, topic| {
            let name = match topic {
                (Some(name), id) if id.is_nil() => TableName::topic(name),
                (None, id) if !id.is_nil() => catalog
                    .topic_with_id(view, TableId(id.into_bytes()))
                    .ok_or_else(Refusal::unknown_topic_id)?
                    .name
                    .clone(),
                _ => return Err(Refusal::invalid("give a topic's name or its ID, and not both")),
            };
            Ok(catalog.drop_table(view, &name)?)
        });
    let results = outcomes.await.map(|(asked, outcome)| {
        let (name, id) =
            outcome.as_ref().map_or(asked, |topic| (Some(topic_name(topic)), uuid(topic.id)));
        DeletableTopicResult::default()
            .with_name(name)
            .with_topic_id(id)
            .with_error_code(outcome.code())
            .with_error_message(outcome.message())
    });
    DeleteTopicsResponse::default().with_responses(call.pace.collect(results).await)
}
