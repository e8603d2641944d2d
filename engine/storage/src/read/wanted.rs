//! Which of a table's committed rows a scan gives, going by their partitions, offsets and hashes.

use std::ops::Range;

use arrow::array::{AsArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Int32Type, Int64Type, SchemaRef};
use stoa_catalog::Table;
use stoa_format::{Extent, Offset, PartitionId, RowSet, Summary, field};
use stoa_io::StorageError;

use crate::keyed::key_set::{KeySet, hash_schema};
use crate::read::snapshot::Snapshot;

/// A row's own partition and offset in its table.
pub(crate) type RowId = (PartitionId, Offset);

pub(crate) enum Wanted {
    /// Those that are neither deleted nor among these.
    Live(RowSet),
    /// The same, without the resolved rows that have one of the keys.
    Latest(RowSet, KeySet),
    /// Deleted or not.
    Stored,
    Only(RowSet),
    /// The tail of a keyed table, deleted or not.
    Unresolved,
    Resolved {
        with_deleted: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Share {
    None,
    Some,
    All,
}

/// The two columns from position `at` on, which have each row's partition and offset.
pub(crate) fn row_ids(batch: &RecordBatch, at: usize) -> (&[i32], &[i64]) {
    (
        batch.column(at).as_primitive::<Int32Type>().values(),
        batch.column(at + 1).as_primitive::<Int64Type>().values(),
    )
}

impl Wanted {
    pub(crate) fn live() -> Wanted {
        Wanted::Live(RowSet::default())
    }

    pub(super) fn is_everything(&self, snapshot: &Snapshot) -> bool {
        match self {
            Wanted::Live(hidden) => hidden.is_empty() && snapshot.files.vector().is_none(),
            other => matches!(other, Wanted::Stored),
        }
    }

    /// False only if it wants none of the summarised rows.
    pub(super) fn may_overlap(&self, snapshot: &Snapshot, summary: &Summary) -> bool {
        let partitions =
            || snapshot.keyed.partitions.range(summary.partitions.0..=summary.partitions.1);
        match self {
            Wanted::Live(_) | Wanted::Latest(..) | Wanted::Stored => true,
            Wanted::Only(rows) => rows.may_overlap(summary),
            Wanted::Unresolved => partitions()
                .any(|(_, own)| own.has_tail() && own.resolution.rows <= summary.offsets.1),
            Wanted::Resolved { .. } => {
                partitions().any(|(_, own)| own.resolution.rows > summary.offsets.0)
            }
        }
    }

    /// The part of `offsets` that it looks at, and the rows there that it leaves out or, for `Only`, takes.
    fn choose(
        &self,
        snapshot: &Snapshot,
        partition: PartitionId,
        mut offsets: Range<Offset>,
    ) -> Result<(Range<Offset>, RowSet), StorageError> {
        match self {
            Wanted::Unresolved => {
                offsets.start = offsets.start.max(snapshot.keyed.resolved(partition))
            }
            Wanted::Resolved { .. } => {
                offsets.end = offsets.end.min(snapshot.keyed.resolved(partition))
            }
            _ => {}
        }
        let mut listed = match self {
            Wanted::Live(_) | Wanted::Latest(..) | Wanted::Resolved { with_deleted: false } => {
                snapshot.files.deleted(partition, offsets.clone())?
            }
            _ => RowSet::default(),
        };
        if let Wanted::Live(rows) | Wanted::Latest(rows, _) | Wanted::Only(rows) = self {
            listed.add(&rows.within(partition, offsets.clone()));
        }
        Ok((offsets, listed))
    }

    pub(super) fn share_of(
        &self,
        snapshot: &Snapshot,
        extent: &Extent,
    ) -> Result<Share, StorageError> {
        let (offsets, listed) =
            self.choose(snapshot, extent.partition, extent.first..extent.end)?;
        Ok(match self {
            Wanted::Only(_) if listed.is_empty() => Share::None,
            Wanted::Only(_) => Share::Some,
            _ if listed.len() as i64 >= offsets.end - offsets.start => Share::None,
            Wanted::Latest(..) => Share::Some,
            _ if listed.is_empty() && offsets == (extent.first..extent.end) => Share::All,
            _ => Share::Some,
        })
    }

    /// The columns that [`Wanted::mask`] needs.
    pub(super) fn columns(&self, table: &Table) -> SchemaRef {
        match self {
            Wanted::Latest(..) => hash_schema(table),
            _ => table.project(&[field::PARTITION, field::OFFSET]),
        }
    }

    /// For each row, whether it is wanted. `batch` has those columns from position `at` on, and each partition's offsets rise.
    pub(crate) fn mask(
        &self,
        snapshot: &Snapshot,
        batch: &RecordBatch,
        at: usize,
    ) -> Result<BooleanBuffer, StorageError> {
        let (partitions, all_offsets) = row_ids(batch, at);
        let mut rest = all_offsets;
        let (mut mask, takes_listed) =
            (BooleanBufferBuilder::new(rest.len()), matches!(self, Wanted::Only(_)));
        for same in partitions.chunk_by(i32::eq) {
            let (stored, base) =
                (rest.split_off(..same.len()).expect("the columns are equally long"), mask.len());
            let all = Offset(stored[0])..Offset(stored[stored.len() - 1]) + 1;
            let (offsets, listed) = self.choose(snapshot, PartitionId(same[0]), all)?;
            let place = |offset: Offset| stored.partition_point(|own| *own < offset.0);
            let (start, end) = (place(offsets.start), place(offsets.end.max(offsets.start)));
            mask.append_n(start, false);
            mask.append_n(end - start, !takes_listed);
            mask.append_n(stored.len() - end, false);

            let mut row = 0;
            listed.iter().for_each(|(_, offset)| {
                // It is just so far on if there is no gap between, and otherwise nearer.
                let furthest =
                    (stored.len() - 1).min(row + (offset.0 - stored[row]).max(0) as usize);
                row = match stored[furthest] <= offset.0 {
                    true => furthest,
                    false => row + stored[row..furthest].partition_point(|own| *own < offset.0),
                };
                if stored[row] == offset.0 {
                    mask.set_bit(base + row, takes_listed);
                }
            });
        }
        if let Wanted::Latest(_, keys) = self {
            let is_resolved = |row: &usize| {
                Offset(all_offsets[*row]) < snapshot.keyed.resolved(PartitionId(partitions[*row]))
            };
            keys.rows_in(batch, at)
                .into_iter()
                .filter(is_resolved)
                .for_each(|row| mask.set_bit(row, false));
        }
        Ok(mask.finish())
    }
}
