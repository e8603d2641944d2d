//! Opens a data directory, starts the threads, and stops them in order.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, RwLock};
use std::thread::{Builder, JoinHandle};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tokio::sync::{mpsc, oneshot};

use super::background::{Background, Request};
use super::handle::Call;
use super::login::PASSWORD_CHECKS_AT_A_TIME;
use super::{Engine, LocalShard, ShardHandle, Shared};
use crate::catalog::{Catalog, FILE_NAME};
use crate::clock::{Clock, SystemClock};
use crate::disk::{DirectoryLock, Disk, OsDisk, Queue, Ring, probe_direct_io};
use crate::error::{At, StorageError};
use crate::ids::ShardId;
use crate::maintenance::Maintainer;
use crate::memory::MemoryPlan;
use crate::shard::recovery::Mode;
use crate::shard::{Shard, ShardContext};
use crate::store::Store;

pub(crate) const MAX_SHARDS: u16 = 256;
const MAX_DEFAULT_SHARDS: usize = 8;
const BLOCKING_THREADS_FOR_EACH_SHARD: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IoMode {
    /// io_uring and direct I/O, or less where those are refused.
    #[default]
    Auto,
    /// io_uring, or an error.
    Uring,
    /// Plain system calls on a helper thread.
    Sync,
}

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub directory: PathBuf,
    /// `None` takes an existing directory's count, or one for each core up to 8.
    pub shards: Option<u16>,
    /// For the whole server. `None` gives each shard 1 GiB.
    pub memory_bytes: Option<usize>,
    pub io: IoMode,
    /// Stands in for the real disk.
    pub disk: Option<Arc<dyn Disk>>,
}

/// Owns the engine's threads. Dropping it stops them cleanly, and must not happen in async code.
pub struct Running {
    engine: Engine,
    background: Vec<JoinHandle<()>>,
    threads: Vec<(oneshot::Sender<()>, JoinHandle<()>)>,
    _pool: tokio::runtime::Runtime,
    _lock: Option<DirectoryLock>,
}

