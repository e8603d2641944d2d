//! A shard's disk on which old sealed files are missing, because the replica has them.

use std::io;
use std::path::Path;
use std::sync::Arc;

use stoa_format::ShardId;
use stoa_io::{Access, Disk, File, Space};
use stoa_storage::SEALED_SUFFIX;

use crate::cache::SealedCache;
use crate::object_names::sealed_object;

#[derive(Debug)]
pub struct TieredDisk {
    pub local: Arc<dyn Disk>,
    pub cache: Arc<SealedCache>,
    pub shard: ShardId,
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

    fn empty_cache(&self) {
        self.cache.empty();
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
