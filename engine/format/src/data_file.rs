//! How a shard's state names the files that hold its rows.

use serde::{Deserialize, Serialize};

use crate::ids::{Epoch, SegmentNumber, TableId};
use crate::segment::block::BlockLocation;
use crate::summary::Summary;

/// A file that holds rows of one table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataFile {
    /// The oldest segment that its rows came from. A table's data files are kept in this order,
    /// which is the order of offsets in each partition.
    pub origin: SegmentNumber,
    pub location: FileLocation,
    pub summary: Summary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileLocation {
    Segment(ClosedSegment),
    Sealed(SealedFile),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClosedSegment {
    pub number: SegmentNumber,
    pub length: u64,
    pub index: IndexLocation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IndexLocation {
    Stored(BlockLocation),
    /// The segment ended in a restart, so its index is rebuilt from its blocks.
    Rebuilt,
    /// The same, passing over damage that a repair has accepted.
    Salvaged,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SealedFile {
    pub id: FileId,
    pub length: u64,
    /// The file's directory and Parquet's footer start here, and `tail_checksum` covers them.
    pub tail_position: u64,
    pub tail_checksum: u32,
}

/// No two files of a shard have the same epoch and number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileId {
    pub table: TableId,
    pub epoch: Epoch,
    pub number: u64,
}
