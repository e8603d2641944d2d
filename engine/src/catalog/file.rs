//! The catalog on disk. A copy is written after it, and is read only by `stoa-tools repair`.

use std::path::Path;

use super::Catalog;
use crate::disk::Disk;
use crate::error::StorageError;
use crate::record::Record;

pub(crate) const FILE_NAME: &str = "catalog";
pub(crate) const COPY_NAME: &str = "catalog.copy";

impl Record for Catalog {
    const MAGIC: &[u8; 8] = b"STOACTLG";
}

impl Catalog {
    pub(crate) fn store(&self, disk: &dyn Disk, directory: &Path) -> Result<(), StorageError> {
        self.store_as(disk, directory, &[FILE_NAME, COPY_NAME])
    }
}
