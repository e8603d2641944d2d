//! Sealed files that have been written, and are made durable together.

use std::path::PathBuf;
use std::sync::Arc;

use stoa_io::{At, Disk, File, StorageError};

use crate::data_file::DataFile;

/// Dropping it removes the file. Where that fails, the next recovery does it.
pub struct Unflushed {
    pub(super) disk: Arc<dyn Disk>,
    pub(super) path: PathBuf,
    pub(super) file: Arc<dyn File>,
    pub(super) data_file: DataFile,
}

impl Unflushed {
    /// Makes files of one directory durable, with their names. The first flush commits the file
    /// system's records of them all, and the directory is flushed once.
    pub fn flush_all(mut all: Vec<Unflushed>) -> Result<Vec<DataFile>, StorageError> {
        all.iter().try_for_each(|one| one.file.flush().at(&one.path))?;
        if let Some(Unflushed { disk, path, .. }) = all.first() {
            let directory = path.parent().expect("a sealed file is in its shard's directory");
            disk.flush_directory(directory).at(directory)?;
        }
        all.iter_mut().for_each(|one| one.path.clear());
        Ok(all.iter().map(|one| one.data_file).collect())
    }
}

impl Drop for Unflushed {
    fn drop(&mut self) {
        if !self.path.as_os_str().is_empty() {
            let _ = self.disk.remove(&self.path);
        }
    }
}
