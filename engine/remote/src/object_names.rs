//! The names in a bucket that replicas and clusters both know.

use std::path::Path;

use stoa_format::ShardId;
use stoa_storage::shard_directory_name;

/// Where a shard's sealed files are, in a replica and in a cluster alike.
pub(crate) fn sealed_folder(shard: ShardId) -> String {
    format!("{}/sealed", shard_directory_name(0, shard))
}

/// The object of the sealed file at `path`.
pub(crate) fn sealed_object(shard: ShardId, path: &Path) -> String {
    format!("{}/{}", sealed_folder(shard), path.file_name().unwrap_or_default().display())
}

/// Only a replica has this object.
pub const HEAD_NAME: &str = "replica";

/// Only a cluster has this object.
pub const CATALOG_NAME: &str = "cluster/catalog";
