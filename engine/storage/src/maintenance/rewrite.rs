//! Replaces neighbouring sealed files with one that holds the rows worth keeping.

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use stoa_format::{
    DataFile, PartitionId, RowSet, SealedExtent, SealedWriter, TableId, field, position_in,
};
use stoa_io::StorageError;

use crate::deletions::VectorEdit;
use crate::edit::Edit;
use crate::keyed::donors::{awaited_donors, changes_span_partitions};
use crate::maintenance::Maintainer;
use crate::maintenance::budget::{Budget, MAX_HELD_SLABS};
use crate::maintenance::error::JobResult;
use crate::maintenance::slab::LastSlab;
use crate::maintenance::target::{JobSnapshot, ShardAccess};
use crate::read::files::RowRange;
use crate::read::snapshot::Snapshot;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Fail,
    /// For a repair, which accepts the loss.
    Omit,
}

impl<A: ShardAccess> Maintainer<A> {
    /// Only deleted rows, and those before their partition's start, are left out.
    pub fn replace(
        &self,
        job: &JobSnapshot,
        data_files: &[DataFile],
        unreadable: Unreadable,
    ) -> JobResult {
        let budget = Budget::for_rewriting(&job.rows, data_files)?;
        let permit = self.store().memory.work.acquire_blocking(budget.total_bytes);
        let edit = self.rewrite(job, data_files, budget, unreadable, |_, _| true)?;
        // Applying it may wait for a bucket.
        drop(permit);
        self.apply(job, edit)
    }

    /// Replaces the files one by one. One that fails does not keep the others as they are.
    pub(super) fn replace_each(
        &self,
        table: TableId,
        files: impl IntoIterator<Item = DataFile>,
    ) -> JobResult {
        let mut outcome = Ok(());
        for file in files {
            let replaced = self.replace(&self.unpinned_snapshot(table)?, &[file], Unreadable::Fail);
            outcome = outcome.and(self.unless_expired(table, file, replaced));
        }
        outcome
    }

    /// The job's snapshot, in which only those rows are deleted that no changed key still needs.
    fn sparing_donors(&self, job: &JobSnapshot, unreadable: Unreadable) -> JobResult<Snapshot> {
        let mut rows = job.rows.clone();
        if !changes_span_partitions(&rows.table) {
            return Ok(rows);
        } else if unreadable == Unreadable::Omit {
            // The search would fail on the damage, so every row stays.
            rows.files.deletions = None;
            return Ok(rows);
        }
        // The job's own pins nothing, and may be old by now.
        let whole = self.related_parts(&self.job_snapshot(rows.table.id)?)?;
        rows.files.deletions = whole[0].files.deletions.clone();
        Ok(rows.sparing(&awaited_donors(&whole)?))
    }

    /// The caller has a permit for `budget`. `keep` gets a row's place in its slab.
    pub(super) fn rewrite(
        &self,
        job: &JobSnapshot,
        data_files: &[DataFile],
        budget: Budget,
        unreadable: Unreadable,
        keep: impl Fn(&SealedExtent, usize) -> bool,
    ) -> JobResult<Edit> {
        let table = &job.rows.table;
        let mut writer = self.store().sealed_writer(
            &job.catalog,
            table,
            self.new_file_id(table.id)?,
            budget.largest_bytes,
        );
        let rows = self.sparing_donors(job, unreadable)?;
        let purged = copy_rows(&rows, data_files, &mut writer, unreadable, |_| true, keep)?;
        let add = writer.finish(data_files[0].origin)?.into_iter().collect();
        let deleted_rows = VectorEdit { purged, ..VectorEdit::default() };
        Ok(Edit { remove: data_files.to_vec(), add, deleted_rows, ..Edit::default() })
    }
}

/// Pushes the live rows of sealed `data_files`, of the partitions that are `wanted`. Returns the
/// deleted rows that it has left out.
pub fn copy_rows(
    snapshot: &Snapshot,
    data_files: &[DataFile],
    writer: &mut SealedWriter,
    unreadable: Unreadable,
    wanted: impl Fn(PartitionId) -> bool,
    keep: impl Fn(&SealedExtent, usize) -> bool,
) -> Result<RowSet, StorageError> {
    let table = &snapshot.table;
    let contents = data_files.iter().map(|data_file| snapshot.files.contents(data_file));
    let contents = contents.collect::<Result<Vec<_>, _>>()?;
    let of_file = contents
        .iter()
        .enumerate()
        .flat_map(|(file, contents)| contents.row_ranges().map(move |range| (file, range)));
    let mut row_ranges: Vec<_> =
        of_file.filter(|(_, range)| wanted(range.extent().partition)).collect();
    row_ranges.sort_by_key(|(_, range)| range.extent().partition);

    let (mut slabs, mut loaded) =
        (vec![LastSlab::new(table.schema().clone()); data_files.len()], 0);
    // Before the long work, during which the vector's file may be replaced.
    let purgeable = row_ranges.iter().map(|(_, range)| snapshot.purgeable(&range.extent()));
    let (purgeable, mut purged) = (purgeable.collect::<Result<Vec<_>, _>>()?, RowSet::default());
    for ((file, range), deleted) in row_ranges.into_iter().zip(purgeable) {
        purged.add(&deleted);
        let RowRange::Sealed(footer, sealed) = range else {
            unreachable!("only sealed files are rewritten")
        };
        let start = snapshot.start(sealed.extent.partition);
        if sealed.extent.end <= start
            || deleted.len() as i64 == sealed.extent.end - sealed.extent.first
        {
            continue;
        }
        if !slabs[file].holds(sealed.slab) {
            loaded += 1;
            if loaded % MAX_HELD_SLABS == 0 {
                writer.write_slab()?;
            }
        }
        let batch = match slabs[file].read(footer, sealed.slab) {
            Err(error) if unreadable == Unreadable::Omit && error.is_loss() => continue,
            batch => batch?,
        };
        let offsets =
            batch.column(position_in(table.schema(), field::OFFSET)).as_primitive::<Int64Type>();
        let mut deleted = deleted.iter().map(|(_, offset)| offset.0).peekable();
        let live = sealed.rows().skip(range.rows_before(start, table)?).filter(|row| {
            while deleted.next_if(|offset| *offset < offsets.value(*row)).is_some() {}
            deleted.peek() != Some(&offsets.value(*row))
        });
        writer.push(
            batch,
            (&sealed.extent, sealed.codec),
            live.filter(|row| keep(sealed, *row)),
        )?;
    }
    purged.compress();
    Ok(purged)
}
