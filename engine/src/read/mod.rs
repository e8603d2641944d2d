//! Reading rows, on any thread: one partition in order for consumers, or a whole table for queries.
//!
//! A reader works on what its shard handed it at one moment, and pins the files of that moment.

mod events;
mod fetch;
mod files;
mod partition;
mod portable;
mod scan;
mod snapshot;
mod zones;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use events::Events;
pub use fetch::{FetchLimits, NeedsMemory};
pub(crate) use files::{Contents, Files, Stretch};
pub(crate) use partition::RecentRun;
pub use partition::{PartitionReader, Position};
pub(crate) use portable::{PortableReaders, PortableSnapshot};
pub use scan::Scan;
pub use snapshot::Snapshot;
pub use zones::{Prune, ZoneColumn, Zones};

use crate::ids::{Epoch, Offset, PartitionId, ProducerId};
pub use crate::sealed::{Download, Published, panic_is_contained};
pub use crate::segment::Summary;
use crate::shard::{Aborted, Bounds, Partition};

/// What is known of some neighbouring rows of one partition without reading them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub(crate) partition: PartitionId,
    pub(crate) first: Offset,
    pub(crate) end: Offset,
    /// Fewer than the offsets, where there are gaps.
    pub(crate) rows: u32,
    pub(crate) event_bytes: u64,
    /// Of the first row and of the last.
    pub(crate) broker_ms: (i64, i64),
    pub(crate) max_producer_ms: i64,
}

impl Extent {
    pub(crate) fn summary(&self) -> Summary {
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

/// Which of a partition's stored rows count.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Visibility {
    pub(crate) bounds: Bounds,
    pub(crate) aborted: Aborted,
    /// Each open transaction's producer and first offset.
    open: Vec<(ProducerId, Offset)>,
    has_markers: bool,
    epochs: Arc<Vec<(Epoch, Offset)>>,
}

impl Visibility {
    pub(crate) fn of(partition: &Partition) -> Visibility {
        Visibility {
            bounds: partition.bounds(),
            aborted: partition.aborted.clone(),
            open: partition.open.iter().map(|open| (open.producer, open.first)).collect(),
            has_markers: partition.has_markers,
            epochs: partition.epochs.clone(),
        }
    }

    pub(crate) fn is_aborted(&self, transaction: Option<ProducerId>, offset: Offset) -> bool {
        transaction.is_some_and(|producer| self.aborted.contains(producer, offset))
    }

    pub(crate) fn is_open(&self, transaction: Option<ProducerId>, offset: Offset) -> bool {
        self.open.iter().any(|(producer, first)| Some(*producer) == transaction && *first <= offset)
    }

    fn hides_transactions(&self) -> bool {
        !self.open.is_empty() || !self.aborted.is_empty()
    }

    /// The epoch that wrote `offset`, and the offset at which a later one takes over.
    fn epoch_at(&self, offset: Offset) -> (Epoch, Offset) {
        let later = self.epochs.partition_point(|(_, first)| *first <= offset);
        let epoch = self.epochs.get(later.saturating_sub(1)).map_or(Epoch(0), |(epoch, _)| *epoch);
        (epoch, self.epochs.get(later).map_or(Offset(i64::MAX), |(_, first)| *first))
    }
}
