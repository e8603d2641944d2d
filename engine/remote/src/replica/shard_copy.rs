//! What the replica has of one shard, and copying the rest.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::Arc;

use stoa_format::{HEAD_BYTES, Nonce};
use stoa_io::{Access, At, Bucket, Condition, StorageError};
use stoa_storage::{Cut, LiveFiles, Store};

use crate::object_names::sealed_object;
use crate::replica::ahead::Ahead;
use crate::replica::head::{self, ShardHead};

#[derive(Default)]
pub(super) struct ShardCopy {
    pub(super) head: ShardHead,
    /// The files of the last head.
    pub(super) live: Arc<LiveFiles>,
    pub(super) sealed: BTreeSet<String>,
    /// The sealed files that this run has seen leave the disk, or found gone.
    pub(super) moved: BTreeSet<String>,
    /// The sealed files that are nowhere. Each round looks for them again.
    pub(super) lost: BTreeSet<String>,
}

impl ShardCopy {
    /// Returns whether it finished. What it has copied stays copied in any case.
    pub(super) fn catch_up(
        &mut self,
        bucket: &dyn Bucket,
        life: Nonce,
        store: &Store,
        cut: &Cut,
        ahead: &Ahead,
        is_late: impl Fn() -> bool,
    ) -> Result<bool, StorageError> {
        for (_, file) in &cut.files.sealed {
            let path = store.sealed_path(file.id);
            let object = sealed_object(store.shard, &path);
            if ahead.take(&object) {
                self.sealed.insert(object);
            } else if !self.sealed.contains(&object) {
                if is_late() {
                    return Ok(false);
                }
                let opened = store.disk.open(&path, Access::Direct);
                // Waiting for it would cost the replica all later commits.
                if opened.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                    if self.lost.insert(object) {
                        tracing::error!(
                            ?path,
                            "a sealed file is neither on the disk nor in the replica"
                        );
                    }
                    continue;
                }
                opened.and_then(|file| bucket.upload(&object, &*file)).at(&path)?;
                self.sealed.insert(object);
            }
        }
        for (number, length) in
            cut.files.segments.iter().chain([(&cut.segment, &cut.manifest.length)])
        {
            let (path, ends) =
                (store.segment_path(*number), self.head.segments.entry(*number).or_default());
            while let start = ends.last().copied().unwrap_or(HEAD_BYTES)
                && start < *length
            {
                if is_late() {
                    return Ok(false);
                }
                let end = (*length).min(start + store.memory.replica_part_bytes);
                let file = store.disk.open(&path, Access::Direct).at(&path)?;
                let bytes = file.read(start, (end - start) as usize).at(&path)?;
                let name = head::part_object(life, store.shard, *number, start, end);
                bucket.put(&name, &[bytes], &Condition::Always).at(&path)?;
                ends.push(end);
            }
        }
        Ok(true)
    }
}
