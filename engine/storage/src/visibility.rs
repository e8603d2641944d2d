//! Which of a partition's stored rows count.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoa_format::{Epoch, Offset, ProducerId};

/// The offsets that readers can see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub start: Offset,
    /// Where the oldest open transaction begins, or else the high watermark.
    pub last_stable: Offset,
    pub high_watermark: Offset,
}

impl Bounds {
    /// How many offsets a group that has committed `offset` has still to read.
    pub fn lag(&self, offset: Offset) -> i64 {
        (self.high_watermark - self.start.max(offset)).max(0)
    }

    pub fn end(&self, read_committed: bool) -> Offset {
        if read_committed { self.last_stable } else { self.high_watermark }
    }
}

/// The first offset of each aborted transaction that still has unsealed rows, by its producer
/// and its marker's offset.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Aborted(Option<Arc<BTreeMap<(ProducerId, Offset), Offset>>>);

impl Aborted {
    pub(crate) fn contains(&self, producer: ProducerId, offset: Offset) -> bool {
        let next_abort = self.0.as_ref().and_then(|all| all.range((producer, offset)..).next());
        next_abort.is_some_and(|((owner, _), first)| *owner == producer && *first <= offset)
    }

    pub fn insert(&mut self, producer: ProducerId, first: Offset, marker: Offset) {
        Arc::make_mut(self.0.get_or_insert_default()).insert((producer, marker), first);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Forgets the transactions that ended before `offset`.
    pub fn forget_before(&mut self, offset: Offset) {
        if let Some(all) = &mut self.0 {
            Arc::make_mut(all).retain(|(_, marker), _| *marker >= offset);
        }
        self.0.take_if(|all| all.is_empty());
    }
}

/// Which of a partition's stored rows count.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Visibility {
    pub bounds: Bounds,
    pub aborted: Aborted,
    /// Each open transaction's producer and first offset.
    pub open: Vec<(ProducerId, Offset)>,
    pub has_markers: bool,
    pub epochs: Arc<Vec<(Epoch, Offset)>>,
}

impl Visibility {
    pub(crate) fn is_aborted(&self, transaction: Option<ProducerId>, offset: Offset) -> bool {
        transaction.is_some_and(|producer| self.aborted.contains(producer, offset))
    }

    pub(crate) fn is_open(&self, transaction: Option<ProducerId>, offset: Offset) -> bool {
        self.open.iter().any(|(producer, first)| Some(*producer) == transaction && *first <= offset)
    }

    pub(crate) fn hides_transactions(&self) -> bool {
        !self.open.is_empty() || !self.aborted.is_empty()
    }

    /// The epoch that wrote `offset`, and the offset at which a later one takes over.
    pub(crate) fn epoch_at(&self, offset: Offset) -> (Epoch, Offset) {
        let later = self.epochs.partition_point(|(_, first)| *first <= offset);
        let epoch = self.epochs.get(later.saturating_sub(1)).map_or(Epoch(0), |(epoch, _)| *epoch);
        (epoch, self.epochs.get(later).map_or(Offset(i64::MAX), |(_, first)| *first))
    }
}
