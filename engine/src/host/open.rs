//! Opens a server's storage: a data directory with or without a replica, or a cluster's bucket.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use super::machine::Machine;
use super::peers::SegmentAtOwner;
use super::{Engine, Peers, Shared};
use crate::bucket::{Bucket, Metered, Scratch, SealedCache};
use crate::catalog::Catalog;
use crate::clock::Clock;
use crate::cluster::{BucketDisk, CATALOG_NAME, Lease, Shelf, Stored};
use crate::disk::{Access, DirectoryLock, Disk, File, OsDisk, Reserve, Ring, probe_direct_io};
use crate::error::{At, StorageError};
use crate::ids::ShardId;
use crate::memory::{MemoryPlan, SharedMemory};
use crate::replica::{Copier, Cuts, Link, LinkFile, Reach, TieredDisk, check_not_restoring};
use crate::shard::recovery::Mode;
use crate::shard::{Destination, Pins, Shard, ShardContext};
use crate::store::Store;

const MAX_DEFAULT_SHARDS: u16 = 8;
/// An empty file. Without it, a node that lost its flag would serve as a new and empty server.
const NODE_MARK: &str = "cluster-node";
/// For sealed files that are read from a bucket, if no size is given and the disk is four times this.
const DEFAULT_CACHE_BYTES: u64 = 10 << 30;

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
    /// `None` takes the count that exists. A new directory gets one for each core up to 8, and a
    /// new cluster 8.
    pub shards: Option<u16>,
    /// For the whole server. `None` gives each shard 1 GiB, or less where the machine or the cgroup has less.
    pub memory_bytes: Option<usize>,
    pub io: IoMode,
    /// Stands in for the real disk.
    pub disk: Option<Arc<dyn Disk>>,
    pub storage: Storage,
    /// With a bucket, how much of the sealed files the local disk holds, its cache included.
    pub local_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub enum Storage {
    #[default]
    Local,
    Replicated(Arc<dyn Bucket>),
    Cluster(ClusterConfig),
}

#[derive(Clone, Debug)]
pub struct ClusterConfig {
    pub bucket: Arc<dyn Bucket>,
    pub peers: Arc<dyn Peers>,
    /// The least time from the start of one of a shard's commits to the start of the next.
    pub linger: Duration,
    /// How long a replaced file stays in the bucket, for the queries of other nodes.
    pub keep_replaced: Duration,
}

/// The local disk, and what is known of it.
pub(super) struct Ground {
    pub(super) disk: Arc<dyn Disk>,
    pub(super) uring: bool,
    pub(super) lock: Option<DirectoryLock>,
}

/// The shards, before they have threads.
pub(super) struct Opened {
    pub(super) catalog: Arc<Catalog>,
    pub(super) memory: MemoryPlan,
    pub(super) shards: Vec<Shard>,
    pub(super) remote: Remote,
    pub(super) reserve: Option<Arc<Reserve>>,
}

struct Memory {
    plan: MemoryPlan,
    shared: Arc<SharedMemory>,
}

pub(super) enum Remote {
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
        disks: Vec<Arc<BucketDisk>>,
        scratch: Arc<Scratch>,
        cache: Arc<SealedCache>,
        /// To be set once there is one.
        engine: Arc<OnceLock<Weak<Shared>>>,
    },
}

