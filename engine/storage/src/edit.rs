//! The result of one piece of maintenance on one table.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stoa_format::{DataFile, Offset, PartitionId, SealedFile, TableId};

use crate::deletions::VectorEdit;
use crate::file_list::NewPages;
use crate::file_list::page::Page;
use crate::keyed::resolution::Resolution;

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
    /// For [`crate::Deletions::rows`] and [`crate::Deletions::events`].
    #[serde(default, skip_serializing_if = "VectorEdit::is_empty")]
    pub deleted_rows: VectorEdit,
    #[serde(default, skip_serializing_if = "VectorEdit::is_empty")]
    pub deleted_events: VectorEdit,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resolved: Option<BTreeMap<PartitionId, Resolution>>,
}

impl Edit {
    /// The files that its job has written.
    pub(crate) fn new_files(&self) -> impl Iterator<Item = SealedFile> {
        let pages = self.pages.iter().flat_map(|new| &new.pages).filter_map(Page::stored);
        let vectors =
            [&self.deleted_rows, &self.deleted_events].map(|edit| edit.stored.as_ref()?.file);
        self.add
            .iter()
            .filter_map(DataFile::sealed)
            .chain(pages)
            .chain(vectors.into_iter().flatten())
    }
}

/// How far a compaction got in one partition.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cleaned {
    pub partition: PartitionId,
    pub clean: Offset,
    pub met_tombstones: bool,
    pub dropped_tombstones_before: Offset,
}
