//! Keeps the replay window within its size and its age, and out of the way on a short disk.

use stoa_format::{BlockKind, SegmentNumber};
use stoa_io::HOUR_MS;

use crate::shard::Shard;

const MAX_AGE_MS: i64 = 6 * HOUR_MS;

impl Shard {
    /// `missing_bytes` is how much more free space this shard should leave on the disk.
    pub(super) fn trim_window(&mut self, missing_bytes: u64) {
        // What is on its way off the disk is not free yet.
        let missing_bytes = if self.retirement.has_files_to_remove() { 0 } else { missing_bytes };
        let mut limit_bytes = self.context.replay_bytes;
        if missing_bytes > 0 {
            limit_bytes =
                limit_bytes.min(self.state.window.size_bytes().saturating_sub(missing_bytes));
        }
        self.trim_window_to(limit_bytes);
    }

    pub(super) fn trim_window_to(&mut self, limit_bytes: u64) {
        let gone = self.state.window.trim(limit_bytes, self.wall_ms() - MAX_AGE_MS);
        if !gone.is_empty() && self.failure.is_none() {
            self.state.release_segments(gone, &mut self.commits.open);
            // Files leave with a commit, and this one need not hold anything.
            self.write_expanded_rows();
            self.writer.appender.block(BlockKind::Change, &[]);
            self.commits.unsettled = true;
        }
    }

    /// For a recovery: forgets the segments of the replay window that are not `present`.
    pub fn check_window(&mut self, present: impl Fn(SegmentNumber) -> bool) {
        self.state.window.retain(present);
    }
}
