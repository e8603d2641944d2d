//! Background work on one shard's tables: sealing, retention, compaction, merging and backfills.
//!
//! Invariant: a job reads a snapshot, makes its new files durable, and then hands the shard one
//! edit. Until that edit commits, the new files are orphans that a recovery removes. So a crash
//! at any step leaves the table as it was before the job, or as it is after.

mod backfill;
mod budget;
mod compact;
mod keys;
mod loaded;
mod merge;
mod retention;
mod rewrite;
mod scrub;
mod seal;
mod slab;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use budget::Budget;
pub(crate) use rewrite::{Unreadable, copy_rows};
pub(crate) use scrub::Scrubber;

use serde::{Deserialize, Serialize};

use crate::catalog::{Catalog, Table};
use crate::error::StorageError;
use crate::ids::{Epoch, Offset, PartitionId, SegmentNumber, TableId};
use crate::read::Snapshot;
use crate::shard::{
    Bounds, Compaction, Destination, Edit, EditError, Shard, ShardContext, Unavailable,
};
use crate::source::{FileId, Location};
use crate::store::Store;

/// How maintenance reaches its shard: from another thread in a server, directly in a simulation.
pub(crate) trait ShardAccess {
    fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Shard) -> T + Send + 'static,
    ) -> Result<T, Unavailable>;
    /// Waits until both manifest slots cover what the shard has accepted, and unused files are gone.
    fn settle(&self) -> Result<(), Unavailable>;
}

#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum MaintenanceError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error("{0}")]
    Refused(String),
    #[error("the table changed while maintenance worked on it")]
    Stale,
}

/// Another node gets only the message.
impl From<MaintenanceError> for String {
    fn from(error: MaintenanceError) -> String {
        error.to_string()
    }
}

impl From<String> for MaintenanceError {
    fn from(message: String) -> MaintenanceError {
        MaintenanceError::Refused(message)
    }
}

impl From<EditError> for MaintenanceError {
    fn from(error: EditError) -> MaintenanceError {
        match error {
            EditError::Stale => MaintenanceError::Stale,
            EditError::Append(error) => MaintenanceError::Refused(error.to_string()),
        }
    }
}

type Outcome<T = ()> = Result<T, MaintenanceError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    /// Rewrites a file only when that frees a good part of it.
    Routine,
    /// Leaves no removed row on the disk.
    Thorough,
}

/// A table as a job found it.
#[derive(Debug)]
pub(crate) struct Survey {
    pub(crate) snapshot: Snapshot,
    pub(crate) epoch: Epoch,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) now_ms: i64,
    pub(crate) partitions: BTreeMap<PartitionId, Facts>,
}

#[derive(Clone, Debug)]
pub(crate) struct Facts {
    pub(crate) bounds: Bounds,
    pub(crate) newest_event: Offset,
    /// No row before this is in the active segment.
    pub(crate) active_from: Offset,
    pub(crate) compaction: Compaction,
    pub(crate) backfill: Range<Offset>,
}

pub(crate) struct Maintainer<A> {
    pub(crate) shard: A,
    pub(crate) context: ShardContext,
}

impl<A: ShardAccess> Maintainer<A> {
    fn store(&self) -> &Arc<Store> {
        &self.context.store
    }

    pub(crate) fn survey(&self, table: TableId) -> Outcome<Survey> {
        self.shard.call(move |shard| shard.survey(table))?.ok_or(MaintenanceError::Stale)
    }

    fn new_file_id(&self, table: TableId) -> Outcome<FileId> {
        Ok(self.shard.call(move |shard| shard.new_file_id(table))?)
    }

    pub(crate) fn apply(&self, survey: &Survey, edit: Edit) -> Outcome {
        self.apply_if(survey, edit, |_| true)
    }

    /// For an edit that removes rows because of the settings of `decided`. Once an operator has
    /// been told that those have changed, no more rows may go because of them.
    fn apply_by_policy(&self, survey: &Survey, decided: &Arc<Table>, edit: Edit) -> Outcome {
        let decided = decided.clone();
        self.apply_if(survey, edit, move |shard| {
            shard.catalog.table(decided.id).is_some_and(|now| now.settings == decided.settings)
        })
    }

    fn apply_if(
        &self,
        survey: &Survey,
        edit: Edit,
        is_wanted: impl FnOnce(&Shard) -> bool + Send + 'static,
    ) -> Outcome {
        let added: Vec<_> =
            edit.add.iter().map(|source| self.store().path(source.location)).collect();
        if let Destination::Replicated(cuts) = &self.context.destination {
            added.iter().for_each(|path| {
                cuts.copy_ahead(self.store(), path, self.context.clock.steady_ms())
            });
        }
        let (epoch, edit) = (survey.epoch, Edit { table: survey.snapshot.table.id, ..edit });
        let outcome = self.shard.call(move |shard| match is_wanted(shard) {
            true => shard.edit(epoch, edit),
            false => Err(EditError::Stale),
        })?;
        if outcome.is_err() {
            // A file that stays is an orphan, which the next recovery removes.
            added.iter().for_each(|path| drop(self.store().disk.discard(path)));
        }
        Ok(outcome?)
    }

    /// Each closed segment, oldest first, with each table that still has rows in it.
    pub(crate) fn unsealed(&self) -> Outcome<Vec<(SegmentNumber, TableId)>> {
        let mut all = self.shard.call(|shard| {
            let segments = shard
                .state
                .sources()
                .filter(|(_, source)| matches!(source.location, Location::Segment(_)));
            segments.map(|(table, source)| (source.origin, table)).collect::<Vec<_>>()
        })?;
        all.sort();
        Ok(all)
    }

    /// Everything but sealing and backfilling. A damaged file does not stop the later steps.
    pub(crate) fn tidy(&self, table: TableId, effort: Effort) -> Outcome {
        [
            self.expire(table),
            self.compact(table, effort),
            self.reclaim(table, effort),
            self.merge(table),
        ]
        .into_iter()
        .collect()
    }

    /// Seals all that the table has acknowledged so far, and tidies it thoroughly.
    pub(crate) fn maintain_now(&self, table: TableId) -> Outcome {
        self.shard.call(Shard::close_active_segment)?;
        self.shard.settle()?;
        let unsealed = self.unsealed()?;
        let mut outcome = self.expire(table);
        // Other tables are sealed too, because a segment leaves the disk only when all have left it.
        for (segment, owner) in unsealed {
            let sealed = self.seal(owner, segment).map(drop);
            outcome = outcome.and(if owner == table { sealed } else { Ok(()) });
        }
        outcome = outcome.and(self.tidy(table, Effort::Thorough));
        self.shard.settle()?;
        outcome
    }
}
