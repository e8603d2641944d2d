//! Opens a server's storage: a data directory with or without a replica, or a cluster's bucket.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};

use bytesize::ByteSize;
use stoa_catalog::Catalog;
use stoa_format::{Documents, ShardId};
use stoa_io::{
    Access, At, Bucket, Clock, DirectoryLock, Disk, File, MemoryPlan, OsDisk, Reserve, Ring,
    SharedMemory, StorageError, probe_direct_io,
};
use stoa_offline::{Link, LinkFile, Mode, Reach, check_not_restoring, open_shard};
use stoa_remote::{
    BucketFiles, BucketLog, CATALOG_NAME, ClusterCatalog, Copier, Cuts, Lease, Metered,
    NodeStorage, Scratch, SealedCache, TieredDisk, upgrade_cluster,
};
use stoa_shard::Shard;
use stoa_storage::{CommitLog, Follower, LocalLog, ShardContext, Store, shard_directory_name};

use crate::config::{ClusterConfig, Config, IoMode, Options, Storage};
use crate::engine::Shared;
use crate::machine::Machine;
use crate::operations::segments::SegmentAtOwner;

const MAX_DEFAULT_SHARDS: u16 = 8;
/// An empty file. Without it, a node that lost its flag would serve as a new and empty server.
const NODE_MARK: &str = "cluster-node";
/// For sealed files that are read from a bucket, if no size is given and the disk is four times this.
const DEFAULT_CACHE_BYTES: u64 = 10 << 30;
const DEFAULT_REPLAY_BYTES: u64 = 10 << 30;

/// The local disk, and what is known of it.
pub(crate) struct LocalDisk {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) uring: bool,
    pub(crate) lock: Option<DirectoryLock>,
}

/// The shards, before they have threads.
pub(crate) struct Opened {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) memory: MemoryPlan,
    pub(crate) shards: Vec<Shard>,
    pub(crate) remote: Remote,
    pub(crate) reserve: Option<Arc<Reserve>>,
}

struct Memory {
    plan: MemoryPlan,
    shared: Arc<SharedMemory>,
}

pub(crate) enum Remote {
    None,
    Replica {
        bucket: Arc<dyn Bucket>,
        cuts: Arc<Cuts>,
        copier: Box<Copier>,
        cache: Option<Arc<SealedCache>>,
    },
    Cluster {
        config: ClusterConfig,
        key: Vec<u8>,
        lease: Arc<Lease>,
        logs: Vec<Arc<BucketLog>>,
        scratch: Arc<Scratch>,
        cache: Arc<SealedCache>,
        /// To be set once there is one.
        engine: Arc<OnceLock<Weak<Shared>>>,
    },
}

impl LocalDisk {
    pub(crate) fn open(config: &Config) -> Result<LocalDisk, StorageError> {
        if let Some(disk) = config.disk.clone() {
            return Ok(LocalDisk { disk, uring: false, lock: None });
        }
        let (directory, io) = (&config.directory, config.io);
        OsDisk::CACHED.create_directory(directory).at(directory)?;
        let lock = Some(DirectoryLock::acquire(directory)?);
        if matches!(config.storage, Storage::Cluster(_)) {
            return Ok(LocalDisk { disk: Arc::new(OsDisk::CACHED), uring: false, lock });
        }
        let direct = probe_direct_io(directory);
        let uring = if io == IoMode::Sync { Ok(false) } else { Ring::<()>::new().map(|_| true) };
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
        let disk = if direct.is_ok() { OsDisk::DIRECT } else { OsDisk::CACHED };
        Ok(LocalDisk { disk: Arc::new(if uring { disk.with_ring() } else { disk }), uring, lock })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Opener<'a> {
    pub(crate) config: &'a Config,
    pub(crate) options: &'a Options,
    pub(crate) disk: &'a Arc<dyn Disk>,
    pub(crate) clock: &'a Arc<dyn Clock>,
    pub(crate) machine: Machine,
}

impl Opener<'_> {
    pub(crate) fn open(&self, cores: usize) -> Result<Opened, StorageError> {
        let directory = &self.config.directory;
        let names = self.disk.list(directory).at(directory)?;
        let has = |name| names.iter().any(|found| found == name);
        check_not_restoring(directory, &names)?;
        match &self.config.storage {
            Storage::Cluster(_) if Catalog::is_among(&names) => Err(StorageError::unusable(
                directory,
                "it holds a server's data, and a node's directory is only a cache. `stoa upload` \
                 makes a cluster of this data; give the node another --data-dir",
            )),
            Storage::Cluster(cluster) => self.open_cluster(cluster),
            _ if has(NODE_MARK) => Err(StorageError::unusable(
                directory,
                "it is the cache of a cluster's node; give --cluster, or another --data-dir",
            )),
            _ if Catalog::is_among(&names) => {
                let catalog = Catalog::recover(&**self.disk, directory)?;
                self.check_count(&catalog, directory, ", or change it with `stoa-tools reshard`")?;
                self.open_directory(Arc::new(catalog), Mode::Recover)
            }
            _ => {
                let memory_bytes = self.config.memory_bytes.unwrap_or(self.machine.spare_bytes());
                let fitting = cores.min(memory_bytes / MemoryPlan::MINIMUM_PER_SHARD);
                let shards = self
                    .config
                    .shards
                    .unwrap_or(fitting.clamp(1, MAX_DEFAULT_SHARDS.into()) as u16);
                Catalog::check_shard_count(shards, directory)?;
                self.open_directory(Arc::new(Catalog::new(shards, &**self.clock)), Mode::Create)
            }
        }
    }

