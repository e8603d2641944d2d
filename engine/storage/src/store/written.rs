//! What has just been written to the newest segments, so that a sealer which keeps up need not read it.
//!
//! It lives in working memory that no permit covers, and gives way to any.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use bytes::Bytes;
use stoa_format::{BlockLocation, SegmentNumber};
use stoa_io::Shrinkable;

#[derive(Debug, Default)]
pub(crate) struct WrittenChunks(Mutex<Chunks>);

#[derive(Debug, Default)]
struct Chunks {
    /// By segment and position, each with the size of its allocation.
    all: BTreeMap<(SegmentNumber, u64), (Bytes, usize)>,
    size_bytes: usize,
    limit_bytes: usize,
}

impl WrittenChunks {
    fn chunks(&self) -> MutexGuard<'_, Chunks> {
        self.0.lock().expect("no holder panics")
    }

    pub(crate) fn has_room(&self, bytes: usize) -> bool {
        let chunks = self.chunks();
        chunks.size_bytes + bytes <= chunks.limit_bytes
    }

    pub(crate) fn keep(&self, at: (SegmentNumber, u64), chunk: Bytes, allocated_bytes: usize) {
        let mut chunks = self.chunks();
        chunks.size_bytes += allocated_bytes;
        chunks.all.insert(at, (chunk, allocated_bytes));
    }

    /// A whole block, with its header.
    pub(super) fn block(&self, number: SegmentNumber, at: BlockLocation) -> Option<Bytes> {
        let chunks = self.chunks();
        let ((_, start), (chunk, _)) =
            chunks.all.range((number, 0)..=(number, at.position)).next_back()?;
        (at.end() - start <= chunk.len() as u64)
            .then(|| chunk.slice((at.position - start) as usize..(at.end() - start) as usize))
    }

    /// Lets go of the segments that `goes` picks.
    pub(crate) fn forget(&self, goes: impl Fn(SegmentNumber) -> bool) {
        let chunks = &mut *self.chunks();
        let gone = chunks.all.extract_if(.., |(number, _), _| goes(*number));
        chunks.size_bytes -= gone.map(|(_, (_, allocated_bytes))| allocated_bytes).sum::<usize>();
    }
}

impl Shrinkable for WrittenChunks {
    fn keep_within(&self, bytes: usize) {
        let chunks = &mut *self.chunks();
        chunks.limit_bytes = bytes;
        // The oldest go first, since their sealer may have them already.
        while chunks.size_bytes > bytes
            && let Some((_, (_, allocated_bytes))) = chunks.all.pop_first()
        {
            chunks.size_bytes -= allocated_bytes;
        }
    }
}
