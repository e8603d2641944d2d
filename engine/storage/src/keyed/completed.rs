//! Makes the rows from which Debezium left values out, with their donors' values put in.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, new_null_array};
use arrow::compute::{cast, concat_batches, interleave};
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use stoa_catalog::provenance;
use stoa_format::{
    FieldId, Offset, PartitionId, RowSet, field, position_in, stored_bytes, versions,
};
use stoa_io::StorageError;

use crate::keyed::donors::{Completion, columns_of};
use crate::read::snapshot::Snapshot;
use crate::read::stored_scan::StoredScan;
use crate::read::wanted::{RowId, Wanted, row_ids};

/// In one batch, unless they turn out too large for it.
const MOST_COMPLETIONS: usize = 4096;
const NO_DONOR: &str =
    "Debezium left this value out as unchanged, and the table has no earlier one";

pub(crate) struct CompletedRows {
    parts: Vec<Arc<Snapshot>>,
    schema: SchemaRef,
    completions: Vec<Completion>,
    batch_bytes: usize,
    /// Those that no thread has taken. The last is the next.
    waiting: Mutex<Vec<Range<usize>>>,
}

/// Some stored rows, and the position of each.
struct Read {
    rows: RecordBatch,
    positions: BTreeMap<RowId, usize>,
}

impl CompletedRows {
    /// `completions` are in order.
    pub(crate) fn new(
        parts: &[Arc<Snapshot>],
        schema: SchemaRef,
        completions: Vec<Completion>,
        batch_bytes: usize,
    ) -> Arc<CompletedRows> {
        let of_partitions =
            completions.chunk_by(|one, next| one.row.0 == next.row.0).scan(0, |end, same| {
                *end += same.len();
                Some(*end - same.len()..*end)
            });
        let waiting = Mutex::new(of_partitions.collect());
        Arc::new(CompletedRows { parts: parts.to_vec(), schema, completions, batch_bytes, waiting })
    }

    /// Those that no other thread takes first, each of one partition. The iterator blocks.
    pub(crate) fn batches(
        self: Arc<Self>,
    ) -> impl Iterator<Item = Result<(PartitionId, RecordBatch), StorageError>> {
        std::iter::from_fn(move || self.next_batch().transpose())
    }

    fn next_batch(&self) -> Result<Option<(PartitionId, RecordBatch)>, StorageError> {
        let waiting = || self.waiting.lock().expect("no holder panics");
        loop {
            let Some(range) = waiting().pop() else { return Ok(None) };
            let own = &self.completions[range.clone()];
            let limit_bytes =
                if own[0].row == own[own.len() - 1].row { usize::MAX } else { self.batch_bytes };
            if (own.len() <= MOST_COMPLETIONS || limit_bytes == usize::MAX)
                && let Some(rows) = self.complete(own, limit_bytes)?
            {
                return Ok(Some((own[0].row.0, rows)));
            }
            let middle = own[own.len() / 2].row;
            let half = own.partition_point(|one| one.row < middle || one.row == own[0].row);
            waiting().extend([range.start + half..range.end, range.start..range.start + half]);
        }
    }

    /// `None` if they take more than `limit_bytes`. The columns have the types that the table stores.
    fn read(
        &self,
        fields: &[&FieldRef],
        rows: RowSet,
        limit_bytes: usize,
    ) -> Result<Option<Read>, StorageError> {
        let stored = self.parts[0].table.schema();
        let ids = fields
            .iter()
            .filter_map(|field| FieldId::of(field))
            .chain([field::PARTITION, field::OFFSET]);
        let schema = Arc::new(Schema::new(Vec::from_iter(
            ids.map(|id| stored.fields()[position_in(stored, id)].clone()),
        )));
        let (mut batches, mut size_bytes) = (Vec::new(), 0);
        for batch in
            StoredScan::new(&self.parts, schema.clone(), Wanted::Only(rows), None).batches()
        {
            size_bytes += stored_bytes(batches.push_mut(batch?));
            if size_bytes > limit_bytes {
                return Ok(None);
            }
        }
        let rows = concat_batches(&schema, &batches).map_err(|error| self.failure(error))?;
        let (partitions, offsets) = row_ids(&rows, fields.len());
        let ids = partitions
            .iter()
            .zip(offsets)
            .map(|(partition, offset)| (PartitionId(*partition), Offset(*offset)));
        Ok(Some(Read { positions: ids.zip(0..).collect(), rows }))
    }

    fn failure(&self, error: ArrowError) -> StorageError {
        StorageError::unusable(&self.parts[0].files.store.directory, error.to_string())
    }

    fn complete(
        &self,
        completions: &[Completion],
        limit_bytes: usize,
    ) -> Result<Option<RecordBatch>, StorageError> {
        let all = Vec::from_iter(self.schema.fields());
        let Some(own) =
            self.read(&all, completions.iter().map(|one| one.row).collect(), limit_bytes)?
        else {
            return Ok(None);
        };
        let mut columns = own.rows.columns()[..all.len()].to_vec();
        let mut by_field = BTreeMap::<&str, Vec<&Completion>>::new();
        completions.iter().for_each(|one| by_field.entry(&one.field).or_default().push(one));
        for (field, completions) in by_field {
            let filled = columns_of(&self.parts[0].table, &self.schema, field);
            let wanted =
                completions.iter().filter_map(|one| one.donor).filter(|_| !filled.is_empty());
            let Some(donors) = self.read(
                &Vec::from_iter(filled.iter().map(|at| all[*at])),
                wanted.collect(),
                limit_bytes,
            )?
            else {
                return Ok(None);
            };
            let mut sources = Vec::from_iter((0..own.rows.num_rows()).map(|row| (0, row)));
            for one in completions {
                let donor = one.donor.and_then(|donor| donors.positions.get(&donor));
                if let Some((row, donor)) = own.positions.get(&one.row).zip(donor) {
                    sources[*row] = (1, *donor);
                }
            }
            for (at, values) in filled.into_iter().zip(donors.rows.columns()) {
                columns[at] = interleave(&[&*columns[at], &**values], &sources)
                    .map_err(|error| self.failure(error))?;
            }
        }
        let finished = columns.iter().zip(all).map(|(column, field)| match FieldId::of(field) {
            Some(versions::LEFT_OUT | versions::IS_CARRIED) => {
                Ok(new_null_array(field.data_type(), column.len()))
            }
            _ if field.name() == provenance::ERROR => {
                cast(&with_errors(column, &own, completions), field.data_type())
            }
            _ => cast(column, field.data_type()),
        });
        let rows = finished
            .collect::<Result<_, _>>()
            .and_then(|columns| RecordBatch::try_new(self.schema.clone(), columns));
        rows.map(Some).map_err(|error| self.failure(error))
    }
}

/// `_error`, with a word on each value that has no donor.
fn with_errors(errors: &ArrayRef, own: &Read, completions: &[Completion]) -> StringArray {
    let mut errors =
        Vec::from_iter(errors.as_string::<i32>().iter().map(|error| error.map(str::to_owned)));
    for lacking in completions.iter().filter(|one| one.donor.is_none()) {
        if let Some(error) = own.positions.get(&lacking.row).map(|row| &mut errors[*row]) {
            let before = error.take().map(|before| before + "; ").unwrap_or_default();
            *error = Some(format!("{before}{}: {NO_DONOR}", lacking.field));
        }
    }
    errors.into()
}
