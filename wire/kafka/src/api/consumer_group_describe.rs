//! ConsumerGroupDescribe, for groups whose partitions the broker assigns.

use std::ops::RangeInclusive;

use kafka_protocol::messages::consumer_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, TopicName,
};
use stoa_engine::access::Resource;
use stoa_engine::catalog::Catalog;
use stoa_engine::groups::{self, GroupDescription, GroupError, GroupKind};

use super::call::{Call, distinct, partition_numbers, topic_name, uuid};
use crate::codec::text;
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=1;
pub(super) const SHAPE: &str = "{s} 1";

const CONSUMER_MEMBER: i8 = 1;

pub(super) async fn handle(
    call: &Call<'_>,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    call.room_for_a_large_answer().await;
    let catalog = call.catalog();
    let groups = distinct(request.group_ids, Clone::clone).map(|name| {
        let outcome = find(call, &name);
        let allowed =
            call.operations(request.include_authorized_operations, Resource::Group, &name);
        let answer = DescribedGroup::default()
            .with_group_id(name)
            .with_error_code(outcome.code())
            .with_error_message(outcome.message());
        let Ok(group) = outcome else { return answer };
        let members = group.members.into_iter().map(|member| {
            Member::default()
                .with_member_id(text(member.id))
                .with_instance_id(member.instance_id.map(text))
                .with_member_epoch(member.epoch)
                .with_client_id(text(member.client.id))
                .with_client_host(text(member.client.host))
                .with_subscribed_topic_names(
                    member.topics.into_iter().map(|name| TopicName(text(name))).collect(),
                )
                .with_subscribed_topic_regex(member.pattern.map(text))
                .with_assignment(describe(&catalog, &member.assigned))
                .with_target_assignment(describe(&catalog, &member.target))
                .with_member_type(CONSUMER_MEMBER)
        });
        answer
            .with_group_state(text(group.state.to_string()))
            .with_group_epoch(group.generation)
            .with_assignment_epoch(group.generation)
            .with_assignor_name(text(group.protocol))
            .with_members(members.collect())
            .with_authorized_operations(allowed)
    });
    ConsumerGroupDescribeResponse::default().with_groups(call.pace.collect(groups).await)
}

fn find(call: &Call<'_>, name: &str) -> Result<GroupDescription, Refusal> {
    let catalog = call.catalog();
    let group = call.shard.with(|shard| shard.describe_group_as(call.principal, name))??;
    // On this error, clients ask DescribeGroups.
    if group.kind != GroupKind::Consumer {
        return Err(GroupError::NotFound(group.name).into());
    }
    let tables = group
        .members
        .iter()
        .flat_map(|member| partition_numbers(member.assigned.union(&member.target)));
    let all_seen =
        tables.filter_map(|(table, _)| catalog.table(table)).all(|topic| call.sees(topic));
    if all_seen { Ok(group) } else { Err(Refusal::topic_denied()) }
}

fn describe(catalog: &Catalog, assignment: &groups::Assignment) -> Assignment {
    let topics = partition_numbers(assignment).filter_map(|(table, partitions)| {
        Some(
            TopicPartitions::default()
                .with_topic_id(uuid(table))
                .with_topic_name(topic_name(catalog.table(table)?))
                .with_partitions(partitions),
        )
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
