//! OffsetFetch. Version 8 asks for several groups at once, and older ones are answered through it.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};
use stoa_engine::access::{Operation::Describe, Resource};
use stoa_engine::catalog::Catalog;
use stoa_engine::groups::{Caller, FetchedOffsets, GroupError, Offsets};
use stoa_engine::ids::{PartitionId, TablePartition};

use super::call::{Call, distinct, partition_numbers, topic_name};
use crate::codec::text;
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 1..=9;
pub(super) const SHAPE: &str = "s@..7 [s {4}]@..7 [s s@9.. 4@9.. [s {4}]]@8.. 1@7..";

pub(super) async fn handle(call: &Call<'_>, request: OffsetFetchRequest) -> OffsetFetchResponse {
    call.room_for_a_large_answer().await;
    if call.version >= 8 {
        let groups = distinct(request.groups, |group| group.group_id.clone());
        let groups =
            fetch_all(call, &call.pace.collect(groups).await, request.require_stable).await;
        return OffsetFetchResponse::default().with_groups(groups);
    }
    let wanted = request.topics.map(|topics| {
        let topics = topics.into_iter();
        topics
            .map(|topic| {
                OffsetFetchRequestTopics::default()
                    .with_name(topic.name)
                    .with_partition_indexes(topic.partition_indexes)
            })
            .collect()
    });
    let group =
        OffsetFetchRequestGroup::default().with_group_id(request.group_id).with_topics(wanted);
    let only = std::slice::from_ref(&group);
    let mut answer = fetch_all(call, only, request.require_stable).await.remove(0);
    // Version 1 has no code for the group, so each partition carries it.
    if call.version == 1 && answer.error_code != 0 {
        answer.topics =
            describe(call, &call.catalog(), &group, &FetchedOffsets::default(), false).await;
    }
    let mut topics = Vec::new();
    for topic in answer.topics {
        let partitions = topic.partitions.into_iter().map(|partition| {
            OffsetFetchResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_committed_offset(partition.committed_offset)
                .with_committed_leader_epoch(partition.committed_leader_epoch)
                .with_metadata(partition.metadata)
                .with_error_code(partition.error_code.max(answer.error_code))
        });
        topics.push(
            OffsetFetchResponseTopic::default()
                .with_name(topic.name)
                .with_partitions(call.pace.collect(partitions).await),
        );
    }
    OffsetFetchResponse::default().with_topics(topics).with_error_code(answer.error_code)
}

/// Answers once all that it has seen is durable.
async fn fetch_all(
    call: &Call<'_>,
    groups: &[OffsetFetchRequestGroup],
    require_stable: bool,
) -> Vec<OffsetFetchResponseGroup> {
    let (began, mut answers) = (call.shard.with(|shard| shard.epoch()), Vec::new());
    for group in groups {
        answers.push(fetch(call, group, require_stable).await);
    }
    let committed = call.commit_since(began).await.map_err(GroupError::from).map_err(Refusal::from);
    for answer in answers.iter_mut().filter(|answer| committed.is_err() && answer.error_code == 0) {
        (answer.error_code, answer.topics) = (committed.code(), Vec::new());
    }
    answers
}

async fn fetch(
    call: &Call<'_>,
    group: &OffsetFetchRequestGroup,
    require_stable: bool,
) -> OffsetFetchResponseGroup {
    let caller = Caller {
        member_id: group.member_id.as_deref().unwrap_or_default(),
        instance_id: None,
        generation: group.member_epoch,
    };
    let outcome = call.shard.with(|shard| {
        let fetched = shard.fetch_offsets_as(call.principal, &group.group_id, caller)??;
        let committed = wanted_of(call, shard.catalog(), group, &fetched);
        Ok::<_, Refusal>((shard.catalog().clone(), committed, fetched.unstable))
    });
    let outcome = match outcome {
        Ok((catalog, committed, unstable)) => {
            let fetched = FetchedOffsets { committed: Some(&committed), unstable };
            Ok(describe(call, &catalog, group, &fetched, require_stable).await)
        }
        Err(refusal) => Err(refusal),
    };
    call.pace.step().await;
    OffsetFetchResponseGroup::default()
        .with_group_id(group.group_id.clone())
        .with_error_code(outcome.code())
        .with_topics(outcome.unwrap_or_default())
}

