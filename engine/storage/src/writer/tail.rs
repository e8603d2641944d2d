//! The newest rows blocks, kept in memory while consumers follow the end of the log.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use stoa_format::{BLOCK_HEADER_BYTES, BlockLocation, RowsBlock, SegmentNumber};

type Key = (SegmentNumber, u64);

#[derive(Debug, Default)]
pub struct Tail {
    blocks: BTreeMap<Key, Arc<RowsBlock>>,
    /// The blocks of a chunk share its allocation, so they leave together.
    chunks: VecDeque<(Vec<Key>, usize)>,
    size_bytes: usize,
    limit_bytes: usize,
}

impl Tail {
    pub(super) fn is_wanted(&self) -> bool {
        self.limit_bytes > 0
    }

    /// With a limit of zero nothing is kept, and written buffers are reused while still in the
    /// processor's cache.
    pub fn set_limit(&mut self, limit_bytes: usize) {
        self.limit_bytes = limit_bytes;
        while self.size_bytes > limit_bytes
            && let Some((keys, size_bytes)) = self.chunks.pop_front()
        {
            self.size_bytes -= size_bytes;
            for key in keys {
                self.blocks.remove(&key);
            }
        }
    }

    /// Keeps the blocks at `locations` of a chunk that was written at `(segment, position)`.
    pub(super) fn keep(
        &mut self,
        (segment, position): Key,
        chunk: &Bytes,
        allocated_bytes: usize,
        locations: &[BlockLocation],
    ) {
        let mut size_bytes = allocated_bytes;
        for location in locations {
            let body = (location.position - position) as usize + BLOCK_HEADER_BYTES
                ..(location.end() - position) as usize;
            let block =
                RowsBlock::decode(chunk.slice(body.clone())).expect("the shard wrote this block");
            size_bytes += block.size_bytes() - body.len();
            let block =
                if locations.len() == 1 { block.in_buffer_of(allocated_bytes) } else { block };
            self.blocks.insert((segment, location.position), Arc::new(block));
        }
        self.chunks.push_back((
            locations.iter().map(|location| (segment, location.position)).collect(),
            size_bytes,
        ));
        self.size_bytes += size_bytes;
        self.set_limit(self.limit_bytes);
    }

    pub(crate) fn get(
        &self,
        segment: SegmentNumber,
        location: BlockLocation,
    ) -> Option<Arc<RowsBlock>> {
        self.blocks.get(&(segment, location.position)).cloned()
    }
}
