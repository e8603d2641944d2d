//! The keys of a tail, for going through many resolved rows to find the few that have one.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Int32Type, Int64Type, SchemaRef};
use foldhash::HashSet;
use stoa_catalog::Table;
use stoa_format::{field, versions};

/// It stands for a partition and a key.
pub(crate) type KeyHash = (i64, i32);

/// Where each row is, and its hash.
pub(crate) fn hash_schema(table: &Table) -> SchemaRef {
    table.project(&[field::PARTITION, field::OFFSET, versions::HASH, versions::HASH_REST])
}

/// The most that a key takes in one.
pub(super) const KEY_BYTES: usize = 64;

/// The bits that a key sets in its word of the filter. Looking them up is quicker than shifting.
static PATTERNS: [u64; 1024] = {
    let (mut all, mut at) = ([0; 1024], 0);
    while at < all.len() {
        all[at] = 1 << (at % 32) | 1 << (32 + at / 32) | 1 << (at * 37 % 61);
        at += 1;
    }
    all
};

pub(crate) struct KeySet {
    keys: HashSet<KeyHash>,
    /// Rules most other keys out, and is small enough for a core's own cache.
    filter: Vec<u64>,
}

#[inline]
fn place_in(filter: &[u64], hash: i64) -> (usize, u64) {
    ((hash >> 10) as usize & (filter.len() - 1), PATTERNS[hash as usize % PATTERNS.len()])
}

impl KeySet {
    pub(crate) fn new(keys: impl IntoIterator<Item = KeyHash>) -> KeySet {
        let keys = HashSet::from_iter(keys);
        let mut filter = vec![0; (keys.len() / 3).next_power_of_two().max(512)];
        for (hash, _) in &keys {
            let (word, bits) = place_in(&filter, *hash);
            filter[word] |= bits;
        }
        KeySet { keys, filter }
    }

    /// The rows that have one of them. From position `at` on, `batch` has the columns of [`hash_schema`].
    pub(crate) fn rows_in(&self, batch: &RecordBatch, at: usize) -> Vec<usize> {
        let hashes = batch.column(at + 2).as_primitive::<Int64Type>();
        let (values, rests) =
            (&hashes.values()[..], batch.column(at + 3).as_primitive::<Int32Type>());
        // With no branch, the reads overlap.
        let candidates = BooleanBuffer::collect_bool(values.len(), |row| {
            let (word, bits) = place_in(&self.filter, values[row]);
            self.filter[word] & bits == bits
        });
        let has_one = |row: &usize| {
            hashes.is_valid(*row) && self.keys.contains(&(values[*row], rests.value(*row)))
        };
        candidates.set_indices().filter(has_one).collect()
    }
}
