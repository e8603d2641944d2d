//! AlterConfigs: replaces all of a topic's or the view's settings.

use std::ops::RangeInclusive;

use kafka_protocol::messages::alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{AlterConfigsRequest, AlterConfigsResponse};
use stoa_engine::access::Operation::AlterConfigs;
use stoa_engine::catalog::{CatalogEditor, Definition, SettingChange, TableName};
use stoa_engine::ids::ViewId;

use super::broker_settings;
use super::call::Call;
use super::describe_configs::{TOPIC, permit, settings};
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=2;
pub(super) const SHAPE: &str = "[1 s [s s]] 1";

pub(super) async fn handle(call: &Call<'_>, request: AlterConfigsRequest) -> AlterConfigsResponse {
    let view = call.view;
    let outcomes = call.change_each(
        call.pace.collect(request.resources.iter().cloned()).await,
        request.validate_only,
        |resource| permit(call, AlterConfigs, resource.resource_type, &resource.resource_name),
        move |catalog, _, resource| {
            let values = resource
                .configs
                .iter()
                .map(|config| Some((config.name.as_str(), config.value.as_deref()?)));
            let change = values
                .collect::<Option<SettingChange>>()
                .ok_or_else(|| Refusal::invalid("a setting's value cannot be null"))?;
            apply(
                catalog,
                view,
                resource.resource_type,
                &resource.resource_name,
                &SettingChange { replace: true, ..change },
            )
        },
    );
    let responses = outcomes.await.into_iter().zip(request.resources).map(|(outcome, resource)| {
        AlterConfigsResourceResponse::default()
            .with_error_code(outcome.code())
            .with_error_message(outcome.message())
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name)
    });
    AlterConfigsResponse::default().with_responses(call.pace.collect(responses).await)
}

pub(super) fn apply(
    catalog: &mut CatalogEditor<'_>,
    view: ViewId,
    kind: i8,
    name: &str,
    change: &SettingChange,
) -> Result<(), Refusal> {
    settings(catalog.view(view)?, kind, name)?;
    let mut seen = foldhash::HashSet::default();
    if !change.values.iter().all(|(name, _)| seen.insert(name)) {
        return Err(Refusal::invalid("a setting is named twice"));
    }
    let fixed = if kind == TOPIC { Vec::new() } else { broker_settings::read_only() };
    if let Some(Definition { name, .. }) =
        fixed.iter().find(|one| change.values.iter().any(|(name, _)| name == one.name))
    {
        return Err(Refusal::invalid(&format!("a broker's {name} is read-only")));
    }
    Ok(if kind == TOPIC {
        catalog.configure_table(view, &TableName::topic(name), change)
    } else {
        catalog.configure_view(view, change)
    }?)
}
