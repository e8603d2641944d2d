//! A block: the checksummed unit of a segment.
//!
//! ```text
//! checksum u32 | "BL2" | kind u8 | body length u64 | commit u64 | body | zeros to a multiple of 8
//! ```
//!
//! Zeros in place of a header fill the rest of a sector.

use std::io;
use std::ops::Range;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};
use stoa_io::{AlignedBuffer, File, SECTOR_BYTES};

use crate::segment::SegmentId;
use crate::{crc, format1};

pub const BLOCK_HEADER_BYTES: usize = 24;
pub(super) const ALIGNMENT: usize = 8;
const MAGIC: &[u8; 3] = b"BL2";
const CHECKSUM_BYTES: usize = 4;
const READ_AHEAD_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    /// The shard's whole state.
    Checkpoint = 1,
    Rows = 2,
    /// One change to the shard's state. An empty one marks a commit that changes nothing.
    Change = 3,
    /// Where each table's index is, in a segment that closed in order.
    Index = 4,
    /// Where the rows of one table's partitions are.
    TableIndex = 5,
}

/// Where a block is in its segment, header included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockLocation {
    #[serde(rename = "p")]
    pub position: u64,
    #[serde(rename = "l")]
    pub length: u64,
}

impl BlockLocation {
    pub fn end(&self) -> u64 {
        self.position.saturating_add(self.length)
    }
}

#[derive(Clone, Debug)]
pub struct Block {
    pub location: BlockLocation,
    pub kind: BlockKind,
    pub commit: u64,
    pub checksum: u32,
    pub body: Bytes,
}

/// Completes the block whose header is at `start` and whose body ends the buffer. Returns its
/// checksum. `position` is where the header will lie in the segment, and `known` has the
/// length and the checksum of the body's start, if that has been taken already.
pub(super) fn finish(
    buffer: &mut AlignedBuffer,
    start: usize,
    (segment, position): (SegmentId, u64),
    kind: BlockKind,
    commit: u64,
    known: Option<(usize, u32)>,
) -> u32 {
    let block = &mut buffer[start..];
    let length = (block.len() - BLOCK_HEADER_BYTES) as u64;
    block[4..7].copy_from_slice(MAGIC);
    block[7] = kind as u8;
    block[8..16].copy_from_slice(&length.to_le_bytes());
    block[16..24].copy_from_slice(&commit.to_le_bytes());
    let checksum = match known {
        None => segment.checksum(position, &block[CHECKSUM_BYTES..]),
        Some((length, checksum)) => {
            let header = segment.checksum(position, &block[CHECKSUM_BYTES..BLOCK_HEADER_BYTES]);
            let start = crc32c::crc32c_combine(header, checksum, length);
            crc::extend(start, &block[BLOCK_HEADER_BYTES + length..])
        }
    };
    block[..CHECKSUM_BYTES].copy_from_slice(&checksum.to_le_bytes());
    buffer.pad_to(ALIGNMENT);
    checksum
}

/// The kind and the whole length that a header claims.
fn parse_header(header: &[u8]) -> Option<(BlockKind, u64)> {
    use BlockKind::{Change, Checkpoint, Index, Rows, TableIndex};
    let fields = header.get(CHECKSUM_BYTES..BLOCK_HEADER_BYTES)?;
    let mut fields = fields.strip_prefix(MAGIC).or(fields.strip_prefix(format1::BLOCK_MAGIC))?;
    let code = fields.get_u8();
    let kind = [Checkpoint, Rows, Change, Index, TableIndex]
        .into_iter()
        .find(|kind| *kind as u8 == code)?;
    Some((kind, fields.get_u64_le().checked_add(BLOCK_HEADER_BYTES as u64)?))
}

