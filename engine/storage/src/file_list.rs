//! The list of a table's files on one shard, and the edits that change it.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoa_format::{DataFile, Offset, PartitionId, SegmentNumber, TableId};

/// The result of one piece of maintenance on one table.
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
}

/// How far a compaction got in one partition.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cleaned {
    pub partition: PartitionId,
    pub clean: Offset,
    pub met_tombstones: bool,
    pub dropped_tombstones_before: Offset,
}

/// Sealed files and closed segments, oldest first. A clone is cheap, and never changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FileList(Arc<Vec<DataFile>>);

impl FileList {
    /// The file whose oldest rows came from segment `origin`.
    pub fn find(&self, origin: SegmentNumber) -> Option<&DataFile> {
        self.0.binary_search_by_key(&origin, |file| file.origin).ok().map(|at| &self.0[at])
    }

    /// `file` is newer than all the others.
    pub fn push(&mut self, file: DataFile) {
        Arc::make_mut(&mut self.0).push(file);
    }

    pub fn replace(&mut self, remove: &[DataFile], add: Vec<DataFile>) {
        if !remove.is_empty() || !add.is_empty() {
            let files = Arc::make_mut(&mut self.0);
            let removed: BTreeSet<_> = remove.iter().map(|file| file.origin).collect();
            files.retain(|file| !removed.contains(&file.origin));
            files.extend(add);
            files.sort_by_key(|file| file.origin);
        }
    }
}

impl std::ops::Deref for FileList {
    type Target = [DataFile];

    fn deref(&self) -> &[DataFile] {
        &self.0
    }
}

impl FromIterator<DataFile> for FileList {
    fn from_iter<I: IntoIterator<Item = DataFile>>(files: I) -> FileList {
        FileList(Arc::new(files.into_iter().collect()))
    }
}
