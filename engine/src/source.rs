//! How a shard's state names the files that hold its rows.

use serde::{Deserialize, Serialize};

use crate::ids::{Epoch, SegmentNumber, TableId};
use crate::segment::{Place, Summary};

/// A file that holds rows of one table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Source {
    /// The oldest segment that its rows came from. A table's sources are kept in this order,
    /// which is the order of offsets in each partition.
    pub(crate) origin: SegmentNumber,
    pub(crate) location: Location,
    pub(crate) summary: Summary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Location {
    Segment(ClosedSegment),
    Sealed(SealedFile),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ClosedSegment {
    pub(crate) number: SegmentNumber,
    pub(crate) length: u64,
    pub(crate) index: IndexSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum IndexSource {
    Stored(Place),
    /// The segment ended in a restart, so its index is rebuilt from its blocks.
    Rebuilt,
    /// The same, passing over damage that a repair has accepted.
    Salvaged,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SealedFile {
    pub(crate) id: FileId,
    pub(crate) length: u64,
    /// The file's directory and Parquet's footer start here, and `tail_checksum` covers them.
    pub(crate) tail_position: u64,
    pub(crate) tail_checksum: u32,
}

/// No two files of a shard have the same epoch and number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct FileId {
    pub(crate) table: TableId,
    pub(crate) epoch: Epoch,
    pub(crate) number: u64,
}
