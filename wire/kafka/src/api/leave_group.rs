//! LeaveGroup.

use std::ops::RangeInclusive;

use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};
use stoa_engine::groups::GroupError;

use super::Call;
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=5;
pub(super) const SHAPE: &str = "s s@..2 [s s s@5..]@3..";

pub(super) async fn handle(call: &Call<'_>, request: LeaveGroupRequest) -> LeaveGroupResponse {
    let members: Vec<_> = match call.version {
        3.. => request
            .members
            .iter()
            .map(|member| (&*member.member_id, member.group_instance_id.as_deref()))
            .collect(),
        _ => vec![(&*request.member_id, None)],
    };
    let outcome = leave(call, &request.group_id, &members).await;
    let mut codes = outcome.iter().flatten().map(|left| left.clone().map_err(Refusal::from).code());
    if call.version < 3 {
        return LeaveGroupResponse::default()
            .with_error_code(codes.next().unwrap_or(outcome.code()));
    }
    let members = request.members.into_iter().zip(codes).map(|(member, code)| {
        MemberResponse::default()
            .with_member_id(member.member_id)
            .with_group_instance_id(member.group_instance_id)
            .with_error_code(code)
    });
    LeaveGroupResponse::default()
        .with_error_code(outcome.code())
        .with_members(call.pace.collect(members).await)
}

/// Each member costs a look at all the group's others, so they leave one at a time.
async fn leave(
    call: &Call<'_>,
    group: &str,
    members: &[(&str, Option<&str>)],
) -> Result<Vec<Result<(), GroupError>>, Refusal> {
    let began = call.shard.with(|shard| shard.epoch());
    let mut results =
        call.shard.with(|shard| shard.leave_group_as(call.principal, group, &[]))??;
    for member in members.chunks(1) {
        results
            .extend(call.shard.with(|shard| shard.leave_group_as(call.principal, group, member))??);
        call.pace.pause().await;
    }
    call.commit_since(began).await.map_err(GroupError::from)?;
    Ok(results)
}
