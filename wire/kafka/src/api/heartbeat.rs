//! Heartbeat. It changes nothing that is stored, so it waits for no commit.

use std::ops::RangeInclusive;

use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};
use stoa_engine::groups::Caller;

use super::Call;
use crate::refusal::{Coded, flatten};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=4;
pub(super) const SHAPE: &str = "s 4 s s@3..";

pub(super) async fn handle(call: &Call<'_>, request: HeartbeatRequest) -> HeartbeatResponse {
    let caller = Caller {
        member_id: &request.member_id,
        instance_id: request.group_instance_id.as_deref(),
        generation: request.generation_id,
    };
    let outcome = flatten(
        call.shard.with(|shard| shard.heartbeat_as(call.principal, &request.group_id, caller)),
    );
    HeartbeatResponse::default().with_error_code(outcome.code())
}
