//! The catalog on disk: magic, format version, CRC, JSON.
//!
//! It is replaced by renaming, so a crash leaves the old one or the new. A copy is written after
//! it, and is read only by `stoa-tools repair`.

use std::path::Path;

use super::Catalog;
use crate::disk::{Access, Disk};
use crate::error::{At, FORMAT_VERSION, StorageError};

pub(crate) const FILE_NAME: &str = "catalog";
pub(crate) const COPY_NAME: &str = "catalog.copy";
const MAGIC: &[u8; 8] = b"STOACTLG";
const HEADER_BYTES: usize = 16;

impl Catalog {
    pub(crate) fn load(disk: &dyn Disk, path: &Path) -> Result<Catalog, StorageError> {
        let file = disk.open(path, Access::Cached).at(path)?;
        let header = file.read(0, HEADER_BYTES).at(path)?;
        if !header.starts_with(MAGIC) {
            return Err(StorageError::damaged(path, "it does not begin as a Stoa catalog does"));
        }
        let number =
            |at: usize| u32::from_le_bytes(*header[at..].first_chunk().expect("in the header"));
        StorageError::check_version(path, number(8))?;
        let length = file.length().at(path)? as usize - HEADER_BYTES;
        let json = file.read(HEADER_BYTES as u64, length).at(path)?;
        if crc32c::crc32c_append(number(8), &json) != number(12) {
            return Err(StorageError::damaged(path, "its checksum is wrong"));
        }
        serde_json::from_slice(&json).map_err(|error| StorageError::damaged(path, error))
    }

    pub(crate) fn store(&self, disk: &dyn Disk, directory: &Path) -> Result<(), StorageError> {
        let json = serde_json::to_vec(self).expect("a catalog is plain data");
        let checksum = crc32c::crc32c_append(FORMAT_VERSION, &json);
        let bytes =
            [&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &checksum.to_le_bytes(), &json].concat();
        for name in [FILE_NAME, COPY_NAME] {
            let draft = directory.join(format!("{name}.draft"));
            let file = disk.create(&draft, Access::Cached).at(&draft)?;
            file.write(0, &bytes).and_then(|()| file.flush()).at(&draft)?;
            disk.rename(&draft, &directory.join(name)).at(&draft)?;
        }
        disk.flush_directory(directory).at(directory)
    }
}
