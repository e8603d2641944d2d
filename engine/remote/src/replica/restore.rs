//! Makes a data directory from a replica, and takes the replica from its old writer.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use stoa_catalog::Catalog;
use stoa_format::{Documents, Epoch, FileRole, HEAD_BYTES, Manifest, Nonce};
use stoa_io::{
    Access, At, Bucket, Clock, DirectoryLock, Disk, MemoryPlan, OsDisk, StorageError, SystemClock,
    Version,
};
use stoa_offline::{
    EPOCH_GAP, Link, LinkFile, Mode, RESTORING_NAME, begin_new_history, open_shard,
};
use stoa_shard::{Change, Shard};
use stoa_storage::{ShardContext, Store, file_id, remove_shard_directories};

use crate::object_names::{HEAD_NAME, sealed_folder, sealed_object};
use crate::replica::head::{self, Head, ShardHead};

const CACHE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct RestoreOptions {
    /// Groups start with no offsets.
    pub forget_offsets: bool,
    /// Sealed files stay only in the bucket.
    pub leave_sealed: bool,
}

/// `directory` must be empty, or hold an unfinished restore. Returns the catalog.
pub fn restore(
    bucket: Arc<dyn Bucket>,
    directory: &Path,
    options: RestoreOptions,
) -> Result<Arc<Catalog>, StorageError> {
    OsDisk::CACHED.create_directory(directory).at(directory)?;
    let _lock = DirectoryLock::acquire(directory)?;
    restore_on(
        Arc::new(OsDisk::CACHED),
        Arc::new(SystemClock::default()),
        &*bucket,
        directory,
        options,
    )
}

pub fn restore_on(
    disk: Arc<dyn Disk>,
    clock: Arc<dyn Clock>,
    bucket: &(dyn Bucket + 'static),
    directory: &Path,
    options: RestoreOptions,
) -> Result<Arc<Catalog>, StorageError> {
    let (names, marker) = (disk.list(directory).at(directory)?, directory.join(RESTORING_NAME));
    if !names.iter().any(|name| name == RESTORING_NAME)
        && names
            .iter()
            .any(|name| !["lost+found", DirectoryLock::FILE_NAME].contains(&name.as_str()))
    {
        return Err(StorageError::unusable(
            directory,
            "it is not empty, and a restore overwrites nothing",
        ));
    }
    let found = read_head(bucket)?;
    bucket.check_patiently(&*clock)?;
    disk.create(&marker, Access::Cached)
        .and_then(|_| disk.flush_directory(directory))
        .at(&marker)?;
    remove_shard_directories(&*disk, directory, |_| true)?;
    let head = take_over(bucket, found, &*clock)?;

    let name = head::catalog_object(head.life, head.catalog);
    let missing =
        || StorageError::unusable(&bucket.path(&name), "the replica needs it, and it is gone");
    let catalog = Arc::new(bucket.read::<Catalog>(&name)?.ok_or_else(missing)?.0);
    let mut shards = Vec::new();
    for (id, copy) in catalog.shard_ids().zip(&head.shards) {
        let store = Store::new(disk.clone(), directory, catalog.layout, id, CACHE_BYTES);
        fetch_segments(bucket, head.life, copy, &store)?;
        fetch_metadata(bucket, &store)?;
        let context = ShardContext::alone(store, clock.clone(), MemoryPlan::default());
        let mut shard = open_shard(context, catalog.clone(), Mode::Recover)?;
        shard.change(Change::Epoch(head.epoch));
        if !options.leave_sealed {
            fetch_sealed(bucket, &shard)?;
        }
        shards.push(shard);
    }
    begin_new_history(&mut shards, options.forget_offsets)?;

    let mut link = LinkFile {
        link: Link::new(bucket.url(), head.writer),
        disk: disk.clone(),
        directory: directory.to_owned(),
    };
    link.change(|link| (link.has_connected, link.is_tiered) = (true, options.leave_sealed))?;
    catalog.store(&*disk, directory)?;
    disk.remove(&marker).and_then(|()| disk.flush_directory(directory)).at(&marker)?;
    Ok(catalog)
}

fn read_head(bucket: &(dyn Bucket + 'static)) -> Result<(Head, Version), StorageError> {
    let missing = || StorageError::unusable(&bucket.path(""), "there is no replica here");
    bucket.read(HEAD_NAME)?.ok_or_else(missing)
}

/// The old writer may swap the head several times before this one wins.
fn take_over(
    bucket: &(dyn Bucket + 'static),
    mut found: (Head, Version),
    clock: &dyn Clock,
) -> Result<Head, StorageError> {
    loop {
        let (head, version) = found;
        let head =
            Head { writer: Nonce::new(clock), epoch: Epoch(head.epoch.0 + EPOCH_GAP), ..head };
        if bucket.swap(HEAD_NAME, &head, Some(&version))?.is_some() {
            return Ok(head);
        }
        found = read_head(bucket)?;
    }
}

fn fetch_segments(
    bucket: &(dyn Bucket + 'static),
    life: Nonce,
    copy: &ShardHead,
    store: &Store,
) -> Result<(), StorageError> {
    store.disk.create_directory(&store.directory).at(&store.directory)?;
    for (number, ends) in &copy.segments {
        let path = store.segment_path(*number);
        let (file, mut length) = (store.disk.create(&path, Access::Cached).at(&path)?, HEAD_BYTES);
        let fetched =
            bucket.read_each(&head::parts(life, store.shard, *number, ends), |_, bytes| {
                length += bytes.len() as u64;
                file.write(length - bytes.len() as u64, &bytes)
            });
        fetched.at(&path)?;
        let is_newest = copy.segments.keys().next_back() == Some(number);
        let manifest = if is_newest { copy.manifest } else { Manifest::of_closed(length) };
        manifest
            .write_to_both_slots(&*file, store.segment_id(*number))
            .and_then(|()| file.flush())
            .at(&path)?;
    }
    Ok(())
}

/// The pages of its lists, and its deletion vectors. Recovery removes those that it does not need.
fn fetch_metadata(bucket: &(dyn Bucket + 'static), store: &Store) -> Result<(), StorageError> {
    let folder = sealed_folder(store.shard);
    let objects = bucket.list(&folder, "").at(&bucket.path(&folder))?;
    for page in objects
        .iter()
        .filter(|object| file_id(&object.name).is_some_and(|id| id.role != FileRole::Rows))
    {
        let (path, object) = (store.directory.join(&page.name), format!("{folder}/{}", page.name));
        let file = store.disk.create(&path, Access::Cached).at(&path)?;
        match bucket.download(&object, page.length, &*file) {
            // The old writer had found it unused before it lost the replica.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            downloaded => downloaded.at(&bucket.path(&object))?,
        }
        file.flush().at(&path)?;
    }
    Ok(())
}

fn fetch_sealed(bucket: &(dyn Bucket + 'static), shard: &Shard) -> Result<(), StorageError> {
    let store = &shard.context().store;
    let live = shard.state().live_files().sealed.into_iter();
    for (_, sealed) in live.filter(|(_, file)| file.id.role == FileRole::Rows) {
        let path = store.sealed_path(sealed.id);
        let (object, file) = (
            sealed_object(store.shard, &path),
            store.disk.create(&path, Access::Cached).at(&path)?,
        );
        match bucket.download(&object, sealed.length, &*file) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let detail = "it is gone; --leave-sealed restores everything else";
                return Err(StorageError::unusable(&bucket.path(&object), detail));
            }
            downloaded => downloaded.at(&bucket.path(&object))?,
        }
        file.flush().at(&path)?;
    }
    store.disk.flush_directory(&store.directory).at(&store.directory)
}
