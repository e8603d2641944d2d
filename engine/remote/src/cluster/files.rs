//! A shard's sealed files in a bucket. Every node reads them, and the owner makes and removes them.

use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use stoa_io::{Access, Bucket, Disk, File, Space};

use crate::cluster::log::{BucketLog, Garbage};
use crate::object_names::{sealed_folder, sealed_object};
use crate::scratch::ScratchFile;

#[derive(Debug)]
pub struct BucketFiles(pub Arc<BucketLog>);

impl Disk for BucketFiles {
    fn create(&self, path: &Path, _: Access) -> io::Result<Arc<dyn File>> {
        self.0.log()?;
        let (_kept, file) = self.0.storage.scratch.create()?;
        Ok(Arc::new(Upload {
            bucket: self.0.storage.bucket.clone(),
            object: sealed_object(self.0.shard, path),
            file,
            _kept,
        }))
    }

    fn open(&self, path: &Path, _: Access) -> io::Result<Arc<dyn File>> {
        self.0.storage.cache.open(&sealed_object(self.0.shard, path))
    }

    fn list(&self, _: &Path) -> io::Result<Vec<String>> {
        let sealed = self.0.storage.bucket.list(&sealed_folder(self.0.shard), "")?;
        Ok(sealed.into_iter().map(|listed| listed.name).collect())
    }

    fn create_directory(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn flush_directory(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.0.abandon(Garbage::Sealed(sealed_object(self.0.shard, path)));
        Ok(())
    }

    /// The next owner may have looked for orphans before this one was uploaded.
    fn discard(&self, path: &Path) -> io::Result<()> {
        self.0
            .storage
            .bucket
            .delete(&[sealed_object(self.0.shard, path)])
            .or_else(|_| self.remove(path))
    }

    fn space(&self, _: &Path) -> io::Result<Space> {
        self.0.storage.scratch.space()
    }

    fn empty_cache(&self) {
        self.0.storage.cache.empty();
    }

    fn is_remote(&self, _: &Path) -> bool {
        true
    }
}

/// A sealed file that is being written. Its flush uploads it.
#[derive(Debug)]
struct Upload {
    bucket: Arc<dyn Bucket>,
    object: String,
    file: Arc<dyn File>,
    _kept: ScratchFile,
}

impl File for Upload {
    fn length(&self) -> io::Result<u64> {
        self.file.length()
    }

    fn read(&self, position: u64, length: usize) -> io::Result<Bytes> {
        self.file.read(position, length)
    }

    fn write(&self, position: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.write(position, bytes)
    }

    fn flush(&self) -> io::Result<()> {
        self.bucket.upload(&self.object, &*self.file)
    }
}
