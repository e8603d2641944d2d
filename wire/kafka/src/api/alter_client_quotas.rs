//! AlterClientQuotas. All the entries of one request are one change to the catalog.

use std::ops::RangeInclusive;

use kafka_protocol::messages::alter_client_quotas_request::{EntityData, OpData};
use kafka_protocol::messages::alter_client_quotas_response as answer;
use kafka_protocol::messages::{AlterClientQuotasRequest, AlterClientQuotasResponse};
use stoa_engine::access::Operation::AlterConfigs;
use stoa_engine::quota::{Direction, QuotaEntity, QuotaName};

use super::Call;
use super::describe_client_quotas::{CLIENT_ID, KEYS, USER, VIEW};
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=1;
pub(super) const SHAPE: &str = "[[s s] [s 9]] 1";

pub(super) async fn handle(
    call: &Call<'_>,
    request: AlterClientQuotasRequest,
) -> AlterClientQuotasResponse {
    let view = call.view;
    let outcomes = call.change_each(
        call.pace.collect(request.entries.iter().cloned()).await,
        request.validate_only,
        |_| call.check_cluster(AlterConfigs),
        move |catalog, _, entry| {
            let rates = entry.ops.iter().map(rate).collect::<Result<Vec<_>, _>>()?;
            Ok(catalog.set_quota(view, &entity(&entry.entity)?, &rates)?)
        },
    );
    let entries = outcomes.await.into_iter().zip(request.entries).map(|(outcome, entry)| {
        let parts = entry.entity.into_iter().map(|part| {
            answer::EntityData::default()
                .with_entity_type(part.entity_type)
                .with_entity_name(part.entity_name)
        });
        answer::EntryData::default()
            .with_entity(parts.collect())
            .with_error_code(outcome.code())
            .with_error_message(outcome.message())
    });
    AlterClientQuotasResponse::default().with_entries(call.pace.collect(entries).await)
}

fn entity(parts: &[EntityData]) -> Result<QuotaEntity, Refusal> {
    let name = |kind: &str| {
        let part = parts.iter().find(|part| part.entity_type == *kind)?;
        Some(
            part.entity_name
                .as_ref()
                .map_or(QuotaName::Default, |name| QuotaName::Named(name.to_string())),
        )
    };
    match (name(USER), name(CLIENT_ID), name(VIEW), parts.len()) {
        (None, None, Some(QuotaName::Default), 1) => Ok(QuotaEntity::default()),
        (user, client_id, None, count @ 1..) if user.iter().chain(&client_id).count() == count => {
            Ok(QuotaEntity { user, client_id })
        }
        _ => Err(Refusal::invalid(
            "a quota is for a user, a client-id or both, or for the view, which has no name",
        )),
    }
}

fn rate(operation: &OpData) -> Result<(Direction, Option<u64>), Refusal> {
    let known = KEYS.into_iter().find(|(key, _)| operation.key == **key);
    let (_, direction) = known.ok_or_else(|| {
        Refusal::invalid("Stoa's only quotas are producer_byte_rate and consumer_byte_rate")
    })?;
    match operation.value {
        _ if operation.remove => Ok((direction, None)),
        value if (1.0..=i64::MAX as f64).contains(&value) && value.fract() == 0.0 => {
            Ok((direction, Some(value as u64)))
        }
        _ => Err(Refusal::invalid("a rate is a whole number of bytes a second, from 1 up")),
    }
}
