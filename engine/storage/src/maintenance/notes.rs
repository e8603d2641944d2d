//! What earlier passes found out, so that a routine pass opens no file while nothing is due.
//!
//! None of it is stored. Forgetting it costs only time.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use stoa_catalog::Table;
use stoa_format::{Epoch, Offset, PartitionId, RowSet, SegmentNumber, Summary, TableId};

use crate::maintenance::target::JobSnapshot;

#[derive(Default)]
pub(super) struct Notes(Mutex<HashMap<TableId, TableNotes>>);

/// They hold for one definition of the table, and one life of its shard.
#[derive(Default)]
pub(super) struct TableNotes {
    about: Option<(Arc<Table>, Epoch)>,
    /// The rows before this time, in the segments before this one, end at these offsets.
    pub(super) expired: Option<(i64, SegmentNumber, BTreeMap<PartitionId, Offset>)>,
    /// The data files' summary and the starts that retention by size last saw, and what it came to.
    pub(super) sized: Option<((Option<Summary>, Starts), Starts)>,
    /// While the sealed bytes and the first unsealed origin are these, the oldest row that compaction
    /// has not met is of this time.
    pub(super) clean: Option<((u64, Option<SegmentNumber>), i64)>,
    /// The starts that left nothing to reclaim.
    pub(super) reclaimed: Option<Starts>,
    /// The state of the deletion vector, the sealed files and the tail in which no file was worth purging.
    pub(super) purged: Option<(u64, u64, u64, u64)>,
    /// For a topic whose keyed table is being rebuilt, the events that have a row in the old one.
    pub(super) kept_events: Option<Arc<RowSet>>,
    pub(super) sealed_ms: Option<i64>,
}

pub(super) type Starts = BTreeMap<PartitionId, Offset>;

impl Notes {
    pub(super) fn of<T>(&self, job: &JobSnapshot, work: impl FnOnce(&mut TableNotes) -> T) -> T {
        let mut all = self.0.lock().expect("no holder panics");
        if all.len() == all.capacity() {
            all.retain(|table, _| job.catalog.table(*table).is_some());
        }
        let (table, notes) = (&job.rows.table, all.entry(job.rows.table.id).or_default());
        if notes
            .about
            .as_ref()
            .is_none_or(|(then, epoch)| !Arc::ptr_eq(then, table) || *epoch != job.epoch)
        {
            *notes = TableNotes {
                about: Some((table.clone(), job.epoch)),
                sealed_ms: notes.sealed_ms,
                ..TableNotes::default()
            };
        }
        work(notes)
    }

    /// When the table last got a sealed file from a segment.
    pub(super) fn sealed_ms(&self, table: TableId) -> Option<i64> {
        self.0.lock().expect("no holder panics").get(&table)?.sealed_ms
    }
}

impl JobSnapshot {
    pub(super) fn starts(&self) -> Starts {
        self.partitions
            .iter()
            .map(|(partition, statistics)| (*partition, statistics.bounds.start))
            .collect()
    }
}
