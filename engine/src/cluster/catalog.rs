//! A cluster's catalog. Any node changes it, by swapping the one object.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::bucket::{Bucket, Version};
use crate::catalog::Catalog;
use crate::clock::Clock;
use crate::error::{At, StorageError};
use crate::ids::Nonce;
use crate::record::Record;
use crate::replica::HEAD_NAME;

pub(crate) const CATALOG_NAME: &str = "cluster/catalog";
const REMEMBERED_WRITES: usize = 64;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Stored {
    pub(crate) catalog: Arc<Catalog>,
    /// Whoever has this is a node.
    pub(crate) key: [[u8; 16]; 2],
    /// Of the latest versions, the newest last. A writer finds its own here even if others have
    /// built on it before it learnt the outcome.
    writes: Vec<Nonce>,
    /// Keeps nodes out until the shards of an upload are all there.
    pub(super) is_uploading: bool,
}

impl Record for Stored {
    const MAGIC: &[u8; 8] = b"STOACLUS";
}

impl Stored {
    pub(crate) fn read(bucket: &(dyn Bucket + 'static)) -> Result<(Stored, Version), StorageError> {
        let gone = || StorageError::unusable(&bucket.path(CATALOG_NAME), "it has been deleted");
        let (stored, version) = bucket.read::<Stored>(CATALOG_NAME)?.ok_or_else(gone)?;
        if stored.is_uploading {
            let detail = "its upload has not finished; wait for `stoa upload`, or run it again";
            return Err(StorageError::unusable(&bucket.path(""), detail));
        }
        Ok((stored, version))
    }

    pub(crate) fn new(catalog: Arc<Catalog>, clock: &dyn Clock) -> Stored {
        Stored {
            catalog,
            key: [clock.unique_id(), clock.unique_id()],
            writes: Vec::new(),
            is_uploading: false,
        }
    }

    /// Makes this the first catalog, in the place of none or of an upload's. `None` if another came first.
    pub(crate) fn create(
        &self,
        bucket: &(dyn Bucket + 'static),
        upload: Option<&Version>,
    ) -> Result<Option<Version>, StorageError> {
        Stored::check_no_replica(bucket)?;
        bucket.swap(CATALOG_NAME, self, upload)
    }

    fn check_no_replica(bucket: &(dyn Bucket + 'static)) -> Result<(), StorageError> {
        match bucket.length(HEAD_NAME) {
            Ok(_) => Err(StorageError::unusable(
                &bucket.path(""),
                "it holds a replica, so a cluster needs another prefix",
            )),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
            Err(error) => Err(error).at(&bucket.path("")),
        }
    }

    /// Puts `next` in the place of this, which was read as `version`. Returns false if another
    /// node's change came first.
    pub(crate) fn replace(
        mut self,
        bucket: &(dyn Bucket + 'static),
        version: &Version,
        next: Arc<Catalog>,
        clock: &dyn Clock,
    ) -> Result<bool, StorageError> {
        let nonce = Nonce::new(clock);
        self.writes.drain(..self.writes.len().saturating_sub(REMEMBERED_WRITES - 1));
        self.writes.push(nonce);
        self.catalog = next;
        if bucket.swap(CATALOG_NAME, &self, Some(version))?.is_some() {
            return Ok(true);
        }
        let (found, _) = Stored::read(bucket)?;
        let later_versions = found.catalog.version.0.saturating_sub(self.catalog.version.0);
        if later_versions >= REMEMBERED_WRITES as u64 {
            let detail = "it changes so fast that the outcome of this change is unknown";
            return Err(StorageError::unusable(&bucket.path(CATALOG_NAME), detail));
        }
        Ok(found.writes.contains(&nonce))
    }
}
