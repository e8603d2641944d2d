//! DescribeLogDirs. Partitions share files, so each gets its topic's bytes in proportion to its offsets.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use foldhash::HashMap;
use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};
use stoa_engine::access::Operation::Describe;
use stoa_engine::shard::Bounds;

use super::call::{Call, topic_name};
use crate::codec::text;
use crate::refusal::Coded;

pub(super) const VERSIONS: RangeInclusive<i16> = 1..=4;
pub(super) const SHAPE: &str = "[s {4}]";

pub(super) async fn handle(
    call: &Call<'_>,
    request: DescribeLogDirsRequest,
) -> DescribeLogDirsResponse {
    if let refused @ Err(_) = call.check_cluster(Describe) {
        return DescribeLogDirsResponse::default().with_error_code(call.since(3, refused.code()));
    }
    call.room_for_a_large_answer().await;
    let mut wanted = HashMap::<&str, BTreeSet<i32>>::default();
    for topic in request.topics.iter().flatten() {
        let partitions = wanted.entry(&topic.topic).or_default();
        for partition in &topic.partitions {
            partitions.insert(*partition);
            call.pace.step().await;
        }
        call.pace.step().await;
    }
    let view = call.view();
    let topics = view.topics().filter_map(|topic| {
        let wanted =
            if request.topics.is_some() { Some(wanted.get(&*topic.name.table)?) } else { None };
        let status = call.list(|shard| shard.status(topic)).ok()?;
        let span = |bounds: &Bounds| (bounds.high_watermark - bounds.start) as f64;
        let total = status.partitions.iter().map(|(_, bounds)| span(bounds)).sum::<f64>().max(1.0);
        let listed = status
            .partitions
            .iter()
            .filter(|(partition, _)| wanted.is_none_or(|wanted| wanted.contains(&partition.0)));
        let partitions = listed.map(|(partition, bounds)| {
            let size_bytes =
                (status.sealed_bytes + status.unsealed_bytes) as f64 * span(bounds) / total;
            DescribeLogDirsPartition::default()
                .with_partition_index(partition.0)
                .with_partition_size(size_bytes as i64)
        });
        Some(
            DescribeLogDirsTopic::default()
                .with_name(topic_name(topic))
                .with_partitions(partitions.collect()),
        )
    });
    let mut topics = call.pace.collect(topics).await;
    topics.retain(|topic| !topic.partitions.is_empty());
    let (directory, space) = (call.engine.directory(), call.engine.disk_space());
    let result = DescribeLogDirsResult::default()
        .with_log_dir(text(
            std::path::absolute(directory).as_deref().unwrap_or(directory).to_string_lossy(),
        ))
        .with_topics(topics)
        .with_total_bytes(space.map_or(-1, |space| space.total_bytes as i64))
        .with_usable_bytes(space.map_or(-1, |space| space.free_bytes as i64));
    DescribeLogDirsResponse::default().with_results(vec![result])
}
