//! Starts the engine's threads, and stops them in order.

use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::thread::{Builder, JoinHandle};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use stoa_format::ShardId;
use stoa_io::{At, Clock, DirectoryLock, Reserve, StorageError, SystemClock};
use stoa_remote::Membership;
use stoa_shard::Shard;
use stoa_storage::{Maintainer, Queue};
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, oneshot, watch};

use crate::catalog_writer::CatalogWriter;
use crate::config::{Config, Options};
use crate::engine::{Engine, Shared};
use crate::machine::Machine;
use crate::node::Node;
use crate::open::{LocalDisk, Opened, Opener, Remote};
use crate::operations::expansions::JobEngine;
use crate::operations::login::PASSWORD_CHECKS_AT_A_TIME;
use crate::shard_thread::handle::{Closure, ShardHandle};
use crate::shard_thread::local::{Evolve, LocalShard};
use crate::shard_thread::signals::MaintenanceRequest;
use crate::tasks::job_threads::JobThreads;
use crate::tasks::maintenance::Scheduler;
use crate::tasks::node::{NodeTask, keep_collecting};
use crate::tasks::node_disk::NodeDisk;
use crate::workers::Workers;

const BLOCKING_THREADS_FOR_EACH_SHARD: usize = 8;
/// For any other transactional producer, a shard calls its coordinator.
const KNOWN_PRODUCERS: usize = 2048;

/// The work of a replica's or a node's own thread. The channel closes when the server stops.
type BucketTask = Box<dyn FnOnce(Engine, std::sync::mpsc::Receiver<()>) + Send>;

/// Owns the engine's threads. Dropping it stops them cleanly, and must not happen in async code.
pub struct Running {
    engine: Engine,
    background: Vec<JoinHandle<()>>,
    threads: Vec<(oneshot::Sender<()>, JoinHandle<()>)>,
    task: Option<(std::sync::mpsc::Sender<()>, JoinHandle<()>)>,
    /// Sends a node's messages.
    messenger: Option<Runtime>,
    /// Have the threads for work that blocks.
    pools: Vec<Runtime>,
    _lock: Option<DirectoryLock>,
}

impl Running {
    /// Blocks until every shard has recovered. A node of a cluster serves none until it joins.
    pub fn start(config: Config) -> Result<Running, StorageError> {
        Running::start_with(config, &Options::default())
    }

