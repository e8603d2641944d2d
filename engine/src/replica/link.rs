//! What a data directory remembers of its replica.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::clock::Clock;
use crate::disk::Disk;
use crate::error::{At, StorageError};
use crate::ids::Nonce;
use crate::record::Record;

const FILE_NAME: &str = "replica";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Link {
    pub(crate) url: String,
    /// Names this directory in the replica's head.
    pub(super) writer: Nonce,
    /// It tells an old backup of the directory from the directory.
    pub(super) starts: u64,
    /// Whether some sealed files may be only in the bucket.
    pub(crate) is_tiered: bool,
    /// Whether the directory has had this URL only since this start.
    #[serde(skip)]
    pub(crate) is_new: bool,
}

impl Record for Link {
    const MAGIC: &[u8; 8] = b"STOALINK";
}

impl Link {
    pub(crate) fn find(disk: &dyn Disk, directory: &Path) -> Result<Option<Link>, StorageError> {
        let exists = disk.list(directory).at(directory)?.iter().any(|name| name == FILE_NAME);
        exists.then(|| Link::load(disk, &directory.join(FILE_NAME))).transpose()
    }

    /// For whoever needs every file, and has no bucket or another one.
    pub(crate) fn check_all_local(disk: &dyn Disk, directory: &Path) -> Result<(), StorageError> {
        let Some(Link { url, is_tiered: true, .. }) = Link::find(disk, directory)? else {
            return Ok(());
        };
        let detail = format!(
            "some of its sealed files are only in {url}. Serve it with --replicate-to {url}, \
             or let `stoa restore` make a directory that has them all"
        );
        Err(StorageError::unusable(directory, detail))
    }

    /// The link of a server that is starting. It is not yet stored.
    pub(crate) fn next(
        disk: &dyn Disk,
        directory: &Path,
        url: &str,
        clock: &dyn Clock,
    ) -> Result<Link, StorageError> {
        let found = Link::find(disk, directory)?;
        if found.as_ref().is_some_and(|link| link.url != url) {
            Link::check_all_local(disk, directory)?;
        }
        let is_new = found.as_ref().is_none_or(|link| link.url != url);
        let (writer, starts, is_tiered) = found.map_or((Nonce::new(clock), 0, false), |link| {
            (link.writer, link.starts, link.is_tiered)
        });
        Ok(Link { url: url.to_owned(), writer, starts: starts + 1, is_tiered, is_new })
    }

    pub(crate) fn store(&self, disk: &dyn Disk, directory: &Path) -> Result<(), StorageError> {
        self.store_as(disk, directory, &[FILE_NAME])
    }
}
