//! The events that a rebuild must not expand again, because their rows have left the old table.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::Schema;
use stoa_catalog::{Table, provenance};
use stoa_format::{Offset, PartitionId, RowSet, RowSetBuilder};
use stoa_io::StorageError;

use crate::maintenance::Maintainer;
use crate::maintenance::error::JobResult;
use crate::maintenance::target::{JobSnapshot, ShardAccess, WholeEngine};
use crate::read::snapshot::Snapshot;
use crate::read::stored_scan::StoredScan;
use crate::read::wanted::{Wanted, row_ids};

pub(super) enum LeftOut {
    /// Those whose rows `DELETE` has taken. These are the old table's parts, since after resharding any may know.
    Deleted(Vec<Arc<Snapshot>>),
    /// For a keyed table, all that it has had but these, which still have their rows.
    AllBut(Arc<RowSet>),
}

impl LeftOut {
    /// Those among `offsets` whose rows `DELETE` has taken.
    pub(super) fn deleted(
        &self,
        partition: PartitionId,
        offsets: Range<Offset>,
    ) -> Result<RowSet, StorageError> {
        let (LeftOut::Deleted(parts), mut all) = (self, RowSet::default()) else {
            return Ok(RowSet::default());
        };
        for (store, deletions) in parts
            .iter()
            .filter_map(|part| Some((&part.files.store, part.files.deletions.as_ref()?)))
        {
            all.add(&deletions.events.within(store, partition, offsets.clone())?);
        }
        Ok(all)
    }

    /// For an event that the old table has had.
    pub(super) fn is_superseded(&self, partition: PartitionId, event: Offset) -> bool {
        matches!(self, LeftOut::AllBut(kept) if !kept.contains(partition, event))
    }
}

impl<A: ShardAccess> Maintainer<A> {
    /// `job` is the topic's. `None` while a `DELETE` from before the rebuild is still under way.
    pub(super) fn left_out(
        &self,
        job: &JobSnapshot,
        old: &Arc<Table>,
        engine: &dyn WholeEngine,
    ) -> JobResult<Option<LeftOut>> {
        let parts = engine.snapshots(old)?;
        if parts.iter().any(|part| part.is_locked) {
            return Ok(None);
        } else if !old.is_keyed() {
            return Ok(Some(LeftOut::Deleted(parts)));
        }
        // The table is frozen, so they stay the same until the rebuild ends.
        if let Some(kept) = self.notes.of(job, |notes| notes.kept_events.clone()) {
            return Ok(Some(LeftOut::AllBut(kept)));
        }
        let origins = [provenance::PARTITION, provenance::OFFSET]
            .map(|name| old.schema().field_with_name(name).cloned());
        let schema = Schema::new(Vec::from_iter(origins.into_iter().flatten()));
        let (own, mut kept) =
            ([Arc::new(self.job_snapshot(old.id)?.rows)], RowSetBuilder::default());
        for batch in StoredScan::new(&own, schema.into(), Wanted::live(), None).batches() {
            let batch = batch?;
            let (partitions, events) = row_ids(&batch, 0);
            partitions
                .iter()
                .zip(events)
                .for_each(|(partition, event)| kept.push(PartitionId(*partition), Offset(*event)));
        }
        let kept = Arc::new(kept.finish());
        self.notes.of(job, |notes| notes.kept_events = Some(kept.clone()));
        Ok(Some(LeftOut::AllBut(kept)))
    }
}
