//! JoinGroup.

use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use stoa_engine::groups::{GroupError, JoinRequest, Protocol};

use super::Call;
use crate::codec::text;
use crate::refusal::Refusal;

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=9;
pub(super) const SHAPE: &str = "s 4 4@1.. s s@5.. s [s b] s@8..";

pub(super) async fn handle(call: &Call<'_>, request: JoinGroupRequest) -> JoinGroupResponse {
    let refuse = |member_id, refusal: Refusal| {
        let answer = JoinGroupResponse::default()
            .with_member_id(member_id)
            .with_error_code(refusal.code.code());
        answer.with_protocol_name((call.version < 7).then(Default::default))
    };
    // A copy, or the group would keep the whole request in memory.
    let protocols = call.convert(request.protocols, |given| Protocol {
        name: given.name.to_string(),
        metadata: Bytes::copy_from_slice(&given.metadata),
    });
    let join = JoinRequest {
        member_id: request.member_id.to_string(),
        instance_id: request.group_instance_id.map(|id| id.to_string()),
        client: call.client(),
        session_timeout_ms: request.session_timeout_ms.into(),
        rebalance_timeout_ms: if request.rebalance_timeout_ms < 0 {
            request.session_timeout_ms
        } else {
            request.rebalance_timeout_ms
        }
        .into(),
        protocol_type: request.protocol_type.to_string(),
        protocols: protocols.await,
        takes_id_first: call.version >= 4,
        can_skip_assignment: call.version >= 9,
    };
    let joining =
        call.with_members(|shard| shard.join_group_as(call.principal, &request.group_id, join));
    let joined = match joining.await {
        Ok(Ok(joined)) => joined,
        Ok(Err(ref error @ GroupError::MemberIdRequired(ref id))) => {
            return refuse(text(id), error.clone().into());
        }
        Ok(Err(error)) => return refuse(request.member_id, error.into()),
        Err(denied) => return refuse(request.member_id, denied.into()),
    };
    let members = joined.members.into_iter().map(|member| {
        JoinGroupResponseMember::default()
            .with_member_id(text(member.id))
            .with_group_instance_id(call.since(5, member.instance_id.map(text)))
            .with_metadata(member.metadata)
    });
    JoinGroupResponse::default()
        .with_generation_id(joined.generation)
        .with_protocol_type(Some(text(joined.protocol_type)))
        .with_protocol_name(Some(text(joined.protocol)))
        .with_leader(text(joined.leader))
        .with_skip_assignment(joined.skip_assignment)
        .with_member_id(text(joined.member_id))
        .with_members(members.collect())
}
