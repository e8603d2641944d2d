//! The last step of a rebuild: copies the old table's rows whose events the new table has not got.
//!
//! Those have expired, or were compacted away, or never were events of this topic. A row's *origin* is its
//! event's partition, offset and time. The old rows are gone through in *rounds*:
//!
//! 1. The origins of the next old rows are noted, as many as fit into a few megabytes.
//! 2. Those that the new table has, on any shard, are struck out.
//! 3. The rows whose origins are left are cast and committed, with a cursor, as a backfill's are.
//!
//! Invariant: a commit never ends between two rows of one origin. After a crash the first of them would
//! strike out the second.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{
    Int8Type, Int32Type, Int64Type, Schema, SchemaRef, TimestampMillisecondType,
};
use foldhash::HashMap;
use stoa_catalog::{Catalog, Table, provenance};
use stoa_decode::Carrier;
use stoa_format::versions::{KIND, LEFT_OUT, RowKind};
use stoa_format::{FieldId, Offset, PartitionId, RowSet, TableId, field, position_in};
use stoa_io::StorageError;

use crate::maintenance::Maintainer;
use crate::maintenance::backfill::STEP_BYTES;
use crate::maintenance::error::{JobResult, MaintenanceError};
use crate::maintenance::target::{BackfillStep, ShardAccess, WholeEngine};
use crate::read::filters::Between;
use crate::read::snapshot::Snapshot;
use crate::read::stored_scan::StoredScan;
use crate::read::wanted::Wanted;
use crate::table_rows::TableRows;

/// In one round.
const MAX_GROUPS: usize = 200_000;

/// Those of [`origin_schema`].
const ORIGIN_COLUMNS: usize = 5;

/// A partition, an offset and a time. `None` for a row that was inserted.
type Origin = Option<(i32, i64, i64)>;

/// A set of origins. Neighbouring events of one time are a *group*, with one bit for each.
#[derive(Default)]
struct Origins(HashMap<(i32, i64, i64), u64>);

fn group_of((partition, offset, time_ms): (i32, i64, i64)) -> ((i32, i64, i64), u64) {
    ((partition, offset >> 6, time_ms), 1 << (offset & 63))
}

impl Origins {
    /// Whether a row of this origin is to be carried over.
    fn wants(&self, origin: Origin) -> bool {
        origin
            .map(group_of)
            .is_none_or(|(group, bit)| self.0.get(&group).is_some_and(|bits| bits & bit != 0))
    }

    /// Removes those that a table has rows of.
    fn strike_out(&mut self, table: &Table, parts: &[Arc<Snapshot>]) -> Result<(), StorageError> {
        let (schema, times) =
            (origin_schema(table), || self.0.keys().map(|(.., time_ms)| *time_ms));
        let Some((earliest, latest)) = times().min().zip(times().max()) else { return Ok(()) };
        let filter = Between::new(schema.fields()[2].clone(), earliest..=latest);
        // A row from which Debezium left values out needs the old one, and a tombstone may not be of its event.
        let doubts = table
            .version_fields()
            .iter()
            .filter(|field| matches!(FieldId::of(field), Some(KIND | LEFT_OUT)));
        let schema = Schema::new(Vec::from_iter(schema.fields().iter().chain(doubts).cloned()));
        for batch in
            StoredScan::new(parts, schema.into(), Wanted::live(), Some(Arc::new(filter))).batches()
        {
            let batch = batch?;
            let is_whole = |row| {
                batch.columns()[ORIGIN_COLUMNS..].iter().all(|column| {
                    match column.as_primitive_opt::<Int8Type>() {
                        Some(kinds) => {
                            kinds.is_null(row)
                                || RowKind::of(Some(kinds.value(row))) != RowKind::Tombstone
                        }
                        None => column.is_null(row),
                    }
                })
            };
            let origins = origins_in(&batch)
                .enumerate()
                .filter_map(|(row, origin)| origin.filter(|_| is_whole(row)));
            for (group, bit) in origins.map(group_of) {
                self.0.entry(group).and_modify(|bits| *bits &= !bit);
            }
        }
        self.0.retain(|_, bits| *bits != 0);
        Ok(())
    }
}

/// The three columns of an origin, and then the two that say where the row itself is.
fn origin_schema(table: &Table) -> SchemaRef {
    let named = [provenance::PARTITION, provenance::OFFSET, provenance::TIMESTAMP];
    let named = named.map(|name| table.schema().index_of(name).expect("every expansion has it"));
    let positions = named
        .into_iter()
        .chain([field::PARTITION, field::OFFSET].map(|id| position_in(table.schema(), id)));
    Arc::new(Schema::new(Vec::from_iter(positions.map(|at| table.schema().fields()[at].clone()))))
}

fn origins_in(batch: &RecordBatch) -> impl Iterator<Item = Origin> {
    let partitions = batch[provenance::PARTITION].as_primitive::<Int32Type>();
    let offsets = batch[provenance::OFFSET].as_primitive::<Int64Type>();
    let times = batch[provenance::TIMESTAMP].as_primitive::<TimestampMillisecondType>();
    partitions
        .iter()
        .zip(offsets)
        .zip(times)
        .map(|((partition, offset), time_ms)| Some((partition?, offset?, time_ms?)))
}

