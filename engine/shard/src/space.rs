//! A shard's part of the free space on its disk.

use stoa_io::Space;

use crate::error::AppendError;

/// The size at which segments close: smaller than memory allows, on a small disk.
pub(crate) fn segment_bytes(memory_bytes: usize, space: Space, shards: u16) -> u64 {
    (memory_bytes as u64).min(space.total_bytes / 24 / u64::from(shards))
}

/// Each shard keeps room for a new segment and for sealing or rewriting one.
pub fn headroom_bytes(memory_bytes: usize, space: Space, shards: u16) -> u64 {
    4 * segment_bytes(memory_bytes, space, shards) * u64::from(shards)
}

/// With less free space than this, the disk is short: the replay window gives way, and sealing goes first.
pub(crate) fn short_bytes(space: Space, headroom_bytes: u64) -> u64 {
    (space.total_bytes / 8).min(8 << 30).max(2 * headroom_bytes)
}

/// What a shard may still write of rows, until its driver next tells it of the free space.
#[derive(Debug, Default)]
pub(crate) struct SpareSpace(u64);

impl SpareSpace {
    /// This shard's part of what is free beyond the headroom.
    pub(crate) fn new(space: Space, headroom_bytes: u64, shards: u16) -> SpareSpace {
        SpareSpace(space.free_bytes.saturating_sub(headroom_bytes) / u64::from(shards))
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.0
    }

    /// Refuses rows when only the headroom is left. Changes never come here, so deletes, retention
    /// and offset commits go on.
    pub(crate) fn claim(&mut self, bytes: usize) -> Result<(), AppendError> {
        // Columns, padding and the space allocated ahead of them take more than the rows did.
        self.0 = self.0.checked_sub(2 * bytes as u64).ok_or(AppendError::DiskFull)?;
        Ok(())
    }
}