impl Block {
    /// Verifies `bytes` as the whole block at `position`. The body of a block of format 1 comes
    /// back as today's format has it.
    pub fn decode(bytes: Bytes, segment: SegmentId, position: u64) -> Option<Block> {
        let (kind, length) = parse_header(&bytes)?;
        let checksum = (&bytes[..]).get_u32_le();
        let valid = length == bytes.len() as u64
            && checksum == segment.checksum(position, &bytes[CHECKSUM_BYTES..]);
        if !valid {
            return None;
        }
        let mut body = bytes.slice(BLOCK_HEADER_BYTES..);
        if bytes[CHECKSUM_BYTES..].starts_with(format1::BLOCK_MAGIC) && !body.is_empty() {
            body = match kind {
                BlockKind::Checkpoint => format1::checkpoint(&body),
                BlockKind::Rows => format1::rows(&body),
                BlockKind::Change => format1::change(&body),
                BlockKind::Index | BlockKind::TableIndex => format1::index(&body),
            }?;
        }
        let (location, commit) = (BlockLocation { position, length }, (&bytes[16..]).get_u64_le());
        Some(Block { location, kind, commit, checksum, body })
    }
}

pub enum Found {
    Block(Block),
    /// Bytes in which no block verifies.
    Damage(Range<u64>),
}

/// Walks a segment's blocks, and finds the next sound one after damage.
pub struct Blocks<'a> {
    file: &'a dyn File,
    segment: SegmentId,
    position: u64,
    end: u64,
    /// Less than `end` in a file that was cut short.
    readable: u64,
    window: Bytes,
    window_position: u64,
}

impl<'a> Blocks<'a> {
    pub fn new(
        file: &'a dyn File,
        segment: SegmentId,
        range: Range<u64>,
    ) -> io::Result<Blocks<'a>> {
        let (position, end, readable) = (range.start, range.end, range.end.min(file.length()?));
        Ok(Blocks {
            file,
            segment,
            position,
            end,
            readable,
            window: Bytes::new(),
            window_position: 0,
        })
    }

    /// Where `length` bytes at `position` are in the window, or `None` if the file ends sooner.
    fn load(&mut self, position: u64, length: u64) -> io::Result<Option<Range<usize>>> {
        let Some(end) = position.checked_add(length).filter(|end| *end <= self.readable) else {
            return Ok(None);
        };
        if position < self.window_position || end > self.window_position + self.window.len() as u64
        {
            let ahead = length.max(READ_AHEAD_BYTES).min(self.readable - position);
            (self.window, self.window_position) =
                (self.file.read(position, ahead as usize)?, position);
        }
        Ok(Some((position - self.window_position) as usize..(end - self.window_position) as usize))
    }

    fn block_at(&mut self, position: u64) -> io::Result<Option<Block>> {
        let header = self.load(position, BLOCK_HEADER_BYTES as u64)?;
        let Some((_, length)) = header.and_then(|header| parse_header(&self.window[header])) else {
            return Ok(None);
        };
        let whole = self.load(position, length)?;
        Ok(whole.and_then(|whole| Block::decode(self.window.slice(whole), self.segment, position)))
    }

    fn skip_padding(&mut self) -> io::Result<()> {
        let boundary = self.position.next_multiple_of(SECTOR_BYTES as u64);
        let rest = self.load(self.position, boundary - self.position)?;
        if rest.is_some_and(|rest| self.window[rest].iter().take(ALIGNMENT).all(|byte| *byte == 0))
        {
            self.position = boundary;
        }
        Ok(())
    }

    pub fn read_next(&mut self) -> io::Result<Option<Found>> {
        self.skip_padding()?;
        let start = self.position;
        if start >= self.end {
            return Ok(None);
        }
        if let Some(block) = self.block_at(start)? {
            self.position = block.location.end().next_multiple_of(ALIGNMENT as u64);
            return Ok(Some(Found::Block(block)));
        }
        self.position += ALIGNMENT as u64;
        while self.position < self.readable && self.block_at(self.position)?.is_none() {
            self.position += ALIGNMENT as u64;
        }
        if self.position >= self.readable {
            self.position = self.end;
        }
        Ok(Some(Found::Damage(start..self.position)))
    }
}
