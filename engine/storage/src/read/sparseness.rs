//! Decides whether a reader of one partition reads each of its runs alone, or their whole blocks.
//!
//! A block mixes partitions. Reading it whole takes one request, and serves their readers too.

use stoa_format::{BlockLocation, RunEntry, SegmentNumber};
use stoa_io::SECTOR_BYTES;

/// What reading a run alone takes beyond its bytes, since its two parts lie in sectors of their own.
const OVERHEAD_BYTES: u64 = 2 * SECTOR_BYTES as u64;

pub(super) struct Sparseness {
    /// The part of the topic's partitions that is being read.
    share: f32,
    /// The block of the last run, and what reading the partition's runs in it alone would take.
    block: (SegmentNumber, BlockLocation),
    cost_bytes: u64,
    /// Whether the partition had much of the block before.
    was_dense: bool,
}

impl Sparseness {
    pub(super) fn new(share: f32) -> Sparseness {
        let block = (SegmentNumber(0), BlockLocation { position: 0, length: u64::MAX });
        Sparseness { share, block, cost_bytes: 0, was_dense: false }
    }

    /// For each run in turn.
    pub(super) fn reads_alone(&mut self, segment: SegmentNumber, run: &RunEntry) -> bool {
        let Some(parts) = run.parts else { return false };
        if self.block != (segment, run.location) {
            self.was_dense = self.cost_bytes >= self.block.1.length / 2;
            (self.block, self.cost_bytes) = ((segment, run.location), 0);
        }
        let size_bytes = (parts.values.range().len() + parts.others.range().len()) as u64;
        self.cost_bytes += size_bytes + OVERHEAD_BYTES;
        let share_of_block = self.share * (size_bytes + OVERHEAD_BYTES) as f32 / size_bytes as f32;
        let is_dense = self.was_dense || self.cost_bytes >= run.location.length / 2;
        share_of_block < 0.5 && !is_dense
    }
}
