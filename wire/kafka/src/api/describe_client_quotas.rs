//! DescribeClientQuotas. Beside Kafka's `user` and `client-id`, the entity `view` is all of a view's clients together.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use kafka_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};
use stoa_engine::access::Operation::DescribeConfigs;
use stoa_engine::quota::{Direction, QuotaEntity, QuotaName};

use super::Call;
use crate::codec::text;
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=1;
pub(super) const SHAPE: &str = "[s 1 s] 1";

pub(super) const USER: &str = "user";
pub(super) const CLIENT_ID: &str = "client-id";
pub(super) const VIEW: &str = "view";
pub(super) const KEYS: [(&str, Direction); 2] =
    [("producer_byte_rate", Direction::Produce), ("consumer_byte_rate", Direction::Fetch)];

const EXACTLY: i8 = 0;
const THE_DEFAULT: i8 = 1;
const ANY: i8 = 2;

/// Each with its name, which the default lacks.
fn parts(entity: &QuotaEntity) -> Vec<(&'static str, Option<&str>)> {
    let each = [(USER, &entity.user), (CLIENT_ID, &entity.client_id)].into_iter().filter_map(
        |(kind, name)| match name.as_ref()? {
            QuotaName::Default => Some((kind, None)),
            QuotaName::Named(name) => Some((kind, Some(name.as_str()))),
        },
    );
    each.chain(entity.is_whole_view().then_some((VIEW, None))).collect()
}

fn check(filters: &[ComponentData]) -> Result<(), Refusal> {
    for (position, filter) in filters.iter().enumerate() {
        // Kafka's tools ask for the quotas of addresses too, of which there are none.
        if ![USER, CLIENT_ID, VIEW, "ip"].contains(&filter.entity_type.as_str()) {
            return Err(Refusal::new(Code::UnsupportedVersion, "there is no such type of entity"));
        }
        if filters[..position].iter().any(|other| other.entity_type == filter.entity_type) {
            return Err(Refusal::invalid("a type of entity is named twice"));
        }
        if !matches!(
            (filter.match_type, &filter._match),
            (EXACTLY, Some(_)) | (THE_DEFAULT | ANY, None)
        ) {
            return Err(Refusal::invalid("only a filter for an exact name has one"));
        }
    }
    Ok(())
}

pub(super) async fn handle(
    call: &Call<'_>,
    request: DescribeClientQuotasRequest,
) -> DescribeClientQuotasResponse {
    let (view, filters) = (call.view(), &request.components);
    let outcome = call.check_cluster(DescribeConfigs).and_then(|()| check(filters));
    let entries = view.quotas().iter().filter(|_| outcome.is_ok()).filter_map(|(entity, rates)| {
        let parts = parts(entity);
        let is_met = |filter: &ComponentData| {
            parts.iter().any(|(kind, name)| {
                filter.entity_type == **kind
                    && (filter.match_type == ANY || filter._match.as_deref() == *name)
            })
        };
        if !filters.iter().all(is_met) || request.strict && parts.len() > filters.len() {
            return None;
        }
        let entity = parts.iter().map(|(kind, name)| {
            EntityData::default().with_entity_type(text(*kind)).with_entity_name(name.map(text))
        });
        let values = KEYS.iter().filter_map(|(key, direction)| {
            Some(ValueData::default().with_key(text(*key)).with_value(rates.of(*direction)? as f64))
        });
        Some(EntryData::default().with_entity(entity.collect()).with_values(values.collect()))
    });
    let entries = call.pace.collect(entries).await;
    DescribeClientQuotasResponse::default()
        .with_entries(outcome.is_ok().then_some(entries))
        .with_error_code(outcome.code())
        .with_error_message(outcome.message())
}