/// Where each row is in its own table.
fn row_numbers(batch: &RecordBatch) -> &[i64] {
    batch
        .column(position_in(batch.schema_ref(), field::OFFSET))
        .as_primitive::<Int64Type>()
        .values()
}

/// The rows of one partition of an ordinary table that lie in `range`, in order.
fn rows_in(
    snapshot: &Arc<Snapshot>,
    schema: SchemaRef,
    partition: PartitionId,
    range: Range<Offset>,
) -> impl Iterator<Item = Result<RecordBatch, StorageError>> + use<> {
    let (numbers, range) =
        (schema.fields()[position_in(&schema, field::OFFSET)].clone(), range.start.0..range.end.0);
    let (partitions, filter) = (
        position_in(&schema, field::PARTITION),
        Between::new(numbers, range.start..=range.end - 1),
    );
    StoredScan::new(std::slice::from_ref(snapshot), schema, Wanted::live(), Some(Arc::new(filter)))
        .batches()
        .map(move |batch| {
            let batch = batch?;
            let places = batch
                .column(partitions)
                .as_primitive::<Int32Type>()
                .values()
                .iter()
                .zip(row_numbers(&batch));
            Ok(only(
                &batch,
                places.map(|(own, number)| *own == partition.0 && range.contains(number)),
            ))
        })
}

fn only(batch: &RecordBatch, is_wanted: impl Iterator<Item = bool>) -> RecordBatch {
    filter_record_batch(batch, &BooleanArray::from(Vec::from_iter(is_wanted)))
        .expect("there is one for each row")
}

impl<A: ShardAccess> Maintainer<A> {
    /// One round. Returns whether there was anything to do.
    pub(super) fn carry(
        &self,
        topic: TableId,
        catalog: &Catalog,
        engine: &dyn WholeEngine,
    ) -> JobResult<bool> {
        let topic = catalog.table(topic).ok_or(MaintenanceError::Stale)?;
        let [(old_rule, old), (rule, target)] = Vec::from_iter(catalog.expansions_of(topic))[..]
        else {
            return Err(MaintenanceError::Stale);
        };
        let job = self.job_snapshot(old.id)?;
        let mut waiting = job
            .partitions
            .iter()
            .map(|(at, own)| (*at, own.rebuild.start..own.rebuild.end.min(own.bounds.last_stable)));
        let Some((partition, mut range)) = waiting.find(|(_, range)| !range.is_empty()) else {
            return Ok(false);
        };
        let snapshot = Arc::new(job.rows);

        let (mut origins, mut has_inserted) = (Origins::default(), false);
        'noting: for batch in rows_in(&snapshot, origin_schema(old), partition, range.clone()) {
            let batch = batch?;
            has_inserted |= batch.columns().iter().any(|column| column.null_count() > 0);
            for (origin, number) in origins_in(&batch).zip(row_numbers(&batch)) {
                let Some((group, bit)) = origin.map(group_of) else { continue };
                if origins.0.len() == MAX_GROUPS && !origins.0.contains_key(&group) {
                    range.end = Offset(*number);
                    break 'noting;
                }
                *origins.0.entry(group).or_default() |= bit;
            }
        }
        origins.strike_out(target, &engine.snapshots(target)?)?;

        let (mut cursor, mut blocks, mut last) = (range.start, Vec::new(), None);
        let mut commit = |blocks: &mut Vec<TableRows>, end: Offset| {
            let (offsets, blocks) =
                (std::mem::replace(&mut cursor, end)..end, std::mem::take(blocks));
            self.commit_step(BackfillStep {
                topic: topic.clone(),
                target: target.clone(),
                from: old.at(partition),
                offsets,
                blocks,
                deleted_events: RowSet::default(),
            })
        };
        let mut carrier = Carrier::new((old_rule, old), (rule, target));
        let mut cast = |rows: RecordBatch, blocks: &mut Vec<TableRows>| {
            let rows =
                carrier.carry(&only(&rows, origins_in(&rows).map(|origin| origins.wants(origin))));
            TableRows::split(&rows, usize::MAX, blocks).expect("no row is too large for that");
        };
        if !has_inserted && origins.0.is_empty() {
            return commit(&mut blocks, range.end).map(|()| true);
        }
        for batch in rows_in(&snapshot, old.schema().clone(), partition, range.clone()) {
            let batch = batch?;
            let same =
                origins_in(&batch).take_while(|origin| origin.is_some() && *origin == last).count();
            cast(batch.slice(0, same), &mut blocks);
            if same < batch.num_rows()
                && blocks.iter().map(TableRows::size_bytes).sum::<usize>() >= STEP_BYTES
            {
                commit(&mut blocks, Offset(row_numbers(&batch)[same]))?;
            }
            cast(batch.slice(same, batch.num_rows() - same), &mut blocks);
            last = origins_in(&batch).last().unwrap_or(last);
        }
        commit(&mut blocks, range.end).map(|()| true)
    }
}
