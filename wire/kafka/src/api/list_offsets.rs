//! ListOffsets: a partition's ends, or the offset of a time.

use std::ops::RangeInclusive;
use std::sync::Arc;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};
use stoa_engine::access::Operation::Describe;
use stoa_engine::catalog::Table;
use stoa_engine::ids::{Epoch, PartitionId};
use stoa_engine::read::Position;

use super::call::Call;
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 1..=10;
pub(super) const SHAPE: &str = "4 1@2.. [s [4 4@4.. 8]] 4@10..";

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;

pub(super) async fn handle(call: &Call<'_>, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let all = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|wanted| (&topic.name, wanted.partition_index))
    });
    let (twice, mut topics) = (call.repeated(all).await, Vec::new());
    for wanted in &request.topics {
        let (topic, mut partitions) = (call.topic(Describe, &wanted.name), Vec::new());
        for partition in &wanted.partitions {
            let outcome = match &topic {
                _ if twice.contains(&(&wanted.name, partition.partition_index)) => {
                    Err(Refusal::invalid("the partition is named twice"))
                }
                Ok(topic) => look_up(call, topic, partition, request.isolation_level == 1).await,
                Err(refusal) => Err(refusal.clone()),
            };
            let found = outcome.clone().ok().flatten();
            let answer = ListOffsetsPartitionResponse::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(outcome.code())
                .with_offset(found.map_or(-1, |found| found.offset.0))
                .with_timestamp(found.map_or(-1, |found| found.timestamp_ms))
                .with_leader_epoch(
                    found.filter(|_| call.version >= 4).map_or(-1, |found| found.epoch.0),
                );
            partitions.push(answer);
            call.pace.step().await;
        }
        call.pace.step().await;
        topics.push(
            ListOffsetsTopicResponse::default()
                .with_name(wanted.name.clone())
                .with_partitions(partitions),
        );
    }
    ListOffsetsResponse::default().with_topics(topics)
}

async fn look_up(
    call: &Call<'_>,
    topic: &Arc<Table>,
    wanted: &ListOffsetsPartition,
    read_committed: bool,
) -> Result<Option<Position>, Refusal> {
    let (partition, time_ms) = (PartitionId(wanted.partition_index), wanted.timestamp);
    let first_version = match time_ms {
        EARLIEST.. => 0,
        MAX_TIMESTAMP => 7,
        EARLIEST_LOCAL => 8,
        LATEST_TIERED => 9,
        _ => i16::MAX,
    };
    if call.version < first_version {
        return Err(Refusal::new(Code::UnsupportedVersion, "this version has no such timestamp"));
    }
    let searches = time_ms >= 0 || time_ms == MAX_TIMESTAMP;
    let (finder, epoch) = call.shard.with(|shard| {
        let finder = shard.offset_finder_as(
            call.principal,
            topic,
            partition,
            read_committed,
            searches,
        )??;
        shard.check_epoch(Epoch(wanted.current_leader_epoch))?;
        Ok::<_, Refusal>((finder, shard.epoch()))
    })?;
    let at = |offset, epoch| Some(Position { offset, timestamp_ms: -1, epoch });
    Ok(match time_ms {
        LATEST => at(finder.bounds().end(read_committed), epoch),
        EARLIEST | EARLIEST_LOCAL => {
            at(finder.bounds().start, finder.first_epoch().unwrap_or(epoch))
        }
        LATEST_TIERED => None,
        MAX_TIMESTAMP => call.engine.offload(move || finder.find_latest()).await?,
        _ => call.engine.offload(move || finder.find_time(time_ms)).await?,
    })
}
