//! A shard's part in a `DELETE` or an `UPDATE`, which is a transaction.
//!
//! The statement locks its table on every shard before it reads, and the marker ends the lock. So statements on
//! one table follow one another, and each sees all that the one before has done. Producers never wait for it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoa_catalog::Table;
use stoa_format::{Producer, ProducerId, TableId};
use stoa_storage::{Deleted, Snapshot};

use crate::error::{AppendError, PartitionError};
use crate::partition::Partition;
use crate::shard::Shard;
use crate::state::Change;

/// Why a table's deleted rows may still be on a shard's disk.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Erasure {
    /// Maintenance could not reach them all, because of an open transaction, a backfill or a rebuild.
    pub is_postponed: bool,
    /// A reader still has a file that has been replaced.
    pub is_held: bool,
    /// An export has such a file for this much longer.
    pub exported_for_ms: Option<i64>,
}

impl Shard {
    /// The transaction that has a lock on the table.
    pub(super) fn lock_holder(&self, table: TableId) -> Option<ProducerId> {
        let mut all = self.state.enlisted.iter();
        all.find(|(_, open)| open.deletion.as_ref().is_some_and(|(locked, _)| *locked == table))
            .map(|(id, _)| *id)
    }

    fn check_deletable(&self, producer: Producer, table: TableId) -> Result<(), AppendError> {
        self.check_available()?;
        let table = self.catalog.table(table).ok_or(PartitionError::Unknown)?;
        if self.catalog.view(table.view).is_ok_and(|view| view.is_being_rebuilt(table.id)) {
            return Err(AppendError::BeingRebuilt);
        }
        let is_enlisted =
            self.state.enlisted.get(&producer.id).is_some_and(|open| open.epoch == producer.epoch);
        is_enlisted.then_some(()).ok_or(AppendError::NotInTransaction)
    }

    /// For a transaction that is enlisted. Returns false if another has the lock.
    pub fn lock_table(&mut self, producer: Producer, table: TableId) -> Result<bool, AppendError> {
        self.check_deletable(producer, table)?;
        if self.lock_holder(table).is_none() {
            self.change(Change::Delete {
                producer: producer.id,
                table,
                deleted: Deleted::default(),
            });
        }
        Ok(self.lock_holder(table) == Some(producer.id))
    }

    /// Adds to what the transaction that has the table's lock deletes if it commits.
    pub fn delete_in(
        &mut self,
        producer: Producer,
        table: TableId,
        deleted: Deleted,
    ) -> Result<(), AppendError> {
        self.check_deletable(producer, table)?;
        if self.lock_holder(table) != Some(producer.id) {
            return Err(AppendError::NotInTransaction);
        }
        self.change(Change::Delete { producer: producer.id, table, deleted });
        Ok(())
    }

    /// For after a table has been maintained. `None` if no statement has ever deleted rows of it here.
    pub fn erasure(&self, table: &Table) -> Option<Erasure> {
        let own = self.state.tables.get(&table.id)?;
        own.deletions.as_ref().filter(|all| all.statements > 0)?;
        let is_unsealed =
            self.state.segments.iter().any(|segment| segment.number <= self.commits.urgent_through);
        let is_unresolved =
            |partition: &Partition| partition.bounds().last_stable < partition.high_watermark;
        Some(Erasure {
            is_postponed: is_unsealed
                || table.is_keyed()
                    && (!self.may_resolve(table) || own.partitions.values().any(is_unresolved)),
            exported_for_ms: own.held.rows_until_ms().map(|until_ms| until_ms - self.wall_ms()),
            is_held: self.retirement.paths().next().is_some(),
        })
    }

    /// The same as [`Shard::snapshot`], as if the open transactions of these producers had their markers.
    pub fn snapshot_after(&self, table: &Arc<Table>, committed: &[ProducerId]) -> Snapshot {
        let mut snapshot = self.snapshot(table);
        snapshot.reveal(committed);
        let deletions = committed
            .iter()
            .filter_map(|producer| self.state.enlisted.get(producer)?.deletion.as_ref());
        for (_, deleted) in deletions.filter(|(own, _)| *own == table.id) {
            Arc::make_mut(snapshot.files.deletions.get_or_insert_default()).add(deleted);
        }
        snapshot
    }
}
