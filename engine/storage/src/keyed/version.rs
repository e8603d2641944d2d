//! One stored row of a keyed table, without its values, and which of two such rows counts.

use std::sync::Arc;

use arrow::array::{
    Array, AsArray, BooleanArray, Int8Array, Int32Array, Int64Array, ListArray, RecordBatch,
};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Int64Type, Schema, TimestampMillisecondType};
use stoa_catalog::provenance;
use stoa_format::versions::RowKind;
use stoa_format::{Offset, PartitionId};
use stoa_io::StorageError;

use crate::keyed::key_set::{KeyHash, hash_schema};
use crate::keyed::resolution::{SourcePosition, Truncation};
use crate::read::filters::is_among;
use crate::read::snapshot::Snapshot;
use crate::read::stored_scan::StoredScan;
use crate::read::wanted::{RowId, Wanted, row_ids};
use crate::read::zones::Prune;

#[derive(Clone, Copy, Debug)]
pub(super) struct Version {
    pub(super) partition: PartitionId,
    pub(super) row: Offset,
    /// The offset of its event. Rows are not in that order after a backfill.
    pub(super) event: Offset,
    pub(super) position: SourcePosition,
    pub(super) kind: RowKind,
    /// Whether it is in the deletion vector.
    pub(super) is_deleted: bool,
    pub(super) is_incomplete: bool,
    is_carried: bool,
}

impl Version {
    pub(super) fn id(&self) -> RowId {
        (self.partition, self.row)
    }

    /// Of two versions of one key, the later event counts, unless it is an earlier change that Debezium has
    /// sent again. Of two rows of one event, the later counts, since that is the first made complete.
    #[inline]
    pub(super) fn supersedes(&self, other: &Version) -> bool {
        let order = |version: &Version| (version.event, !version.is_carried, version.row);
        let is_later = order(self) > order(other);
        let (later, earlier) = if is_later { (self, other) } else { (other, self) };
        // A snapshot's position is not that of any change to its rows.
        let is_repeat = later.position.precedes(earlier.position)
            && ![later.kind, earlier.kind].contains(&RowKind::Read);
        is_later != is_repeat
    }

    /// `broker_ms` is its event's.
    pub(super) fn is_truncated_by(&self, broker_ms: i64, truncation: &Truncation) -> bool {
        match (self.position, truncation.position) {
            (own, its) if own.precedes(its) => true,
            (own, its) if its.precedes(own) => false,
            _ if self.partition == truncation.partition => self.event < truncation.event,
            (own, its) => (own.committed_us, broker_ms) < (its.committed_us, truncation.broker_ms),
        }
    }
}

/// Hands `visit` the versions in one shard's part of a table, a batch at a time.
pub(super) fn each_batch(
    part: &Arc<Snapshot>,
    (wanted, prune): (Wanted, Option<Arc<dyn Prune>>),
    with_keys: bool,
    mut visit: impl FnMut(&Versions<'_>),
) -> Result<(), StorageError> {
    let table = &part.table;
    let named =
        |name| table.schema().fields().find(name).expect("every keyed table has it").1.clone();
    let mut fields = hash_schema(table).fields().to_vec();
    fields.push(named(provenance::OFFSET));
    fields.extend_from_slice(&table.version_fields()[2..]);
    let is_debezium = table.filling().options.is_debezium();
    fields.extend(is_debezium.then(|| named(provenance::TIMESTAMP)));
    fields.extend(with_keys.then(|| named(provenance::KEY)));
    let scan =
        StoredScan::new(std::slice::from_ref(part), Arc::new(Schema::new(fields)), wanted, prune);
    for batch in scan.batches() {
        let batch = batch?;
        let ids = row_ids(&batch, 0);
        visit(&Versions {
            batch: &batch,
            ids,
            hashes: (batch.column(2).as_primitive(), batch.column(3).as_primitive()),
            events: batch.column(4).as_primitive::<Int64Type>().values(),
            kinds: batch.column(5).as_primitive(),
            changes: is_debezium.then(|| Changes {
                log: batch.column(6).as_primitive(),
                committed_us: batch.column(7).as_primitive(),
                left_out: batch.column(8).as_list(),
                is_carried: batch.column(9).as_boolean(),
                broker_ms: batch.column(10).as_primitive::<TimestampMillisecondType>().values(),
            }),
            is_live: Wanted::live().mask(part, &batch, 0)?,
        });
    }
    Ok(())
}

pub(super) struct Versions<'a> {
    batch: &'a RecordBatch,
    ids: (&'a [i32], &'a [i64]),
    hashes: (&'a Int64Array, &'a Int32Array),
    events: &'a [i64],
    kinds: &'a Int8Array,
    changes: Option<Changes<'a>>,
    is_live: BooleanBuffer,
}

/// The columns that only Debezium's tables have.
struct Changes<'a> {
    log: &'a Int64Array,
    committed_us: &'a Int64Array,
    left_out: &'a ListArray,
    is_carried: &'a BooleanArray,
    broker_ms: &'a [i64],
}

impl Versions<'_> {
    pub(super) fn rows(&self) -> std::ops::Range<usize> {
        0..self.batch.num_rows()
    }

    /// `None` for a row that is no version of any key.
    #[inline]
    pub(super) fn hash(&self, row: usize) -> Option<KeyHash> {
        self.hashes.0.is_valid(row).then(|| (self.hashes.0.value(row), self.hashes.1.value(row)))
    }

    #[inline]
    pub(super) fn kind(&self, row: usize) -> RowKind {
        RowKind::of(self.kinds.is_valid(row).then(|| self.kinds.value(row)))
    }

    #[inline]
    pub(super) fn get(&self, row: usize) -> Version {
        let number = |column: &Int64Array| if column.is_valid(row) { column.value(row) } else { 0 };
        let changes = self.changes.as_ref();
        Version {
            partition: PartitionId(self.ids.0[row]),
            row: Offset(self.ids.1[row]),
            event: Offset(self.events[row]),
            position: changes.map_or_else(SourcePosition::default, |own| SourcePosition {
                committed_us: number(own.committed_us),
                log: number(own.log),
            }),
            kind: self.kind(row),
            is_deleted: !self.is_live.value(row),
            is_incomplete: changes.is_some_and(|own| own.left_out.is_valid(row)),
            is_carried: changes.is_some_and(|own| own.is_carried.is_valid(row)),
        }
    }

    /// When the broker got its event, if that is Debezium's.
    pub(super) fn broker_ms(&self, row: usize) -> i64 {
        self.changes.as_ref().map_or(0, |own| own.broker_ms[row])
    }

    /// The fields that its event left out.
    pub(super) fn left_out(&self, row: usize) -> impl Iterator<Item = &str> {
        self.changes.iter().flat_map(move |own| {
            let (names, ends) =
                (own.left_out.values().as_string::<i32>(), own.left_out.value_offsets());
            (ends[row]..ends[row + 1]).map(|item| names.value(item as usize))
        })
    }

    /// The keys must have been asked for.
    pub(super) fn has_key_among(&self, row: usize, wanted: &[Vec<u8>]) -> bool {
        let keys = self.batch.column(self.batch.num_columns() - 1).as_binary::<i32>();
        keys.is_valid(row) && is_among(keys.value(row), wanted)
    }
}