impl Running {
    /// Blocks until every shard has recovered.
    pub fn start(config: Config) -> Result<Running, StorageError> {
        let directory = config.directory.clone();
        let (disk, uring, lock) = match config.disk.clone() {
            Some(disk) => (disk, false, None),
            None => {
                let (disk, uring, lock) = open_os_disk(&directory, config.io)?;
                (Arc::new(disk) as _, uring, Some(lock))
            }
        };
        let allowed = sched_getaffinity(None).map_err(io::Error::from).at(&directory)?;
        let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core)).collect();
        let usable_cores =
            std::thread::available_parallelism().map_or(1, usize::from).min(cores.len());
        let clock: Arc<dyn Clock> = Arc::new(SystemClock::default());
        let (catalog, mode) = load_catalog(&*disk, &config, usable_cores, &*clock)?;
        let memory = plan_memory(&config, catalog.shards)?;

        let group_counts = Arc::default();
        let contexts = (0..catalog.shards).map(|shard| {
            let store = Store::new(disk.clone(), &directory, ShardId(shard), memory.cache);
            ShardContext {
                store,
                clock: clock.clone(),
                memory,
                group_counts: Arc::clone(&group_counts),
            }
        });
        let shards = open_shards(contexts.collect(), &catalog, mode).at(&directory)??;
        // The catalog comes last, so a directory that has one has all its shards.
        if mode == Mode::Create {
            catalog.store(&*disk, &directory)?;
        }

        // The pool's threads are started by pinned ones, and must not inherit their core.
        let pool = tokio::runtime::Builder::new_current_thread()
            .thread_name("stoa-read")
            .max_blocking_threads(BLOCKING_THREADS_FOR_EACH_SHARD * shards.len())
            .on_thread_start(move || sched_setaffinity(None, &allowed).unwrap_or_default())
            .build()
            .at(&directory)?;
        let channels: Vec<_> = shards.iter().map(|shard| ShardHandle::new(shard.id())).collect();
        let engine = Engine(Arc::new(Shared {
            directory: directory.clone(),
            disk,
            clock,
            memory,
            shards: channels.iter().map(|(handle, ..)| handle.clone()).collect(),
            committed_drops: Arc::new(catalog.dropped.clone().into()),
            catalog: RwLock::new(catalog),
            transactions: Default::default(),
            marker_gate: Default::default(),
            partly_marked: Default::default(),
            password_checks: Arc::new(tokio::sync::Semaphore::new(PASSWORD_CHECKS_AT_A_TIME)),
            pool: pool.handle().clone(),
        }));
        let mut running = Running {
            engine,
            background: Vec::new(),
            threads: Vec::new(),
            _pool: pool,
            _lock: lock,
        };

        let mut seats: Vec<Vec<_>> =
            (0..usable_cores.min(shards.len())).map(|_| Vec::new()).collect();
        let mut maintainers = Vec::new();
        for (position, (shard, (handle, calls, requests))) in
            shards.into_iter().zip(channels).enumerate()
        {
            maintainers
                .push((Maintainer { shard: handle, context: shard.context.clone() }, requests));
            let thread = position % seats.len();
            seats[thread].push((shard, calls));
        }
        // Servers that share a machine should not all begin with its first core.
        let first_core = std::process::id() as usize;
        for (position, shards) in seats.into_iter().enumerate() {
            running
                .spawn_thread(shards, cores[(first_core + position) % cores.len()], uring)
                .at(&directory)?;
        }
        running.finish_transactions()?;
        for (maintainer, requests) in maintainers {
            let thread = Builder::new()
                .name("stoa-schedule".into())
                .spawn(|| Background::run(maintainer, requests));
            running.background.push(thread.at(&directory)?);
        }
        Ok(running)
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    fn spawn_thread(
        &mut self,
        shards: Vec<(Shard, mpsc::Receiver<Call>)>,
        core: usize,
        uring: bool,
    ) -> io::Result<()> {
        let (engine, (stop, stopped)) = (self.engine.clone(), oneshot::channel());
        let (report, reported) = std::sync::mpsc::channel();
        let thread =
            Builder::new().name(format!("stoa-shard-{}", shards[0].0.id())).spawn(move || {
                let mut only = CpuSet::new();
                only.set(core);
                if let Err(error) = sched_setaffinity(None, &only) {
                    tracing::warn!(%error, core, "a shard's thread could not be pinned");
                }
                let serve = async {
                    let started = shards
                        .into_iter()
                        .try_for_each(|(shard, calls)| start_shard(&engine, shard, calls, uring));
                    let _ = report.send(started);
                    let _ = stopped.await;
                };
                let outcome = match uring {
                    true => tokio_uring::Runtime::new(&tokio_uring::builder())
                        .map(|runtime| runtime.block_on(serve)),
                    false => {
                        let runtime =
                            tokio::runtime::Builder::new_current_thread().enable_all().build();
                        runtime
                            .map(|runtime| tokio::task::LocalSet::new().block_on(&runtime, serve))
                    }
                };
                let _ = report.send(outcome);
            })?;
        self.threads.push((stop, thread));
        reported.recv().map_err(io::Error::other)?
    }

    /// A crash may have left some of a transaction's markers unwritten. No query may see that.
    fn finish_transactions(&self) -> Result<(), StorageError> {
        for shard in self.engine.shards() {
            let engine = self.engine.clone();
            let swept = shard.run_blocking(|shard| async move {
                engine.sweep_transactions(&shard).await;
                tokio::task::spawn_local(engine.keep_sweeping(shard));
            });
            swept.map_err(|error| StorageError::unusable(self.engine.directory(), error))?;
        }
        Ok(())
    }
}

fn start_shard(
    engine: &Engine,
    shard: Shard,
    mut calls: mpsc::Receiver<Call>,
    uring: bool,
) -> io::Result<()> {
    let queue = Queue::new(engine.0.disk.clone(), uring.then(Ring::new).transpose()?)?;
    let handle = engine.shard(shard.id()).clone();
    let shard = LocalShard::new(shard, queue, handle);
    tokio::task::spawn_local(shard.clone().drive());
    tokio::task::spawn_local(shard.clone().keep_time());
    tokio::task::spawn_local(async move {
        while let Some(call) = calls.recv().await {
            call(&shard);
        }
    });
    Ok(())
}

