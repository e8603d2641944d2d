//! The catalog on disk: the whole of it as of some version, and a small file for each change since.
//!
//! ```text
//! catalog, catalog.copy
//! catalog.changes/VERSION, catalog.changes/VERSION.copy
//! ```
//!
//! The larger the catalog, the more rarely a change writes the whole. A small one always does.
//!
//! Invariant: a change is committed when its first file is durable, and by nothing else. The copy is
//! written afterwards, so it is never the newer of the two, and its failure fails no change.
//!
//! | The disk fails | A restart would find | The change is reported as |
//! | --- | --- | --- |
//! | Before the rename has happened | The old catalog | Failed |
//! | After that, before the directory is flushed | Either | In doubt, unless a second try succeeds |
//! | While the copy is written | The new catalog | Done |

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;

use stoa_format::{CatalogVersion, Document, replace_file, write_draft};
use stoa_io::{At, Disk, FORMAT_VERSION, StorageError};

use crate::catalog::Catalog;
use crate::delta::Delta;
use crate::error::CatalogError;

pub const CATALOG_FILE: &str = "catalog";
pub const CATALOG_COPY_FILE: &str = "catalog.copy";

const CHANGES_NAME: &str = "catalog.changes";
/// The whole is written again once the changes since have taken about as much, or at this many.
const MAX_CHANGES: usize = 1024;
/// About how many tables take as much as the sector that the smallest change does.
const TABLES_IN_A_SECTOR: usize = 8;

fn change_names(version: CatalogVersion) -> [String; 2] {
    [format!("{:012}", version.0), format!("{:012}.copy", version.0)]
}

/// The names of the changes' files.
fn list_changes(disk: &dyn Disk, folder: &Path) -> Result<BTreeSet<String>, StorageError> {
    match disk.list(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(BTreeSet::new()),
        listed => Ok(listed.at(folder)?.into_iter().collect()),
    }
}

/// For when both files of the whole catalog are current.
fn remove_changes(disk: &dyn Disk, directory: &Path) -> Result<(), StorageError> {
    let folder = directory.join(CHANGES_NAME);
    let names = list_changes(disk, &folder)?;
    names.iter().try_for_each(|name| disk.remove(&folder.join(name))).at(&folder)?;
    if names.is_empty() { Ok(()) } else { disk.flush_directory(&folder).at(&folder) }
}

/// Returns the document, and the damage to the first of its two files if it came from the second.
fn load_either<T: Document>(
    disk: &dyn Disk,
    directory: &Path,
    [first, copy]: [&str; 2],
) -> Result<(T, Option<StorageError>), StorageError> {
    match T::load(disk, &directory.join(first)) {
        Err(damage) if damage.is_loss() => match T::load(disk, &directory.join(copy)) {
            Ok(copy) => Ok((copy, Some(damage))),
            Err(error) if error.is_loss() => {
                let detail = format!(
                    "{}, and so is {copy}. Restore one of them from a backup",
                    damage.cause()
                );
                Err(StorageError::unusable(directory, detail))
            }
            Err(error) => Err(error),
        },
        loaded => Ok((loaded?, None)),
    }
}

impl Document for Catalog {
    const MAGIC: &[u8; 8] = b"STOACTLG";
}

impl Catalog {
    /// Whether a directory with these names has a catalog.
    pub fn is_among(names: &[String]) -> bool {
        names.iter().any(|name| [CATALOG_FILE, CATALOG_COPY_FILE].contains(&name.as_str()))
    }

    /// Returns the catalog, and the damage to its file if it came from the copy.
    pub fn read(
        disk: &dyn Disk,
        directory: &Path,
    ) -> Result<(Catalog, Option<StorageError>), StorageError> {
        let (mut catalog, mut damage) =
            load_either::<Catalog>(disk, directory, [CATALOG_FILE, CATALOG_COPY_FILE])?;
        let folder = directory.join(CHANGES_NAME);
        let listed = list_changes(disk, &folder)?;
        loop {
            let version = CatalogVersion(catalog.version.0 + 1);
            let names = change_names(version);
            if !names.iter().any(|name| listed.contains(name)) {
                return Ok((catalog, damage));
            }
            let (delta, more) = load_either::<Delta>(disk, &folder, [&names[0], &names[1]])?;
            if delta.version != version {
                return Err(StorageError::damaged(
                    &folder.join(&names[0]),
                    "it is of another change",
                ));
            }
            delta.apply_to(&mut catalog);
            damage = damage.or(more);
        }
    }

    /// What is wrong with the copies, which are read only when the first files are damaged.
    pub fn check_copies(&self, disk: &dyn Disk, directory: &Path) -> Result<(), StorageError> {
        let (path, folder) = (directory.join(CATALOG_COPY_FILE), directory.join(CHANGES_NAME));
        let copy = Catalog::load(disk, &path)?;
        let listed = list_changes(disk, &folder)?;
        // A crash before a copy was written leaves it out of date until the next start. That is no damage.
        let names =
            (copy.version.0..self.version.0).map(|before| change_names(CatalogVersion(before + 1)));
        names
            .filter(|[_, copy]| listed.contains(copy))
            .try_for_each(|[_, copy]| Delta::load(disk, &folder.join(copy)).map(drop))
    }

