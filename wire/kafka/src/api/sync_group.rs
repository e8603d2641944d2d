//! SyncGroup.

use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};
use stoa_engine::groups::{Caller, SyncRequest};

use super::Call;
use crate::codec::text;
use crate::refusal::flatten;

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=5;
pub(super) const SHAPE: &str = "s 4 s s@3.. s@5.. s@5.. [s b]";

pub(super) async fn handle(call: &Call<'_>, request: SyncGroupRequest) -> SyncGroupResponse {
    let caller = Caller {
        member_id: &request.member_id,
        instance_id: request.group_instance_id.as_deref(),
        generation: request.generation_id,
    };
    let assignments = call.convert(request.assignments, |given| {
        (given.member_id.to_string(), Bytes::copy_from_slice(&given.assignment))
    });
    let sync = SyncRequest {
        protocol_type: request.protocol_type.map(|name| name.to_string()),
        protocol: request.protocol_name.map(|name| name.to_string()),
        assignments: assignments.await,
    };
    let syncing = call
        .with_members(|shard| shard.sync_group_as(call.principal, &request.group_id, caller, sync));
    match flatten(syncing.await) {
        Ok(synced) => SyncGroupResponse::default()
            .with_protocol_type(Some(text(synced.protocol_type)))
            .with_protocol_name(Some(text(synced.protocol)))
            .with_assignment(synced.assignment),
        Err(refusal) => SyncGroupResponse::default().with_error_code(refusal.code.code()),
    }
}
