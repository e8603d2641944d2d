//! DeleteGroups.

use std::ops::RangeInclusive;

use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};
use stoa_engine::access::Operation::Delete;
use stoa_engine::groups::GroupError;

use super::call::{Call, distinct};
use crate::refusal::{Outcome, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=2;
pub(super) const SHAPE: &str = "{s}";

pub(super) async fn handle(call: &Call<'_>, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let names: Vec<_> = distinct(request.groups_names, Clone::clone).collect();
    let groups: Vec<_> = names.iter().map(|name| call.group(Delete, name)).collect();
    let outcomes = call
        .shard
        .commit(|shard| groups.into_iter().map(|group| Ok(shard.delete_group(&group?)?)).collect())
        .await;
    let outcomes = outcomes
        .unwrap_or_else(|error| vec![Err(Refusal::from(GroupError::from(error))); names.len()]);
    let results = names.into_iter().zip(outcomes).map(|(name, outcome)| {
        DeletableGroupResult::default().with_group_id(name).with_error_code(outcome.code())
    });
    DeleteGroupsResponse::default().with_results(results.collect())
}
