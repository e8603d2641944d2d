//! Sealed files as outside readers get them: whole Parquet files, by ranges of verified bytes.

use std::sync::Arc;

use stoa_format::{DataFile, Download, FileLocation, SealedFile};
use stoa_io::StorageError;

use crate::read::snapshot::Snapshot;

/// One of a table's live sealed files. It stays on the disk for as long as this does.
#[derive(Clone, Debug)]
pub struct Published {
    snapshot: Arc<Snapshot>,
    file: SealedFile,
    data_file: DataFile,
    /// When the broker received its newest row.
    pub newest_ms: i64,
}

impl Snapshot {
    pub fn sealed_files(self: &Arc<Self>) -> impl Iterator<Item = Published> {
        self.files.list.iter().filter_map(|data_file| match data_file.location {
            FileLocation::Sealed(file) => Some(Published {
                snapshot: self.clone(),
                file,
                data_file: *data_file,
                newest_ms: data_file.summary.broker_ms.1,
            }),
            FileLocation::Segment(_) => None,
        })
    }
}

impl Published {
    /// No other file has had this name, in any table.
    pub fn name(&self) -> String {
        let (id, shard) = (self.file.id, self.snapshot.files.store.shard);
        format!("{}-{:03}-{:06}-{:08}.parquet", id.table, shard.0, id.epoch.0, id.number)
    }

    pub fn length(&self) -> u64 {
        self.file.length
    }

    /// It depends on every byte of the file.
    pub fn checksum(&self) -> u32 {
        self.file.tail_checksum
    }

    /// It blocks.
    pub fn open(&self) -> Result<Download, StorageError> {
        self.snapshot.files.contents(&self.data_file)?;
        Download::open(&*self.snapshot.files.store.footer(self.file)?)
    }
}
