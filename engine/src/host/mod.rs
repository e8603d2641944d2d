//! Runs the engine: shards on pinned threads, maintenance beside them, and the catalog's writer.
//!
//! Code on a shard's own thread uses [`LocalShard`]. Any other thread sends it closures through a
//! [`ShardHandle`]. [`Engine`] does what needs more than one shard, by putting questions to them,
//! which in a cluster go to whichever node serves each.

mod background;
mod catalog;
mod groups;
mod handle;
mod holds;
mod local;
mod login;
mod machine;
mod monitoring;
mod node;
mod node_disk;
mod node_duty;
mod open;
mod peers;
mod produce;
mod queries;
mod question;
mod replica;
mod rows;
mod space;
mod start;
#[cfg(test)]
mod tests;
mod transactions;
mod watch;
mod workers;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use handle::ShardHandle;
pub use local::LocalShard;
pub use node::{ClusterStatus, Whereabouts};
pub use open::{ClusterConfig, Config, IoMode, Storage};
pub use peers::Peers;
pub use queries::TableSnapshot;
pub use space::DiskRoom;
pub use start::Running;
pub use watch::Watch;

use crate::bucket::Bucket;
use crate::catalog::Catalog;
use crate::clock::Clock;
use crate::disk::{Disk, Reserve, Space};
use crate::ids::{ProducerId, ShardId, ViewName};
pub use crate::maintenance::MaintenanceError;
use crate::memory::MemoryPlan;
use crate::replica::Cuts;
use crate::store::Store;

#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    directory: PathBuf,
    disk: Arc<dyn Disk>,
    clock: Arc<dyn Clock>,
    memory: MemoryPlan,
    shards: Vec<ShardHandle>,
    stores: Vec<Arc<Store>>,
    catalog: tokio::sync::watch::Sender<Arc<Catalog>>,
    catalog_writer: Arc<tokio::sync::Mutex<catalog::CatalogWriter>>,
    transactions: transactions::Locks,
    /// The transactional ID that each producer ID has been found to belong to. That never changes.
    known_producers: quick_cache::sync::Cache<ProducerId, ViewName>,
    /// Except in a cluster, whose disks hold nothing of their own.
    reserve: Option<Arc<Reserve>>,
    workers: workers::Workers,
    bucket: Option<Arc<dyn Bucket>>,
    /// With a replica.
    cuts: Option<Arc<Cuts>>,
    /// In a cluster.
    node: Option<Arc<node::Node>>,
    password_checks: Arc<tokio::sync::Semaphore>,
    /// Has the threads for work that blocks.
    pool: tokio::runtime::Handle,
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

    fn store(&self, id: ShardId) -> &Arc<Store> {
        &self.0.stores[usize::from(id.0)]
    }

    fn shard_ids(&self) -> impl Iterator<Item = ShardId> + use<> {
        (0..self.shards().len() as u16).map(ShardId)
    }

    /// Whether every shard that this server should serve can commit, on a disk that is not full.
    pub fn is_ready(&self) -> bool {
        let can_commit = |shard: &ShardHandle| {
            shard.is_available() || self.0.node.is_some() && shard.tenure().is_none()
        };
        self.is_current()
            && self.shards().iter().all(can_commit)
            && self.disk_room() != DiskRoom::Full
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Engine({})", self.0.directory.display())
    }
}
