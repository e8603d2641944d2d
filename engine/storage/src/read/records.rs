//! The record batches that a fetch returns. Stored ones need not be copied to be sent.

use bytes::Bytes;
use stoa_format::Offset;

/// It keeps whole blocks in memory, which no budget covers, so nobody may hold it while they wait.
#[derive(Clone, Debug, Default)]
pub struct FetchedRecords {
    /// Whole batches that were built, and the headers of stored ones.
    pub(super) built: Vec<u8>,
    /// The rest of each stored batch, with the position in `built` at which it belongs.
    pub(super) stored: Vec<(usize, Bytes)>,
    /// What the blocks take that those lie in.
    pub(super) block_bytes: usize,
    /// The offset after the last event in them.
    pub(super) end: Offset,
}

impl FetchedRecords {
    pub fn size_bytes(&self) -> usize {
        self.built.len() + self.stored.iter().map(|(_, rest)| rest.len()).sum::<usize>()
    }

    /// What it keeps in memory of stored blocks.
    pub fn block_bytes(&self) -> usize {
        self.block_bytes
    }

    /// Copies what it needs of stored blocks, and lets go of them.
    pub fn release_blocks(&mut self) {
        let end = self.end;
        *self =
            FetchedRecords { built: std::mem::take(self).into_vec(), end, ..Default::default() };
    }

    /// In order.
    pub fn into_parts(self) -> Vec<Bytes> {
        let (built, mut parts, mut start) = (Bytes::from(self.built), Vec::new(), 0);
        for (end, rest) in self.stored {
            parts.extend([built.slice(std::mem::replace(&mut start, end)..end), rest]);
        }
        parts.push(built.slice(start..));
        parts
    }

    pub fn into_vec(self) -> Vec<u8> {
        if self.stored.is_empty() { self.built } else { self.into_parts().concat() }
    }
}
