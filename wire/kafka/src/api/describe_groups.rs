//! DescribeGroups, for groups of the classic protocol.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};
use stoa_engine::access::Resource;
use stoa_engine::groups::{GroupError, GroupKind};

use super::call::{Call, distinct};
use crate::codec::text;
use crate::refusal::{Coded, flatten};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=6;
pub(super) const SHAPE: &str = "{s} 1@3..";

pub(super) async fn handle(
    call: &Call<'_>,
    request: DescribeGroupsRequest,
) -> DescribeGroupsResponse {
    call.room_for_a_large_answer().await;
    let groups = distinct(request.groups, Clone::clone).map(|name| {
        let found =
            flatten(call.shard.with(|shard| shard.describe_group_as(call.principal, &name)));
        let outcome = found.and_then(|group| match group.kind {
            GroupKind::Classic => Ok(group),
            _ => Err(GroupError::NotFound(group.name).into()),
        });
        let is_dead = outcome.code() == Code::GroupIdNotFound.code();
        let allowed =
            call.operations(request.include_authorized_operations, Resource::Group, &name);
        let answer =
            DescribedGroup::default().with_group_id(name).with_authorized_operations(allowed);
        let Ok(group) = outcome else {
            // Before version 6, a missing group is no error.
            return answer
                .with_group_state(text(if is_dead { "Dead" } else { "" }))
                .with_error_code(if is_dead {
                    call.since(6, outcome.code())
                } else {
                    outcome.code()
                })
                .with_error_message(call.since(6, outcome.message()));
        };
        let members = group.members.into_iter().map(|member| {
            DescribedGroupMember::default()
                .with_member_id(text(member.id))
                .with_group_instance_id(member.instance_id.map(text))
                .with_client_id(text(member.client.id))
                .with_client_host(text(member.client.host))
                .with_member_metadata(member.metadata)
                .with_member_assignment(member.assignment)
        });
        answer
            .with_group_state(text(group.state.to_string()))
            .with_protocol_type(text(group.protocol_type))
            .with_protocol_data(text(group.protocol))
            .with_members(members.collect())
    });
    DescribeGroupsResponse::default().with_groups(call.pace.collect(groups).await)
}
