//! Local files that only spare the bucket a request. None of them outlives the process's next start.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use stoa_io::{Access, At, Disk, File, Space, StorageError};

/// The directory's name in a data directory.
const SCRATCH_NAME: &str = "cache";
const SUFFIX: &str = ".cached";

#[derive(Debug)]
pub struct Scratch {
    disk: Arc<dyn Disk>,
    directory: PathBuf,
    serial: AtomicU64,
}

/// Dropping it removes the file.
#[derive(Debug)]
pub struct ScratchFile {
    disk: Arc<dyn Disk>,
    path: PathBuf,
}

impl Scratch {
    pub fn new(disk: Arc<dyn Disk>, data_directory: &Path) -> Result<Arc<Scratch>, StorageError> {
        let directory = data_directory.join(SCRATCH_NAME);
        disk.create_directory(&directory).at(&directory)?;
        for name in
            disk.list(&directory).at(&directory)?.iter().filter(|name| name.ends_with(SUFFIX))
        {
            disk.remove(&directory.join(name)).at(&directory)?;
        }
        Ok(Arc::new(Scratch { disk, directory, serial: AtomicU64::new(0) }))
    }

    pub fn create(&self) -> io::Result<(ScratchFile, Arc<dyn File>)> {
        let path =
            self.directory.join(format!("{}{SUFFIX}", self.serial.fetch_add(1, Ordering::Relaxed)));
        let file = self.disk.create(&path, Access::Cached)?;
        Ok((ScratchFile { disk: self.disk.clone(), path }, file))
    }

    pub fn space(&self) -> io::Result<Space> {
        self.disk.space(&self.directory)
    }
}

impl ScratchFile {
    pub(crate) fn open(&self) -> io::Result<Arc<dyn File>> {
        // What is missing here is still in the bucket, so the error must not read as a loss.
        self.disk.open(&self.path, Access::Cached).map_err(io::Error::other)
    }
}

impl Drop for ScratchFile {
    fn drop(&mut self) {
        let _ = self.disk.remove(&self.path);
    }
}
