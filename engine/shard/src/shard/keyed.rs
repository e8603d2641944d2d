//! When a keyed table's tail is to be resolved, and the rows that resolving it adds.

use stoa_catalog::Table;
use stoa_format::TableId;
use stoa_storage::{CompletionStep, Effort, JobResult, MaintenanceError};

use crate::shard::Shard;

/// With this many of its files waiting for the sealer, a tail is much quicker to read once they are sealed.
const SEALED_FIRST: usize = 4;

impl Shard {
    /// A tombstone must stay for as long as a backfill may bring an older version of its key.
    pub(super) fn may_resolve(&self, table: &Table) -> bool {
        let is_backfilled = || {
            let topic = self
                .catalog
                .view(table.view)
                .ok()
                .and_then(|view| view.topic_expanded_into(table.id));
            topic.is_some_and(|topic| {
                self.offsets_left(topic.id, |partition| &partition.backfill) > 0
            })
        };
        let is_frozen = || self.state.tables.get(&table.id).is_some_and(|own| own.is_frozen);
        table.is_keyed() && !table.is_draft() && !is_frozen() && !is_backfilled()
    }

    /// Those with a tail to resolve, or with a deletion vector to store. In a `pass` also all of Debezium's, which a
    /// truncate on another shard may have emptied. Only a thorough one takes the disk from a shard that is overloaded.
    pub fn tables_to_resolve(&self, pass: Option<Effort>) -> Vec<TableId> {
        let is_urgent = pass == Some(Effort::Thorough);
        if self.is_saturated() && !is_urgent {
            return Vec::new();
        }
        let due = self.state.tables.iter().filter(|(id, own)| {
            let is_behind = |table: &Table| {
                let has_tail = own
                    .partitions
                    .values()
                    .any(|own| own.resolution().rows < own.bounds().last_stable);
                (has_tail || pass.is_some() && table.filling().options.is_debezium())
                    && (is_urgent || own.files.statistics().unsealed_files < SEALED_FIRST)
                    && self.may_resolve(table)
            };
            own.deletions.as_ref().is_some_and(|all| all.is_large())
                || self
                    .catalog
                    .table(**id)
                    .is_some_and(|table| table.is_keyed() && is_behind(table))
        });
        due.map(|(id, _)| *id).collect()
    }

    pub(super) fn take_completion(
        &mut self,
        CompletionStep { at, epoch, statements, blocks }: CompletionStep,
    ) -> JobResult<bool> {
        let deletions = self.state.tables.get(&at.table).and_then(|own| own.deletions.as_ref());
        if epoch != self.epoch()
            || self.catalog.table(at.table).is_none()
            || self.lock_holder(at.table).is_some()
            || deletions.map_or(0, |all| all.statements) != statements
        {
            return Err(MaintenanceError::Stale);
        }
        self.make_room_for(&blocks)
            .map_err(|error| MaintenanceError::Refused(error.to_string()))?;
        blocks.into_iter().for_each(|rows| self.write_rows(at, rows, None));
        Ok(self.is_congested())
    }
}
