//! How a shard uses its part of the working memory that no permit covers.

use std::sync::Arc;

use stoa_io::{Shrinkable, SpareBuffers};

use crate::cache::Cache;
use crate::store::written::WrittenChunks;

/// The cache comes first, because consumers depend on it. The others only save work.
#[derive(Debug)]
pub(super) struct LentMemory {
    pub(super) cache: Arc<Cache>,
    pub(super) written: Arc<WrittenChunks>,
}

impl Shrinkable for LentMemory {
    fn keep_within(&self, bytes: usize) {
        let rest_bytes = bytes.saturating_sub(self.cache.capacity_bytes());
        self.cache.keep_within(bytes);
        self.written.keep_within(rest_bytes - rest_bytes / 3);
        // All shards share them, and they stay within what any one leaves.
        SpareBuffers::keep_within(rest_bytes / 3);
    }
}
