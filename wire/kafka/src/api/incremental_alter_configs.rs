//! IncrementalAlterConfigs: changes some of a topic's or the view's settings.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::incremental_alter_configs_request::AlterableConfig;
use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};
use stoa_engine::access::Operation::AlterConfigs;
use stoa_engine::catalog::{Definition, SettingChange, ValueKind};

use super::alter_configs::apply;
use super::call::{Call, distinct};
use super::describe_configs::{permit, settings};
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=1;
pub(super) const SHAPE: &str = "[1 s [s 1 s]] 1";

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

pub(super) async fn handle(
    call: &Call<'_>,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let view = call.view;
    let outcomes = call.change_each(
        call.pace.collect(request.resources.iter().cloned()).await,
        request.validate_only,
        |resource| permit(call, AlterConfigs, resource.resource_type, &resource.resource_name),
        move |catalog, _, resource| {
            let current =
                settings(catalog.view(view)?, resource.resource_type, &resource.resource_name)?;
            // MirrorMaker deletes every setting that another version of Kafka has at its default.
            let is_known =
                |name: &str| current.iter().any(|(definition, _)| definition.name == name);
            let values = resource
                .configs
                .iter()
                .filter(|config| config.config_operation != DELETE || is_known(&config.name))
                .map(|config| Ok((config.name.to_string(), new_value(config, &current)?)));
            let change =
                SettingChange { values: values.collect::<Result<_, Refusal>>()?, replace: false };
            apply(catalog, view, resource.resource_type, &resource.resource_name, &change)
        },
    );
    let responses = outcomes.await.into_iter().zip(request.resources).map(|(outcome, resource)| {
        AlterConfigsResourceResponse::default()
            .with_error_code(outcome.code())
            .with_error_message(outcome.message())
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name)
    });
    IncrementalAlterConfigsResponse::default().with_responses(call.pace.collect(responses).await)
}

fn new_value(
    config: &AlterableConfig,
    current: &[(&Definition, Option<&str>)],
) -> Result<Option<String>, Refusal> {
    fn items(list: &str) -> impl Iterator<Item = &str> {
        list.split(',').map(str::trim).filter(|item| !item.is_empty())
    }
    let (operation, value) = match (config.config_operation, config.value.as_deref()) {
        (DELETE, _) => return Ok(None),
        (SET, Some(value)) => return Ok(Some(value.to_owned())),
        (operation @ (APPEND | SUBTRACT), Some(value)) => (operation, value),
        _ => return Err(Refusal::invalid("the operation is unknown, or has no value")),
    };
    let list = current.iter().find(|(definition, _)| {
        config.name == *definition.name && matches!(definition.kind, ValueKind::List(_))
    });
    let (definition, given) = list.ok_or_else(|| {
        Refusal::new(Code::InvalidConfig, "only a list can be appended to or subtracted from")
    })?;
    let before = items(given.or(definition.default).unwrap_or_default());
    let after: Vec<_> = match operation {
        APPEND => distinct(before.chain(items(value)).collect(), |item| *item).collect(),
        _ => before.filter(|item| !items(value).any(|removed| removed == *item)).collect(),
    };
    Ok(Some(after.join(",")))
}
