//! Reads a snapshot in another process, while the process that took it keeps its files pinned.
//!
//! The reader opens the files that are on this machine by itself, and asks for the bytes of the others.
//! It verifies both alike.

use std::collections::HashMap;
use std::fmt::Debug;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use stoa_catalog::Table;
use stoa_format::{Manifest, SegmentNumber, ShardId, decode, encode};
use stoa_io::{Access, AlignedBuffer, Disk, File, OsDisk, SECTOR_BYTES, SharedMemory, Space};

use crate::commit_log::{CommitLog, CommitRules, Ownership};
use crate::names::{file_id, segment_name, segment_number};
use crate::read::portable::PortableSnapshot;
use crate::read::snapshot::Snapshot;
use crate::store::Store;

/// The process that took the snapshots. It answers with [`Snapshot::read_file`].
pub trait SnapshotHolder: Debug + Send + Sync {
    fn read_file(
        &self,
        shard: ShardId,
        name: &str,
        position: u64,
        length: usize,
    ) -> io::Result<(u64, Bytes)>;
}

#[derive(Serialize, Deserialize)]
struct Detached {
    shard: ShardId,
    /// `None` if its name is not text.
    directory: Option<String>,
    has_local_log: bool,
    /// How often the shard has emptied its cache, to be rid of deleted rows.
    emptied: u64,
    snapshot: PortableSnapshot,
}

impl Snapshot {
    /// For [`DetachedStores::attach`].
    pub fn detach(&self) -> Vec<u8> {
        let store = &self.files.store;
        encode(&Detached {
            shard: store.shard,
            directory: store.directory.to_str().map(str::to_owned),
            has_local_log: store.log.rules().is_flush,
            emptied: store.cache.emptied(),
            snapshot: PortableSnapshot::of(self.clone()),
        })
    }

    /// Some bytes of a file, or with a `length` of 0 the file's length. `None` if `name` is not that of a
    /// segment of `shard` or of a sealed file that the table has there. It blocks.
    pub fn read_file(
        &self,
        shard: ShardId,
        name: &str,
        position: u64,
        length: usize,
    ) -> Option<io::Result<(u64, Bytes)>> {
        let store = &self.files.store;
        let path = match (segment_number(name), file_id(name)) {
            _ if store.shard != shard => return None,
            (Some(number), _) => store.segment_path(number),
            (_, id) => store.sealed_path(id.filter(|id| id.table == self.table.id)?),
        };
        let read = |file: Arc<dyn File>| match length {
            0 => Ok((file.length()?, Bytes::new())),
            _ => Ok((0, file.read(position, length)?)),
        };
        Some(store.open(&path, Access::Cached).and_then(read))
    }
}

/// The reader's own stores, which keep footers and indexes from one snapshot to the next.
#[derive(Debug)]
pub struct DetachedStores {
    holder: Arc<dyn SnapshotHolder>,
    cache_bytes: usize,
    stores: Mutex<HashMap<ShardId, Arc<Store>>>,
}

impl DetachedStores {
    /// `cache_bytes` is for each shard.
    pub fn new(holder: Arc<dyn SnapshotHolder>, cache_bytes: usize) -> DetachedStores {
        DetachedStores { holder, cache_bytes, stores: Mutex::default() }
    }

    /// `None` if `detached` did not come from [`Snapshot::detach`].
    pub fn attach(&self, table: &Arc<Table>, detached: &[u8]) -> Option<Snapshot> {
        let Detached { shard, directory, has_local_log, emptied, snapshot } = decode(detached)?;
        let mut stores = self.stores.lock().expect("no holder panics");
        let store = stores.entry(shard).or_insert_with(|| {
            let directory = directory.map(PathBuf::from).unwrap_or_default();
            let files = Arc::new(ShardFiles {
                holder: self.holder.clone(),
                shard,
                directory: directory.clone(),
                has_local_log,
            });
            Store::with_log(
                files.clone(),
                SharedMemory::unlimited(),
                files,
                directory,
                shard,
                self.cache_bytes,
            )
        });
        store.cache.follow(emptied);
        Some(snapshot.attach(table, store))
    }
}

#[derive(Debug)]
struct ShardFiles {
    holder: Arc<dyn SnapshotHolder>,
    shard: ShardId,
    directory: PathBuf,
    has_local_log: bool,
}

impl ShardFiles {
    fn through_holder(&self, name: String) -> Arc<dyn File> {
        Arc::new(HeldFile { holder: self.holder.clone(), shard: self.shard, name })
    }
}

fn read_only<T>() -> io::Result<T> {
    Err(io::ErrorKind::ReadOnlyFilesystem.into())
}

impl Disk for ShardFiles {
    fn open(&self, path: &Path, _: Access) -> io::Result<Arc<dyn File>> {
        let name = || path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(OsDisk::CACHED
            .open(path, Access::Cached)
            .unwrap_or_else(|_| self.through_holder(name())))
    }

    fn create(&self, _: &Path, _: Access) -> io::Result<Arc<dyn File>> {
        read_only()
    }

    fn list(&self, _: &Path) -> io::Result<Vec<String>> {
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

    fn space(&self, _: &Path) -> io::Result<Space> {
        read_only()
    }
}

impl CommitLog for ShardFiles {
    fn open(&self, segment: SegmentNumber, access: Access) -> io::Result<Arc<dyn File>> {
        let name = segment_name(segment);
        if !self.has_local_log {
            return Ok(self.through_holder(name));
        }
        // The log is written past the page cache, so it is best read that way.
        let path = self.directory.join(name);
        OsDisk::DIRECT.open(&path, access).or_else(|_| Disk::open(self, &path, access))
    }

    fn rules(&self) -> CommitRules {
        CommitRules { is_flush: false, linger_us: 0, commits_in_segment: 0, segments_in_span: 0 }
    }

    fn ownership(&self) -> Ownership {
        Ownership::Lapsed
    }

    fn segments(&self, _: &[String]) -> io::Result<Vec<SegmentNumber>> {
        read_only()
    }

    fn create(&self, _: SegmentNumber, _: u64) -> io::Result<Arc<dyn File>> {
        read_only()
    }

    fn commit(&self, _: SegmentNumber, _: &dyn File, _: Manifest) -> io::Result<()> {
        read_only()
    }

    fn remove(&self, _: SegmentNumber) -> io::Result<()> {
        read_only()
    }
}

/// The most that is asked of the holder at once.
const STEP_BYTES: usize = 1 << 20;

#[derive(Debug)]
struct HeldFile {
    holder: Arc<dyn SnapshotHolder>,
    shard: ShardId,
    name: String,
}

impl File for HeldFile {
    fn length(&self) -> io::Result<u64> {
        Ok(self.holder.read_file(self.shard, &self.name, 0, 0)?.0)
    }

    fn read(&self, position: u64, length: usize) -> io::Result<Bytes> {
        // Columns are read in place, so they must be aligned as they are in the file.
        let skip = (position % SECTOR_BYTES as u64) as usize;
        let mut aligned = AlignedBuffer::with_capacity(skip + length);
        aligned.extend(&[0; SECTOR_BYTES][..skip]);
        for done in (0..length).step_by(STEP_BYTES) {
            let step = STEP_BYTES.min(length - done);
            aligned.extend(
                &self.holder.read_file(self.shard, &self.name, position + done as u64, step)?.1,
            );
        }
        Ok(Bytes::from_owner(aligned).slice(skip..))
    }
}
