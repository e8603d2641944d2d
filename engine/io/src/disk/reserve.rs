//! Space that is held back, so that a server can start and delete on a disk that something else has
//! filled to the last byte.
//!
//! The space is in a few files. Whenever the disk refuses a write for lack of room, one of them is
//! removed and the write is tried again. They go one at a time, because whatever filled the disk may
//! take what is freed, and they are made again as soon as there is room.

use std::io;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use crate::disk::{Access, Disk, File, Space, is_out_of_space};

const DIRECTORY_NAME: &str = "reserve";
const PARTS: usize = 16;
/// These go only for a recovery or a change to the catalog, and not for offset commits or sealing.
const URGENT_PARTS: usize = 8;
/// For the catalog, and again for each shard's recovery.
const UNIT_BYTES: u64 = 32 << 20;

#[derive(Debug)]
pub struct Reserve {
    disk: Arc<dyn Disk>,
    directory: PathBuf,
    part_bytes: u64,
    /// The files are named from 0 up to this.
    held_parts: AtomicUsize,
    /// Held while a part is made or removed.
    changing: Mutex<()>,
    urgent_tasks: AtomicUsize,
}

/// While this lives, all of the reserve may be used.
pub struct Urgency(Arc<Reserve>);

impl Reserve {
    /// Finds what an earlier run has left, and makes nothing.
    pub fn open(
        disk: Arc<dyn Disk>,
        data_directory: &Path,
        shards: u16,
    ) -> io::Result<Arc<Reserve>> {
        let directory = data_directory.join(DIRECTORY_NAME);
        let total_bytes = disk.space(data_directory)?.total_bytes;
        let part_bytes =
            (UNIT_BYTES * (1 + u64::from(shards))).min(total_bytes / 16) / PARTS as u64;
        let names = disk.list(&directory).unwrap_or_default();
        let held_parts = (0..PARTS).take_while(|part| names.contains(&part.to_string())).count();
        Ok(Arc::new(Reserve {
            disk,
            directory,
            part_bytes,
            held_parts: held_parts.into(),
            changing: Mutex::default(),
            urgent_tasks: 0.into(),
        }))
    }

    /// The same disk, whose writes draw on the reserve.
    pub fn disk(self: &Arc<Self>) -> Arc<dyn Disk> {
        Arc::new(Drawing { inner: self.disk.clone(), reserve: self.clone() })
    }

    pub fn urgently(self: &Arc<Self>) -> Urgency {
        self.urgent_tasks.fetch_add(1, Relaxed);
        Urgency(self.clone())
    }

    pub fn is_whole(&self) -> bool {
        self.held_parts.load(Relaxed) == PARTS
    }

    /// What it would take of the free space to become whole.
    pub fn missing_bytes(&self) -> u64 {
        (PARTS - self.held_parts.load(Relaxed)) as u64 * self.part_bytes
    }

    /// Makes the missing parts, as far as there is room. It blocks.
    pub fn refill(&self) -> io::Result<()> {
        let _alone = self.changing.lock().expect("no holder panics");
        for part in self.held_parts.load(Relaxed)..PARTS {
            self.disk.create_directory(&self.directory)?;
            if self.disk.space(&self.directory)?.free_bytes < 2 * self.part_bytes {
                break;
            }
            let path = self.directory.join(part.to_string());
            let made = self.disk.create(&path, Access::Cached)?.allocate(self.part_bytes);
            made.inspect_err(|_| drop(self.disk.remove(&path)))?;
            self.held_parts.store(part + 1, Relaxed);
        }
        Ok(())
    }

    fn with_room<T>(&self, mut write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        loop {
            match write() {
                Err(error) if is_out_of_space(&error) && self.release_part() => {}
                outcome => return outcome,
            }
        }
    }

    fn release_part(&self) -> bool {
        let _alone = self.changing.lock().expect("no holder panics");
        let kept_parts = if self.urgent_tasks.load(Relaxed) > 0 { 0 } else { URGENT_PARTS };
        let held_parts = self.held_parts.load(Relaxed);
        if held_parts <= kept_parts {
            return false;
        }
        // One that an operator has removed has given its room already.
        let _ = self.disk.remove(&self.directory.join((held_parts - 1).to_string()));
        self.held_parts.store(held_parts - 1, Relaxed);
        true
    }
}

impl Drop for Urgency {
    fn drop(&mut self) {
        self.0.urgent_tasks.fetch_sub(1, Relaxed);
    }
}

/// A disk or a file whose writes draw on the reserve.
#[derive(Debug)]
struct Drawing<T: ?Sized> {
    inner: Arc<T>,
    reserve: Arc<Reserve>,
}

impl Disk for Drawing<dyn Disk> {
    fn create(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        let inner = self.reserve.with_room(|| self.inner.create(path, access))?;
        Ok(Arc::new(Drawing { inner, reserve: self.reserve.clone() }))
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        self.inner.open(path, access)
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        self.inner.list(directory)
    }

    fn create_directory(&self, directory: &Path) -> io::Result<()> {
        self.reserve.with_room(|| self.inner.create_directory(directory))
    }

    fn flush_directory(&self, directory: &Path) -> io::Result<()> {
        self.inner.flush_directory(directory)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.reserve.with_room(|| self.inner.rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.inner.remove(path)
    }

    fn remove_directory(&self, directory: &Path) -> io::Result<()> {
        self.inner.remove_directory(directory)
    }

    fn space(&self, directory: &Path) -> io::Result<Space> {
        self.inner.space(directory)
    }
}

impl File for Drawing<dyn File> {
    fn length(&self) -> io::Result<u64> {
        self.inner.length()
    }

    fn read(&self, position: u64, length: usize) -> io::Result<Bytes> {
        self.inner.read(position, length)
    }

    fn write(&self, position: u64, bytes: &[u8]) -> io::Result<()> {
        self.reserve.with_room(|| self.inner.write(position, bytes))
    }

    fn allocate(&self, length: u64) -> io::Result<()> {
        self.reserve.with_room(|| self.inner.allocate(length))
    }

    /// A flush that has failed must never be tried again.
    fn flush(&self) -> io::Result<()> {
        self.inner.flush()
    }

    fn descriptor(&self) -> Option<RawFd> {
        self.inner.descriptor()
    }

    fn ring_descriptor(&self) -> Option<RawFd> {
        self.inner.ring_descriptor()
    }
}
