//! The real disk, through plain system calls.

use std::fs::{self, OpenOptions, TryLockError};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use rustix::fs::FallocateFlags;
use rustix::io::Errno;

use crate::disk::aligned::{AlignedBuffer, SECTOR_BYTES};
use crate::disk::{Access, Disk, File, Space, is_out_of_space};
use crate::error::{At, StorageError};

#[derive(Debug)]
pub struct OsDisk {
    direct_io: bool,
    ring: bool,
}

impl OsDisk {
    /// A disk that sends everything through the page cache, which every file system allows.
    pub const CACHED: OsDisk = OsDisk { direct_io: false, ring: false };
    pub const DIRECT: OsDisk = OsDisk { direct_io: true, ring: false };

    /// The same disk, on which many reads at once go through io_uring.
    pub const fn with_ring(self) -> OsDisk {
        OsDisk { ring: true, ..self }
    }

    fn open_with(
        &self,
        options: &mut OpenOptions,
        path: &Path,
        access: Access,
    ) -> io::Result<Arc<dyn File>> {
        let direct = self.direct_io && access == Access::Direct;
        // Another account must not read around the ACLs, nor find the secrets in the catalog.
        let file =
            options.mode(0o600).custom_flags(if direct { libc::O_DIRECT } else { 0 }).open(path)?;
        Ok(Arc::new(OsFile { file, direct, ring: self.ring }))
    }
}

impl Disk for OsDisk {
    fn create(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        let mut options = OpenOptions::new();
        self.open_with(options.read(true).write(true).create(true).truncate(true), path, access)
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        self.open_with(OpenOptions::new().read(true), path, access)
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(directory)?.map(|entry| entry.map(name)).collect()
    }

    fn create_directory(&self, directory: &Path) -> io::Result<()> {
        let directory = std::path::absolute(directory)?;
        let missing = directory.ancestors().take_while(|path| !path.exists()).count();
        fs::create_dir_all(&directory)?;
        directory.ancestors().skip(1).take(missing).try_for_each(|path| self.flush_directory(path))
    }

    fn flush_directory(&self, directory: &Path) -> io::Result<()> {
        fs::File::open(directory)?.sync_all()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_directory(&self, directory: &Path) -> io::Result<()> {
        fs::remove_dir(directory)
    }

    fn space(&self, directory: &Path) -> io::Result<Space> {
        let status = rustix::fs::statvfs(directory)?;
        Ok(Space {
            total_bytes: status.f_blocks * status.f_frsize,
            free_bytes: status.f_bavail * status.f_frsize,
        })
    }
}

#[derive(Debug)]
struct OsFile {
    file: fs::File,
    direct: bool,
    ring: bool,
}

impl File for OsFile {
    fn length(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn read(&self, position: u64, length: usize) -> io::Result<Bytes> {
        let unit = if self.direct { SECTOR_BYTES } else { 1 };
        let skip = (position % unit as u64) as usize;
        let wanted = (skip + length).next_multiple_of(unit);
        let mut buffer = AlignedBuffer::with_capacity(wanted);
        while buffer.len() < skip + length {
            let from = position - skip as u64 + buffer.len() as u64;
            let missing = wanted - buffer.len();
            // A direct read that ended inside a sector has met the end of the file.
            if !buffer.len().is_multiple_of(unit)
                || self.read_more(&mut buffer, from, missing)? == 0
            {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(Bytes::from_owner(buffer).slice(skip..skip + length))
    }

    fn write(&self, position: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, position)
    }

    fn allocate(&self, length: u64) -> io::Result<()> {
        let current = self.length()?;
        if length <= current {
            return Ok(());
        }
        let grow = || {
            rustix::fs::fallocate(&self.file, FallocateFlags::empty(), current, length - current)
        };
        match rustix::io::retry_on_intr(grow) {
            Err(Errno::OPNOTSUPP) => self.file.set_len(length),
            result => Ok(result?),
        }
    }

    fn flush(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn descriptor(&self) -> Option<RawFd> {
        Some(self.file.as_raw_fd())
    }

    fn ring_descriptor(&self) -> Option<RawFd> {
        self.descriptor().filter(|_| self.ring)
    }
}

impl OsFile {
    /// Reads into spare capacity: zeroing it first would cost as much as a cached read.
    #[expect(unsafe_code)]
    fn read_more(
        &self,
        buffer: &mut AlignedBuffer,
        from: u64,
        at_most: usize,
    ) -> io::Result<usize> {
        let storage = buffer.storage();
        let count = rustix::io::retry_on_intr(|| {
            let spare = &mut storage.spare_capacity_mut()[..at_most];
            rustix::io::pread(&self.file, spare, from).map(|(filled, _)| filled.len())
        })?;
        // SAFETY: `pread` initialised the first `count` bytes of the spare capacity.
        unsafe { storage.set_len(storage.len() + count) };
        Ok(count)
    }
}

/// Checks that the file system under `directory` takes direct writes.
pub fn probe_direct_io(directory: &Path) -> io::Result<()> {
    let path = directory.join("direct-io-probe");
    let mut sector = AlignedBuffer::with_capacity(SECTOR_BYTES);
    sector.extend(&[0; SECTOR_BYTES]);
    let result =
        OsDisk::DIRECT.create(&path, Access::Direct).and_then(|file| file.write(0, &sector));
    // A refused `O_DIRECT` may or may not have made the file.
    let _ = fs::remove_file(&path);
    // A full disk has not refused direct I/O.
    result.or_else(|error| if is_out_of_space(&error) { Ok(()) } else { Err(error) })
}

/// Keeps a second server or a writing tool out of a data directory. The kernel releases it when
/// the process ends, however it ends.
///
/// It locks a regular file, because NFS shows no other lock to other machines, and the directory
/// too, because that is all that the first release locks.
#[derive(Debug)]
pub struct DirectoryLock {
    _files: [fs::File; 2],
}

impl DirectoryLock {
    pub const FILE_NAME: &str = "lock";

    pub fn acquire(directory: &Path) -> Result<DirectoryLock, StorageError> {
        let lock = |file: fs::File| match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => Err(StorageError::unusable(
                directory,
                "another Stoa process is using this data directory. Stop it first",
            )),
            Err(TryLockError::Error(cause)) => Err(StorageError::io(directory, cause)),
        };
        let (whole, path) =
            (lock(fs::File::open(directory).at(directory)?)?, directory.join(Self::FILE_NAME));
        // NFS gives an exclusive lock only on a file that is open for writing.
        let file =
            OpenOptions::new().append(true).create(true).mode(0o600).open(&path).at(&path)?;
        Ok(DirectoryLock { _files: [whole, lock(file)?] })
    }
}
