//! Takes a cluster from format 1 to today's.
//!
//! Swapping the catalog for one of today's format is the only step. A node of format 1 reads the
//! catalog whenever it has changed, before it extends its lease or joins, and fails there from then
//! on. Today's nodes find no heartbeat of it, and evict it like any other that is silent. Everything
//! else is read as it is, and written in today's format when it changes.

use std::time::Duration;

use stoa_format::{Document, Documents};
use stoa_io::{At, Bucket, FORMAT_VERSION, StorageError};

use crate::cluster::FOLDER;
use crate::cluster::catalog::ClusterCatalog;
use crate::object_names::CATALOG_NAME;

/// What the names of format 1's heartbeats begin with.
const OLD_HEARTBEAT: &str = "node-";
/// A node that runs beats several times in this.
const WATCH_TIME: Duration = Duration::from_secs(3);

/// Does nothing to a cluster of today's format. It refuses while a node of format 1 runs, which it
/// would put out of service. `sleep` blocks for that long.
pub fn upgrade_cluster(
    bucket: &(dyn Bucket + 'static),
    sleep: impl Fn(Duration),
) -> Result<(), StorageError> {
    let path = bucket.path(CATALOG_NAME);
    let old_heartbeats = || {
        let listed = bucket.list(FOLDER, "").at(&bucket.path(FOLDER))?.into_iter();
        let old = listed.filter(|object| object.name.starts_with(OLD_HEARTBEAT));
        Ok::<Vec<_>, StorageError>(
            old.map(|object| (format!("{FOLDER}/{}", object.name), object.version)).collect(),
        )
    };
    loop {
        let (bytes, version) = bucket.get(CATALOG_NAME).at(&path)?;
        let (catalog, format) = ClusterCatalog::decode_with_format(&bytes, &path)?;
        if format == FORMAT_VERSION || catalog.is_uploading {
            return Ok(());
        }
        let before = old_heartbeats()?;
        if !before.is_empty() {
            sleep(WATCH_TIME);
            if old_heartbeats()?.iter().any(|beat| !before.contains(beat)) {
                let detail = format!(
                    "nodes of format {format} are running. Stop them all, and then start this one, which upgrades the cluster to format {FORMAT_VERSION}"
                );
                return Err(StorageError::unusable(&bucket.path(""), detail));
            }
        }
        if bucket.swap(CATALOG_NAME, &catalog, Some(&version))?.is_some() {
            tracing::info!(
                url = bucket.url(),
                "upgraded the cluster from format {format} to {FORMAT_VERSION}"
            );
            // Any that stay do no harm.
            let _ = bucket.delete(&before.into_iter().map(|(name, _)| name).collect::<Vec<_>>());
            return Ok(());
        }
    }
}
