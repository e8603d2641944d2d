//! ListGroups: those that this shard coordinates.

use std::ops::RangeInclusive;

use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{GroupId, ListGroupsRequest, ListGroupsResponse};
use kafka_protocol::protocol::StrBytes;

use super::Call;
use crate::codec::text;
use crate::refusal::Coded;

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=5;
pub(super) const SHAPE: &str = "{s}@4.. {s}@5..";

pub(super) async fn handle(call: &Call<'_>, request: ListGroupsRequest) -> ListGroupsResponse {
    call.room_for_a_large_answer().await;
    let lower = |filter: &[StrBytes]| {
        filter.iter().map(|word| word.trim().to_ascii_lowercase()).collect::<foldhash::HashSet<_>>()
    };
    let (states, kinds) = (lower(&request.states_filter), lower(&request.types_filter));

    let found = call.list(|shard| shard.list_groups_as(call.principal));
    let code = found.code();
    let groups = found.into_iter().flatten().filter_map(|group| {
        let (state, kind) = (group.state.to_string(), group.kind.to_string());
        let wanted = (states.is_empty() || states.contains(&state.to_ascii_lowercase()))
            && (kinds.is_empty() || kinds.contains(&kind));
        let listed = ListedGroup::default()
            .with_group_id(GroupId(text(group.name)))
            .with_protocol_type(text(group.protocol_type));
        wanted.then(|| listed.with_group_state(text(state)).with_group_type(text(kind)))
    });
    ListGroupsResponse::default().with_error_code(code).with_groups(call.pace.collect(groups).await)
}
