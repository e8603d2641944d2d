//! Makes a cluster of a stopped data directory. No node can start until everything is there.

use std::path::Path;
use std::sync::Arc;

use stoa_catalog::Catalog;
use stoa_format::{Documents, HEAD_BYTES, Manifest, Nonce, SegmentNumber};
use stoa_io::{
    Access, At, Bucket, Clock, Condition, DirectoryLock, Disk, OsDisk, StorageError, SystemClock,
};
use stoa_offline::open_shards;
use stoa_shard::Shard;
use stoa_storage::Store;

use crate::cluster::catalog::ClusterCatalog;
use crate::cluster::commit::{self, CommitHeader, CommitNumber};
use crate::object_names::{CATALOG_NAME, sealed_folder, sealed_object};

const MAX_OBJECT_BYTES: u64 = 16 << 20;

/// The directory stays usable, and can be uploaded again if this is interrupted. Returns the catalog.
pub fn upload(directory: &Path, bucket: Arc<dyn Bucket>) -> Result<Arc<Catalog>, StorageError> {
    let _lock = DirectoryLock::acquire(directory)?;
    upload_on(Arc::new(OsDisk::CACHED), Arc::new(SystemClock::default()), directory, &*bucket)
}

pub fn upload_on(
    disk: Arc<dyn Disk>,
    clock: Arc<dyn Clock>,
    directory: &Path,
    bucket: &(dyn Bucket + 'static),
) -> Result<Arc<Catalog>, StorageError> {
    let taken = || {
        StorageError::unusable(&bucket.path(""), "it holds a cluster already; use another prefix")
    };
    let unfinished = match bucket.read::<ClusterCatalog>(CATALOG_NAME)? {
        Some((stored, _)) if !stored.is_uploading => return Err(taken()),
        found => found,
    };
    bucket.check_patiently(&*clock)?;
    let (catalog, shards) = open_shards(&disk, &clock, directory)?;
    // It may be running still, and would go on to overwrite this one's objects.
    let identity = |catalog: &Catalog| catalog.views().next().map(|view| view.cluster_id.clone());
    if unfinished.as_ref().is_some_and(|(other, _)| identity(&other.catalog) != identity(&catalog))
    {
        let detail = "the upload of another directory has begun there; use another prefix";
        return Err(StorageError::unusable(&bucket.path(""), detail));
    }
    let mut stored = ClusterCatalog::new(catalog.clone(), &*clock);
    stored.is_uploading = true;
    let version = stored
        .create(bucket, unfinished.as_ref().map(|(_, version)| version))?
        .ok_or_else(taken)?;
    for shard in &shards {
        // A copy of this directory may have taken the upload over, and its cluster may be running.
        bucket
            .read::<ClusterCatalog>(CATALOG_NAME)?
            .filter(|(_, found)| *found == version)
            .ok_or_else(taken)?;
        upload_shard(bucket, shard, Nonce::new(&*clock)).at(&bucket.path(""))?;
    }
    stored.is_uploading = false;
    stored.create(bucket, Some(&version))?.map(|_| catalog).ok_or_else(taken)
}

fn upload_shard(
    bucket: &(dyn Bucket + 'static),
    shard: &Shard,
    writer: Nonce,
) -> std::io::Result<()> {
    let (store, files) = (&shard.context().store, shard.state().live_files());
    for folder in [commit::folder(store.shard), sealed_folder(store.shard)] {
        bucket.delete(&bucket.objects_in(&folder)?)?;
    }
    for (_, file) in files.sealed {
        let path = store.sealed_path(file.id);
        bucket.upload(
            &sealed_object(store.shard, &path),
            &*store.disk.open(&path, Access::Cached)?,
        )?;
    }
    let closed =
        files.segments.into_iter().map(|(number, length)| (number, Manifest::of_closed(length)));
    closed
        .chain([(shard.durable_segment(), shard.last_manifest())])
        .try_for_each(|(number, manifest)| upload_segment(bucket, store, number, manifest, writer))
}

fn upload_segment(
    bucket: &dyn Bucket,
    store: &Store,
    segment: SegmentNumber,
    whole: Manifest,
    writer: Nonce,
) -> std::io::Result<()> {
    let file = store.disk.open(&store.segment_path(segment), Access::Cached)?;
    for (start, index) in (HEAD_BYTES..whole.length).step_by(MAX_OBJECT_BYTES as usize).zip(0..) {
        let manifest = Manifest { length: whole.length.min(start + MAX_OBJECT_BYTES), ..whole };
        let header = CommitHeader { writer, start, manifest }.encode(store.segment_id(segment));
        let blocks = file.read(start, (manifest.length - start) as usize)?;
        bucket.put(
            &CommitNumber { segment, index }.object(store.shard),
            &[header, blocks],
            &Condition::Always,
        )?;
    }
    Ok(())
}
