//! DeleteGroups.

use std::ops::RangeInclusive;

use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse, GroupId};
use stoa_engine::groups::GroupError;

use super::call::{Call, distinct};
use crate::refusal::{Coded, Refusal, flatten};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=2;
pub(super) const SHAPE: &str = "{s}";

pub(super) async fn handle(call: &Call<'_>, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let names = call.pace.collect(distinct(request.groups_names, Clone::clone)).await;
    let began = call.shard.with(|shard| shard.epoch());
    let delete = |name: &GroupId| {
        flatten(call.shard.with(|shard| shard.delete_group_as(call.principal, name)))
    };
    let outcomes = call.pace.collect(names.iter().map(delete)).await;
    let committed =
        call.commit_since(began).await.map_err(|error| Refusal::from(GroupError::from(error)));
    let outcomes = outcomes.into_iter().map(|outcome| committed.clone().and(outcome));
    let results = names.into_iter().zip(outcomes).map(|(name, outcome)| {
        DeletableGroupResult::default().with_group_id(name).with_error_code(outcome.code())
    });
    DeleteGroupsResponse::default().with_results(call.pace.collect(results).await)
}
