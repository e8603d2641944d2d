//! What all the threads of a server share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use stoa_catalog::Catalog;
use stoa_format::{ProducerId, ShardId, ViewName};
use stoa_io::{Bucket, Clock, Disk, MemoryPlan, Reserve, Space};
use stoa_remote::Cuts;
use stoa_storage::Store;

use crate::catalog_writer::CatalogWriter;
use crate::locks::Locks;
use crate::meters::Meters;
use crate::node::Node;
use crate::shard_thread::handle::ShardHandle;
use crate::workers::Workers;

#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) directory: PathBuf,
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) memory: MemoryPlan,
    pub(crate) shards: Vec<ShardHandle>,
    pub(crate) stores: Vec<Arc<Store>>,
    pub(crate) catalog: tokio::sync::watch::Sender<Arc<Catalog>>,
    pub(crate) catalog_writer: Arc<tokio::sync::Mutex<CatalogWriter>>,
    pub(crate) transactions: Locks,
    /// The transactional ID that each producer ID has been found to belong to. That never changes.
    pub(crate) known_producers: quick_cache::sync::Cache<ProducerId, ViewName>,
    /// Except in a cluster, whose disks hold nothing of their own.
    pub(crate) reserve: Option<Arc<Reserve>>,
    pub(crate) workers: Workers,
    pub(crate) meters: Meters,
    pub(crate) bucket: Option<Arc<dyn Bucket>>,
    /// With a replica.
    pub(crate) cuts: Option<Arc<Cuts>>,
    /// In a cluster.
    pub(crate) node: Option<Arc<Node>>,
    pub(crate) password_checks: Arc<tokio::sync::Semaphore>,
    /// Has the threads for work that blocks.
    pub(crate) pool: tokio::runtime::Handle,
}

impl Engine {
    pub fn directory(&self) -> &Path {
        &self.0.directory
    }

    pub fn disk_space(&self) -> Option<Space> {
        self.0.disk.space(&self.0.directory).ok()
    }

    /// The shares of each shard.
    pub fn memory(&self) -> MemoryPlan {
        self.0.memory
    }

    /// The server's `--memory`.
    pub fn memory_bytes(&self) -> usize {
        2 * self.0.workers.memory.limit_bytes()
    }

    pub fn shards(&self) -> &[ShardHandle] {
        &self.0.shards
    }

    pub fn shard(&self, id: ShardId) -> &ShardHandle {
        &self.0.shards[usize::from(id.0)]
    }

    pub(crate) fn store(&self, id: ShardId) -> &Arc<Store> {
        &self.0.stores[usize::from(id.0)]
    }

    pub(crate) fn shard_ids(&self) -> impl Iterator<Item = ShardId> + use<> {
        (0..self.shards().len() as u16).map(ShardId)
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Engine({})", self.0.directory.display())
    }
}
