//! Background work on one shard's tables: sealing, retention, compaction, merging, backfills, rebuilds, and
//! resolving and purging rows.
//!
//! Invariant: a job reads a snapshot, makes its new files durable, and then hands the shard one
//! edit. Until that edit commits, the new files are orphans that a recovery removes. So a crash
//! at any step leaves the table as it was before the job, or as it is after.

mod backfill;
pub(crate) mod budget;
mod carry;
mod compact;
mod convert;
pub(crate) mod error;
mod keys;
mod left_out;
mod loaded;
mod merge;
mod notes;
pub(crate) mod older;
mod pages;
mod resolve;
mod retention;
pub(crate) mod rewrite;
pub(crate) mod scrub;
mod seal;
mod slab;
pub(crate) mod target;
pub(crate) mod urgency;
mod vectors;

use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use stoa_catalog::Table;
use stoa_format::{Epoch, FileId, FileLocation, Offset, SegmentNumber, TableId};
use stoa_io::{SECOND_MS, StorageError};

use crate::context::ShardContext;
use crate::edit::Edit;
use crate::keyed::donors::changes_span_partitions;
use crate::maintenance::error::{JobResult, MaintenanceError};
use crate::maintenance::notes::Notes;
use crate::maintenance::target::{JobSnapshot, PartitionStatistics, ShardAccess, WholeEngine};
use crate::read::snapshot::Snapshot;
use crate::store::Store;

/// How often an edit that purges rows looks whether an export still needs them.
const SPARING_PAUSE: Duration = Duration::from_millis(5);
/// Then it goes ahead, and the export starts again. One attempt of an export takes less.
const MOST_SPARING_MS: i64 = 35 * SECOND_MS;
/// For one table in one pass.
const CONVERTING_MS: i64 = 50 * SECOND_MS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Rewrites a file only when that frees a good part of it.
    Routine,
    /// Leaves no removed row on the disk.
    Thorough,
}

pub struct Maintainer<A> {
    pub shard: A,
    pub context: ShardContext,
    /// The most sealed files in a stored page of a list.
    pub page_files: usize,
    /// `None` where there is no other shard, or none that runs.
    pub other_shards: Option<Box<dyn WholeEngine + Send + Sync>>,
    notes: Notes,
    /// Two jobs that resolved one table at once would both complete its rows.
    resolving: Mutex<()>,
}

impl<A: ShardAccess> Maintainer<A> {
    pub fn new(shard: A, context: ShardContext) -> Maintainer<A> {
        Maintainer {
            shard,
            context,
            page_files: 1024,
            other_shards: None,
            notes: Notes::default(),
            resolving: Mutex::default(),
        }
    }

    fn store(&self) -> &Arc<Store> {
        &self.context.store
    }

    pub fn job_snapshot(&self, table: TableId) -> JobResult<JobSnapshot> {
        self.shard.call(move |shard| shard.job_snapshot(table))?.ok_or(MaintenanceError::Stale)
    }

    fn unpinned_snapshot(&self, table: TableId) -> JobResult<JobSnapshot> {
        self.job_snapshot(table).map(JobSnapshot::unpinned)
    }

    /// The job's own part of its table. If its changes span partitions, the other shards' follow.
    fn related_parts(&self, job: &JobSnapshot) -> JobResult<Vec<Arc<Snapshot>>> {
        let (table, mut parts) = (&job.rows.table, vec![Arc::new(job.rows.clone())]);
        if let Some(engine) = &self.other_shards
            && changes_span_partitions(table)
            && job.catalog.shards > 1
        {
            let all = engine.snapshots(table)?.into_iter();
            parts.extend(all.filter(|part| part.files.store.shard != self.store().shard));
        }
        Ok(parts)
    }

    /// Turns the failure to find a file of `table` into [`MaintenanceError::Stale`], if an edit has removed it.
    fn unless_removed<T>(&self, table: TableId, outcome: JobResult<T>) -> JobResult<T> {
        if let Err(MaintenanceError::Storage(StorageError::Io { path, cause })) = &outcome
            && cause.kind() == ErrorKind::NotFound
        {
            let files = self.job_snapshot(table)?.rows.files;
            let segments = files.segments.iter().map(FileLocation::Segment);
            let vectors =
                files.deletions.iter().flat_map(|all| all.files()).map(FileLocation::Sealed);
            let mut live =
                segments.chain(vectors).chain(files.list.iter().map(|file| file.location));
            if !live.any(|location| self.store().path(location) == *path) {
                return Err(MaintenanceError::Stale);
            }
        }
        outcome
    }

    fn new_file_id(&self, table: TableId) -> JobResult<FileId> {
        Ok(self.shard.call(move |shard| shard.new_file_id(table))?)
    }

    pub fn apply(&self, job: &JobSnapshot, edit: Edit) -> JobResult {
        self.apply_if(job, edit, None)
    }

