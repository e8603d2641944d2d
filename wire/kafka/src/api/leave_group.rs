//! LeaveGroup.

use std::ops::RangeInclusive;

use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};
use stoa_engine::access::Operation::Read;

use super::Call;
use crate::refusal::{Outcome, Refusal};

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
    let outcome = call
        .in_group(Read, &request.group_id, |shard, group| shard.leave_group(group, &members))
        .await;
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
