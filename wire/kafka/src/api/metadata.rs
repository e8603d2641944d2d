//! Metadata: the brokers, and which of them leads each partition.

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashSet;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{MetadataRequest, MetadataResponse};
use stoa_engine::access::{CLUSTER_NAME, Operation::Describe, Resource};
use stoa_engine::catalog::{SettingChange, Table, TableName};
use stoa_engine::ids::TableId;

use super::call::{Call, topic_name, uuid};
use crate::broker::Leader;
use crate::codec::text;
use crate::missing_topics::MAX_NAMED;
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=13;
pub(super) const SHAPE: &str = "[16@10.. s] 1@4.. 1@8..10 1@8..";

pub(super) async fn handle(call: &Call<'_>, request: MetadataRequest) -> MetadataResponse {
    let wanted = request.topics.filter(|topics| call.version > 0 || !topics.is_empty());
    if request.allow_auto_topic_creation {
        create_missing(call, wanted.as_deref().unwrap_or_default()).await;
    }
    call.pace.make_room(partitions_of(call, wanted.as_deref()).await).await;
    call.room_for_a_large_answer().await;
    let (view, leaders) = (call.view(), call.brokers());
    let with_operations = request.include_topic_authorized_operations;
    let mut topics = Vec::new();
    for topic in
        view.topics().filter(|topic| wanted.is_none() && view.rights(call.principal).sees(topic))
    {
        topics.push(describe(call, &leaders, topic, with_operations).await);
    }
    // Each is told once, however often it is asked for.
    let mut told =
        HashSet::with_capacity_and_hasher(wanted.as_ref().map_or(0, Vec::len), Default::default());
    for wanted in wanted.into_iter().flatten() {
        let topic = find(call, &wanted);
        let key = topic
            .as_ref()
            .map(|topic| topic.id)
            .map_err(|_| (wanted.name.clone(), wanted.topic_id));
        match &topic {
            _ if !told.insert(key) => {}
            Ok(topic) => topics.push(describe(call, &leaders, topic, with_operations).await),
            Err(_) => topics.push(
                MetadataResponseTopic::default()
                    .with_error_code(topic.code())
                    .with_name(wanted.name.or((call.version < 12).then(Default::default)))
                    .with_topic_id(wanted.topic_id),
            ),
        }
        call.pace.step().await;
    }
    let brokers = leaders.iter().map(|leader| {
        MetadataResponseBroker::default()
            .with_node_id(leader.id)
            .with_host(leader.host.clone())
            .with_port(leader.port)
    });
    MetadataResponse::default()
        .with_brokers(brokers.collect())
        .with_cluster_id(Some(text(&*view.cluster_id)))
        .with_controller_id(call.controller(&leaders))
        .with_topics(topics)
        .with_cluster_authorized_operations(call.operations(
            request.include_cluster_authorized_operations,
            Resource::Cluster,
            CLUSTER_NAME,
        ))
}

/// About how many partitions the answer will have.
async fn partitions_of(call: &Call<'_>, wanted: Option<&[MetadataRequestTopic]>) -> usize {
    let Some(wanted) = wanted else {
        return call.view().topics().map(|topic| 1 + topic.partition_count()).sum();
    };
    let mut count = 0;
    for wanted in wanted {
        count += 1 + find(call, wanted).map_or(0, |topic| topic.partition_count());
        call.pace.step().await;
    }
    count
}

fn find(call: &Call<'_>, wanted: &MetadataRequestTopic) -> Result<Arc<Table>, Refusal> {
    match wanted.name.as_ref().filter(|_| wanted.topic_id.is_nil()) {
        Some(name) => {
            call.check(Describe, Resource::Topic, name)?;
            Ok(TableName::check_topic(name).and_then(|()| call.view().topic(name).cloned())?)
        }
        None => call
            .permitted_topic_with_id(
                &call.catalog(),
                call.principal,
                Describe,
                TableId(wanted.topic_id.into_bytes()),
            )
            .cloned(),
    }
}

/// A topic that cannot be made is then reported as unknown.
async fn create_missing(call: &Call<'_>, wanted: &[MetadataRequestTopic]) {
    let mut missing = Vec::new();
    for name in wanted.iter().filter_map(|topic| topic.name.as_ref()) {
        let is_missing = TableName::check_topic(name).is_ok()
            && call.view().topic(name).is_err()
            && super::create_topics::permit(call, name).is_ok();
        missing.extend(is_missing.then(|| name.clone()));
        call.pace.step().await;
    }
    let view = call.view;
    if !call.view().settings.auto_create_topics {
        missing
            .iter()
            .take(MAX_NAMED)
            .for_each(|name| call.kafka.missing_topics.report(&call.view(), name));
    } else if !missing.is_empty() {
        let created = call.engine.change_catalog_as(call.principal, move |catalog, clock| {
            missing.iter().for_each(|name| {
                drop(catalog.create_topic(view, name, None, &SettingChange::default(), clock))
            });
            Ok(())
        });
        let _ = created.await.map_err(Refusal::from);
    }
}

async fn describe(
    call: &Call<'_>,
    leaders: &[Leader],
    topic: &Table,
    with_operations: bool,
) -> MetadataResponseTopic {
    let partitions = topic.partitions().map(|(partition, shard)| {
        let leader = &leaders[usize::from(shard.0)];
        MetadataResponsePartition::default()
            .with_partition_index(partition.0)
            .with_leader_id(leader.id)
            .with_leader_epoch(leader.epoch.0)
            .with_replica_nodes(vec![leader.id])
            .with_isr_nodes(vec![leader.id])
    });
    MetadataResponseTopic::default()
        .with_name(Some(topic_name(topic)))
        .with_topic_id(uuid(topic.id))
        .with_partitions(call.pace.collect(partitions).await)
        .with_topic_authorized_operations(call.operations(
            with_operations,
            Resource::Topic,
            &topic.name.table,
        ))
}
