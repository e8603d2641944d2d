//! What is known of some rows without reading them.

use serde::{Deserialize, Serialize};

use crate::ids::{Offset, PartitionId};

/// What is known of some rows without reading them. Ranges include both ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub rows: u64,
    /// Keys, values and headers, uncompressed.
    pub event_bytes: u64,
    pub broker_ms: (i64, i64),
    pub partitions: (PartitionId, PartitionId),
    pub offsets: (Offset, Offset),
    /// Whether some of the rows were written in a transaction, which may not have committed.
    pub transactional: bool,
}

impl Summary {
    pub fn merge(self, other: Summary) -> Summary {
        fn span<T: Ord>(one: (T, T), other: (T, T)) -> (T, T) {
            (one.0.min(other.0), one.1.max(other.1))
        }
        Summary {
            rows: self.rows.saturating_add(other.rows),
            event_bytes: self.event_bytes.saturating_add(other.event_bytes),
            broker_ms: span(self.broker_ms, other.broker_ms),
            partitions: span(self.partitions, other.partitions),
            offsets: span(self.offsets, other.offsets),
            transactional: self.transactional || other.transactional,
        }
    }
}

/// What is known of some neighbouring rows of one partition without reading them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Extent {
    #[serde(rename = "p")]
    pub partition: PartitionId,
    #[serde(rename = "f")]
    pub first: Offset,
    #[serde(rename = "n")]
    pub end: Offset,
    /// Fewer than the offsets, where there are gaps.
    #[serde(rename = "r")]
    pub rows: u32,
    #[serde(rename = "e")]
    pub event_bytes: u64,
    /// Of the first row and of the last.
    #[serde(rename = "t")]
    pub broker_ms: (i64, i64),
    #[serde(rename = "m")]
    pub max_producer_ms: i64,
}

impl Extent {
    /// About how much of `bytes`, which all its rows take, belongs to those from the offset `from` on.
    pub fn bytes_from(&self, from: Offset, bytes: u64) -> usize {
        let part = (self.end - self.first.max(from)) as f64 / (self.end - self.first) as f64;
        (part * bytes as f64) as usize
    }

    pub fn summary(&self) -> Summary {
        Summary {
            rows: self.rows.into(),
            event_bytes: self.event_bytes,
            broker_ms: self.broker_ms,
            partitions: (self.partition, self.partition),
            offsets: (self.first, self.end + -1),
            transactional: false,
        }
    }
}
