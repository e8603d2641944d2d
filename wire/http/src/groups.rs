//! Groups, their lag, and resetting their offsets.

use std::collections::BTreeMap;

use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};
use stoa_engine::groups::{Caller, Committed, GroupDescription, GroupError, Offsets};
use stoa_engine::ids::{Epoch, Offset, PartitionId, ViewName};
use stoa_engine::shard::Shard;

use crate::error::{Answer, ApiError};
use crate::request::{Body, Scope};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Reset {
    topic: String,
    /// All of them, if this is left out.
    partitions: Option<Vec<PartitionId>>,
    to: Target,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Target {
    Earliest,
    Latest,
    Offset(Offset),
    TimestampMs(i64),
}

/// Runs `work` on the group's shard, and waits until it is durable.
async fn coordinate<T: Send + 'static>(
    scope: &Scope,
    work: impl FnOnce(&mut Shard, &ViewName) -> Result<T, GroupError> + Send + 'static,
) -> Result<T, ApiError> {
    let group = ViewName::new(scope.view.id, &scope.name);
    Ok(scope
        .engine
        .shard(group.shard(scope.engine.shards().len() as u16))
        .commit(move |shard| work(shard, &group))
        .await??)
}

fn summary(group: &GroupDescription) -> Value {
    json!({ "name": group.name, "protocol": group.kind.to_string(), "state": group.state.to_string(), "member_count": group.member_count })
}

pub(crate) async fn list(scope: Scope) -> Answer {
    let (view, mut groups) = (scope.view.id, Vec::new());
    for shard in scope.engine.shards() {
        groups.extend(shard.call(move |shard| shard.list_groups(view)).await?);
    }
    groups.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(Json(groups.iter().map(summary).collect()))
}

pub(crate) async fn describe(scope: Scope) -> Answer {
    let found = coordinate(&scope, |shard, group| {
        Ok((
            shard.describe_group(group)?,
            shard.fetch_offsets(group, Caller::OUTSIDER)?.committed.cloned(),
        ))
    });
    let (group, committed) = found.await?;
    let (committed, mut offsets, mut total_lag) = (committed.unwrap_or_default(), Vec::new(), 0);
    for topic in scope.view.topics() {
        let of_topic =
            || committed.range(topic.at(PartitionId(0))..=topic.at(PartitionId(i32::MAX)));
        if of_topic().next().is_none() {
            continue;
        }
        let bounds: BTreeMap<_, _> =
            scope.engine.status(topic).await?.partitions.into_iter().collect();
        for (at, Committed { offset, .. }) in of_topic() {
            let bounds = bounds.get(&at.partition).copied().unwrap_or_default();
            let lag = (bounds.high_watermark - bounds.start.max(*offset)).max(0);
            total_lag += lag;
            offsets.push(json!({ "topic": topic.name.table, "partition": at.partition, "committed": offset, "end": bounds.high_watermark, "lag": lag }));
        }
    }
    let members = group.members.iter().map(|member| {
        json!({ "id": member.id, "instance_id": member.instance_id, "client_id": member.client.id, "host": member.client.host.trim_start_matches('/') })
    });
    let mut answer = summary(&group);
    (answer["members"], answer["offsets"], answer["lag"]) =
        (members.collect(), offsets.into(), total_lag.into());
    Ok(Json(answer))
}

pub(crate) async fn delete(scope: Scope) -> Answer {
    coordinate(&scope, Shard::delete_group).await?;
    Ok(Json(json!({ "deleted": scope.name })))
}

/// An offset outside a partition becomes its nearest end.
pub(crate) async fn reset(scope: Scope, Body(body): Body<Reset>) -> Answer {
    let topic = scope.view.topic(&body.topic)?;
    let mut offsets = Offsets::new();
    for partition in body
        .partitions
        .unwrap_or_else(|| topic.partitions().map(|(partition, _)| partition).collect())
    {
        let shard = topic
            .shard_of(partition)
            .ok_or_else(|| ApiError::invalid(format!("the topic has no partition {partition}")))?;
        let (table, max_bytes) =
            (topic.clone(), if matches!(body.to, Target::TimestampMs(_)) { usize::MAX } else { 0 });
        let reader = scope.engine.shard(shard).call(move |shard| {
            shard.reader(
                &table,
                partition,
                shard.bounds(&table, partition)?.start,
                false,
                max_bytes,
            )
        });
        let reader = reader.await??;
        let (start, end) = (reader.bounds().start, reader.bounds().high_watermark);
        let offset = match body.to {
            Target::Earliest => start,
            Target::Latest => end,
            Target::Offset(offset) => offset.clamp(start, end),
            Target::TimestampMs(time_ms) => scope
                .engine
                .offload(move || reader.find_time(time_ms))
                .await?
                .map_or(end, |found| found.offset),
        };
        offsets.insert(
            topic.at(partition),
            Committed { offset, epoch: Epoch(-1), metadata: String::new() },
        );
    }
    // Only a group with members refuses an outsider.
    let for_outsider =
        |error| if error == GroupError::UnknownMember { GroupError::NotEmpty } else { error };
    coordinate(&scope, move |shard, group| {
        shard.commit_offsets(group, Caller::OUTSIDER, offsets).map_err(for_outsider)
    })
    .await?;
    describe(scope).await
}