    /// For an edit that removes rows because of the settings of `decided`. Once an operator has
    /// been told that those have changed, no more rows may go because of them.
    fn apply_by_policy(&self, job: &JobSnapshot, decided: &Arc<Table>, edit: Edit) -> JobResult {
        self.apply_if(job, edit, Some(decided.clone()))
    }

    fn apply_if(&self, job: &JobSnapshot, edit: Edit, decided: Option<Arc<Table>>) -> JobResult {
        let added: Vec<_> =
            edit.new_files().map(|file| self.store().sealed_path(file.id)).collect();
        if let Some(follower) = &self.context.follower {
            added.iter().for_each(|path| {
                follower.file_written(self.store(), path, self.context.clock.steady_ms())
            });
        }
        let edit = Edit { table: job.rows.table.id, ..edit };
        let outcome = self.edit_unless_spared(job.epoch, edit, decided)?;
        if outcome.is_err() {
            // A file that stays is an orphan, which the next recovery removes.
            added.iter().for_each(|path| drop(self.store().disk.discard(path)));
        }
        outcome
    }

    /// An edit that purges rows waits, for a limited time, while an export spares them.
    /// After the outer error, nobody knows whether the edit was made.
    fn edit_unless_spared(
        &self,
        epoch: Epoch,
        mut edit: Edit,
        mut decided: Option<Arc<Table>>,
    ) -> JobResult<JobResult> {
        let until_ms = self.context.clock.steady_ms() + MOST_SPARING_MS;
        loop {
            let may_wait =
                !edit.deleted_rows.purged.is_empty() && self.context.clock.steady_ms() < until_ms;
            let attempt =
                self.shard.call(move |shard| match may_wait && shard.spares_rows(edit.table) {
                    true => ControlFlow::Continue((edit, decided)),
                    false => ControlFlow::Break(shard.edit(epoch, edit, decided.as_deref())),
                });
            match attempt? {
                ControlFlow::Break(outcome) => return Ok(outcome),
                ControlFlow::Continue(returned) => (edit, decided) = returned,
            }
            std::thread::sleep(SPARING_PAUSE);
        }
    }

    /// The origin and the table of each data file that is not sealed, oldest first.
    pub fn unsealed(&self) -> JobResult<Vec<(SegmentNumber, TableId)>> {
        let backlog = self.shard.call(|shard| shard.backlog())?;
        let mut all: Vec<_> = backlog.files.iter().map(|file| (file.origin, file.table)).collect();
        all.sort();
        Ok(all)
    }

    /// The quick part of retention: moves the partitions' starts, and drops the files behind them.
    pub fn expire(&self, table: TableId) -> JobResult {
        [self.move_starts(table), self.reclaim(table, None)].into_iter().collect()
    }

    /// Everything but sealing, backfilling, resolving and the scrub. A damaged file does not stop the later steps.
    pub fn tidy(&self, table: TableId, effort: Effort) -> JobResult {
        let steps: [&dyn Fn() -> JobResult; 8] = [
            &|| self.expire(table),
            &|| self.compact(table, effort),
            &|| self.reclaim(table, Some(effort)),
            &|| self.purge_deleted(table, effort),
            &|| self.merge(table),
            &|| self.convert(table, CONVERTING_MS),
            &|| self.store_vectors(table, effort),
            &|| self.store_pages(table),
        ];
        let outcome = steps.map(|step| self.unless_removed(table, step())).into_iter().collect();
        // Any rewrite since the last such pass may have purged rows.
        if effort == Effort::Thorough && self.job_snapshot(table)?.rows.files.deletions.is_some() {
            self.store().cache.empty();
        }
        outcome
    }

    /// Closes the active segment, and waits until it can be sealed. Returns the newest that has rows.
    pub fn close_segment(&self) -> JobResult<SegmentNumber> {
        let newest = self.shard.call(|shard| {
            shard.close_active_segment();
            shard.backlog().urgent_through
        })?;
        self.shard.settle()?;
        Ok(newest)
    }

    /// For a table that has been sealed: returns once no row that it has lost is on the disk.
    pub fn purge(&self, table: TableId) -> JobResult {
        let outcome = self.tidy(table, Effort::Thorough).and(self.convert(table, i64::MAX));
        let job = self.unpinned_snapshot(table)?;
        let has_lost_rows =
            |own: &PartitionStatistics| own.bounds.start.max(own.compaction.clean) > Offset(0);
        let has_lost_rows =
            job.rows.files.deletions.is_some() || job.partitions.values().any(has_lost_rows);
        if has_lost_rows {
            self.shard.call(|shard| shard.empty_window())?;
        }
        self.shard.settle()?;
        if job.rows.files.deletions.is_some() {
            self.store().empty_caches();
        }
        outcome
    }
}