    fn check_count(
        &self,
        catalog: &Catalog,
        path: &Path,
        or_else: &str,
    ) -> Result<(), StorageError> {
        if self.config.shards.is_some_and(|shards| shards != catalog.shards) {
            let detail = format!(
                "it has {0} shards, and keeps them; use --shards {0}{or_else}",
                catalog.shards
            );
            return Err(StorageError::unusable(path, detail));
        }
        Ok(())
    }

    fn plan_memory(&self, shards: u16) -> Result<Memory, StorageError> {
        let total_bytes = self.machine.choose_memory(self.config.memory_bytes, shards);
        let shard_bytes = total_bytes / usize::from(shards);
        if shard_bytes < MemoryPlan::MINIMUM_PER_SHARD {
            let needed_mib = usize::from(shards) * (MemoryPlan::MINIMUM_PER_SHARD >> 20);
            let detail = format!(
                "a server with this many shards ({shards}) needs a --memory of {needed_mib}MiB or more"
            );
            return Err(StorageError::unusable(&self.config.directory, detail));
        }
        Ok(Memory {
            plan: MemoryPlan::new(shard_bytes),
            shared: SharedMemory::new(total_bytes, shards),
        })
    }

    fn replay_bytes(&self) -> u64 {
        let total_bytes =
            || self.disk.space(&self.config.directory).map_or(0, |space| space.total_bytes);
        match (&self.config.storage, self.options.replay_bytes, self.config.local_bytes) {
            (Storage::Cluster(_), ..) | (_, None, Some(_)) => 0,
            (_, Some(bytes), _) => bytes,
            (_, None, None) => DEFAULT_REPLAY_BYTES.min(total_bytes() / 10),
        }
    }

    /// `files_of` says where a shard has its sealed files, and its segments if those are elsewhere.
    fn contexts(
        &self,
        catalog: &Catalog,
        memory: &Memory,
        follower: Option<Arc<dyn Follower>>,
        files_of: impl Fn(ShardId) -> (Arc<dyn Disk>, Option<Arc<dyn CommitLog>>),
    ) -> Vec<ShardContext> {
        let (group_counts, replay_bytes) =
            (Arc::default(), self.replay_bytes() / u64::from(catalog.shards));
        if replay_bytes > 0 {
            tracing::info!(size = %ByteSize(replay_bytes), "each shard has a replay window");
        }
        let context = |shard| {
            let directory = self.config.directory.join(shard_directory_name(catalog.layout, shard));
            let (disk, log) = files_of(shard);
            let log =
                log.unwrap_or_else(|| Arc::new(LocalLog::new(disk.clone(), directory.clone())));
            ShardContext {
                store: Store::with_log(
                    log,
                    memory.shared.clone(),
                    disk,
                    directory,
                    shard,
                    memory.plan.cache,
                ),
                clock: self.clock.clone(),
                memory: memory.plan,
                group_counts: Arc::clone(&group_counts),
                replay_bytes,
                follower: follower.clone(),
            }
        };
        catalog.shard_ids().map(context).collect()
    }

