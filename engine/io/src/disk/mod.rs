//! The seam between the engine and storage.
//!
//! [`Disk`] and [`File`] block, and serve recovery, readers and maintenance. A thread that must not
//! block writes and flushes through a [`crate::Ring`].

pub(crate) mod aligned;
pub(crate) mod os;
pub(crate) mod reads;
pub(crate) mod reserve;
pub(crate) mod ring;

use std::fmt::Debug;
use std::io;
use std::os::fd::RawFd;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

/// Whether a file's bytes go through the kernel's page cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Around the cache, where the disk allows it. Writes must be whole, aligned sectors.
    Direct,
    Cached,
}

pub trait Disk: Debug + Send + Sync {
    /// Makes an empty file, in place of any of that name. Its name is durable only after
    /// [`Disk::flush_directory`].
    fn create(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>>;
    /// Opens a file for reading.
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>>;
    /// The names in a directory, in any order.
    fn list(&self, directory: &Path) -> io::Result<Vec<String>>;
    /// Makes a directory and its parents, durably.
    fn create_directory(&self, directory: &Path) -> io::Result<()>;
    fn flush_directory(&self, directory: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Removes a file that no commit has ever named.
    fn discard(&self, path: &Path) -> io::Result<()> {
        self.remove(path)
    }
    /// Removes a directory that is empty.
    fn remove_directory(&self, _directory: &Path) -> io::Result<()> {
        Ok(())
    }
    fn space(&self, directory: &Path) -> io::Result<Space>;
    /// Whether a sealed file is only in a bucket, where reading it costs money.
    fn is_remote(&self, _path: &Path) -> bool {
        false
    }
    /// Removes the copies that it keeps of such files.
    fn empty_cache(&self) {}
}

/// A file that can only be read leaves the other methods out.
pub trait File: Debug + Send + Sync {
    fn length(&self) -> io::Result<u64>;
    /// Reads exactly `length` bytes.
    fn read(&self, position: u64, length: usize) -> io::Result<Bytes>;
    /// Writes all of `bytes`. They are durable only after [`File::flush`].
    fn write(&self, _position: u64, _bytes: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }
    /// Grows the file to `length`, with space reserved that reads as zeros.
    fn allocate(&self, _length: u64) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }
    fn flush(&self) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }
    /// The kernel's name for the file, if the kernel knows it.
    fn descriptor(&self) -> Option<RawFd> {
        None
    }
    /// The same, if the file may be read through io_uring.
    fn ring_descriptor(&self) -> Option<RawFd> {
        None
    }
}

pub(crate) fn is_out_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// The size of a file system.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub total_bytes: u64,
    pub free_bytes: u64,
}
