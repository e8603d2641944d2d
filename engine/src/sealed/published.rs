//! Sealed files as outside readers get them: whole Parquet files, by ranges of verified bytes.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::checked::Checked;
use super::footer::read_tail;
use crate::disk::Access;
use crate::error::StorageError;
use crate::read::Snapshot;
use crate::source::{Location, SealedFile};

/// One of a table's live sealed files. It stays on the disk for as long as this does.
#[derive(Clone, Debug)]
pub struct Published {
    snapshot: Arc<Snapshot>,
    file: SealedFile,
    /// When the broker received its newest row.
    pub newest_ms: i64,
}

/// An open sealed file. It can be read even after it has been replaced.
pub struct Download(Checked);

impl Snapshot {
    pub fn sealed_files(self: &Arc<Self>) -> impl Iterator<Item = Published> {
        self.files.sources.iter().filter_map(|source| match source.location {
            Location::Sealed(file) => Some(Published {
                snapshot: self.clone(),
                file,
                newest_ms: source.summary.broker_ms.1,
            }),
            Location::Segment(_) => None,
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
        let store = &self.snapshot.files.store;
        store.footer(self.file)?.open(store, Access::Cached).map(Download)
    }
}

impl Download {
    /// `range` lies in the file. It blocks.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes, StorageError> {
        let (footer, tail) = (&self.0.footer, self.0.footer.file.tail_position);
        let before_tail = match range.start < tail {
            true => self.0.read(range.start, (range.end.min(tail) - range.start) as usize)?,
            false => Bytes::new(),
        };
        if range.end <= tail {
            return Ok(before_tail);
        }
        let in_tail = range.start.saturating_sub(tail) as usize..(range.end - tail) as usize;
        Ok([before_tail, read_tail(&*self.0.file, &footer.path, footer.file)?.slice(in_tail)]
            .concat()
            .into())
    }
}