    pub fn start_with(config: Config, options: &Options) -> Result<Running, StorageError> {
        let (directory, LocalDisk { disk, uring, lock }) =
            (&config.directory, LocalDisk::open(&config)?);
        let allowed = sched_getaffinity(None).map_err(io::Error::from).at(directory)?;
        let mut cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core)).collect();
        let usable_cores =
            std::thread::available_parallelism().map_or(1, usize::from).min(cores.len());
        let machine = Machine::this();
        // Servers that share a machine should not all begin with its first core.
        let first_core = std::process::id() as usize % cores.len();
        cores.rotate_left(first_core);
        cores.truncate(usable_cores);

        let clock: Arc<dyn Clock> = Arc::new(SystemClock::default());
        let Opened { catalog, memory, shards, remote, reserve } =
            Opener { config: &config, options, disk: &disk, clock: &clock, machine }
                .open(cores.len())?;
        let threads = |name, count| {
            tokio::runtime::Builder::new_current_thread()
                .thread_name(name)
                .max_blocking_threads(count)
                // They are started by pinned threads, and must not inherit their core.
                .on_thread_start(move || sched_setaffinity(None, &allowed).unwrap_or_default())
                .build()
                .at(directory)
        };
        let pool = threads("stoa-read", BLOCKING_THREADS_FOR_EACH_SHARD * shards.len())?;
        let workers = threads("stoa-work", 2 * cores.len())?;
        let jobs = Arc::new(JobThreads::new(cores.len(), shards.len(), allowed).at(directory)?);
        let work_memory = shards[0].context().store.memory.work.clone();
        let channels: Vec<_> = shards.iter().map(|shard| ShardHandle::new(shard.id())).collect();
        let mut shared = Shared {
            directory: directory.clone(),
            disk: reserve.as_ref().map_or(disk, Reserve::disk),
            clock,
            memory,
            shards: channels.iter().map(|(handle, ..)| handle.clone()).collect(),
            stores: shards.iter().map(|shard| shard.context().store.clone()).collect(),
            catalog_writer: Arc::new(CatalogWriter::after(&catalog).into()),
            catalog: watch::Sender::new(catalog),
            transactions: Default::default(),
            meters: Default::default(),
            known_producers: quick_cache::sync::Cache::new(KNOWN_PRODUCERS),
            reserve,
            workers: Workers { memory: work_memory, threads: workers.handle().clone() },
            bucket: None,
            cuts: None,
            node: None,
            password_checks: Arc::new(tokio::sync::Semaphore::new(PASSWORD_CHECKS_AT_A_TIME)),
            pool: pool.handle().clone(),
        };
        let (task, messenger) = attach(&mut shared, remote).at(directory)?;
        let (engine, background, threads) = (Engine(Arc::new(shared)), Vec::new(), Vec::new());
        let mut running = Running {
            engine,
            background,
            threads,
            task: None,
            messenger,
            pools: vec![pool, workers],
            _lock: lock,
        };

        let mut seats: Vec<Vec<_>> = cores.iter().take(shards.len()).map(|_| Vec::new()).collect();
        let mut maintainers = Vec::new();
        for (position, (shard, (handle, calls, requests))) in
            shards.into_iter().zip(channels).enumerate()
        {
            maintainers.push((Maintainer::new(handle, shard.context().clone()), requests));
            let thread = position % seats.len();
            seats[thread].push((shard, calls));
        }
        for (shards, core) in seats.into_iter().zip(cores) {
            // Containers with a quota all see every core and are all process 1, so they would pick the same.
            let core = (!machine.has_cpu_quota).then_some(core);
            running.spawn_thread(shards, core, uring).at(directory)?;
        }
        running.finish_transactions()?;
        for (maintainer, requests) in maintainers {
            let (jobs, engine) =
                (jobs.clone(), JobEngine(running.engine.clone(), maintainer.shard.id()));
            let thread = Builder::new()
                .name("stoa-schedule".into())
                .spawn(move || Scheduler::run(maintainer, engine, jobs, &requests));
            running.background.push(thread.at(directory)?);
        }
        if let Some(task) = task {
            let (engine, (stop, stopped)) = (running.engine.clone(), std::sync::mpsc::channel());
            let thread = Builder::new().name("stoa-bucket".into()).spawn(|| task(engine, stopped));
            running.task = Some((stop, thread.at(directory)?));
        }
        Ok(running)
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    fn spawn_thread(
        &mut self,
        shards: Vec<(Shard, mpsc::Receiver<Closure>)>,
        core: Option<usize>,
        uring: bool,
    ) -> io::Result<()> {
        let (engine, (stop, stopped)) = (self.engine.clone(), oneshot::channel());
        let (report, reported) = std::sync::mpsc::channel();
        let thread =
            Builder::new().name(format!("stoa-shard-{}", shards[0].0.id())).spawn(move || {
                core.into_iter().for_each(pin_to);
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

    /// A crash may have left some of a transaction's markers unwritten.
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

    fn end_task(&mut self) {
        if let Some((stop, thread)) = self.task.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn pin_to(core: usize) {
    let mut only = CpuSet::new();
    only.set(core);
    if let Err(error) = sched_setaffinity(None, &only) {
        tracing::warn!(%error, core, "a shard's thread could not be pinned");
    }
}

/// Gives the engine its replica or its cluster.
fn attach(
    shared: &mut Shared,
    remote: Remote,
) -> io::Result<(Option<BucketTask>, Option<Runtime>)> {
    match remote {
        Remote::None => Ok((None, None)),
        Remote::Replica { bucket, cuts, copier, cache } => {
            (shared.bucket, shared.cuts) = (Some(bucket), Some(cuts));
            Ok((
                Some(Box::new(move |engine, stopped| engine.replicate(*copier, cache, &stopped))),
                None,
            ))
        }
        Remote::Cluster { config, key, lease, logs, scratch, cache, engine: slot } => {
            let messenger = tokio::runtime::Builder::new_multi_thread()
                .worker_threads(1)
                .thread_name("stoa-node")
                .enable_all()
                .build()?;
            let membership =
                Membership::new(config.bucket.clone(), shared.clock.clone(), logs.len() as u16);
            let (wake, woken) = std::sync::mpsc::sync_channel(1);
            // Other nodes' shards may not have committed them.
            shared.catalog_writer = Arc::default();
            shared.bucket = Some(config.bucket.clone());
            shared.node = Some(Arc::new(Node {
                bucket: config.bucket,
                peers: config.peers,
                key,
                runtime: messenger.handle().clone(),
                lease,
                roster: watch::Sender::new(membership.roster.clone()),
                serial: 0.into(),
                arrivals: Mutex::default(),
                logs,
                id: Mutex::new(membership.id),
                url: Default::default(),
                listeners: Mutex::default(),
                wake,
                is_leaving: false.into(),
                removal_delay: config.keep_replaced,
                swap_in_doubt: Mutex::default(),
            }));
            let (runtime, delay_ms) =
                (messenger.handle().clone(), config.keep_replaced.as_millis() as i64);
            let task = move |engine: Engine, _| {
                slot.get_or_init(|| Arc::downgrade(&engine.0));
                runtime.spawn(keep_collecting(engine.clone(), cache, delay_ms));
                NodeTask::run(engine, membership, NodeDisk::new(scratch), &woken);
            };
            Ok((Some(Box::new(task)), Some(messenger)))
        }
    }
}

fn start_shard(
    engine: &Engine,
    shard: Shard,
    mut calls: mpsc::Receiver<Closure>,
    uring: bool,
) -> io::Result<()> {
    let queue = Queue::new(shard.context().store.clone(), uring)?;
    let signals = engine.shard(shard.id()).signals.clone();
    let evolving = engine.clone();
    let evolve: Evolve = Box::new(move |fields| {
        let engine = evolving.clone();
        Box::pin(async move { engine.evolve(fields).await })
    });
    let shard = LocalShard::new(shard, queue, signals, engine.0.workers.clone(), evolve);
    if shard.signals().id == ShardId(0) {
        tokio::task::spawn_local(engine.clone().keep_watching_space());
        tokio::task::spawn_local(engine.clone().keep_advancing_rebuilds());
        tokio::task::spawn_local(engine.clone().keep_dropping_drafts(engine.0.clock.wall_ms()));
    }
    tokio::task::spawn_local(shard.clone().drive(engine.clone()));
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
        match self.engine.0.node.clone() {
            Some(node) => {
                node.is_leaving.store(true, Ordering::Relaxed);
                node.wake();
                self.end_task();
            }
            None => self.engine.shards().iter().for_each(|shard| {
                if let Err(error) =
                    shard.run_blocking(|shard| async move { shard.settle().await }).flatten()
                {
                    tracing::warn!(%error, "a shard stopped without its closing commit");
                }
            }),
        }
        for (stop, thread) in self.threads.drain(..) {
            drop(stop);
            let _ = thread.join();
        }
        // With the shards gone, a replica's last round copies all that they ever acknowledged.
        self.end_task();
        // A job now fails at its next step.
        self.engine
            .shards()
            .iter()
            .for_each(|shard| drop(shard.signals.maintenance.try_send(MaintenanceRequest::Stop)));
        self.background.drain(..).for_each(|thread| drop(thread.join()));
        // Its work may wait on the messenger's timers.
        self.pools.clear();
        self.messenger.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
