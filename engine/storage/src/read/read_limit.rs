//! Where a fetch of one partition stops before it has reached its size, because going on would cost
//! more reading than it is worth. The read-ahead stops at the same place.

use stoa_format::SegmentNumber;

use crate::read::files::RowRange;
use crate::read::partition::PartitionReader;

const MAX_BLOCK_BYTES: usize = 16 << 20;
/// A smaller part of a slab is cheap to read twice.
const WHOLE_EXTENT_BYTES: u64 = 256 << 10;
/// A consumer with this part of a topic's partitions gets enough out of one stripe.
const STRIPED_SHARE: f32 = 1.0 / 32.0;
const STRIPED_BYTES: usize = 16 << 10;

pub(super) struct ReadLimit<'a> {
    reader: &'a PartitionReader,
    max_bytes: usize,
    /// A block mixes partitions. A fetch stops at the end of a stripe, or after this much of them, so
    /// that they are still cached when the next partition wants them.
    block_bytes_left: i64,
    last_block: (SegmentNumber, u64),
    stripe: Option<u64>,
}

impl ReadLimit<'_> {
    pub(super) fn new(reader: &PartitionReader, max_bytes: usize) -> ReadLimit<'_> {
        let block_bytes = (reader.files.store.cache.capacity_bytes() / 8)
            .clamp(MAX_BLOCK_BYTES / 16, MAX_BLOCK_BYTES);
        ReadLimit {
            reader,
            max_bytes,
            block_bytes_left: block_bytes as i64,
            last_block: Default::default(),
            stripe: None,
        }
    }

    /// For each range in turn, when the answer has `used_bytes`. The first is always allowed.
    pub(super) fn allows(&mut self, range: &RowRange<'_>, used_bytes: usize) -> bool {
        match *range {
            RowRange::Run { block: Some(_), .. } => true,
            RowRange::Run { segment, entry, alone, .. } => {
                let block = (segment, entry.location.position);
                if alone.is_none() && std::mem::replace(&mut self.last_block, block) != block {
                    self.block_bytes_left -= entry.location.length as i64;
                }
                let (stripe, share) =
                    (self.reader.files.store.stripe(segment, block.1), self.reader.share);
                let is_further = self.stripe.replace(stripe).is_some_and(|before| before != stripe);
                let stops = is_further
                    && used_bytes >= STRIPED_BYTES
                    && share >= STRIPED_SHARE
                    && self.reader.has_neighbours;
                used_bytes == 0 || self.block_bytes_left >= 0 && !stops
            }
            // The next fetch would need the rest of the slab, and it might no longer be cached.
            RowRange::Sealed(_, sealed) => {
                let size_bytes = sealed.extent.event_bytes;
                used_bytes == 0
                    || size_bytes < WHOLE_EXTENT_BYTES
                    || used_bytes as u64 + size_bytes <= self.max_bytes as u64
            }
        }
    }
}
