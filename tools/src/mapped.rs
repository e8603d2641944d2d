//! A disk that reads through memory maps, with no copy, and refuses to write.

use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use stoa_engine::disk::{Access, Disk, File, OsDisk, Space};

#[derive(Debug)]
pub(crate) struct MappedDisk;

#[derive(Debug)]
struct MappedFile(Bytes);

fn read_only<T>() -> io::Result<T> {
    Err(io::ErrorKind::ReadOnlyFilesystem.into())
}

impl Disk for MappedDisk {
    #[expect(unsafe_code)]
    fn open(&self, path: &Path, _: Access) -> io::Result<Arc<dyn File>> {
        let file = std::fs::File::open(path)?;
        // SAFETY: Stoa never shortens a file. A server that is running only adds to its newest
        // segment and rewrites its manifests, and every byte that is used has its checksum checked.
        let map = unsafe { memmap2::Mmap::map(&file) }?;
        Ok(Arc::new(MappedFile(Bytes::from_owner(map))))
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        OsDisk::CACHED.list(directory)
    }

    fn space(&self, directory: &Path) -> io::Result<Space> {
        OsDisk::CACHED.space(directory)
    }

    fn create(&self, _: &Path, _: Access) -> io::Result<Arc<dyn File>> {
        read_only()
    }

    fn create_directory(&self, _: &Path) -> io::Result<()> {
        read_only()
    }

    fn flush_directory(&self, _: &Path) -> io::Result<()> {
        read_only()
    }

    fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        read_only()
    }

    fn remove(&self, _: &Path) -> io::Result<()> {
        read_only()
    }
}

impl File for MappedFile {
    fn length(&self) -> io::Result<u64> {
        Ok(self.0.len() as u64)
    }

    fn read(&self, position: u64, length: usize) -> io::Result<Bytes> {
        let wanted = self.0.get(position as usize..).and_then(|rest| rest.get(..length));
        wanted.map(|wanted| self.0.slice_ref(wanted)).ok_or(io::ErrorKind::UnexpectedEof.into())
    }
}
