//! DescribeTopicPartitions: what Metadata says of topics, a page at a time and in order of name.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::describe_topic_partitions_request::TopicRequest;
use kafka_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition, DescribeTopicPartitionsResponseTopic,
};
use kafka_protocol::messages::{
    DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, TopicName,
};
use stoa_engine::access::{Operation::Describe, Resource};
use stoa_engine::catalog::{Table, TableName, View};

use super::call::{Call, topic_name, uuid};
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=0;
pub(super) const SHAPE: &str = "[s] 4 (s 4)";

/// Kafka's default for `max.request.partition.size.limit`.
const MAX_PARTITIONS: i32 = 2000;

pub(super) async fn handle(
    call: &Call<'_>,
    request: DescribeTopicPartitionsRequest,
) -> DescribeTopicPartitionsResponse {
    let (view, leaders, mut names) = (call.view(), call.brokers(), BTreeSet::new());
    let is_stray = request.cursor.as_ref().is_some_and(|cursor| {
        let is_named = |topic: &TopicRequest| topic.name == cursor.topic_name;
        cursor.partition_index < 0
            || !(request.topics.is_empty() || request.topics.iter().any(is_named))
    });
    if is_stray {
        let refused = request.topics.into_iter().map(|topic| {
            DescribeTopicPartitionsResponseTopic::default()
                .with_error_code(Code::InvalidRequest.code())
                .with_name(Some(topic.name))
        });
        return DescribeTopicPartitionsResponse::default()
            .with_topics(call.pace.collect(refused).await);
    }
    let (first, skipped) = request
        .cursor
        .map(|cursor| (cursor.topic_name, cursor.partition_index))
        .unwrap_or_default();
    let all = view
        .topics()
        .filter(|topic| request.topics.is_empty() && call.sees(topic))
        .map(|topic| topic_name(topic));
    for name in request.topics.iter().map(|topic| topic.name.clone()).chain(all) {
        names.extend(Some(name).filter(|name| *name >= first));
        call.pace.step().await;
    }
    call.pace.make_room(names.len()).await;
    let mut response = DescribeTopicPartitionsResponse::default();
    let mut room = request.response_partition_limit.clamp(1, MAX_PARTITIONS);
    for name in names {
        let cursor = |partition: i32| {
            Some(Cursor::default().with_topic_name(name.clone()).with_partition_index(partition))
        };
        if room == 0 {
            return response.with_next_cursor(cursor(0));
        }
        let found = call.check(Describe, Resource::Topic, &name).and_then(|()| find(&view, &name));
        let mut described = DescribeTopicPartitionsResponseTopic::default()
            .with_error_code(found.code())
            .with_name(Some(name.clone()));
        let start = if name == first { skipped } else { 0 };
        if let Ok(topic) = found {
            let partitions = topic.partitions().skip(start as usize).take(room as usize).map(
                |(partition, shard)| {
                    let leader = &leaders[usize::from(shard.0)];
                    DescribeTopicPartitionsResponsePartition::default()
                        .with_partition_index(partition.0)
                        .with_leader_id(leader.id)
                        .with_leader_epoch(leader.epoch.0)
                        .with_replica_nodes(vec![leader.id])
                        .with_isr_nodes(vec![leader.id])
                        .with_eligible_leader_replicas(Some(Vec::new()))
                        .with_last_known_elr(Some(Vec::new()))
                },
            );
            described.partitions = partitions.collect();
            (described.topic_id, described.topic_authorized_operations) =
                (uuid(topic.id), call.operations(true, Resource::Topic, &name));
            let count = described.partitions.len() as i32;
            room -= count;
            response.next_cursor = cursor(start + count)
                .filter(|next| (next.partition_index as usize) < topic.partition_count());
        }
        response.topics.push(described);
        if response.next_cursor.is_some() {
            break;
        }
        call.pace.step().await;
    }
    response
}

fn find<'a>(view: &'a View, name: &TopicName) -> Result<&'a Arc<Table>, Refusal> {
    Ok(TableName::check_topic(name).and_then(|()| view.topic(name))?)
}
