//! A shard's disk on which old sealed files are missing, because the replica has them.

use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::bucket::{SealedCache, sealed_object};
use crate::disk::{Access, Disk, File, Space};
use crate::ids::ShardId;
use crate::store::SEALED_SUFFIX;

#[derive(Debug)]
pub(crate) struct TieredDisk {
    pub(crate) local: Arc<dyn Disk>,
    pub(crate) cache: Arc<SealedCache>,
    pub(crate) shard: ShardId,
}

impl TieredDisk {
    fn has_moved(path: &Path, error: &io::Error) -> bool {
        error.kind() == io::ErrorKind::NotFound && path.to_string_lossy().ends_with(SEALED_SUFFIX)
    }
}

impl Disk for TieredDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        match self.local.open(path, access) {
            Err(error) if TieredDisk::has_moved(path, &error) => {
                self.cache.open(&sealed_object(self.shard, path))
            }
            opened => opened,
        }
    }

    fn is_remote(&self, path: &Path) -> bool {
        self.local
            .open(path, Access::Cached)
            .is_err_and(|error| TieredDisk::has_moved(path, &error))
    }

    fn create(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        self.local.create(path, access)
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        self.local.list(directory)
    }

    fn create_directory(&self, directory: &Path) -> io::Result<()> {
        self.local.create_directory(directory)
    }

    fn flush_directory(&self, directory: &Path) -> io::Result<()> {
        self.local.flush_directory(directory)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.local.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.local.remove(path)
    }

    fn space(&self, directory: &Path) -> io::Result<Space> {
        self.local.space(directory)
    }
}
