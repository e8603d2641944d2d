//! Makes sure that a source's partition still has the history that was copied, before anything is added to that.
//!
//! A partition is checked whenever the mirror may have missed something: after a start, a new connection, an
//! error or a new leader. A source can have lost its end and grown past it again meanwhile, so its end proves nothing.
//!
//! | Check | Finds |
//! | --- | --- |
//! | The topic's ID, from Kafka 2.8 on. The catalog compares it. | A topic that was made again |
//! | Where the last copied leader epoch ends, from Kafka 2.3 on | A truncation, also in a compacted topic |
//! | A recently copied event is fetched again | Both, on any source, unless that event has been compacted or has expired |
//! | The next offset is out of range | Both, until the source has grown that far |

use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::{BrokerId, OffsetForLeaderEpochRequest};
use stoa_engine::catalog::Table;
use stoa_engine::ids::{Epoch, Offset, PartitionId};
use stoa_engine::mirror::MirrorPosition;

use crate::batches::{Read, Reader};
use crate::client::source::{Address, Source, check, topic_name};
use crate::error::Result;

/// How far the check of a partition has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Check {
    Epoch,
    Event,
    /// The source ends before that event. It may only be slow to show it, unless it refuses the next offset too.
    Range,
    Passed,
}

impl Check {
    pub(crate) fn after_epoch(position: &MirrorPosition) -> Check {
        if position.mark.event.is_some() { Check::Event } else { Check::Passed }
    }

    pub(crate) fn fetch_from(self, position: &MirrorPosition) -> Offset {
        position
            .mark
            .event
            .filter(|_| self == Check::Event)
            .map_or(position.next, |(offset, _)| offset)
    }
}

pub(crate) fn diverged(partition: PartitionId, offset: Offset) -> String {
    format!(
        "partition {partition} of the source no longer has what was copied up to offset {offset}: it has been truncated, or the topic has been made again"
    )
}

/// Where the source says that each partition's last copied epoch ends. `None` if it cannot tell.
pub(crate) async fn epoch_ends(
    source: &mut Source,
    leader: &Address,
    wanted: &[(&str, PartitionId, Epoch)],
) -> Result<Vec<Result<Option<Offset>>>> {
    if wanted.is_empty()
        || source.version_of::<OffsetForLeaderEpochRequest>(leader).await?.is_none()
    {
        return Ok(vec![Ok(None); wanted.len()]);
    }
    let mut topics = std::collections::BTreeMap::<_, Vec<_>>::new();
    for (name, partition, epoch) in wanted {
        topics.entry(*name).or_default().push(
            OffsetForLeaderPartition::default()
                .with_partition(partition.0)
                .with_leader_epoch(epoch.0),
        );
    }
    let topics = topics.into_iter().map(|(name, own)| {
        OffsetForLeaderTopic::default().with_topic(topic_name(name)).with_partitions(own)
    });
    let answer = source
        .call(
            leader,
            &OffsetForLeaderEpochRequest::default()
                .with_replica_id(BrokerId(-1))
                .with_topics(topics.collect()),
        )
        .await?;
    let each = answer.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|own| ((topic.topic.as_str(), own.partition), own))
    });
    let found = std::collections::HashMap::<_, _>::from_iter(each);
    let end = |(name, partition, _): &(&str, PartitionId, Epoch)| {
        let Some(own) = found.get(&(*name, partition.0)) else { return Ok(None) };
        check(own.error_code, || "tell where an epoch ends".into())
            .map(|()| Some(Offset(own.end_offset)).filter(|end| end.0 >= 0))
    };
    Ok(wanted.iter().map(end).collect())
}

/// Judges what a fetch from the marked event has brought. The error is why the topic must stop.
pub(crate) fn judge_event(
    topic: &Table,
    position: &MirrorPosition,
    read: &Read,
    source_end: Offset,
    reader: &mut Reader,
) -> Result<Check, String> {
    let Some((offset, digest)) = position.mark.event else { return Ok(Check::Passed) };
    let is_same = match read.batches.first().and_then(|first| reader.digest(first, false)) {
        Some((first, found)) if first == offset => found == digest,
        _ if read.next <= offset => {
            return Ok(if source_end <= offset { Check::Range } else { Check::Event });
        }
        // It has been removed. Where there is an ID, the other checks are enough.
        _ => topic.mirrored().is_some_and(|own| {
            own.source.id.is_some()
                || own
                    .source
                    .settings
                    .get("cleanup.policy")
                    .is_some_and(|policy| policy.contains("compact"))
        }),
    };
    is_same.then_some(Check::Passed).ok_or_else(|| diverged(position.at.partition, position.next))
}
