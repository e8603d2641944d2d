//! OffsetForLeaderEpoch: how a consumer checks that the log it read is still the log.

use std::ops::RangeInclusive;

use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use stoa_engine::access::Operation::Describe;
use stoa_engine::ids::{Epoch, PartitionId};

use super::Call;
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 2..=4;
pub(super) const SHAPE: &str = "4@3.. [s [12]]";

pub(super) async fn handle(
    call: &Call<'_>,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let mut topics = Vec::new();
    for wanted in request.topics {
        let topic = call.topic(Describe, &wanted.topic);
        let partitions = wanted.partitions.iter().map(|wanted| {
            let outcome = call.shard.with(|shard| {
                let end = shard.end_of_epoch(
                    &*topic.clone()?,
                    PartitionId(wanted.partition),
                    Epoch(wanted.leader_epoch),
                )?;
                shard.check_epoch(Epoch(wanted.current_leader_epoch))?;
                Ok::<_, Refusal>(end)
            });
            let (epoch, end) =
                outcome.clone().ok().flatten().map_or((-1, -1), |(epoch, end)| (epoch.0, end.0));
            let code = outcome.code();
            EpochEndOffset::default()
                .with_partition(wanted.partition)
                .with_error_code(code)
                .with_leader_epoch(epoch)
                .with_end_offset(end)
        });
        topics.push(
            OffsetForLeaderTopicResult::default()
                .with_partitions(call.pace.collect(partitions).await)
                .with_topic(wanted.topic),
        );
    }
    OffsetForLeaderEpochResponse::default().with_topics(topics)
}
