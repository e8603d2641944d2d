//! Keeps the columns of a keyed table's blocks in the cache, joined.
//!
//! A steady flow of updates leaves thousands of blocks in a segment. A query goes through them more than once, and
//! pays far more for each block than for its rows.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use stoa_format::{BlockEntry, BlockLocation, SegmentNumber};
use stoa_io::StorageError;

use crate::cache::Key;
use crate::read::filters::is_among;
use crate::read::snapshot::Snapshot;
use crate::store::Store;

const MAX_BLOCKS: usize = 64;
const MAX_BYTES: u64 = 1 << 20;
/// Fewer are so large that the cache keeps only their keys and versions.
const MIN_BLOCKS: usize = 8;

/// Divides all of a table's blocks in one segment into groups, and says which of those to join. Later blocks change
/// no group but the last, which is never joined. `wants_values` is for a reader of more than keys and versions.
pub(super) fn groups<'a>(
    snapshot: &Snapshot,
    mut blocks: &'a [BlockEntry],
    batch_bytes: u64,
    wants_values: bool,
) -> impl Iterator<Item = (&'a [BlockEntry], bool)> {
    std::iter::from_fn(move || {
        if !snapshot.table.is_keyed() {
            return Some((std::mem::take(&mut blocks), false)).filter(|(all, _)| !all.is_empty());
        }
        let sizes = blocks.iter().take(MAX_BLOCKS).scan(0, |sum, block| {
            *sum += block.location.length;
            Some(*sum)
        });
        let count = sizes.take_while(|sum| *sum <= batch_bytes.min(MAX_BYTES)).count();
        let group = blocks.split_off(..count.max(1))?;
        let all_count = || group.iter().all(|block| !snapshot.may_hide(&block.summary));
        let is_worth_it =
            count >= MIN_BLOCKS || !wants_values && group[0].location.length <= batch_bytes;
        Some((group, is_worth_it && !blocks.is_empty() && all_count()))
    })
}

pub(super) struct Joined {
    pub(super) segment: SegmentNumber,
    pub(super) blocks: Vec<BlockEntry>,
}

impl Joined {
    fn key_of(&self, field: &Field) -> Key {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let first = self.blocks[0].location.position;
        Key::Joined(self.segment, first, self.blocks.len(), HASHER.hash_one(field))
    }

    /// Reads the blocks, and leaves each of these columns in the cache.
    fn load(&self, store: &Store, fields: &[FieldRef]) -> Result<RecordBatch, StorageError> {
        let locations = Vec::from_iter(self.blocks.iter().map(|block| block.location));
        let (blocks, schema) =
            (store.read_blocks(self.segment, &locations)?, Arc::new(Schema::new(fields)));
        // One part alone would not be copied, and would keep its block in memory.
        let parts = blocks.iter().map(|block| block.columns(&schema));
        let parts = parts
            .chain([Ok(RecordBatch::new_empty(schema.clone()))])
            .collect::<Result<Vec<_>, _>>();
        let joined = parts.and_then(|parts| concat_batches(&schema, &parts));
        let joined = joined
            .map_err(|error| StorageError::damaged(&store.segment_path(self.segment), error))?;
        for (at, field) in fields.iter().enumerate() {
            store.cache.insert(
                self.key_of(field),
                Arc::new(joined.project(&[at]).expect("it has the column")),
            );
        }
        Ok(joined)
    }

    pub(super) fn columns(
        &self,
        store: &Store,
        schema: &SchemaRef,
    ) -> Result<RecordBatch, StorageError> {
        // Views would keep their whole blocks in memory.
        let stored = schema.fields().iter().map(|field| match field.data_type() {
            DataType::Utf8View => Arc::new(Field::clone(field).with_data_type(DataType::Utf8)),
            _ => field.clone(),
        });
        let stored = Vec::from_iter(stored);
        let cached = stored.iter().map(|field| {
            Some(store.cache.get::<RecordBatch>(self.key_of(field))?.column(0).clone())
        });
        let columns = match cached.collect::<Option<Vec<_>>>() {
            Some(columns) => columns,
            None => self.load(store, &stored)?.columns().to_vec(),
        };
        let rows = self.blocks.iter().map(|block| block.summary.rows as usize).sum();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        (columns.iter().zip(schema.fields()))
            .map(|(column, field)| cast(column, field.data_type()))
            .collect::<Result<_, _>>()
            .and_then(|columns| {
                RecordBatch::try_new_with_options(schema.clone(), columns, &options)
            })
            .map_err(|error| StorageError::damaged(&store.segment_path(self.segment), error))
    }

    /// Those of its blocks that have any of `keys` in `field`.
    pub(super) fn blocks_with(
        &self,
        store: &Store,
        (field, keys): (&FieldRef, &[Vec<u8>]),
    ) -> Result<Vec<BlockLocation>, StorageError> {
        let column = self.columns(store, &Schema::new([field.clone()]).into())?;
        let mut stored = column.column(0).as_binary::<i32>().iter();
        let has_one = |block: &&BlockEntry| {
            let own = stored.by_ref().take(block.summary.rows as usize).flatten();
            own.filter(|key| is_among(key, keys)).count() > 0
        };
        Ok(self.blocks.iter().filter(has_one).map(|block| block.location).collect())
    }
}
