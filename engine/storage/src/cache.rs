//! What readers of one shard have decoded, shared among them and bounded in bytes.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use arrow::array::RecordBatch;
use foldhash::fast::RandomState;
use quick_cache::{OptionsBuilder, Weighter, sync};
use stoa_format::{
    FetchedSlab, FileId, Footer, IndexDirectory, PageIndex, RowSet, RowsBlock, SegmentIndex,
    SegmentNumber, VectorDirectory,
};
use stoa_io::{SECTOR_BYTES, Shrinkable, StorageError};

/// What a key names never changes, so nothing is ever invalidated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Rows(SegmentNumber, u64),
    /// With the length: a recovery closes a segment before its last commit, while readers of the
    /// failed shard may still know it whole.
    Index(SegmentNumber, u64),
    /// Of a segment, by its position.
    IndexDirectory(SegmentNumber, u64),
    TableIndex(SegmentNumber, u64),
    /// One run of the block at that position.
    Run(SegmentNumber, u64, u32),
    /// One column, by a hash of its field, of so many of a table's blocks from that position on.
    Joined(SegmentNumber, u64, usize, u64),
    PageIndex(FileId),
    VectorDirectory(FileId),
    VectorPart(FileId, usize),
    Footer(FileId),
    /// Where a sealed file stands in its list.
    Origin(FileId),
    Slab(FileId, usize),
    /// With the broker's times, or with the producer's.
    FetchedSlab(FileId, u32, bool),
}

pub trait Cached: Any + Send + Sync {
    fn weight_bytes(&self) -> usize;
}

impl Cached for RowsBlock {
    fn weight_bytes(&self) -> usize {
        self.size_bytes() + 2 * SECTOR_BYTES
    }
}

impl Cached for SegmentIndex {
    fn weight_bytes(&self) -> usize {
        self.size_bytes()
    }
}

impl Cached for IndexDirectory {
    fn weight_bytes(&self) -> usize {
        self.size_bytes()
    }
}

impl Cached for Option<PageIndex> {
    fn weight_bytes(&self) -> usize {
        self.as_ref().map_or(0, PageIndex::size_bytes)
    }
}

impl Cached for VectorDirectory {
    fn weight_bytes(&self) -> usize {
        self.size_bytes()
    }
}

impl Cached for RowSet {
    fn weight_bytes(&self) -> usize {
        self.size_bytes()
    }
}

impl Cached for SegmentNumber {
    fn weight_bytes(&self) -> usize {
        size_of::<Self>()
    }
}

impl Cached for Footer {
    fn weight_bytes(&self) -> usize {
        self.size_bytes()
    }
}

impl Cached for FetchedSlab {
    fn weight_bytes(&self) -> usize {
        self.size_bytes()
    }
}

impl Cached for RecordBatch {
    fn weight_bytes(&self) -> usize {
        self.get_array_memory_size()
    }
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Arc<dyn Cached>> for ByBytes {
    fn weight(&self, _: &Key, value: &Arc<dyn Cached>) -> u64 {
        value.weight_bytes() as u64 + 1024
    }
}

pub struct Cache {
    entries: sync::Cache<Key, Value, ByBytes, RandomState>,
    capacity_bytes: usize,
    /// How often it has been emptied.
    emptied: AtomicU64,
}

type Value = Arc<dyn Cached>;

/// A place in the cache that readers wait for. If it is dropped, one of them loads the value.
pub(crate) struct Reservation<'a>(
    sync::PlaceholderGuard<
        'a,
        Key,
        Value,
        ByBytes,
        RandomState,
        sync::DefaultLifecycle<Key, Value>,
    >,
);

impl Reservation<'_> {
    pub(crate) fn fill(self, value: Option<impl Cached>) {
        // It fails only if the place has been taken away meanwhile.
        let _ = value.map(|value| self.0.insert(Arc::new(value)));
    }
}

