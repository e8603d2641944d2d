//! Active segments: the files that a shard appends its commits to.
//!
//! ```text
//! | manifest slot 0 | manifest slot 1 | commit 0: checkpoint ... | commit 1 | ... | index |
//! ```
//!
//! Each slot and each commit starts on a sector boundary. `docs/format.md` has the byte layouts.

pub(crate) mod appender;
pub(crate) mod batches;
pub(crate) mod block;
pub(crate) mod columns;
pub(crate) mod draft;
pub(crate) mod index;
pub(crate) mod manifest;
pub(crate) mod rows;
mod transpose;

use crate::crc;
use crate::ids::{SegmentNumber, ShardId};

/// Identifies a segment among all those of a data directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentId {
    pub shard: ShardId,
    pub number: SegmentNumber,
}

impl SegmentId {
    /// A checksum that holds only at this position of this segment, so that a misdirected write
    /// or the remains of another file never verify.
    pub fn checksum(self, position: u64, bytes: &[u8]) -> u32 {
        let mut seed = [0; 24];
        for (slot, number) in seed.chunks_mut(8).zip([self.shard.0.into(), self.number.0, position])
        {
            slot.copy_from_slice(&u64::to_le_bytes(number));
        }
        crc::extend(crc::of(&seed), bytes)
    }
}
