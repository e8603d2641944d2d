//! The catalog on disk: the file `catalog`, and a copy that serves when that is damaged.
//!
//! Invariant: a change is committed when the new `catalog` is durable, and by nothing else. The copy
//! is written afterwards, so it is never the newer of the two, and its failure fails no change.
//!
//! | The disk fails | A restart would find | The change is reported as |
//! | --- | --- | --- |
//! | Before the rename has happened | The old catalog | Failed |
//! | After that, before the directory is flushed | Either | In doubt, unless a second try succeeds |
//! | While the copy is written | The new catalog | Done |

use std::path::Path;

use stoa_format::{Document, replace_file, write_draft};
use stoa_io::{At, Disk, StorageError};

use crate::catalog::Catalog;
use crate::error::CatalogError;

pub const FILE_NAME: &str = "catalog";
pub const COPY_NAME: &str = "catalog.copy";

impl Document for Catalog {
    const MAGIC: &[u8; 8] = b"STOACTLG";
}

impl Catalog {
    /// Whether a directory with these names has a catalog.
    pub fn is_among(names: &[String]) -> bool {
        names.iter().any(|name| [FILE_NAME, COPY_NAME].contains(&name.as_str()))
    }

    /// Returns the catalog, and the damage to its file if it came from the copy.
    pub fn read(
        disk: &dyn Disk,
        directory: &Path,
    ) -> Result<(Catalog, Option<StorageError>), StorageError> {
        match Catalog::load(disk, &directory.join(FILE_NAME)) {
            Err(damage) if damage.is_loss() => {
                match Catalog::load(disk, &directory.join(COPY_NAME)) {
                    Ok(copy) => Ok((copy, Some(damage))),
                    Err(error) if error.is_loss() => {
                        let detail = format!(
                            "{}, and so is {COPY_NAME}. Restore one of them from a backup",
                            damage.cause()
                        );
                        Err(StorageError::unusable(directory, detail))
                    }
                    Err(error) => Err(error),
                }
            }
            loaded => Ok((loaded?, None)),
        }
    }

    /// For whoever is about to write to the directory.
    pub fn recover(disk: &dyn Disk, directory: &Path) -> Result<Catalog, StorageError> {
        // What a dead process renamed must be durable before anything rests on it.
        disk.flush_directory(directory).at(directory)?;
        let (catalog, damage) = Catalog::read(disk, directory)?;
        if let Some(damage) = damage {
            tracing::warn!(error = damage.cause(), "the catalog's copy is used");
        }
        Ok(catalog)
    }

    /// Writes each file again that does not hold this catalog. The shards must have accepted it.
    pub fn mend_files(&self, disk: &dyn Disk, directory: &Path) {
        let is_current = |name: &&str| {
            Catalog::load(disk, &directory.join(name)).is_ok_and(|own| own.version == self.version)
        };
        for name in [FILE_NAME, COPY_NAME].into_iter().filter(|name| !is_current(name)) {
            if let Err(error) = self.store_as(disk, directory, &[name]) {
                tracing::warn!(%error, "the catalog is in only one of its two files. Remove the cause; each change and each start tries again");
            }
        }
    }

    /// For a tool, which stops unless both files are written.
    pub fn store(&self, disk: &dyn Disk, directory: &Path) -> Result<(), StorageError> {
        self.store_as(disk, directory, &[FILE_NAME])?;
        self.store_as(disk, directory, &[COPY_NAME])
    }

    /// Makes this the directory's catalog. After [`CatalogError::InDoubt`], nothing may be
    /// acknowledged until this has been called again and has succeeded.
    pub fn commit(&self, disk: &dyn Disk, directory: &Path) -> Result<(), CatalogError> {
        let (bytes, path) = (self.encode(), directory.join(FILE_NAME));
        let store = |path: &Path| {
            replace_file(disk, path, &bytes)?;
            disk.flush_directory(directory).at(directory)
        };
        let draft = write_draft(disk, &path, &bytes)?;
        let stored = disk.rename(&draft, &path).and_then(|()| disk.flush_directory(directory));
        if let Err(error) = stored.at(&path) {
            if Catalog::load(disk, &path).is_ok_and(|found| found.version < self.version) {
                return Err(error.into());
            }
            // A flush that has failed may succeed the next time without writing anything.
            store(&path).map_err(CatalogError::InDoubt)?;
        }
        if let Err(error) = store(&directory.join(COPY_NAME)) {
            tracing::warn!(%error, "the catalog's copy is out of date. Remove the cause; each change and each start tries again");
        }
        Ok(())
    }
}