impl Cache {
    pub(crate) fn new(capacity_bytes: usize) -> Cache {
        // Readers of a log come back to a page soon or never, so new entries get half the room.
        let options = OptionsBuilder::new()
            .shards(1)
            .hot_allocation(0.5)
            .estimated_items_capacity(1024)
            .weight_capacity(capacity_bytes as u64)
            .build();
        let options = options.expect("the options are in range");
        let entries =
            sync::Cache::with_options(options, ByBytes, Default::default(), Default::default());
        Cache { entries, capacity_bytes, emptied: AtomicU64::default() }
    }

    pub fn insert(&self, key: Key, value: Arc<impl Cached>) {
        self.entries.insert(key, value);
    }

    pub(crate) fn empty(&self) {
        self.emptied.fetch_add(1, Relaxed);
        self.entries.clear();
    }

    pub(crate) fn emptied(&self) -> u64 {
        self.emptied.load(Relaxed)
    }

    /// Empties it if another cache of the same files has been emptied since.
    pub(crate) fn follow(&self, emptied: u64) {
        if self.emptied.swap(emptied, Relaxed) != emptied {
            self.entries.clear();
        }
    }

    pub(crate) fn capacity_bytes(&self) -> usize {
        self.capacity_bytes
    }

    /// What it may hold now, which is less than its capacity while jobs have the working memory.
    pub(crate) fn limit_bytes(&self) -> usize {
        self.entries.capacity() as usize
    }

    /// `None` if it has the key, or another thread is loading it. Whoever holds a reservation must
    /// not wait for a block, a run or a slab.
    pub(crate) fn reserve(&self, key: Key) -> Option<Reservation<'_>> {
        if self.has(key) {
            return None;
        }
        match self.entries.get_value_or_guard(&key, Some(Duration::ZERO)) {
            sync::GuardResult::Guard(guard) => Some(Reservation(guard)),
            sync::GuardResult::Value(_) | sync::GuardResult::Timeout => None,
        }
    }

    pub(crate) fn has(&self, key: Key) -> bool {
        self.entries.contains_key(&key)
    }

    pub(crate) fn get<T: Cached>(&self, key: Key) -> Option<Arc<T>> {
        (self.entries.get(&key)? as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// Readers that miss the same key together wait for one load.
    pub(crate) fn get_or_load<T: Cached>(
        &self,
        key: Key,
        load: impl FnOnce() -> Result<T, StorageError>,
    ) -> Result<Arc<T>, StorageError> {
        let value = self
            .entries
            .get_or_insert_with(&key, || load().map(|value| Arc::new(value) as Arc<dyn Cached>))?;
        Ok((value as Arc<dyn Any + Send + Sync>).downcast().expect("a kind of key names one type"))
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Cache({} bytes)", self.entries.weight())
    }
}

impl Shrinkable for Cache {
    fn keep_within(&self, bytes: usize) {
        // With no capacity at all, it would forget how its room is divided.
        let bytes = bytes.max(64 << 10).min(self.capacity_bytes) as u64;
        if bytes != self.entries.capacity() {
            self.entries.set_capacity(bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Int8Array;

    use super::*;
    use stoa_io::{MIB, Pool};

    #[test]
    fn a_cache_gives_way_to_work_and_grows_again_afterwards() {
        let (pool, cache) = (Pool::new(32 * MIB), Arc::new(Cache::new(8 * MIB)));
        pool.lend_to(&cache);
        let is_cached = || {
            let mut was_there = true;
            let load = || {
                was_there = false;
                let column = Arc::new(Int8Array::from(vec![0; MIB])) as _;
                Ok(RecordBatch::try_from_iter([("a", column)]).unwrap())
            };
            cache.get_or_load(Key::Rows(SegmentNumber(1), 0), load).unwrap();
            was_there
        };
        assert_eq!([is_cached(), is_cached()], [false, true]);
        let all = pool.acquire_blocking(usize::MAX);
        assert_eq!([is_cached(), is_cached()], [false, false]);
        drop(all);
        assert_eq!([is_cached(), is_cached()], [false, true]);
    }
}
