//! What a shard does because time has passed.

use super::{AppendError, Shard};
use crate::clock::{DAY_MS, MINUTE_MS, SECOND_MS};
use crate::disk::Space;

/// How often the driver calls [`Shard::tick`].
const TICK_MS: i64 = 50;
/// After this long without a commit, an empty one lets both slots cover everything acknowledged.
const SETTLE_AFTER_MS: i64 = 100;
/// A segment closes this long after it was first written to.
const MAX_SEGMENT_AGE_MS: i64 = 10 * MINUTE_MS;
/// The tail stays in memory this long after a fetch near it.
const TAIL_WANTED_MS: i64 = 30 * SECOND_MS;
const PRODUCER_EXPIRY_MS: i64 = DAY_MS;
/// Past this many pairs of producer and partition, the longest idle expire early.
const MAX_PRODUCER_ENTRIES: usize = 500_000;
const PRODUCER_SWEEP_MS: i64 = 10 * SECOND_MS;

#[derive(Debug, Default)]
pub(super) struct Upkeep {
    committed_ms: i64,
    first_written_ms: Option<i64>,
    fetched_ms: i64,
    swept_ms: i64,
    /// This shard's part of the free space beyond the headroom.
    spare_bytes: u64,
}

impl Upkeep {
    pub(super) fn committed(&mut self, now_ms: i64) {
        self.committed_ms = now_ms;
    }

    pub(super) fn segment_started(&mut self) {
        self.first_written_ms = None;
    }

    /// Refuses rows when only the headroom is left. Changes never come here, so deletes, retention
    /// and offset commits go on.
    pub(super) fn claim_space(&mut self, bytes: usize) -> Result<(), AppendError> {
        // Columns, padding and the space allocated ahead of them take more than the rows did.
        self.spare_bytes =
            self.spare_bytes.checked_sub(2 * bytes as u64).ok_or(AppendError::DiskFull)?;
        Ok(())
    }
}

/// The size at which segments close: smaller than memory allows, on a small disk.
pub(super) fn segment_bytes(memory_bytes: usize, space: Space, shards: u16) -> u64 {
    (memory_bytes as u64).min(space.total_bytes / 24 / u64::from(shards))
}

/// Each shard keeps room for a new segment and for sealing or rewriting one.
pub(crate) fn headroom_bytes(memory_bytes: usize, space: Space, shards: u16) -> u64 {
    4 * segment_bytes(memory_bytes, space, shards) * u64::from(shards)
}

impl Shard {
    pub(crate) const TICK: std::time::Duration = std::time::Duration::from_millis(TICK_MS as u64);

    pub(crate) fn tick(&mut self) {
        let now_ms = self.context.clock.steady_ms();
        self.measure_space();
        self.tick_groups(now_ms);
        if now_ms - self.upkeep.committed_ms >= SETTLE_AFTER_MS && self.is_worth_settling() {
            self.settle();
        }
        if now_ms - self.upkeep.committed_ms >= SECOND_MS {
            self.writer.appender.release_buffers();
        }
        if now_ms - self.upkeep.fetched_ms >= TAIL_WANTED_MS {
            self.writer.tail.set_limit(0);
        }
        if !self.writer.appender.index().tables.is_empty()
            && now_ms - *self.upkeep.first_written_ms.get_or_insert(now_ms) >= MAX_SEGMENT_AGE_MS
        {
            self.close_active_segment();
        }
        if now_ms - self.upkeep.swept_ms >= PRODUCER_SWEEP_MS {
            self.upkeep.swept_ms = now_ms;
            self.expire_producers();
            self.expire_transactional_ids();
        }
    }

    pub(super) fn measure_space(&mut self) {
        let (store, shards) = (&self.context.store, self.catalog.shards);
        if let Ok(space) = store.disk.space(&store.directory) {
            let headroom_bytes = headroom_bytes(self.context.memory.segment, space, shards);
            self.upkeep.spare_bytes =
                space.free_bytes.saturating_sub(headroom_bytes) / u64::from(shards);
            self.writer.is_short_of_space = space.free_bytes < headroom_bytes / 2;
        }
    }

    /// Says that a consumer is reading, so that the newest blocks are worth keeping.
    pub fn expect_fetches(&mut self) {
        self.upkeep.fetched_ms = self.context.clock.steady_ms();
        self.writer.tail.set_limit(self.context.memory.tail);
    }

    fn expire_producers(&mut self) {
        let partitions = self.state.tables.values().flat_map(|table| table.partitions.values());
        let entries = partitions.flat_map(|partition| partition.producers.entries());
        let mut times_ms: Vec<_> = entries.map(|entry| entry.active_ms).collect();
        let mut cutoff_ms = self.wall_ms() - PRODUCER_EXPIRY_MS;
        if let Some(excess) = times_ms.len().checked_sub(MAX_PRODUCER_ENTRIES) {
            cutoff_ms = cutoff_ms.max(*times_ms.select_nth_unstable(excess).1);
        }
        if times_ms.iter().any(|active_ms| *active_ms < cutoff_ms) {
            let enlisted = &self.state.enlisted;
            for partition in
                self.state.tables.values_mut().flat_map(|table| table.partitions.values_mut())
            {
                partition.producers.retain(|entry| {
                    entry.active_ms >= cutoff_ms || enlisted.contains_key(&entry.producer.id)
                });
            }
        }
    }
}
