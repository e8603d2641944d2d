//! The result of one piece of maintenance on one table.

use serde::{Deserialize, Serialize};
use stoa_format::{DataFile, Offset, PartitionId, TableId};

use crate::file_list::NewPages;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Edit {
    pub table: TableId,
    pub remove: Vec<DataFile>,
    pub add: Vec<DataFile>,
    pub starts: Vec<(PartitionId, Offset)>,
    /// In each partition, no unsealed row lies before this offset.
    pub sealed: Vec<(PartitionId, Offset)>,
    pub cleaned: Vec<Cleaned>,
    pub now_ms: i64,
    /// Set if the one file that it adds has all the rows, from their partitions' starts on, of the one
    /// segment that it removes. That then stays in the replay window, and takes this much of the disk.
    #[serde(default)]
    pub window_bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pages: Option<NewPages>,
}

/// How far a compaction got in one partition.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cleaned {
    pub partition: PartitionId,
    pub clean: Offset,
    pub met_tombstones: bool,
    pub dropped_tombstones_before: Offset,
}
