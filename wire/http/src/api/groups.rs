//! Groups, their lag, and resetting their offsets.

use std::collections::BTreeMap;

use axum::Json;
use serde::{Deserialize, Serialize};
use stoa_engine::access::{Operation, Resource};
use stoa_engine::groups::{Committed, GroupDescription, Offsets};
use stoa_engine::ids::{Epoch, Offset, PartitionId, ViewName};
use utoipa::ToSchema;

use super::Deleted;
use super::error::{Answer, ApiError};
use super::request::{Body, Scope};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Reset {
    topic: String,
    /// All of them, if this is left out.
    #[schema(value_type = Option<Vec<i32>>)]
    partitions: Option<Vec<PartitionId>>,
    to: Target,
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Target {
    Earliest,
    Latest,
    Offset(i64),
    TimestampMs(i64),
}

#[derive(Serialize, ToSchema)]
pub(super) struct GroupSummary {
    name: String,
    protocol: String,
    state: String,
    member_count: usize,
    lag: i64,
}

#[derive(Serialize, ToSchema)]
pub(super) struct GroupDetails {
    #[serde(flatten)]
    summary: GroupSummary,
    members: Vec<Member>,
    offsets: Vec<GroupOffset>,
}

#[derive(Serialize, ToSchema)]
struct Member {
    id: String,
    instance_id: Option<String>,
    client_id: String,
    host: String,
}

#[derive(Serialize, ToSchema)]
struct GroupOffset {
    topic: String,
    partition: i32,
    /// -1 if a member has the partition, and the group has committed nothing for it.
    committed: i64,
    end: i64,
    lag: i64,
}

fn summary(group: &GroupDescription, lag: i64) -> GroupSummary {
    GroupSummary {
        name: group.name.to_string(),
        protocol: group.kind.to_string(),
        state: group.state.to_string(),
        member_count: group.member_count,
        lag,
    }
}

/// List the groups
#[utoipa::path(get, path = "/groups", responses((status = 200, body = Vec<GroupSummary>)))]
pub(super) async fn list_groups(scope: Scope) -> Answer<Vec<GroupSummary>> {
    let view = scope.view().id;
    let groups = scope.engine().list_groups_as(&scope.principal, scope.view()).await?;
    let (lags, catalog) = (scope.engine().lags().await?, scope.engine().catalog());
    let summaries = groups.iter().map(|group| {
        let topics = lags.get(&ViewName::new(view, &group.name)).into_iter().flatten();
        let seen = topics.filter(|(topic, _)| {
            catalog.table(**topic).is_some_and(|topic| scope.rights().sees(topic))
        });
        summary(group, seen.map(|(_, lag)| lag).sum())
    });
    Ok(Json(summaries.collect()))
}

/// Describe a group's members, offsets and lag
#[utoipa::path(get, path = "/groups/{name}", responses((status = 200, body = GroupDetails)))]
pub(super) async fn describe_group(scope: Scope) -> Answer<GroupDetails> {
    let (group, committed) =
        scope.engine().describe_group_as(&scope.principal, &scope.name).await??;
    let mut reached =
        BTreeMap::from_iter(group.assigned(scope.view()).into_iter().map(|at| (at, Offset(-1))));
    reached.extend(committed.iter().map(|(at, committed)| (*at, committed.offset)));
    let mut offsets = Vec::new();
    for topic in scope.view().topics() {
        let of_topic = || reached.range(topic.at(PartitionId(0))..=topic.at(PartitionId(i32::MAX)));
        if of_topic().next().is_none() || !scope.rights().sees(topic) {
            continue;
        }
        let bounds: BTreeMap<_, _> =
            scope.engine().status(topic).await?.partitions.into_iter().collect();
        offsets.extend(of_topic().map(|(at, offset)| {
            let bounds = bounds.get(&at.partition).copied().unwrap_or_default();
            GroupOffset {
                topic: topic.name.table.clone(),
                partition: at.partition.0,
                committed: offset.0,
                end: bounds.high_watermark.0,
                lag: bounds.lag(*offset),
            }
        }));
    }
    let members = group.members.iter().map(|member| Member {
        id: member.id.to_string(),
        instance_id: member.instance_id.as_ref().map(ToString::to_string),
        client_id: member.client.id.to_string(),
        host: member.client.host.trim_start_matches('/').to_owned(),
    });
    let summary = summary(&group, offsets.iter().map(|offset| offset.lag).sum());
    Ok(Json(GroupDetails { summary, members: members.collect(), offsets }))
}

/// Delete a group that has no members
#[utoipa::path(delete, path = "/groups/{name}", responses((status = 200, body = Deleted)))]
pub(super) async fn delete_group(scope: Scope) -> Answer<Deleted> {
    scope.engine().delete_group_as(&scope.principal, &scope.name).await??;
    Ok(Json(Deleted { deleted: scope.name }))
}

/// Move the offsets of a group that has no members
///
/// An offset outside a partition becomes its nearest end.
#[utoipa::path(post, path = "/groups/{name}/reset", request_body = Reset, responses((status = 200, body = GroupDetails)))]
pub(super) async fn reset_offsets(scope: Scope, Body(body): Body<Reset>) -> Answer<GroupDetails> {
    scope.rights().check(Operation::Read, Resource::Topic, &body.topic)?;
    let topic = scope.view().topic(&body.topic)?;
    scope.rights().check(Operation::Read, Resource::Group, &scope.name)?;
    let mut offsets = Offsets::new();
    let mut partitions = body
        .partitions
        .unwrap_or_else(|| topic.partitions().map(|(partition, _)| partition).collect());
    partitions.sort_unstable();
    partitions.dedup();
    if let Some(partition) =
        partitions.iter().find(|partition| topic.shard_of(**partition).is_none())
    {
        return Err(ApiError::invalid(format!("the topic has no partition {partition}")));
    }
    let from = partitions.into_iter().map(|partition| (partition, Offset(0))).collect();
    let max_bytes = if matches!(body.to, Target::TimestampMs(_)) { usize::MAX } else { 0 };
    for reader in
        scope.engine().readers_as(&scope.principal, topic, from, false, max_bytes).await??
    {
        let partition = reader.partition();
        let (start, end) = (reader.bounds().start, reader.bounds().high_watermark);
        let offset = match body.to {
            Target::Earliest => start,
            Target::Latest => end,
            Target::Offset(offset) => Offset(offset).clamp(start, end),
            Target::TimestampMs(time_ms) => scope
                .engine()
                .offload(move || reader.find_time(time_ms))
                .await?
                .map_or(end, |found| found.offset),
        };
        offsets.insert(
            topic.at(partition),
            Committed { offset, epoch: Epoch(-1), metadata: String::new() },
        );
    }
    scope.engine().reset_offsets_as(&scope.principal, &scope.name, offsets).await??;
    describe_group(scope).await
}
