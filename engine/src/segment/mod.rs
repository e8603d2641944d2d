//! Active segments: the files that a shard appends its commits to.
//!
//! ```text
//! | manifest slot 0 | manifest slot 1 | commit 0: checkpoint ... | commit 1 | ... | index |
//! ```
//!
//! Each slot and each commit starts on a sector boundary. `DESIGN.md` has the byte layouts.

mod appender;
mod block;
mod columns;
mod draft;
mod index;
mod manifest;
mod rows;
mod tail;
mod transpose;
mod unpack;
mod writer;

pub(crate) use appender::Appender;
pub(crate) use block::{Block, BlockKind, Blocks, Found, Place};
pub(crate) use columns::{AbsentColumns, Span};
pub(crate) use draft::{Draft, stored_bytes};
pub use index::Summary;
pub(crate) use index::{BlockEntry, RunEntry, SegmentIndex};
pub(crate) use manifest::{HEAD_BYTES, Manifest, Slot};
pub(crate) use rows::{MADE_ROW_BYTES, RowsBlock, Run};
pub(crate) use unpack::max_records_bytes;
pub(crate) use writer::{Progress, Writer};

use crate::ids::{SegmentNumber, ShardId};

/// Identifies a segment among all those of a data directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SegmentId {
    pub(crate) shard: ShardId,
    pub(crate) number: SegmentNumber,
}

impl SegmentId {
    /// A checksum that holds only at this position of this segment, so that a misdirected write
    /// or the remains of another file never verify.
    pub(crate) fn checksum(self, position: u64, bytes: &[u8]) -> u32 {
        let mut seed = [0; 24];
        for (slot, number) in seed.chunks_mut(8).zip([self.shard.0.into(), self.number.0, position])
        {
            slot.copy_from_slice(&u64::to_le_bytes(number));
        }
        crc32c::crc32c_append(crc32c::crc32c(&seed), bytes)
    }
}
