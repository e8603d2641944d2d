//! Sealed files as outside readers get them: whole Parquet files, by ranges of verified bytes.

use std::sync::Arc;

use stoa_format::{DataFile, Download, SealedFile};
use stoa_io::StorageError;

use crate::cache::Key;
use crate::keyed::resolution::newest_truncation;
use crate::names::file_id;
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

/// Whether a reader of nothing but the sealed files would be misled: by rows that no longer count, or by
/// a keyed table that lacks its newest ones. `parts` are a table's, from every shard. It blocks.
pub fn misleads_plain_readers(parts: &[Arc<Snapshot>]) -> Result<bool, StorageError> {
    let newest = newest_truncation(parts.iter().flat_map(|part| part.keyed.truncations()));
    let is_unsettled = |part: &Arc<Snapshot>| {
        let has_unsealed = !part.active.1.is_empty() || part.files.list.unsealed().next().is_some();
        part.table.is_keyed() && (has_unsealed || part.keyed.has_tail() || part.keyed.lacks(newest))
    };
    if parts.iter().any(is_unsettled) {
        return Ok(true);
    }
    for part in parts.iter().filter(|part| part.files.vector().is_some()) {
        for file in part.files.list.iter() {
            if part.purgeable_in(file)? > 0 {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

impl Snapshot {
    pub fn sealed_files(self: &Arc<Self>) -> impl Iterator<Item = Published> {
        self.files.list.iter().filter_map(|data_file| self.publish(data_file))
    }

    /// The one with this [`Published::name`]. Only the first search for a file goes through the list.
    pub fn sealed_file_named(self: &Arc<Self>, name: &str) -> Option<Published> {
        // On the disk, its name lacks the shard.
        let id = file_id(&name.replacen(&format!("-{:03}-", self.files.store.shard.0), "-", 1))?;
        let (list, cache) = (&self.files.list, &self.files.store.cache);
        let is_it = |file: &&DataFile| file.sealed().is_some_and(|file| file.id == id);
        let found = match cache.get(Key::Origin(id)) {
            Some(origin) => list.find(*origin).filter(is_it)?,
            None => list.iter().find(is_it)?,
        };
        cache.insert(Key::Origin(id), Arc::new(found.origin));
        self.publish(found).filter(|file| file.name() == name)
    }

    fn publish(self: &Arc<Self>, data_file: &DataFile) -> Option<Published> {
        let (file, newest_ms) = (data_file.sealed()?, data_file.summary.broker_ms.1);
        Some(Published { snapshot: self.clone(), file, data_file: *data_file, newest_ms })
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
