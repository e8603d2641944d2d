//! How a shard's state names the files that hold its rows.

use serde::{Deserialize, Serialize};

use crate::ids::{Epoch, FieldId, SegmentNumber, TableId};
use crate::segment::block::BlockLocation;
use crate::summary::Summary;

/// A file that holds rows of one table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataFile {
    /// The oldest segment that its rows came from. A table's data files are kept in this order,
    /// which is the order of offsets in each partition.
    #[serde(rename = "o")]
    pub origin: SegmentNumber,
    #[serde(rename = "l")]
    pub location: FileLocation,
    #[serde(rename = "s")]
    pub summary: Summary,
    /// The latest time that a producer gave one of its events. Format 1 did not record it.
    #[serde(rename = "m", default = "unknown_time")]
    pub max_producer_ms: i64,
    /// Set if it is a sealed file in Iceberg's types: the newest column that its table had then.
    #[serde(rename = "i", default, skip_serializing_if = "Option::is_none")]
    pub for_iceberg: Option<FieldId>,
}

fn unknown_time() -> i64 {
    i64::MAX
}

impl DataFile {
    /// The closed segments that its rows may be in, unless it is a sealed file.
    pub fn segments(&self) -> Option<std::ops::RangeInclusive<SegmentNumber>> {
        match self.location {
            FileLocation::Segment(last) => Some(self.origin..=last.number),
            FileLocation::Sealed(_) => None,
        }
    }

    pub fn sealed(&self) -> Option<SealedFile> {
        match self.location {
            FileLocation::Sealed(file) => Some(file),
            FileLocation::Segment(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileLocation {
    /// The last segment that has the rows. A quiet table's are in all those from its origin on.
    Segment(ClosedSegment),
    Sealed(SealedFile),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClosedSegment {
    #[serde(rename = "n")]
    pub number: SegmentNumber,
    #[serde(rename = "l")]
    pub length: u64,
    #[serde(rename = "i")]
    pub index: IndexLocation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IndexLocation {
    /// In one block, as format 1 had it.
    Stored(BlockLocation),
    /// A block that says where the index of each table is.
    ByTable(BlockLocation),
    /// The segment ended in a restart, so its index is rebuilt from its blocks.
    Rebuilt,
    /// The same, passing over damage that a repair has accepted.
    Salvaged,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SealedFile {
    #[serde(rename = "i")]
    pub id: FileId,
    #[serde(rename = "l")]
    pub length: u64,
    /// The file's directory and Parquet's footer start here, and `tail_checksum` covers them.
    #[serde(rename = "p")]
    pub tail_position: u64,
    #[serde(rename = "c")]
    pub tail_checksum: u32,
}

/// No two files of a shard have the same epoch and number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileId {
    #[serde(rename = "k", default, skip_serializing_if = "FileRole::is_rows")]
    pub role: FileRole,
    #[serde(rename = "t")]
    pub table: TableId,
    #[serde(rename = "e")]
    pub epoch: Epoch,
    #[serde(rename = "n")]
    pub number: u64,
}

/// What an immutable file of a table holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FileRole {
    #[default]
    Rows,
    /// A page of the table's list of files.
    Page,
    /// A deletion vector.
    Vector,
    /// What an export of the table holds.
    Export,
}

impl FileRole {
    fn is_rows(&self) -> bool {
        *self == FileRole::Rows
    }
}
