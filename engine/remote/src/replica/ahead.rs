//! Copies a new sealed file before its edit commits.
//!
//! Otherwise the next round would need it, and every commit of that round would wait behind a large
//! upload. The segment that it replaces is in the replica already, so there is no hurry.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use stoa_io::{Access, Bucket, Disk};
use stoa_storage::Store;

use crate::object_names::sealed_object;

#[derive(Debug, Default)]
pub(super) struct Ahead {
    /// Set once the bucket is known to be this directory's.
    pub(super) bucket: OnceLock<Arc<dyn Bucket>>,
    /// The objects that no round has needed yet, each with its file.
    copied: Mutex<BTreeMap<String, PathBuf>>,
}

impl Ahead {
    fn copied(&self) -> MutexGuard<'_, BTreeMap<String, PathBuf>> {
        self.copied.lock().expect("no holder panics")
    }

    /// Returns whether the object is in the bucket. The caller then looks after it.
    pub(super) fn take(&self, object: &str) -> bool {
        self.copied().remove(object).is_some()
    }

    /// The objects whose files have left `disk` before any round needed them.
    pub(super) fn take_unneeded(&self, disk: &dyn Disk) -> Vec<String> {
        let is_gone = |path: &Path| {
            disk.open(path, Access::Cached).is_err_and(|error| error.kind() == ErrorKind::NotFound)
        };
        self.copied().extract_if(.., |_, path| is_gone(path)).map(|(object, _)| object).collect()
    }

    /// It blocks.
    pub(super) fn copy(&self, store: &Store, path: &Path) {
        let Some(bucket) = self.bucket.get() else { return };
        let object = sealed_object(store.shard, path);
        if store
            .disk
            .open(path, Access::Direct)
            .and_then(|file| bucket.upload(&object, &*file))
            .is_ok()
        {
            self.copied().insert(object, path.to_owned());
        }
    }
}
