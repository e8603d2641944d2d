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
}

/// One node's attempt to put a new catalog in the place of the one that it read.
#[derive(Clone)]
pub(crate) struct CatalogSwap {
    before: Stored,
    version: Version,
    next: Arc<Catalog>,
    nonce: Nonce,
}

impl CatalogSwap {
    /// `before` was read as `version`.
    pub(crate) fn new(
        before: Stored,
        version: Version,
        next: Arc<Catalog>,
        clock: &dyn Clock,
    ) -> CatalogSwap {
        CatalogSwap { before, version, next, nonce: Nonce::new(clock) }
    }

    fn write(&self, bucket: &(dyn Bucket + 'static)) -> Result<bool, StorageError> {
        let mut after = Stored { catalog: self.next.clone(), ..self.before.clone() };
        after.writes.drain(..after.writes.len().saturating_sub(REMEMBERED_WRITES - 1));
        after.writes.push(self.nonce);
        Ok(bucket.swap(CATALOG_NAME, &after, Some(&self.version))?.is_some())
    }

    /// Returns false if another node's change came first. After an error the write may take effect
    /// at any later time, until [`CatalogSwap::resolve`] has succeeded.
    pub(crate) fn carry_out(&self, bucket: &(dyn Bucket + 'static)) -> Result<bool, StorageError> {
        if self.write(bucket)? {
            return Ok(true);
        }
        let (found, _) = Stored::read(bucket)?;
        let later_versions = found.catalog.version.0.saturating_sub(self.next.version.0);
        if later_versions >= REMEMBERED_WRITES as u64 {
            let detail = "too many other changes have followed to tell";
            return Err(StorageError::unusable(&bucket.path(CATALOG_NAME), detail));
        }
        Ok(found.writes.contains(&self.nonce))
    }

    /// Sends the write again. Whether it wins or loses, no copy of it that is still on its way can
    /// take effect afterwards.
    pub(crate) fn resolve(&self, bucket: &(dyn Bucket + 'static)) -> Result<(), StorageError> {
        self.write(bucket).map(drop)
    }
}