/// A copy of the offsets that are asked for, or of all if those are fewer.
fn wanted_of(
    call: &Call<'_>,
    catalog: &Catalog,
    group: &OffsetFetchRequestGroup,
    fetched: &FetchedOffsets<'_>,
) -> Offsets {
    let count = group.topics.iter().flatten().map(|topic| 1 + topic.partition_indexes.len()).sum();
    let larger = fetched.committed.filter(|committed| committed.len() > count);
    let (Some(committed), Some(topics)) = (larger, &group.topics) else {
        return fetched.committed.cloned().unwrap_or_default();
    };
    let found = topics
        .iter()
        .filter_map(|wanted| Some((call.view_in(catalog).topic(&wanted.name).ok()?, wanted)));
    let all = found.flat_map(|(topic, wanted)| {
        wanted.partition_indexes.iter().map(|at| topic.at(PartitionId(*at)))
    });
    let mut wanted = Offsets::new();
    for (at, offset) in all.filter_map(|at| committed.get_key_value(&at)) {
        wanted.entry(*at).or_insert_with(|| offset.clone());
    }
    wanted
}

async fn describe(
    call: &Call<'_>,
    catalog: &Catalog,
    group: &OffsetFetchRequestGroup,
    fetched: &FetchedOffsets<'_>,
    require_stable: bool,
) -> Vec<OffsetFetchResponseTopics> {
    let sees = |topic: &str| {
        call.view_in(catalog).rights(call.principal).may(Describe, Resource::Topic, topic)
    };
    let committed = |at: &TablePartition| fetched.committed?.get(at);
    let wanted: Vec<_> = match &group.topics {
        Some(topics) => topics
            .iter()
            .map(|topic| (topic.name.clone(), topic.partition_indexes.clone()))
            .collect(),
        None => {
            let all =
                partition_numbers(fetched.committed.into_iter().flat_map(|offsets| offsets.keys()));
            all.filter_map(|(table, partitions)| {
                Some((
                    topic_name(catalog.table(table).filter(|topic| sees(&topic.name.table))?),
                    partitions,
                ))
            })
            .collect()
        }
    };
    // Each offset is told once, however often it is asked for.
    let mut told = foldhash::HashSet::default();
    let mut topics = Vec::new();
    for (name, partitions) in wanted {
        let seen = sees(&name);
        let topic = call.view_in(catalog).topic(&name).ok().filter(|_| seen);
        let is_new =
            |partition: &i32| topic.is_none_or(|topic| told.insert((topic.id, *partition)));
        let partitions = partitions.into_iter().filter(is_new).map(|partition| {
            let at = topic.map(|topic| topic.at(PartitionId(partition)));
            let unstable = require_stable && at.is_some_and(|at| fetched.unstable.contains(&at));
            let code = if seen {
                unstable.then_some(Code::UnstableOffsetCommit)
            } else {
                Some(Code::TopicAuthorizationFailed)
            };
            let found = at.as_ref().and_then(committed).filter(|_| !unstable);
            OffsetFetchResponsePartitions::default()
                .with_partition_index(partition)
                .with_committed_offset(found.map_or(-1, |found| found.offset.0))
                .with_committed_leader_epoch(found.map_or(-1, |found| found.epoch.0))
                .with_metadata(Some(found.map(|found| text(&*found.metadata)).unwrap_or_default()))
                .with_error_code(code.map_or(0, |code| code.code()))
        });
        topics.push(
            OffsetFetchResponseTopics::default()
                .with_partitions(call.pace.collect(partitions).await)
                .with_name(name),
        );
    }
    topics
}
