//! The manifest: the root record whose swap is the only commit point.
//!
//! Commit `n` of a segment overwrites slot `n % 2`, so a torn write can only damage the older
//! manifest's slot, never the one that covers what was acknowledged.

use std::path::Path;

use bytes::Buf;
use serde::{Deserialize, Serialize};
use stoa_io::{AlignedBuffer, FORMAT_VERSION, File, SECTOR_BYTES, StorageError};

use crate::crc;
use crate::segment::SegmentId;

const MAGIC: &[u8; 8] = b"STOASGMT";
const RECORD_BYTES: usize = 32;
/// No real length or commit number comes near this, and sums of those below it cannot overflow.
const MAX_FIELD: u64 = 1 << 62;
/// Where a segment's blocks begin.
pub const HEAD_BYTES: u64 = 2 * SECTOR_BYTES as u64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// Counts from 0 in each segment.
    pub commit: u64,
    /// The committed length of the segment.
    pub length: u64,
    /// Covers the checksum of every block up to `length`, in order.
    pub chain: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    Valid(Manifest),
    Blank,
    Damaged,
}

impl Manifest {
    /// Takes the checksum's value: a CRC over blocks that hold their own CRC ignores their content.
    pub fn extend_chain(chain: u32, block_checksum: u32) -> u32 {
        crc::extend(chain, &block_checksum.to_le_bytes())
    }

    pub fn position(&self) -> u64 {
        self.commit % 2 * SECTOR_BYTES as u64
    }

    /// For the copy of a closed segment. Only the newest segment's manifest is ever read.
    pub fn of_closed(length: u64) -> Manifest {
        Manifest { length, ..Manifest::default() }
    }

    /// The head of a segment that is being copied. It has this in both slots, so that no damage to the
    /// copy can be taken for a torn write.
    pub fn head_of_copy(self, segment: SegmentId) -> Vec<u8> {
        let (mut head, mut sector) = (vec![0; HEAD_BYTES as usize], AlignedBuffer::default());
        for manifest in [self, Manifest { commit: self.commit + 1, ..self }] {
            manifest.encode(segment, &mut sector);
            head[manifest.position() as usize..][..SECTOR_BYTES].copy_from_slice(&sector);
        }
        head
    }

    pub fn write_to_both_slots(self, file: &dyn File, segment: SegmentId) -> std::io::Result<()> {
        file.write(0, &self.head_of_copy(segment))
    }

    pub fn encode(&self, segment: SegmentId, sector: &mut AlignedBuffer) {
        sector.truncate(0);
        sector.extend(MAGIC);
        sector.extend(&FORMAT_VERSION.to_le_bytes());
        sector.extend(&self.chain.to_le_bytes());
        sector.extend(&self.commit.to_le_bytes());
        sector.extend(&self.length.to_le_bytes());
        sector.extend(&segment.checksum(self.position(), sector).to_le_bytes());
        sector.pad_to(SECTOR_BYTES);
    }
}

impl Slot {
    pub fn read_both(
        file: &dyn File,
        path: &Path,
        segment: SegmentId,
    ) -> Result<[Slot; 2], StorageError> {
        let read = |position: u64| match file.read(position, SECTOR_BYTES) {
            Ok(sector) => Slot::decode(&sector, position, path, segment),
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => Ok(Slot::Blank),
            Err(error) => Err(StorageError::io(path, error)),
        };
        Ok([read(0)?, read(SECTOR_BYTES as u64)?])
    }

    pub(crate) fn decode(
        sector: &[u8],
        position: u64,
        path: &Path,
        segment: SegmentId,
    ) -> Result<Slot, StorageError> {
        let Some(mut fields) = sector.strip_prefix(MAGIC) else {
            return Ok(if sector.iter().all(|byte| *byte == 0) {
                Slot::Blank
            } else {
                Slot::Damaged
            });
        };
        let version = fields.get_u32_le();
        let manifest = Manifest {
            chain: fields.get_u32_le(),
            commit: fields.get_u64_le(),
            length: fields.get_u64_le(),
        };
        if fields.get_u32_le() != segment.checksum(position, &sector[..RECORD_BYTES]) {
            return Ok(Slot::Damaged);
        }
        StorageError::check_version(path, version)?;
        let valid = manifest.commit.max(manifest.length) <= MAX_FIELD;
        Ok(if valid { Slot::Valid(manifest) } else { Slot::Damaged })
    }

    pub fn manifest(self) -> Option<Manifest> {
        match self {
            Slot::Valid(manifest) => Some(manifest),
            Slot::Blank | Slot::Damaged => None,
        }
    }
}