impl Drop for Running {
    fn drop(&mut self) {
        for shard in self.engine.shards() {
            if let Err(error) =
                shard.run_blocking(|shard| async move { shard.settle().await }).flatten()
            {
                tracing::warn!(%error, "a shard stopped without its closing commit");
            }
        }
        for (stop, thread) in self.threads.drain(..) {
            drop(stop);
            let _ = thread.join();
        }
        // With the shards gone, a job fails at its next step.
        self.engine
            .shards()
            .iter()
            .for_each(|shard| drop(shard.maintenance.try_send(Request::Stop)));
        self.background.drain(..).for_each(|thread| drop(thread.join()));
    }
}

/// Returns the disk, whether to use io_uring, and the lock on the directory.
fn open_os_disk(
    directory: &Path,
    io: IoMode,
) -> Result<(OsDisk, bool, DirectoryLock), StorageError> {
    OsDisk::CACHED.create_directory(directory).at(directory)?;
    let lock = DirectoryLock::acquire(directory)?;
    let direct = probe_direct_io(directory);
    let uring = if io == IoMode::Sync { Ok(false) } else { Ring::new().map(|_| true) };
    match (&uring, &direct) {
        (Err(error), _) if io == IoMode::Uring => {
            return Err(StorageError::unusable(
                directory,
                format!("io_uring is refused here ({error}); use --io auto"),
            ));
        }
        (Err(error), _) => {
            tracing::warn!(%error, "io_uring is refused, so plain system calls are used")
        }
        (_, Err(error)) => {
            tracing::warn!(%error, "direct I/O is refused, so plain system calls are used")
        }
        (Ok(_), Ok(())) => {}
    }
    let uring = uring.unwrap_or(false) && (direct.is_ok() || io == IoMode::Uring);
    Ok((if direct.is_ok() { OsDisk::DIRECT } else { OsDisk::CACHED }, uring, lock))
}

fn load_catalog(
    disk: &dyn Disk,
    config: &Config,
    cores: usize,
    clock: &dyn Clock,
) -> Result<(Arc<Catalog>, Mode), StorageError> {
    let directory = &config.directory;
    if !disk.list(directory).at(directory)?.iter().any(|name| name == FILE_NAME) {
        let shards = config.shards.unwrap_or(cores.min(MAX_DEFAULT_SHARDS) as u16);
        if !(1..=MAX_SHARDS).contains(&shards) {
            return Err(StorageError::unusable(
                directory,
                format!("a data directory has 1 to {MAX_SHARDS} shards"),
            ));
        }
        return Ok((Arc::new(Catalog::new(shards, clock)), Mode::Create));
    }
    // A catalog that a dead process renamed must be durable before shards act on it.
    disk.flush_directory(directory).at(directory)?;
    let catalog = Catalog::load(disk, &directory.join(FILE_NAME))?;
    if config.shards.is_some_and(|shards| shards != catalog.shards) {
        let detail = format!(
            "it was made with {0} shards, and keeps them; use --shards {0}",
            catalog.shards
        );
        return Err(StorageError::unusable(directory, detail));
    }
    Ok((Arc::new(catalog), Mode::Recover))
}

fn plan_memory(config: &Config, shards: u16) -> Result<MemoryPlan, StorageError> {
    let shard_bytes = config
        .memory_bytes
        .map_or(MemoryPlan::DEFAULT_PER_SHARD, |total| total / usize::from(shards));
    if shard_bytes < MemoryPlan::MINIMUM_PER_SHARD {
        let needed_mib = usize::from(shards) * (MemoryPlan::MINIMUM_PER_SHARD >> 20);
        return Err(StorageError::unusable(
            &config.directory,
            format!("its {shards} shards need a --memory of {needed_mib}MiB or more"),
        ));
    }
    Ok(MemoryPlan::new(shard_bytes))
}

fn open_shards(
    contexts: Vec<ShardContext>,
    catalog: &Arc<Catalog>,
    mode: Mode,
) -> io::Result<Result<Vec<Shard>, StorageError>> {
    std::thread::scope(|scope| {
        let open = |context| {
            Builder::new().spawn_scoped(scope, move || Shard::open(context, catalog.clone(), mode))
        };
        let threads = contexts.into_iter().map(open).collect::<io::Result<Vec<_>>>()?;
        Ok(threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect())
    })
}
