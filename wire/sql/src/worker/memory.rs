//! Tells DataFusion's operators when to spill.
//!
//! They count only a part of what they use, and a table that grows or spills has two copies for a
//! moment. So they get a third of the worker's room. An operator that can do nothing about a refusal gets
//! none: the server stops the worker if it really grows too large.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

/// However little the other workers leave.
const MIN_BYTES: usize = 6 << 20;
/// For the worker itself, and the batches on their way.
pub(super) const OVERHEAD_BYTES: usize = 24 << 20;
/// It cannot spill, but it can read fewer files at once.
const MERGE: &str = "ExternalSorterMerge";
/// These cannot spill, and a frugal plan does without them.
const AVOIDABLE: [&str; 3] = ["HashJoinInput", "AggregateStream", "TopK"];

#[derive(Debug, Default)]
pub(super) struct QueryMemory {
    limit_bytes: AtomicUsize,
    used_bytes: AtomicUsize,
    /// How many operators can spill. Each is sure of a part of the limit.
    spillers: AtomicUsize,
    can_start_again: AtomicBool,
}

impl QueryMemory {
    pub(super) fn set_room(&self, room_bytes: usize) {
        self.limit_bytes
            .store((room_bytes.saturating_sub(OVERHEAD_BYTES) / 3).max(MIN_BYTES), Relaxed);
    }

    /// Whether a refusal would only make the query start again, with a frugal plan.
    pub(super) fn set_can_start_again(&self, can: bool) {
        self.can_start_again.store(can, Relaxed);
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
        let (all_bytes, own_bytes) = (self.reserved() + bytes, reservation.size() + bytes);
        let (fits, part_bytes) =
            (all_bytes <= limit_bytes, limit_bytes / self.spillers.load(Relaxed).max(1));
        let is_granted = match consumer.name() {
            name if AVOIDABLE.iter().any(|kind| name.starts_with(kind)) => {
                fits || own_bytes <= limit_bytes / 8 || !self.can_start_again.load(Relaxed)
            }
            // It is what frees its sort's memory, so it must work while that is still held.
            name if name.starts_with(MERGE) => {
                own_bytes <= part_bytes || all_bytes <= limit_bytes * 5 / 2
            }
            // With nothing to spill, it could only fail.
            _ if consumer.can_spill() => {
                fits || own_bytes <= part_bytes / 2 || reservation.size() == 0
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