impl Ground {
    pub(super) fn open(config: &Config) -> Result<Ground, StorageError> {
        if let Some(disk) = config.disk.clone() {
            return Ok(Ground { disk, uring: false, lock: None });
        }
        let (directory, io) = (&config.directory, config.io);
        OsDisk::CACHED.create_directory(directory).at(directory)?;
        let lock = Some(DirectoryLock::acquire(directory)?);
        if matches!(config.storage, Storage::Cluster(_)) {
            return Ok(Ground { disk: Arc::new(OsDisk::CACHED), uring: false, lock });
        }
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
        Ok(Ground {
            disk: Arc::new(if direct.is_ok() { OsDisk::DIRECT } else { OsDisk::CACHED }),
            uring,
            lock,
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Opener<'a> {
    pub(super) config: &'a Config,
    pub(super) disk: &'a Arc<dyn Disk>,
    pub(super) clock: &'a Arc<dyn Clock>,
    pub(super) machine: Machine,
}

impl Opener<'_> {
    pub(super) fn open(&self, cores: usize) -> Result<Opened, StorageError> {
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
            let detail = format!("its {shards} shards need a --memory of {needed_mib}MiB or more");
            return Err(StorageError::unusable(&self.config.directory, detail));
        }
        Ok(Memory {
            plan: MemoryPlan::new(shard_bytes),
            shared: SharedMemory::new(total_bytes, shards),
        })
    }

    fn contexts(
        &self,
        catalog: &Catalog,
        memory: &Memory,
        destination: &Destination,
        disk_of: impl Fn(ShardId) -> Arc<dyn Disk>,
    ) -> Vec<ShardContext> {
        let group_counts = Arc::default();
        let context = |shard| ShardContext {
            store: Store::sharing(
                memory.shared.clone(),
                disk_of(shard),
                self.config.directory.join(Store::directory_name(catalog.layout, shard)),
                shard,
                memory.plan.cache,
            ),
            clock: self.clock.clone(),
            memory: memory.plan,
            group_counts: Arc::clone(&group_counts),
            destination: destination.clone(),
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
        let contexts = self.contexts(catalog, memory, &Destination::Disk, |_| self.disk.clone());
        let shards = self.open_shards(contexts, catalog, mode)?;
        Link::part_ways(self.disk, directory, &shards)?;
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
            self.contexts(catalog, memory, &Destination::Replicated(cuts.clone()), |shard| {
                match cache.clone() {
                    Some(cache) => Arc::new(TieredDisk { local: self.disk.clone(), cache, shard }),
                    None => self.disk.clone(),
                }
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
        if bucket.read::<Stored>(CATALOG_NAME)?.is_none() {
            let shards = self.config.shards.unwrap_or(MAX_DEFAULT_SHARDS);
            Catalog::check_shard_count(shards, &bucket.path(""))?;
            planned = Some((shards, self.plan_memory(shards)?));
            Stored::new(Arc::new(Catalog::new(shards, &**clock)), &**clock)
                .create(&**bucket, None)?;
        }
        let (Stored { catalog, key, .. }, _) = Stored::read(&**bucket)?;
        self.check_count(&catalog, &bucket.path(""), "")?;
        let memory = planned.filter(|(shards, _)| *shards == catalog.shards);
        let memory =
            memory.map_or_else(|| self.plan_memory(catalog.shards), |(_, memory)| Ok(memory))?;
        let bucket = &Metered::around(bucket, &memory.shared.transfers);
        let (scratch, cache) = self.cache(bucket, self.config.local_bytes)?;
        let mark = self.config.directory.join(NODE_MARK);
        self.disk.create(&mark, Access::Cached).at(&mark)?;
        let shelf = Shelf {
            bucket: bucket.clone(),
            scratch: scratch.clone(),
            cache: cache.clone(),
            clock: clock.clone(),
        };
        let engine = Arc::new(OnceLock::<Weak<Shared>>::new());
        let disks = catalog.shard_ids().map(|shard| {
            let engine = engine.clone();
            let open_at_owner = move |number| {
                let engine = engine.get().cloned().unwrap_or_default();
                Ok(Arc::new(SegmentAtOwner { engine, shard, number }) as Arc<dyn File>)
            };
            BucketDisk::new(shelf.clone(), shard, Box::new(open_at_owner))
        });
        let disks: Vec<_> = disks.collect();
        let lease = Arc::new(Lease::new(clock.clone()));
        let destination = Destination::Bucket {
            linger_us: config.linger.as_micros() as i64,
            lease: Some(lease.clone()),
        };
        let contexts = self
            .contexts(&catalog, &memory, &destination, |shard| disks[usize::from(shard.0)].clone());
        let shards =
            contexts.into_iter().map(|context| Shard::vacant(context, catalog.clone())).collect();
        let remote = Remote::Cluster {
            config: config.clone(),
            key: key.concat(),
            lease,
            disks,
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
                .spawn_scoped(scope, move || Shard::open(context, catalog.clone(), mode))
        };
        let threads = contexts.into_iter().map(open).collect::<io::Result<Vec<_>>>()?;
        Ok(threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect())
    })
}

impl Engine {
    /// Opens a shard that has failed, or that the roster has given to this node. Outside a cluster,
    /// no change to the catalog can fall into doubt until the second result is dropped.
    pub(super) async fn reopen(
        &self,
        context: ShardContext,
        pins: Pins,
    ) -> Result<(Shard, Option<impl Sized + use<>>), StorageError> {
        let (engine, Some(node)) = (self.clone(), self.0.node.clone()) else {
            let _urgent = self.0.reserve.as_ref().map(|reserve| reserve.urgently());
            let (held, catalog) = (self.hold_catalog().await?, self.catalog());
            let opening = self.offload(|| Shard::reopen(context, catalog, Mode::Recover, pins));
            return Ok((opening.await?, Some(held)));
        };
        // Not in the pool, whose threads may all be waiting for this shard.
        let opening = node.runtime.clone().spawn_blocking(move || {
            let shard = context.store.shard;
            let has_commits = node.disk(shard).claim().at(&node.bucket.path(""))?;
            // Whatever catalog the old owner had seen, this one is no older.
            engine.adopt(Stored::read(&*node.bucket)?.0.catalog);
            let is_new = !has_commits && node.roster.borrow().seat(shard).epoch.is_none();
            let mode = if is_new { Mode::Create } else { Mode::Recover };
            Shard::reopen(context, engine.catalog(), mode, pins)
        });
        let opened = opening.await.map_err(|error| StorageError::unusable(self.directory(), error));
        Ok((opened??, None))
    }
}
