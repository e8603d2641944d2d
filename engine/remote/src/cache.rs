//! Reads sealed files in a bucket, through blocks that are kept on the local disk.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use bytes::Bytes;
use quick_cache::{Weighter, sync};
use stoa_io::{Bucket, File, HOUR_MS};

use crate::scratch::{Scratch, ScratchFile};

/// A request takes about as long as this much takes to arrive.
const BLOCK_BYTES: u64 = 4 << 20;
/// What a block counts for at least, which bounds their number.
const MIN_WEIGHT_BYTES: u64 = 64 << 10;
const REMEMBERED_LENGTHS: usize = 50_000;
/// The cache is emptied this often, so that a removed event leaves every disk.
const MAX_AGE_MS: i64 = 6 * HOUR_MS;

type Key = (Arc<str>, u64);
type Block = (Arc<ScratchFile>, u64);

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Block> for ByBytes {
    fn weight(&self, _: &Key, (_, length): &Block) -> u64 {
        MIN_WEIGHT_BYTES.max(*length)
    }
}

pub struct SealedCache {
    bucket: Arc<dyn Bucket>,
    scratch: Arc<Scratch>,
    blocks: sync::Cache<Key, Block, ByBytes>,
    lengths: sync::Cache<Arc<str>, u64>,
    period: AtomicI64,
}

#[derive(Debug)]
struct RemoteFile {
    cache: Arc<SealedCache>,
    object: Arc<str>,
    length: u64,
}

impl SealedCache {
    pub fn new(
        bucket: Arc<dyn Bucket>,
        scratch: Arc<Scratch>,
        capacity_bytes: u64,
    ) -> Arc<SealedCache> {
        let options = quick_cache::OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(1024)
            .weight_capacity(capacity_bytes.max(4 * BLOCK_BYTES))
            .build()
            .expect("the options are in range");
        let blocks =
            sync::Cache::with_options(options, ByBytes, Default::default(), Default::default());
        let lengths = sync::Cache::new(REMEMBERED_LENGTHS);
        Arc::new(SealedCache { bucket, scratch, blocks, lengths, period: AtomicI64::new(0) })
    }

    pub(crate) fn open(self: &Arc<Self>, object: &str) -> io::Result<Arc<dyn File>> {
        let object = Arc::<str>::from(object);
        let length = self.lengths.get_or_insert_with(&object, || self.bucket.length(&object))?;
        Ok(Arc::new(RemoteFile { cache: self.clone(), object, length }))
    }

    pub fn expire(&self, now_ms: i64) {
        if self.period.swap(now_ms / MAX_AGE_MS, Ordering::Relaxed) != now_ms / MAX_AGE_MS {
            self.empty();
        }
    }

    pub fn empty(&self) {
        self.blocks.clear();
        self.lengths.clear();
    }
}

impl RemoteFile {
    fn read_in_block(&self, start: u64, skip: u64, length: usize) -> io::Result<Bytes> {
        let (cache, key, mut fetched) = (&self.cache, (self.object.clone(), start), None);
        let kept = cache.blocks.get_or_insert_with(&key, || {
            let range = start..self.length.min(start + BLOCK_BYTES);
            let bytes = fetched.insert(cache.bucket.get_range(&self.object, range)?);
            let (kept, file) = cache.scratch.create()?;
            file.write(0, bytes).map(|()| (Arc::new(kept), bytes.len() as u64))
        });
        match fetched {
            // A full disk does not stop the read. The copy lets go of the rest of the block.
            Some(bytes) => {
                let wanted = bytes.get(skip as usize..skip as usize + length);
                wanted.map(Bytes::copy_from_slice).ok_or(io::ErrorKind::UnexpectedEof.into())
            }
            None => kept?.0.open().and_then(|file| file.read(skip, length)).map_err(|error| {
                cache.blocks.remove(&key);
                io::Error::other(error)
            }),
        }
    }
}

impl File for RemoteFile {
    fn length(&self) -> io::Result<u64> {
        Ok(self.length)
    }

    fn read(&self, mut position: u64, length: usize) -> io::Result<Bytes> {
        let end = position.checked_add(length as u64).filter(|end| *end <= self.length);
        let (end, mut parts) = (end.ok_or(io::ErrorKind::UnexpectedEof)?, Vec::new());
        while position < end {
            let skip = position % BLOCK_BYTES;
            let count = (end - position).min(BLOCK_BYTES - skip);
            parts.push(self.read_in_block(position - skip, skip, count as usize)?);
            position += count;
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { parts.concat().into() })
    }
}

impl std::fmt::Debug for SealedCache {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "SealedCache({} bytes)", self.blocks.weight())
    }
}