    fn cache(
        &self,
        bucket: &Arc<dyn Bucket>,
        size_bytes: Option<u64>,
    ) -> Result<(Arc<Scratch>, Arc<SealedCache>), StorageError> {
        let scratch = Scratch::new(self.disk.clone(), &self.config.directory)?;
        let default_bytes =
            DEFAULT_CACHE_BYTES.min(scratch.space().at(&self.config.directory)?.total_bytes / 4);
        Ok((
            scratch.clone(),
            SealedCache::new(bucket.clone(), scratch, size_bytes.unwrap_or(default_bytes)),
        ))
    }

    fn open_directory(&self, catalog: Arc<Catalog>, mode: Mode) -> Result<Opened, StorageError> {
        let (directory, memory) = (&self.config.directory, self.plan_memory(catalog.shards)?);
        let reserve = Reserve::open(self.disk.clone(), directory, catalog.shards).at(directory)?;
        let (urgent, opener) = (reserve.urgently(), Opener { disk: &reserve.disk(), ..*self });
        let (shards, remote) = match &self.config.storage {
            Storage::Replicated(bucket) => {
                opener.open_replicated(bucket, &catalog, &memory, mode)?
            }
            _ => (opener.open_local(&catalog, &memory, mode)?, Remote::None),
        };
        drop(urgent);
        if let Err(error) = reserve.refill() {
            tracing::warn!(%error, "no space could be held in reserve, and that will be tried again");
        }
        Ok(Opened { catalog, memory: memory.plan, shards, remote, reserve: Some(reserve) })
    }

    fn open_local(
        &self,
        catalog: &Arc<Catalog>,
        memory: &Memory,
        mode: Mode,
    ) -> Result<Vec<Shard>, StorageError> {
        let directory = &self.config.directory;
        Link::check_all_local(&**self.disk, directory)?;
        let contexts = self.contexts(catalog, memory, None, |_| (self.disk.clone(), None));
        let shards = self.open_shards(contexts, catalog, mode)?;
        Link::part_ways(self.disk, directory, Reach::recovered(&shards))?;
        if let Some(link) = Link::find(&**self.disk, directory)?.filter(|link| link.has_connected) {
            tracing::warn!(url = link.url, "without --replicate-to, its replica falls behind");
        }
        Ok(shards)
    }

    fn open_shards(
        &self,
        contexts: Vec<ShardContext>,
        catalog: &Arc<Catalog>,
        mode: Mode,
    ) -> Result<Vec<Shard>, StorageError> {
        let shards = open_all(contexts, catalog, mode).at(&self.config.directory)??;
        // The catalog comes last, so a directory that has one has all its shards.
        if mode == Mode::Create {
            catalog.store(&**self.disk, &self.config.directory)?;
        } else {
            catalog.mend_files(&**self.disk, &self.config.directory);
        }
        Ok(shards)
    }

    /// A bucket that cannot be reached does not keep the server from starting. One that says no does.
    fn open_replicated(
        &self,
        bucket: &Arc<dyn Bucket>,
        catalog: &Arc<Catalog>,
        memory: &Memory,
        mode: Mode,
    ) -> Result<(Vec<Shard>, Remote), StorageError> {
        let bucket = &Metered::around(bucket, &memory.shared.transfers);
        let link =
            LinkFile::open(self.disk.clone(), &self.config.directory, bucket.url(), &**self.clock)?;
        // A quarter of the budget is for the cache.
        let (kept_bytes, cache_bytes) =
            self.config.local_bytes.map(|bytes| (bytes - bytes / 4, bytes / 4)).unzip();
        let cache =
            (link.link.is_tiered || kept_bytes.is_some()).then(|| self.cache(bucket, cache_bytes));
        let (cache, cuts) = (cache.transpose()?.map(|(_, cache)| cache), Cuts::new(catalog.shards));
        let contexts =
            self.contexts(catalog, memory, Some(cuts.clone()), |shard| match cache.clone() {
                Some(cache) => {
                    (Arc::new(TieredDisk { local: self.disk.clone(), cache, shard }), None)
                }
                None => (self.disk.clone(), None),
            });
        let (shards, has_connected) =
            (self.open_shards(contexts, catalog, mode)?, link.link.has_connected);
        let recovered = Reach::recovered(&shards);
        let mut copier =
            Box::new(Copier::new(bucket.clone(), self.clock.clone(), link, recovered, kept_bytes)?);
        match copier.connect(catalog.shards) {
            Err(StorageError::Io { cause, .. }) if !is_refusal(&cause, has_connected) => {
                tracing::warn!(url = bucket.url(), error = %cause, "cannot reach the replica's bucket, and will keep trying");
            }
            outcome => outcome?,
        }
        Ok((shards, Remote::Replica { bucket: bucket.clone(), cuts, copier, cache }))
    }

