//! A cluster's catalog. Any node changes it, by swapping the one object.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoa_catalog::Catalog;
use stoa_format::{Document, Documents, Nonce};
use stoa_io::{At, Bucket, Clock, StorageError, Version};

use crate::object_names::{CATALOG_NAME, HEAD_NAME};

const REMEMBERED_WRITES: usize = 64;

#[derive(Clone, Serialize, Deserialize)]
pub struct ClusterCatalog {
    pub catalog: Arc<Catalog>,
    /// Whoever has this is a node.
    pub key: [[u8; 16]; 2],
    /// Of the latest versions, the newest last. A writer finds its own here even if others have
    /// built on it before it learnt the outcome.
    writes: Vec<Nonce>,
    /// Keeps nodes out until the shards of an upload are all there.
    pub(super) is_uploading: bool,
}

impl Document for ClusterCatalog {
    const MAGIC: &[u8; 8] = b"STOACLUS";
}

impl ClusterCatalog {
    pub fn read(
        bucket: &(dyn Bucket + 'static),
    ) -> Result<(ClusterCatalog, Version), StorageError> {
        let gone = || StorageError::unusable(&bucket.path(CATALOG_NAME), "it has been deleted");
        let (stored, version) = bucket.read::<ClusterCatalog>(CATALOG_NAME)?.ok_or_else(gone)?;
        if stored.is_uploading {
            let detail = "its upload has not finished; wait for `stoa upload`, or run it again";
            return Err(StorageError::unusable(&bucket.path(""), detail));
        }
        Ok((stored, version))
    }

    pub fn new(catalog: Arc<Catalog>, clock: &dyn Clock) -> ClusterCatalog {
        ClusterCatalog {
            catalog,
            key: [clock.unique_id(), clock.unique_id()],
            writes: Vec::new(),
            is_uploading: false,
        }
    }

    /// Makes this the first catalog, in the place of none or of an upload's. `None` if another came first.
    pub fn create(
        &self,
        bucket: &(dyn Bucket + 'static),
        upload: Option<&Version>,
    ) -> Result<Option<Version>, StorageError> {
        ClusterCatalog::check_no_replica(bucket)?;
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
pub struct CatalogSwap {
    before: ClusterCatalog,
    version: Version,
    next: Arc<Catalog>,
    nonce: Nonce,
}

impl CatalogSwap {
    /// `before` was read as `version`.
    pub fn new(
        before: ClusterCatalog,
        version: Version,
        next: Arc<Catalog>,
        clock: &dyn Clock,
    ) -> CatalogSwap {
        CatalogSwap { before, version, next, nonce: Nonce::new(clock) }
    }

    fn write(&self, bucket: &(dyn Bucket + 'static)) -> Result<bool, StorageError> {
        let mut after = ClusterCatalog { catalog: self.next.clone(), ..self.before.clone() };
        after.writes.drain(..after.writes.len().saturating_sub(REMEMBERED_WRITES - 1));
        after.writes.push(self.nonce);
        Ok(bucket.swap(CATALOG_NAME, &after, Some(&self.version))?.is_some())
    }

    /// Returns false if another node's change came first. After an error the write may take effect
    /// at any later time, until [`CatalogSwap::resolve`] has succeeded.
    pub fn carry_out(&self, bucket: &(dyn Bucket + 'static)) -> Result<bool, StorageError> {
        if self.write(bucket)? {
            return Ok(true);
        }
        let (found, _) = ClusterCatalog::read(bucket)?;
        let later_versions = found.catalog.version.0.saturating_sub(self.next.version.0);
        if later_versions >= REMEMBERED_WRITES as u64 {
            let detail = "too many other changes have followed to tell";
            return Err(StorageError::unusable(&bucket.path(CATALOG_NAME), detail));
        }
        Ok(found.writes.contains(&self.nonce))
    }

    /// Sends the write again. Whether it wins or loses, no copy of it that is still on its way can
    /// take effect afterwards.
    pub fn resolve(&self, bucket: &(dyn Bucket + 'static)) -> Result<(), StorageError> {
        self.write(bucket).map(drop)
    }
}
