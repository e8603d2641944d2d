//! Takes deleted rows off the disk, and keeps a table's deletion vectors out of its shard's checkpoints.

use std::collections::BTreeMap;

use stoa_format::{FileId, FileRole, Offset, PartitionId, TableId, VectorWriter};
use stoa_io::At;

use crate::deletions::{DeletionVector, NewVectorFile, VectorEdit};
use crate::edit::Edit;
use crate::maintenance::error::JobResult;
use crate::maintenance::target::{JobSnapshot, ShardAccess};
use crate::maintenance::{Effort, Maintainer};

/// A routine pass rewrites a file once one in this many of its rows is deleted.
const DELETED_SHARE: u64 = 3;

impl<A: ShardAccess> Maintainer<A> {
    /// Rewrites the sealed files in which enough rows are deleted.
    pub(super) fn purge_deleted(&self, table: TableId, effort: Effort) -> JobResult {
        let job = self.job_snapshot(table)?;
        let Some(vector) = job.rows.files.vector() else { return Ok(()) };
        let seen = (
            vector.generation,
            vector.recent.len(),
            job.rows.files.list.statistics().sealed_bytes,
            job.rows.keyed.tail_rows(),
        );
        if effort == Effort::Routine && self.notes.of(&job, |notes| notes.purged == Some(seen)) {
            return Ok(());
        }
        let (mut wasteful, mut outcome) = (Vec::new(), Ok(()));
        for file in job.rows.files.list.iter() {
            let enough = if effort == Effort::Thorough {
                1
            } else {
                file.summary.rows.div_ceil(DELETED_SHARE)
            };
            match job.rows.purgeable_in(file) {
                Ok(rows) => wasteful.extend((rows >= enough).then_some(*file)),
                // A damaged file does not keep the others' rows on the disk.
                Err(error) => outcome = Err(error.into()),
            }
        }
        let is_settled = wasteful.is_empty() && outcome.is_ok();
        self.notes.of(&job, |notes| notes.purged = is_settled.then_some(seen));
        drop(job);
        outcome.and(self.replace_each(table, wasteful))
    }

    /// Moves a vector's recent rows into its file, if they are many. A thorough pass writes any file again, which
    /// leaves out what has been purged, and mends a damaged copy.
    pub fn store_vectors(&self, table: TableId, effort: Effort) -> JobResult {
        let job = self.job_snapshot(table)?;
        let Some(all) = job.rows.files.deletions.clone() else { return Ok(()) };
        let start =
            |partition| job.partitions.get(&partition).map_or(Offset(0), |own| own.bounds.start);
        if let Some(deleted_rows) = self.write_vector(&job, &all.rows, effort, start)? {
            self.apply(&job, Edit { deleted_rows, ..Edit::default() })?;
        }
        if let Some(deleted_events) = self.write_vector(&job, &all.events, effort, |_| Offset(0))? {
            self.apply(&job, Edit { deleted_events, ..Edit::default() })?;
        }
        Ok(())
    }

    /// Rows before their partition's `start` are left out.
    fn write_vector(
        &self,
        job: &JobSnapshot,
        vector: &DeletionVector,
        effort: Effort,
        start: impl Fn(PartitionId) -> Offset,
    ) -> JobResult<Option<VectorEdit>> {
        let is_stale =
            || vector.stored.is_some() || vector.recent.since(&start).len() < vector.recent.len();
        if !(vector.is_large() || effort == Effort::Thorough && is_stale()) {
            return Ok(None);
        }
        let (store, id) = (
            self.store(),
            FileId { role: FileRole::Vector, ..self.new_file_id(job.rows.table.id)? },
        );
        let mut writer = VectorWriter::new(&*store.disk, store.sealed_path(id));
        let mut ends = BTreeMap::new();
        vector.each_part(store, |rows| {
            ends.extend(rows.ends());
            writer.push(rows.since(&start))
        })?;
        let file = writer.finish(id)?;
        store.disk.flush_directory(&store.directory).at(&store.directory)?;
        let stored = NewVectorFile {
            file,
            ends,
            generation: vector.generation,
            recent: vector.recent.clone(),
        };
        Ok(Some(VectorEdit { stored: Some(stored), ..VectorEdit::default() }))
    }
}
