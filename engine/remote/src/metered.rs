//! Bounds the memory of all the downloads and uploads of a server together.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use stoa_io::{Bucket, Condition, File, Listed, Pool, TRANSFER_BYTES, Usage, Version};

/// Commits and heartbeats never wait here. A shard bounds the size of its own.
#[derive(Debug)]
pub struct Metered {
    bucket: Arc<dyn Bucket>,
    memory: Arc<Pool>,
    /// The part of that which uploads may have. They are slow, and must not keep reads waiting.
    uploads: Arc<Pool>,
}

impl Metered {
    pub fn around(bucket: &Arc<dyn Bucket>, memory: &Arc<Pool>) -> Arc<dyn Bucket> {
        let uploads = Pool::new(memory.limit_bytes() - TRANSFER_BYTES as usize);
        Arc::new(Metered { bucket: bucket.clone(), memory: memory.clone(), uploads })
    }
}

impl Bucket for Metered {
    fn url(&self) -> &str {
        self.bucket.url()
    }

    fn get(&self, name: &str) -> io::Result<(Bytes, Version)> {
        self.bucket.get(name)
    }

    fn get_range(&self, name: &str, range: Range<u64>) -> io::Result<Bytes> {
        // The pieces as they arrive, and the whole.
        let _permit = self.memory.acquire_blocking(2 * (range.end - range.start) as usize);
        self.bucket.get_range(name, range)
    }

    fn get_all(&self, names: &[String]) -> io::Result<Vec<Bytes>> {
        let _permit = self.memory.acquire_blocking(TRANSFER_BYTES as usize);
        self.bucket.get_all(names)
    }

    fn length(&self, name: &str) -> io::Result<u64> {
        self.bucket.length(name)
    }

    fn put(
        &self,
        name: &str,
        parts: &[Bytes],
        condition: &Condition,
    ) -> io::Result<Option<Version>> {
        self.bucket.put(name, parts, condition)
    }

    fn upload(&self, name: &str, file: &dyn File) -> io::Result<()> {
        let bytes = file.length()?.min(TRANSFER_BYTES) as usize;
        let _permits = [&self.uploads, &self.memory].map(|pool| pool.acquire_blocking(bytes));
        self.bucket.upload(name, file)
    }

    fn list(&self, folder: &str, after: &str) -> io::Result<Vec<Listed>> {
        self.bucket.list(folder, after)
    }

    fn delete(&self, names: &[String]) -> io::Result<()> {
        self.bucket.delete(names)
    }

    fn usage(&self) -> Usage {
        self.bucket.usage()
    }
}
