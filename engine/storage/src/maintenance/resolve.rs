//! Merges a keyed table's tail for good, so that queries need not.
//!
//! Invariant: a row is made complete, durably, before its donors are deleted. Until then it is one more version
//! of its event, and the one that counts.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::Schema;
use stoa_format::{RowSet, TableId};
use stoa_io::SECOND_MS;

use crate::deletions::VectorEdit;
use crate::edit::Edit;
use crate::keyed::completed::CompletedRows;
use crate::keyed::merge::{Merge, Merged, Purpose};
use crate::maintenance::backfill::STEP_BYTES;
use crate::maintenance::error::JobResult;
use crate::maintenance::target::{CompletionStep, JobSnapshot, ShardAccess};
use crate::maintenance::{Effort, Maintainer};
use crate::read::snapshot::Snapshot;
use crate::table_rows::TableRows;

/// How long a changed key waits for the rows of its old key, which are in another partition.
const DONOR_PATIENCE_MS: i64 = 60 * SECOND_MS;
/// What a row of the tail may take in a merge, and what reading and completing rows takes besides.
const ROW_BYTES: usize = 400;
const READING_BYTES: usize = 8 * STEP_BYTES;

impl<A: ShardAccess> Maintainer<A> {
    /// It does nothing while older events may still be added, or while a rebuild needs the table as it is.
    pub fn resolve(&self, table: TableId, effort: Effort) -> JobResult {
        if !self.job_snapshot(table)?.rows.table.is_keyed() {
            return Ok(());
        }
        let _alone = self.resolving.lock().expect("no holder panics");
        while self.job_snapshot(table)?.may_resolve && self.merge_tail(table, effort)? {}
        Ok(())
    }

    /// Returns whether it must be called again.
    fn merge_tail(&self, table: TableId, effort: Effort) -> JobResult<bool> {
        // A snapshot lacks the rows of a backfill or of an earlier try until they are durable.
        self.shard.settle()?;
        let job = self.job_snapshot(table)?;
        let (whole, tail_rows) = (self.related_parts(&job)?, job.rows.keyed.tail_rows());
        let memory_bytes =
            self.context.memory.segment.min(ROW_BYTES.saturating_mul(tail_rows as usize));
        let permit = self.store().memory.work.acquire_blocking(memory_bytes + READING_BYTES);
        let schema = job.rows.table.schema();
        let merge = Merge {
            merged: &whole[..1],
            whole: &whole,
            schema,
            prune: None,
            memory_bytes,
            purpose: Purpose::Resolving,
        };
        let mut merged = merge.run()?;
        let is_early = |awaited_ms| (0..DONOR_PATIENCE_MS).contains(&(job.now_ms - awaited_ms));
        if effort == Effort::Routine && merged.awaited_ms.is_some_and(is_early) {
            return Ok(false);
        }
        self.complete(&job, &whole, &mut merged)?;
        drop(permit);
        if merged.is_partial {
            return Ok(true);
        }
        edit_of(&job, merged).map_or(Ok(()), |edit| self.apply(&job, edit)).map(|()| false)
    }

    /// Appends a complete copy of each row that lacks values, and counts the row as superseded.
    fn complete(
        &self,
        job: &JobSnapshot,
        whole: &[Arc<Snapshot>],
        merged: &mut Merged,
    ) -> JobResult {
        let (table, completions) = (&job.rows.table, std::mem::take(&mut merged.completions));
        if completions.is_empty() {
            return Ok(());
        }
        merged.superseded.add(&completions.iter().map(|completion| completion.row).collect());
        let schema = Schema::new(
            [&table.schema().fields()[..table.visible_columns()], table.version_fields()].concat(),
        );
        for batch in CompletedRows::new(whole, schema.into(), completions, STEP_BYTES).batches() {
            let ((partition, rows), mut blocks) = (batch?, Vec::new());
            TableRows::split(&rows, usize::MAX, &mut blocks).expect("no row is too large for that");
            let statements = job.rows.files.deletions.as_ref().map_or(0, |own| own.statements);
            let step =
                CompletionStep { at: table.at(partition), epoch: job.epoch, statements, blocks };
            if self.shard.call(move |shard| shard.complete_rows(step))?? {
                self.shard.settle()?;
            }
        }
        Ok(self.shard.settle()?)
    }
}

/// `None` if it would change nothing.
fn edit_of(
    job: &JobSnapshot,
    Merged { mut superseded, mut endings, resolutions, .. }: Merged,
) -> Option<Edit> {
    // An open transaction has rows that nobody can see yet, so what follows it stays in the tail.
    let mut resolved = BTreeMap::new();
    for (partition, mut resolution) in resolutions {
        let stable = job.partitions.get(&partition).map(|own| own.bounds.last_stable);
        resolution.rows = resolution.rows.max(stable.unwrap_or_default());
        resolved.insert(partition, resolution);
    }
    let staying: RowSet =
        endings.since(|partition| resolved.get(&partition).map(|own| own.rows).unwrap_or_default());
    endings.remove(&staying);
    superseded.add(&endings);
    superseded.compress();
    let before = &job.rows.keyed.partitions;
    resolved
        .retain(|partition, new| before.get(partition).is_none_or(|own| own.resolution != *new));
    (!superseded.is_empty() || !resolved.is_empty() || job.is_being_rebuilt()).then(|| Edit {
        deleted_rows: VectorEdit { added: superseded, ..VectorEdit::default() },
        resolved: Some(resolved),
        ..Edit::default()
    })
}
