//! How the server's memory is divided. Everything that grows with load has a share here, and what
//! needs more than its share waits or is refused.

const MIB: usize = 1 << 20;

/// The shares of one shard, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct MemoryPlan {
    /// Accepted rows that are not yet written. Producers wait while it is used up.
    pub(crate) write_buffers: usize,
    /// The newest blocks, kept for consumers at the tail.
    pub tail: usize,
    /// Requests that are being received or handled. It is also the limit for one request.
    pub requests: usize,
    /// Answers that clients have not yet read.
    pub responses: usize,
    /// The fixed cost of open connections.
    pub connections: usize,
    /// The members of groups, with their subscriptions and assignments.
    pub groups: usize,
    /// Decoded blocks, pages and indexes.
    pub cache: usize,
    /// The size at which a segment closes, because the sealer holds one in memory. Compaction,
    /// which never runs beside it, uses the same share for its keys.
    pub segment: usize,
    /// Running queries.
    pub queries: usize,
    /// One batch after decompression. It is held only while the shard validates that batch.
    pub decompressed: usize,
}

impl MemoryPlan {
    pub(crate) const DEFAULT_PER_SHARD: usize = 1024 * MIB;
    pub(crate) const MINIMUM_PER_SHARD: usize = 64 * MIB;

    pub fn new(shard_bytes: usize) -> MemoryPlan {
        let share = |parts: usize, at_most_mib: usize| (shard_bytes / parts).min(at_most_mib * MIB);
        MemoryPlan {
            write_buffers: share(32, 32),
            tail: share(32, 256),
            requests: share(8, 1024),
            responses: share(16, 1024),
            connections: share(8, 4096),
            groups: share(16, 1024),
            cache: shard_bytes / 8,
            segment: share(8, 128),
            queries: shard_bytes / 4,
            decompressed: share(4, 1024),
        }
    }
}

impl Default for MemoryPlan {
    fn default() -> MemoryPlan {
        MemoryPlan::new(Self::DEFAULT_PER_SHARD)
    }
}
