//! A shard's files in a bucket, shown to the engine as a directory.
//!
//! Every node has one for every shard, and reads sealed files through it. The owner's also has the
//! log. What the owner removes stays in the bucket for a while, because other nodes' queries hold
//! no pins.

use std::collections::VecDeque;
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;

use super::log::Log;
use crate::bucket::{Bucket, Scratch, ScratchFile, SealedCache, sealed_folder, sealed_object};
use crate::clock::Clock;
use crate::disk::{Access, Disk, File, Space};
use crate::ids::{Nonce, SegmentNumber, ShardId};
use crate::store::Store;

/// What all the shards of a node share.
#[derive(Clone, Debug)]
pub(crate) struct Shelf {
    pub(crate) bucket: Arc<dyn Bucket>,
    pub(crate) scratch: Arc<Scratch>,
    pub(crate) cache: Arc<SealedCache>,
    pub(crate) clock: Arc<dyn Clock>,
}

type OpenAtOwner = Box<dyn Fn(SegmentNumber) -> io::Result<Arc<dyn File>> + Send + Sync>;

pub(crate) struct BucketDisk {
    shelf: Shelf,
    shard: ShardId,
    open_at_owner: OpenAtOwner,
    owned: Mutex<Option<Owned>>,
}

struct Owned {
    log: Arc<Log>,
    /// Each with the time of its removal, the oldest first.
    garbage: VecDeque<(i64, PathBuf)>,
}

fn segment_at(path: &Path) -> Option<SegmentNumber> {
    Store::segment_number(path.file_name()?.to_str()?)
}

impl BucketDisk {
    pub(crate) fn new(shelf: Shelf, shard: ShardId, open_at_owner: OpenAtOwner) -> Arc<BucketDisk> {
        Arc::new(BucketDisk { shelf, shard, open_at_owner, owned: Mutex::default() })
    }

    fn owned(&self) -> MutexGuard<'_, Option<Owned>> {
        self.owned.lock().expect("no holder panics")
    }

    fn log(&self) -> io::Result<Arc<Log>> {
        let log = self.owned().as_ref().map(|owned| owned.log.clone());
        log.ok_or_else(|| io::Error::other("this node does not own the shard"))
    }

    /// Fences the old owner, so that the shard can be opened. Returns whether it has ever committed.
    pub(crate) fn claim(&self) -> io::Result<bool> {
        let Shelf { bucket, scratch, clock, .. } = self.shelf.clone();
        let log = Arc::new(Log::claim(bucket, scratch, self.shard, Nonce::new(&*clock))?);
        let has_commits = !log.segments().is_empty();
        *self.owned() = Some(Owned { log, garbage: VecDeque::new() });
        Ok(has_commits)
    }

    /// The next owner finds the garbage again, as files that the state does not name.
    pub(crate) fn release(&self) {
        *self.owned() = None;
    }

    /// Deletes what was removed at `before_ms` or earlier.
    pub(crate) fn collect(&self, before_ms: i64) -> io::Result<()> {
        let (log, due) = match &*self.owned() {
            Some(Owned { log, garbage }) => {
                let due = garbage.iter().take_while(|(removed_ms, _)| *removed_ms <= before_ms);
                (log.clone(), due.map(|(_, path)| path.clone()).collect::<Vec<_>>())
            }
            None => return Ok(()),
        };
        let mut sealed = Vec::new();
        for path in &due {
            match segment_at(path) {
                Some(number) => log.delete(number)?,
                None => sealed.push(sealed_object(self.shard, path)),
            }
        }
        if !sealed.is_empty() {
            self.shelf.bucket.delete(&sealed)?;
        }
        if let Some(owned) = self.owned().as_mut().filter(|owned| Arc::ptr_eq(&owned.log, &log)) {
            owned.garbage.drain(..due.len());
        }
        Ok(())
    }
}

impl Disk for BucketDisk {
    fn create(&self, path: &Path, _: Access) -> io::Result<Arc<dyn File>> {
        let log = self.log()?;
        if let Some(number) = segment_at(path) {
            return log.create(number);
        }
        let (_kept, file) = self.shelf.scratch.create()?;
        Ok(Arc::new(Draft {
            bucket: self.shelf.bucket.clone(),
            object: sealed_object(self.shard, path),
            file,
            _kept,
        }))
    }

    fn open(&self, path: &Path, _: Access) -> io::Result<Arc<dyn File>> {
        match (segment_at(path), self.log()) {
            (None, _) => self.shelf.cache.open(&sealed_object(self.shard, path)),
            (Some(number), Ok(log)) => log.open(number),
            (Some(number), Err(_)) => (self.open_at_owner)(number),
        }
    }

    fn list(&self, _: &Path) -> io::Result<Vec<String>> {
        let segments = self.log()?.segments().into_iter().map(Store::segment_name);
        let sealed = self.shelf.bucket.list(&sealed_folder(self.shard), "")?;
        Ok(segments.chain(sealed.into_iter().map(|listed| listed.name)).collect())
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
        if let Some(Owned { log, garbage }) = &mut *self.owned() {
            segment_at(path).into_iter().for_each(|number| log.drop_copy(number));
            garbage.push_back((self.shelf.clock.steady_ms(), path.to_owned()));
        }
        Ok(())
    }

    /// The next owner may have looked for orphans before this one was uploaded.
    fn discard(&self, path: &Path) -> io::Result<()> {
        self.shelf.bucket.delete(&[sealed_object(self.shard, path)]).or_else(|_| self.remove(path))
    }

    fn space(&self, _: &Path) -> io::Result<Space> {
        self.shelf.scratch.space()
    }

    fn is_remote(&self, _: &Path) -> bool {
        true
    }
}

impl fmt::Debug for BucketDisk {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "BucketDisk({}, shard {})", self.shelf.bucket.url(), self.shard)
    }
}

/// A sealed file that is being written. Its flush uploads it.
#[derive(Debug)]
struct Draft {
    bucket: Arc<dyn Bucket>,
    object: String,
    file: Arc<dyn File>,
    _kept: ScratchFile,
}

impl File for Draft {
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
