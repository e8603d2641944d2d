//! A bloom filter of the keys in each row group of a topic or a keyed table, in Parquet's own form. It lets a query for a
//! key pass over nearly all row groups, after reading 32 bytes of each.

use std::hash::Hasher;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Field;
use parquet::bloom_filter::Sbbf;
use parquet::schema::types::SchemaDescriptor;
use stoa_io::{Access, StorageError};
use twox_hash::XxHash64;

use crate::sealed::footer::Footer;

/// The share of the row groups without a key that are read for it all the same.
const FALSE_POSITIVES: f64 = 0.002;
const BITS_FOR_A_KEY: usize = 16;
/// A key's bits are all in one block.
const BLOCK_BYTES: u64 = 32;

fn hash(key: &[u8]) -> u64 {
    let mut hasher = XxHash64::with_seed(0);
    hasher.write(key);
    hasher.finish()
}

/// The hashes of the keys in the open row group.
#[derive(Default)]
pub(super) struct KeyHashes(Vec<u64>);

impl KeyHashes {
    pub(super) fn add(&mut self, keys: &ArrayRef) {
        if keys.null_count() < keys.len() {
            self.0.extend(keys.as_binary::<i32>().iter().flatten().map(hash));
        }
    }

    /// `None` if no event has a key.
    pub(super) fn finish(&mut self) -> Option<Sbbf> {
        if self.0.is_empty() {
            return None;
        }
        let mut filter = Sbbf::new_with_num_of_bytes(self.0.len() * BITS_FOR_A_KEY / 8);
        self.0.drain(..).for_each(|hash| filter.insert_hash(hash));
        filter.fold_to_target_fpp(FALSE_POSITIVES);
        Some(filter)
    }
}

/// The first of the leaves of the column at that position.
pub(super) fn leaf_of(schema: &SchemaDescriptor, column: usize) -> Option<usize> {
    (0..schema.num_columns()).find(|leaf| schema.get_column_root_idx(*leaf) == column)
}

impl Footer {
    /// False only if no row of the row group has any of `keys` in `field`.
    pub fn may_have_keys(
        &self,
        group: usize,
        field: &Field,
        keys: &[Vec<u8>],
    ) -> Result<bool, StorageError> {
        let leaf =
            self.position_of(field).and_then(|at| leaf_of(self.parquet.parquet_schema(), at));
        let chunk =
            leaf.and_then(|leaf| self.parquet.metadata().row_group(group).columns().get(leaf));
        let place =
            chunk.and_then(|chunk| chunk.bloom_filter_offset().zip(chunk.bloom_filter_length()));
        let Some((start, length)) =
            place.filter(|(start, length)| *start > 0 && *length > BLOCK_BYTES as i32)
        else {
            return Ok(true);
        };
        // A short header comes first, and the size of the rest is a power of two.
        let bits_bytes = 1_u64 << length.ilog2();
        let (first, checked) =
            (start as u64 + length as u64 - bits_bytes, self.open(Access::Cached)?);
        for key in keys {
            let number = ((hash(key) >> 32) * (bits_bytes / BLOCK_BYTES)) >> 32;
            if Sbbf::new(&checked.read(first + number * BLOCK_BYTES, BLOCK_BYTES as usize)?)
                .check(&key[..])
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
