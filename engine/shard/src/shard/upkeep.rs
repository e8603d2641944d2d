//! What a shard does because time has passed.

use std::sync::atomic::Ordering::Relaxed;

use stoa_io::{MINUTE_MS, SECOND_MS, Space};
use stoa_storage::{JobTarget, Room};

use crate::shard::Shard;
use crate::space::{SpareSpace, headroom_bytes, short_bytes};
use crate::transactions::coordinator::TransactionCoordinator;

/// How often the driver calls [`Shard::tick`].
const TICK_MS: i64 = 50;
/// After this long without a commit, an empty one lets both slots cover everything acknowledged.
const SETTLE_AFTER_MS: i64 = 100;
/// A segment closes this long after it was first written to.
const MAX_SEGMENT_AGE_MS: i64 = 10 * MINUTE_MS;
/// The tail stays in memory this long after a fetch near it.
const TAIL_WANTED_MS: i64 = 30 * SECOND_MS;
/// A shard counts as saturated for this long after a large commit.
const SATURATED_MS: i64 = 250;
const PRODUCER_SWEEP_MS: i64 = 10 * SECOND_MS;

impl Shard {
    pub const TICK: std::time::Duration = std::time::Duration::from_millis(TICK_MS as u64);

    pub fn tick(&mut self) {
        let now_ms = self.context.clock.steady_ms();
        self.end_overdue_cut(now_ms);
        self.with_groups(|groups, shard| groups.expire_members(shard));
        self.with_groups(|groups, shard| groups.sweep(shard));
        if now_ms - self.timers.committed_ms >= SETTLE_AFTER_MS && self.is_worth_settling() {
            self.settle();
        }
        if now_ms - self.timers.committed_ms >= SECOND_MS {
            self.writer.appender.release_buffers();
            self.writer.forget_written(|_| true);
        }
        if now_ms - self.timers.fetched_ms >= TAIL_WANTED_MS {
            self.writer.tail.set_limit(0);
        }
        if !self.writer.appender.index().tables.is_empty()
            && now_ms - *self.timers.first_written_ms.get_or_insert(now_ms) >= MAX_SEGMENT_AGE_MS
        {
            self.close_active_segment();
        }
        if now_ms - self.timers.holds_checked_ms >= SECOND_MS {
            self.timers.holds_checked_ms = now_ms;
            self.end_holds();
        }
        if now_ms - self.timers.swept_ms >= PRODUCER_SWEEP_MS {
            self.timers.swept_ms = now_ms;
            self.state.expire_producers(self.wall_ms());
            self.with_transactions(TransactionCoordinator::expire_ids);
        }
    }

    /// Tells the shard how much room its disk has. It takes no rows before it knows.
    pub fn note_space(&mut self, space: Space) {
        let shards = self.catalog.shards;
        let headroom_bytes = headroom_bytes(self.context.memory.segment, space, shards);
        // What the sealers have written so far comes out of the headroom, and not out of the producers' room.
        let sealing_bytes = self
            .context
            .store
            .counts
            .sealing_bytes
            .load(Relaxed)
            .min(headroom_bytes / 2 / u64::from(shards));
        self.spare_space = SpareSpace::new(space, headroom_bytes - sealing_bytes, shards);
        let short_bytes = short_bytes(space, headroom_bytes);
        self.room = match space.free_bytes + self.state.window.size_bytes() * u64::from(shards) {
            free_bytes if free_bytes < headroom_bytes * 3 / 2 => Room::VeryShort,
            free_bytes if free_bytes < short_bytes => Room::Short,
            _ => Room::Plenty,
        };
        self.trim_window(short_bytes.saturating_sub(space.free_bytes));
        self.writer.is_short_of_space = space.free_bytes < headroom_bytes / 2;
    }

    /// Whether producers bring as much as the disk takes, so that other writes would slow them.
    pub fn is_saturated(&self) -> bool {
        let is_recent = |saturated_ms| self.context.clock.steady_ms() - saturated_ms < SATURATED_MS;
        self.has_large_commit() || self.timers.saturated_ms.is_some_and(is_recent)
    }

    /// A commit is all that arrived during the one before, so it is large only when producers queue up.
    pub(super) fn has_large_commit(&self) -> bool {
        self.rules.is_flush
            && self.writer.committing_bytes() >= self.context.memory.write_buffers as u64 / 4
    }

    /// For a sealer that must not fall further behind.
    pub fn pause_producers(&mut self, pauses: bool) {
        self.pauses_producers = pauses;
    }

    /// Whether producers should wait for the sealer. One that has working memory must not, since the
    /// sealer may be waiting for that.
    pub fn pauses_producers(&self) -> bool {
        self.pauses_producers && self.failure.is_none()
    }

    /// What producers may still write to the disk.
    pub fn spare_bytes(&self) -> u64 {
        self.spare_space.bytes()
    }

    /// Says that a consumer is reading, so that the newest blocks are worth keeping.
    pub fn expect_fetches(&mut self) {
        self.timers.fetched_ms = self.context.clock.steady_ms();
        self.writer.tail.set_limit(self.context.memory.tail);
    }
}
