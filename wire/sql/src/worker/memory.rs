//! Tells DataFusion's operators when to spill.
//!
//! They count only a part of what they use, so they get half of the worker's room. An operator that can
//! do nothing about a refusal gets none: the server stops the worker if it really grows too large.

use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

/// However little the other workers leave.
const MIN_BYTES: usize = 8 << 20;
/// These cannot spill. But a merge reads fewer files at once, and a hash join makes way for one that sorts.
const MERGE: &str = "ExternalSorterMerge";
pub(super) const HASH_JOIN: &str = "HashJoinInput";

#[derive(Debug, Default)]
pub(super) struct QueryMemory {
    limit_bytes: AtomicUsize,
    used_bytes: AtomicUsize,
    /// How many operators can spill. Each is sure of a part of the limit.
    spillers: AtomicUsize,
}

impl QueryMemory {
    pub(super) fn set_room(&self, room_bytes: usize) {
        self.limit_bytes.store((room_bytes / 2).max(MIN_BYTES), Relaxed);
    }
}

impl MemoryPool for QueryMemory {
    fn name(&self) -> &str {
        "queries"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.spillers.fetch_add(is_large_spiller(consumer).into(), Relaxed);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.spillers.fetch_sub(is_large_spiller(consumer).into(), Relaxed);
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.used_bytes.fetch_add(bytes, Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.used_bytes.fetch_sub(bytes, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let (consumer, limit_bytes) = (reservation.consumer(), self.limit_bytes.load(Relaxed));
        let fits = self.reserved() + bytes <= limit_bytes;
        let is_within_part =
            reservation.size() + bytes <= limit_bytes / (2 * self.spillers.load(Relaxed)).max(2);
        let is_granted = match consumer.name() {
            name if name.starts_with(HASH_JOIN) => fits,
            // With nothing to spill, it could only fail.
            name if consumer.can_spill() || name.starts_with(MERGE) => {
                fits || is_within_part || reservation.size() == 0
            }
            _ => true,
        };
        if !is_granted {
            return resources_err!("{} has reached its limit", consumer.name());
        }
        self.grow(reservation, bytes);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.used_bytes.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit_bytes.load(Relaxed))
    }
}

/// An exchange between threads can spill too, but holds little.
fn is_large_spiller(consumer: &MemoryConsumer) -> bool {
    consumer.can_spill() && !consumer.name().starts_with("RepartitionExec")
}

impl fmt::Display for QueryMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