    fn open_cluster(&self, config: &ClusterConfig) -> Result<Opened, StorageError> {
        let (bucket, clock) = (&config.bucket, self.clock);
        bucket.check_patiently(&**clock)?;
        let mut planned = None;
        if bucket.read::<ClusterCatalog>(CATALOG_NAME)?.is_none() {
            let shards = self.config.shards.unwrap_or(MAX_DEFAULT_SHARDS);
            Catalog::check_shard_count(shards, &bucket.path(""))?;
            planned = Some((shards, self.plan_memory(shards)?));
            ClusterCatalog::new(Arc::new(Catalog::new(shards, &**clock)), &**clock)
                .create(&**bucket, None)?;
        }
        upgrade_cluster(&**bucket, std::thread::sleep)?;
        let (ClusterCatalog { catalog, key, .. }, _) = ClusterCatalog::read(&**bucket)?;
        self.check_count(&catalog, &bucket.path(""), "")?;
        let memory = planned.filter(|(shards, _)| *shards == catalog.shards);
        let memory =
            memory.map_or_else(|| self.plan_memory(catalog.shards), |(_, memory)| Ok(memory))?;
        let bucket = &Metered::around(bucket, &memory.shared.transfers);
        let (scratch, cache) = self.cache(bucket, self.config.local_bytes)?;
        let mark = self.config.directory.join(NODE_MARK);
        self.disk.create(&mark, Access::Cached).at(&mark)?;
        let lease = Arc::new(Lease::new(clock.clone()));
        let storage = NodeStorage {
            linger_us: config.linger.as_micros() as i64,
            lease: Some(lease.clone()),
            bucket: bucket.clone(),
            scratch: scratch.clone(),
            cache: cache.clone(),
            clock: clock.clone(),
        };
        let engine = Arc::new(OnceLock::<Weak<Shared>>::new());
        let logs = catalog.shard_ids().map(|shard| {
            let engine = engine.clone();
            let open_at_owner = move |number| {
                let engine = engine.get().cloned().unwrap_or_default();
                Ok(Arc::new(SegmentAtOwner { engine, shard, number }) as Arc<dyn File>)
            };
            BucketLog::new(storage.clone(), shard, Box::new(open_at_owner))
        });
        let logs: Vec<_> = logs.collect();
        let contexts = self.contexts(&catalog, &memory, None, |shard| {
            let log = &logs[usize::from(shard.0)];
            (Arc::new(BucketFiles(log.clone())), Some(log.clone()))
        });
        let shards =
            contexts.into_iter().map(|context| Shard::vacant(context, catalog.clone())).collect();
        let remote = Remote::Cluster {
            config: config.clone(),
            key: key.concat(),
            lease,
            logs,
            scratch,
            cache,
            engine,
        };
        Ok(Opened { catalog, memory: memory.plan, shards, remote, reserve: None })
    }
}

/// Whether the store answered that it is in another region. For a replica that has never been
/// reached, also that there is no such bucket or that the keys are wrong.
fn is_refusal(error: &io::Error, has_connected: bool) -> bool {
    match error.kind() {
        io::ErrorKind::InvalidInput => true,
        io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => !has_connected,
        _ => false,
    }
}

fn open_all(
    contexts: Vec<ShardContext>,
    catalog: &Arc<Catalog>,
    mode: Mode,
) -> io::Result<Result<Vec<Shard>, StorageError>> {
    std::thread::scope(|scope| {
        let open = |context| {
            std::thread::Builder::new()
                .spawn_scoped(scope, move || open_shard(context, catalog.clone(), mode))
        };
        let threads = contexts.into_iter().map(open).collect::<io::Result<Vec<_>>>()?;
        Ok(threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect())
    })
}
