//! One shard in a temporary directory, on a disk that counts and a clock that can be put forward.

use std::cell::RefMut;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use stoa_catalog::{Catalog, Table};
use stoa_format::{Batch, PartitionId, ShardId, TableId, ViewId};
use stoa_io::{Access, Clock, Disk, File, MemoryPlan, OsDisk, SECTOR_BYTES, Space, SystemClock};
use stoa_offline::{BlockingDriver, Mode, StandaloneShard, open_shard};
use stoa_shard::Shard;
use stoa_storage::{Effort, Maintainer, Scrubber, ShardContext, Store};
use tempfile::TempDir;

#[derive(Debug, Default)]
pub(crate) struct Counts {
    pub(crate) opened_files: AtomicU64,
    /// In whole sectors.
    pub(crate) read_bytes: AtomicU64,
    pub(crate) written_bytes: AtomicU64,
}

#[derive(Debug)]
struct Counted<T>(T, Arc<Counts>);

impl Disk for Counted<OsDisk> {
    fn create(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(Counted(self.0.create(path, access)?, self.1.clone())))
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        self.1.opened_files.fetch_add(1, Relaxed);
        Ok(Arc::new(Counted(self.0.open(path, access)?, self.1.clone())))
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        self.0.list(directory)
    }

    fn create_directory(&self, directory: &Path) -> io::Result<()> {
        self.0.create_directory(directory)
    }

    fn flush_directory(&self, directory: &Path) -> io::Result<()> {
        self.0.flush_directory(directory)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.0.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.0.remove(path)
    }

    fn space(&self, directory: &Path) -> io::Result<Space> {
        self.0.space(directory)
    }
}

impl File for Counted<Arc<dyn File>> {
    fn length(&self) -> io::Result<u64> {
        self.0.length()
    }

    fn read(&self, position: u64, length: usize) -> io::Result<Bytes> {
        let sector = SECTOR_BYTES as u64;
        let whole_bytes =
            (position + length as u64).next_multiple_of(sector) - position / sector * sector;
        self.1.read_bytes.fetch_add(whole_bytes, Relaxed);
        self.0.read(position, length)
    }

    fn write(&self, position: u64, bytes: &[u8]) -> io::Result<()> {
        self.1.written_bytes.fetch_add(bytes.len() as u64, Relaxed);
        self.0.write(position, bytes)
    }

    fn allocate(&self, length: u64) -> io::Result<()> {
        self.0.allocate(length)
    }

    fn flush(&self) -> io::Result<()> {
        self.0.flush()
    }
}

/// It stands still between the moves that a benchmark makes.
#[derive(Debug, Default)]
pub(crate) struct HandClock {
    pub(crate) elapsed_ms: AtomicI64,
    ids: SystemClock,
}

impl Clock for HandClock {
    fn wall_ms(&self) -> i64 {
        1_800_000_000_000 + self.steady_ms()
    }

    fn steady_us(&self) -> i64 {
        1000 * self.elapsed_ms.load(Relaxed)
    }

    fn unique_id(&self) -> [u8; 16] {
        self.ids.unique_id()
    }
}

pub(crate) struct Rig {
    pub(crate) maintainer: Maintainer<StandaloneShard>,
    pub(crate) counts: Arc<Counts>,
    pub(crate) clock: Arc<HandClock>,
    scrubber: Scrubber,
    directory: TempDir,
}

fn context(directory: &Path, counts: &Arc<Counts>, clock: &Arc<HandClock>) -> ShardContext {
    let (disk, memory) = (Arc::new(Counted(OsDisk::DIRECT, counts.clone())), MemoryPlan::default());
    ShardContext::alone(
        Store::new(disk, directory, 0, ShardId(0), memory.cache),
        clock.clone(),
        memory,
    )
}

impl Rig {
    pub(crate) fn new(parent: &Path) -> Result<Rig> {
        let (directory, counts, clock) =
            (tempfile::tempdir_in(parent)?, Arc::default(), Arc::<HandClock>::default());
        let (context, catalog) =
            (context(directory.path(), &counts, &clock), Arc::new(Catalog::new(1, &*clock)));
        catalog.store(&*context.store.disk, directory.path())?;
        let maintainer = StandaloneShard::maintained(open_shard(context, catalog, Mode::Create)?);
        Ok(Rig { maintainer, counts, clock, scrubber: Scrubber::default(), directory })
    }

    pub(crate) fn shard(&self) -> RefMut<'_, Shard> {
        self.maintainer.shard.borrow_mut()
    }

    /// With nothing left in Stoa's caches or in the kernel's. Returns how long it took.
    pub(crate) fn restart(&mut self) -> Result<Duration> {
        stoa_benches::machine::evict(self.directory.path())?;
        let (began, context) =
            (Instant::now(), context(self.directory.path(), &self.counts, &self.clock));
        let catalog = Catalog::recover(&*context.store.disk, self.directory.path())?;
        let shard = open_shard(context, Arc::new(catalog), Mode::Recover)?;
        let took = began.elapsed();
        self.maintainer = StandaloneShard::maintained(shard);
        Ok(took)
    }

    pub(crate) fn change_catalog<T>(
        &self,
        change: impl FnOnce(&mut Catalog) -> Result<T>,
    ) -> Result<T> {
        let before = self.shard().catalog().clone();
        let mut next = before.successor();
        let outcome = change(&mut next)?;
        next.commit(&before, &*self.maintainer.context.store.disk, self.directory.path())?;
        self.shard().install(Arc::new(next));
        self.commit()?;
        Ok(outcome)
    }

    pub(crate) fn create(&self, name: &str, partitions: i32) -> Result<Arc<Table>> {
        let (settings, clock) = (Default::default(), &*self.clock);
        self.change_catalog(|next| {
            Ok(next.create_topic(ViewId(0), name, Some(partitions), &settings, clock)?)
        })
    }

    /// Leaves its directory at `path`, for a server to open.
    pub(crate) fn keep_as(self, path: &Path) -> Result<()> {
        Ok(std::fs::rename(self.directory.path(), path)?)
    }

    pub(crate) fn append(&self, topic: &Table, partition: i32, batch: &Batch<'_>) -> Result<()> {
        let shard = &mut *self.shard();
        let mut budget = shard.begin_request();
        shard.append(topic, PartitionId(partition), batch, &mut budget)?;
        Ok(())
    }

    pub(crate) fn commit(&self) -> Result<()> {
        self.shard().measure_space();
        Ok(self.shard().run_until_settled()?)
    }

    /// What a server does every minute. Returns how many files it opened.
    pub(crate) fn pass(&mut self) -> Result<u64> {
        let tables: Vec<TableId> = self.shard().state().tables.keys().copied().collect();
        self.counts.opened_files.store(0, Relaxed);
        tables.into_iter().try_for_each(|table| self.maintainer.tidy(table, Effort::Routine))?;
        self.scrubber.take_turn(&self.maintainer)?;
        self.commit()?;
        Ok(self.counts.opened_files.load(Relaxed))
    }
}

/// How long `work` takes.
pub(crate) fn timed(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let began = Instant::now();
    work().map(|()| began.elapsed())
}
