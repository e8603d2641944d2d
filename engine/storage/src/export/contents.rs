//! What an export holds. None of it ever changes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoa_catalog::Table;
use stoa_format::{
    Epoch, FileId, FileRole, Offset, PartitionId, RowSet, SealedFile, ShardId, TableId,
};

#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Export {
    pub table: Arc<Table>,
    /// It has all that was committed by then, unless that lies behind a transaction that was open.
    pub taken_ms: i64,
    /// The offsets that it covers, in each partition that has had rows.
    pub offsets: BTreeMap<PartitionId, Range<Offset>>,
    /// By shard, and then oldest first.
    pub files: Vec<ExportedFile>,
    /// The rows within `offsets` that do not count.
    pub(super) hidden: RowSet,
}

/// A file of a table, with all that it takes to find it and verify it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileAddress(ShardId, Epoch, u64, u64, u64, u32);

/// A sealed file, its rows, and whether some of those may not count. It is a tuple to be stored small.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ExportedFile(pub(super) FileAddress, pub(super) u64, pub(super) bool);

impl Export {
    /// What it takes in memory.
    pub fn size_bytes(&self) -> usize {
        let columns = self.table.schema().fields().size();
        size_of_val(&self.files[..]) + self.hidden.size_bytes() + 64 * self.offsets.len() + columns
    }

    /// Two exports of a table in which this is the same have the same rows.
    pub fn hash_rows(&self, hasher: &mut impl std::hash::Hasher) {
        self.files.iter().for_each(|file| std::hash::Hash::hash(&file.0, hasher));
        hasher.write(&stoa_format::encode(&(&self.offsets, &self.hidden)));
    }
}

impl ExportedFile {
    pub fn address(&self) -> FileAddress {
        self.0
    }

    /// With those that do not count.
    pub fn rows(&self) -> u64 {
        self.1
    }

    pub fn may_hide_rows(&self) -> bool {
        self.2
    }
}

impl FileAddress {
    pub fn new(shard: ShardId, file: SealedFile) -> FileAddress {
        let SealedFile { id, length, tail_position, tail_checksum } = file;
        FileAddress(shard, id.epoch, id.number, length, tail_position, tail_checksum)
    }

    pub fn shard(&self) -> ShardId {
        self.0
    }

    pub fn length(&self) -> u64 {
        self.3
    }

    /// It depends on every byte of the file.
    pub fn checksum(&self) -> u32 {
        self.5
    }

    pub fn file(&self, table: TableId, role: FileRole) -> SealedFile {
        let FileAddress(_, epoch, number, length, tail_position, tail_checksum) = *self;
        SealedFile {
            id: FileId { role, table, epoch, number },
            length,
            tail_position,
            tail_checksum,
        }
    }

    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<FileAddress> {
        let numbers = text.splitn(7, '-').map(|number| number.parse::<u64>().ok());
        let [shard, epoch, number, length, tail, checksum] =
            numbers.collect::<Option<Vec<_>>>()?[..]
        else {
            return None;
        };
        let (shard, epoch) = (ShardId(shard.try_into().ok()?), Epoch(epoch.try_into().ok()?));
        Some(FileAddress(shard, epoch, number, length, tail, checksum.try_into().ok()?))
    }
}

impl std::fmt::Display for FileAddress {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let FileAddress(shard, epoch, number, length, tail, checksum) = self;
        write!(formatter, "{shard}-{epoch}-{number}-{length}-{tail}-{checksum}")
    }
}
