//! How the server's memory is divided. Everything that grows with load has a share here, and what
//! needs more than its share waits or is refused.
//!
//! Invariant: these add up to `--memory`. In 32nds of it:
//!
//! | Share | 32nds |
//! | --- | --- |
//! | Requests, and connections | 4 each |
//! | Answers, and the members of groups | 2 each |
//! | Write buffers, the tail, commits on their way to a bucket, and transfers | 1 each |
//! | Working memory | 16. Queries have up to 8 of them. The caches have up to 4, while nobody else wants them. |

pub(crate) mod overdraft;
pub(crate) mod pool;
pub(crate) mod spare;

use std::sync::Arc;

use crate::memory::pool::Pool;

pub const MIB: usize = 1 << 20;
/// What the process takes beyond `--memory`: its code, its stacks and the allocator's slack.
pub const OVERHEAD_BYTES: usize = 128 * MIB;
/// Reading more than this at once needs a permit. Less is covered by the reader's own share.
pub const LARGE_BYTES: usize = 4 * MIB;

/// The shares of one shard, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct MemoryPlan {
    /// Accepted rows that are not yet written. Producers wait while it is used up.
    pub write_buffers: usize,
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
    /// The size at which a segment closes, because the sealer holds one in working memory.
    /// Compaction and resolving each take up to as much for their keys, under a permit.
    pub segment: usize,
    /// Running queries.
    pub queries: usize,
    /// One batch after decompression. It is held in working memory.
    pub decompressed: usize,
}

/// What all the shards of a server draw on together.
#[derive(Debug)]
pub struct SharedMemory {
    /// Working memory: for sealing, rewriting, and whatever is too large for a shard's own thread.
    pub work: Arc<Pool>,
    /// For files on their way to a bucket, or from it.
    pub transfers: Arc<Pool>,
    /// The largest event. Expanding, sealing or compacting one takes up to eight times its size.
    pub event_bytes: usize,
    /// The most of a segment that one request copies to a replica.
    pub replica_part_bytes: u64,
}

impl SharedMemory {
    pub fn new(total_bytes: usize, shards: u16) -> Arc<SharedMemory> {
        Arc::new(SharedMemory {
            work: Pool::new(total_bytes / 2),
            // The least is part of the overhead.
            transfers: Pool::new((total_bytes / 32).max(24 * MIB)),
            // An expanded row can hold an event twice, and Arrow's offsets have 31 bits.
            event_bytes: (total_bytes / 16).min(1000 * MIB),
            replica_part_bytes: (total_bytes / usize::from(shards) / 32 / MIB * MIB).min(16 * MIB)
                as u64,
        })
    }

    /// For a tool, which must be able to read whatever any server has stored.
    pub fn unlimited() -> Arc<SharedMemory> {
        SharedMemory::new(1 << 40, 1)
    }
}

impl MemoryPlan {
    pub const DEFAULT_PER_SHARD: usize = 1024 * MIB;
    pub const MINIMUM_PER_SHARD: usize = 64 * MIB;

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
