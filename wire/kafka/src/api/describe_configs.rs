//! DescribeConfigs. A broker's settings are those of its view, and some that are fixed.

use std::ops::RangeInclusive;

use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use stoa_engine::access::{Operation, Resource};
use stoa_engine::catalog::{Definition, TableName, ValueKind, View};

use super::broker_settings;
use super::call::{Call, distinct};
use crate::codec::text;
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 1..=4;
pub(super) const SHAPE: &str = "[1 s {s}] 1 1@3..";

pub(super) const TOPIC: i8 = 2;
pub(super) const BROKER: i8 = 4;
pub(super) const TOPIC_SOURCE: i8 = 1;
const ALL_BROKERS_SOURCE: i8 = 3;
pub(super) const DEFAULT_SOURCE: i8 = 5;

pub(super) fn permit(
    call: &Call<'_>,
    operation: Operation,
    kind: i8,
    name: &str,
) -> Result<(), Refusal> {
    if kind == TOPIC {
        call.check(operation, Resource::Topic, name)
    } else {
        call.check_cluster(operation)
    }
}

/// Every setting of a resource, with its value if one was given.
pub(super) fn settings<'a>(
    view: &'a View,
    kind: i8,
    name: &str,
) -> Result<Vec<(&'static Definition, Option<&'a str>)>, Refusal> {
    match kind {
        TOPIC => Ok(TableName::check_topic(name)
            .and_then(|()| view.topic(name))?
            .settings
            .all()
            .collect()),
        BROKER if name.is_empty() || name.parse::<u32>().is_ok() => {
            Ok(view.settings.all().collect())
        }
        _ => Err(Refusal::invalid(
            "only topics and brokers have settings, and a broker is named by its number",
        )),
    }
}

pub(super) async fn handle(
    call: &Call<'_>,
    request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    call.room_for_a_large_answer().await;
    let view = call.view();
    let resources = distinct(request.resources, |resource| {
        (resource.resource_type, resource.resource_name.clone())
    });
    let results = resources.map(|resource| {
        let (kind, name) = (resource.resource_type, &resource.resource_name);
        let outcome = permit(call, Operation::DescribeConfigs, kind, name)
            .and_then(|()| settings(&view, kind, name));
        let keys = resource.configuration_keys.unwrap_or_default();
        let fixed = if kind == BROKER && outcome.is_ok() {
            broker_settings::read_only()
        } else {
            Vec::new()
        };
        let own = outcome.iter().flatten().map(|(definition, given)| (*definition, *given, false));
        let wanted = own.chain(fixed.iter().map(|definition| (definition, None, true))).filter(
            |(definition, ..)| keys.is_empty() || keys.iter().any(|key| key == definition.name),
        );
        let source = if kind == TOPIC { TOPIC_SOURCE } else { ALL_BROKERS_SOURCE };
        let configs = wanted.map(|(definition, given, is_fixed)| {
            describe(definition, given, source, request.include_synonyms).with_read_only(is_fixed)
        });
        DescribeConfigsResult::default()
            .with_configs(configs.collect())
            .with_error_code(outcome.code())
            .with_error_message(outcome.message())
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name)
    });
    DescribeConfigsResponse::default().with_results(call.pace.collect(results).await)
}

fn describe(
    definition: &Definition,
    given: Option<&str>,
    source: i8,
    with_synonyms: bool,
) -> DescribeConfigsResourceResult {
    let layers = [(given, source), (definition.default, DEFAULT_SOURCE)]
        .into_iter()
        .filter(|(value, _)| with_synonyms && value.is_some());
    let synonyms = layers.map(|(value, source)| {
        DescribeConfigsSynonym::default()
            .with_name(text(definition.name))
            .with_value(value.map(text))
            .with_source(source)
    });
    let kind = match definition.kind {
        ValueKind::Boolean => 1,
        ValueKind::Choice(_) => 2,
        ValueKind::Int { .. } => 3,
        ValueKind::Long { .. } => 5,
        ValueKind::Ratio => 6,
        ValueKind::List(_) => 7,
    };
    DescribeConfigsResourceResult::default()
        .with_name(text(definition.name))
        .with_value(given.or(definition.default).map(text))
        .with_config_source(if given.is_some() { source } else { DEFAULT_SOURCE })
        .with_synonyms(synonyms.collect())
        .with_config_type(kind)
        .with_documentation(None)
}