    /// For whoever is about to write to the directory.
    pub fn recover(disk: &dyn Disk, directory: &Path) -> Result<Catalog, StorageError> {
        // What a dead process renamed must be durable before anything rests on it.
        disk.flush_directory(directory).at(directory)?;
        let folder = directory.join(CHANGES_NAME);
        if !list_changes(disk, &folder)?.is_empty() {
            disk.flush_directory(&folder).at(&folder)?;
        }
        let (catalog, damage) = Catalog::read(disk, directory)?;
        if let Some(damage) = damage {
            tracing::warn!(error = damage.cause(), "the catalog's copy is used");
        }
        Ok(catalog)
    }

    /// Writes each file again that does not hold this catalog in today's format. The shards must
    /// have accepted it.
    pub fn mend_files(&self, disk: &dyn Disk, directory: &Path) {
        let is_current = |name| {
            let found = Catalog::load_with_format(disk, &directory.join(name));
            found.is_ok_and(|(own, format)| own.version == self.version && format == FORMAT_VERSION)
        };
        if let Ok((_, format @ ..FORMAT_VERSION)) =
            Catalog::load_with_format(disk, &directory.join(CATALOG_FILE))
        {
            tracing::info!(directory = %directory.display(), "upgraded the directory from format {format} to {FORMAT_VERSION}");
        }
        let mend =
            |name| if is_current(name) { Ok(()) } else { self.store_as(disk, directory, &[name]) };
        let mended =
            [CATALOG_FILE, CATALOG_COPY_FILE].map(mend).into_iter().collect::<Result<(), _>>();
        if let Err(error) = mended.and_then(|()| remove_changes(disk, directory)) {
            tracing::warn!(%error, "the catalog is in only one of its two files. Remove the cause; each change and each start tries again");
        }
    }

    /// For a tool, which stops unless both files are written.
    pub fn store(&self, disk: &dyn Disk, directory: &Path) -> Result<(), StorageError> {
        self.store_as(disk, directory, &[CATALOG_FILE])?;
        self.store_as(disk, directory, &[CATALOG_COPY_FILE])?;
        remove_changes(disk, directory)
    }

    /// Whether this version is stored whole, and not as a change.
    fn is_stored_whole(&self) -> bool {
        let index = self.index();
        // A schema is taken to fill a sector.
        let others = self
            .views()
            .map(|view| view.users.len() + TABLES_IN_A_SECTOR * view.registry.schemas.len());
        let sectors = (index.by_id.len()
            + others.sum::<usize>()
            + index.partitions_on.values().sum::<usize>() / 256)
            / TABLES_IN_A_SECTOR;
        self.version.0.is_multiple_of(1 << sectors.clamp(1, MAX_CHANGES).ilog2())
    }

    /// Makes this the directory's catalog, in the place of the one `before` it. After
    /// [`CatalogError::InDoubt`], nothing may be acknowledged until this has been called again and
    /// has succeeded.
    pub fn commit(
        &self,
        before: &Catalog,
        disk: &dyn Disk,
        directory: &Path,
    ) -> Result<(), CatalogError> {
        let is_whole = self.is_stored_whole();
        let (folder, names, bytes) = match is_whole {
            true => (
                directory.to_owned(),
                [CATALOG_FILE, CATALOG_COPY_FILE].map(String::from),
                self.encode(),
            ),
            false => (
                directory.join(CHANGES_NAME),
                change_names(self.version),
                Delta::between(before, self).encode(),
            ),
        };
        let [path, copy] = names.map(|name| folder.join(name));
        let store = |path: &Path| {
            replace_file(disk, path, &bytes)?;
            disk.flush_directory(&folder).at(&folder)
        };
        if !is_whole {
            disk.create_directory(&folder).at(&folder)?;
            // An earlier attempt may have made it, and failed to make its name durable.
            disk.flush_directory(directory).at(directory)?;
        }
        let draft = write_draft(disk, &path, &bytes)?;
        let stored = disk.rename(&draft, &path).and_then(|()| disk.flush_directory(&folder));
        if let Err(error) = stored.at(&path) {
            if Catalog::read(disk, directory)
                .is_ok_and(|(found, damage)| found.version < self.version && damage.is_none())
            {
                return Err(error.into());
            }
            // A flush that has failed may succeed the next time without writing anything.
            store(&path).map_err(CatalogError::InDoubt)?;
        }
        match store(&copy) {
            Err(error) => {
                tracing::warn!(%error, "the catalog's copy is out of date. Remove the cause; each change and each start tries again")
            }
            // Any that stay are passed over, and go the next time.
            Ok(()) if is_whole => drop(remove_changes(disk, directory)),
            Ok(()) => {}
        }
        Ok(())
    }
}
