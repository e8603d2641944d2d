//! Reads some columns of a whole table, on any number of threads: the rows that count, and no others.

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use stoa_io::StorageError;

use crate::keyed::completed::CompletedRows;
use crate::keyed::key_set::KeySet;
use crate::keyed::merge::{Merge, Merged, Purpose};
use crate::read::snapshot::Snapshot;
use crate::read::stored_scan::{BATCH_BYTES, StoredScan};
use crate::read::wanted::Wanted;
use crate::read::zones::Prune;

/// The keys of a keyed table's tail take as much memory as this many batches.
const MERGE_BATCHES: usize = 32;

type Sources = (Arc<StoredScan>, Arc<CompletedRows>);

/// Only committed rows are read. One thread alone gets each partition in order, unless the table is Debezium's.
pub struct Scan {
    snapshots: Vec<Arc<Snapshot>>,
    schema: SchemaRef,
    prune: Option<Arc<dyn Prune>>,
    batch_bytes: u64,
    /// The first thread to read makes them.
    sources: OnceLock<Result<Sources, StorageError>>,
}

impl Scan {
    /// `schema` is any selection of the table's stored fields. A string may be asked for as views.
    pub fn new(
        snapshots: &[Arc<Snapshot>],
        schema: SchemaRef,
        prune: Option<Arc<dyn Prune>>,
    ) -> Scan {
        Scan::in_batches_of(BATCH_BYTES, snapshots, schema, prune)
    }

    /// The same for a reader with little memory. A batch still has at least one block or row.
    pub fn in_batches_of(
        batch_bytes: u64,
        snapshots: &[Arc<Snapshot>],
        schema: SchemaRef,
        prune: Option<Arc<dyn Prune>>,
    ) -> Scan {
        let batch_bytes = batch_bytes.min(BATCH_BYTES);
        Scan { snapshots: snapshots.to_vec(), schema, prune, batch_bytes, sources: OnceLock::new() }
    }

    fn open(&self) -> Result<Sources, StorageError> {
        let Scan { snapshots, schema, prune, batch_bytes, .. } = self;
        let Merged { mut superseded, newer_keys, endings, completions, .. } =
            match snapshots.first() {
                Some(first) if first.table.is_keyed() => Merge {
                    merged: snapshots,
                    whole: snapshots,
                    schema,
                    prune: prune.clone(),
                    memory_bytes: MERGE_BATCHES * *batch_bytes as usize,
                    purpose: Purpose::Query,
                }
                .run()?,
                _ => Merged::default(),
            };
        superseded.add(&endings);
        superseded.add(&completions.iter().map(|completion| completion.row).collect());
        let wanted = match newer_keys.is_empty() {
            true => (schema.clone(), Wanted::Live(superseded)),
            false => (schema.clone(), Wanted::Latest(superseded, KeySet::new(newer_keys))),
        };
        Ok((
            StoredScan::in_batches_of(*batch_bytes, snapshots, wanted, prune.clone()),
            CompletedRows::new(snapshots, schema.clone(), completions, *batch_bytes as usize),
        ))
    }

    /// The batches of the pieces that no other thread takes first. The iterator blocks.
    pub fn batches(self: Arc<Self>) -> impl Iterator<Item = Result<RecordBatch, StorageError>> {
        std::iter::once(self).flat_map(|scan| {
            let sources = scan.sources.get_or_init(|| scan.open()).clone();
            let failure = sources.as_ref().err().cloned().map(Err);
            let batches = sources.into_iter().flat_map(|(stored, completed)| {
                stored.batches().chain(completed.batches().map(|rows| Ok(rows?.1)))
            });
            batches.chain(failure)
        })
    }
}
