//! How far each partition of a keyed table is resolved, and what is remembered of the rows before that.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stoa_format::{Offset, PartitionId, TableIndex};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resolution {
    /// Where the tail begins.
    #[serde(rename = "r")]
    pub rows: Offset,
    /// No resolved row is of this event or a later one, or has a later position in either of its parts.
    #[serde(rename = "e")]
    pub(crate) events: Offset,
    #[serde(rename = "p")]
    pub(crate) position: SourcePosition,
    /// The newest of the table's truncates that has been applied here.
    #[serde(rename = "t")]
    pub(crate) truncation: Option<Truncation>,
}

/// Where a change stands in the history of its database, as far as Debezium has said.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct SourcePosition {
    pub(crate) committed_us: i64,
    /// 0 if it is not known.
    pub(crate) log: i64,
}

impl SourcePosition {
    /// Whether it is sure to come first. A log starts again when its database is replaced, and a clock can step
    /// back, so both must say so.
    pub(crate) fn precedes(self, other: SourcePosition) -> bool {
        0 < self.log && self.log < other.log && self.committed_us <= other.committed_us
    }
}

/// An event that has emptied the source table. The newest is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Truncation {
    pub(crate) position: SourcePosition,
    pub(crate) broker_ms: i64,
    pub(crate) event: Offset,
    pub(crate) partition: PartitionId,
}

pub(crate) fn newest_truncation(all: impl IntoIterator<Item = Truncation>) -> Option<Truncation> {
    all.into_iter().max()
}

/// A keyed table on one shard. It is empty for any other.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KeyedState {
    pub partitions: BTreeMap<PartitionId, KeyedPartition>,
    /// No earlier block of the active segment has a row of the tail.
    pub tail_position: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct KeyedPartition {
    pub resolution: Resolution,
    pub high_watermark: Offset,
}

impl KeyedPartition {
    pub(crate) fn has_tail(&self) -> bool {
        self.resolution.rows < self.high_watermark
    }
}

impl KeyedState {
    pub(crate) fn resolved(&self, partition: PartitionId) -> Offset {
        self.partitions.get(&partition).map_or(Offset(0), |own| own.resolution.rows)
    }

    pub(crate) fn has_tail(&self) -> bool {
        self.partitions.values().any(KeyedPartition::has_tail)
    }

    pub(crate) fn tail_rows(&self) -> u64 {
        self.partitions
            .values()
            .map(|own| (own.high_watermark - own.resolution.rows).max(0) as u64)
            .sum()
    }

    pub(crate) fn truncations(&self) -> impl Iterator<Item = Truncation> {
        self.partitions.values().filter_map(|own| own.resolution.truncation)
    }

    /// Whether some partition has resolved rows to which the table's newest truncate has not been applied.
    pub(crate) fn lacks(&self, newest: Option<Truncation>) -> bool {
        self.partitions
            .values()
            .any(|own| own.resolution.rows > Offset(0) && own.resolution.truncation < newest)
    }

    /// Where the first block is that has a row of the tail, in the segment of this index.
    pub fn tail_position_in(&self, index: &TableIndex) -> u64 {
        let first = |partition: &PartitionId| {
            index.runs_from(*partition, self.resolved(*partition)).first()
        };
        index
            .partitions
            .keys()
            .filter_map(first)
            .map(|run| run.location.position)
            .min()
            .unwrap_or(u64::MAX)
    }
}
