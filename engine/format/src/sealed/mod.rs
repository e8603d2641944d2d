//! Sealed files: one table's committed rows as Parquet, in order of partition and offset.
//!
//! ```text
//! | PAR1 | row groups | directory | page indexes | zeros | Parquet footer | PAR1 |
//!                     ^ the tail, whose checksum is in the list of files
//! ```
//!
//! Other Parquet readers never look at the directory. It holds a checksum for each range of the
//! bytes before it, and says where each partition's offsets are.

pub(crate) mod checked;
pub(crate) mod contained;
pub(crate) mod download;
pub(crate) mod fetched;
pub(crate) mod footer;
pub(crate) mod iceberg_types;
mod keys;
mod output;
mod parquet_file;
pub(crate) mod unflushed;
mod values;
pub(crate) mod writer;

use serde::{Deserialize, Serialize};

use crate::batch::codec::Codec;
use crate::summary::Extent;

const MAGIC: &[u8; 8] = b"STOASEAL";
/// The bytes that one checksum covers.
pub const RANGE_BYTES: usize = 16 << 10;
const SLAB_ROWS: usize = 16 << 10;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SealedDirectory {
    /// In the file's order.
    pub extents: Vec<SealedExtent>,
    /// The row at which each slab ends. A slab is the unit that a fetch decodes.
    pub(crate) slab_ends: Vec<u64>,
    pub checksums: Vec<u32>,
}

/// The rows of one partition in one slab.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SealedExtent {
    #[serde(rename = "e")]
    pub extent: Extent,
    #[serde(rename = "s")]
    pub slab: u32,
    /// The first row, counted in the slab.
    #[serde(rename = "r")]
    pub row: u32,
    #[serde(rename = "t")]
    pub tombstones: u32,
    /// What the events' producer compressed them with. Format 1 did not record it.
    #[serde(rename = "c", default)]
    pub codec: Codec,
    /// Whether it is known that none of the events has a key, or a header. A fetch then reads fewer columns.
    #[serde(rename = "k", default)]
    pub is_keyless: bool,
    #[serde(rename = "h", default)]
    pub is_headerless: bool,
}

impl SealedExtent {
    pub fn rows(&self) -> std::ops::Range<usize> {
        self.row as usize..self.row as usize + self.extent.rows as usize
    }
}

impl SealedDirectory {
    /// Whether the extents are in order and fill the slabs, and the slabs fill the row groups.
    fn fits(&self, groups: &[i64]) -> bool {
        let mut ends = Vec::with_capacity(self.slab_ends.len());
        for (slab, extents) in (0..).zip(self.extents.chunk_by(|one, next| one.slab == next.slab)) {
            let rows = extents.iter().try_fold(0, |row, sealed| {
                let Extent { first, end, rows, event_bytes, .. } = sealed.extent;
                let is_sound =
                    (1..=end - first).contains(&rows.into()) && event_bytes <= u32::MAX.into();
                (is_sound && (sealed.slab, sealed.rows().start) == (slab, row))
                    .then(|| sealed.rows().end)
            });
            let Some(rows) = rows.filter(|rows| *rows <= SLAB_ROWS) else { return false };
            ends.push(ends.last().unwrap_or(&0) + rows as u64);
        }
        let group_end = groups.iter().try_fold(0, |before: u64, rows| {
            before
                .checked_add_signed(*rows)
                .filter(|end| *end > before && ends.binary_search(end).is_ok())
        });
        ends == self.slab_ends
            && group_end == ends.last().copied()
            && self.extents.is_sorted_by(|one, next| {
                (one.extent.partition, one.extent.end) <= (next.extent.partition, next.extent.first)
            })
    }

    /// A slab's rows, counted in the file.
    pub fn slab_rows(&self, slab: u32) -> std::ops::Range<usize> {
        let start = slab.checked_sub(1).map_or(0, |before| self.slab_ends[before as usize]);
        start as usize..self.slab_ends[slab as usize] as usize
    }
}
