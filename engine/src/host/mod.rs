//! Runs the engine: shards on pinned threads, maintenance beside them, and the catalog's writer.
//!
//! Code on a shard's own thread uses [`LocalShard`]. Any other thread sends it closures through a
//! [`ShardHandle`]. [`Engine`] does what needs more than one shard.

mod background;
mod catalog;
mod handle;
mod local;
mod login;
mod monitoring;
mod queries;
mod start;
mod transactions;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, RwLock};

pub use handle::ShardHandle;
pub use local::LocalShard;
pub use queries::TableSnapshot;
pub use start::{Config, IoMode, Running};
pub use watch::Watch;

use crate::catalog::Catalog;
use crate::clock::Clock;
use crate::disk::{Disk, Space};
use crate::ids::{ProducerId, ShardId, TableId};
pub use crate::maintenance::MaintenanceError;
use crate::memory::MemoryPlan;

#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    directory: PathBuf,
    disk: Arc<dyn Disk>,
    clock: Arc<dyn Clock>,
    memory: MemoryPlan,
    shards: Vec<ShardHandle>,
    catalog: RwLock<Arc<Catalog>>,
    /// Held by the catalog's one writer. It lists the drops that every shard has committed.
    committed_drops: Arc<tokio::sync::Mutex<Vec<TableId>>>,
    transactions: transactions::Locks,
    /// Shared while a transaction's markers go out, and held alone while a query takes snapshots.
    marker_gate: tokio::sync::RwLock<()>,
    /// The producers whose decided transaction has its marker on some shards only.
    partly_marked: Mutex<std::collections::HashSet<ProducerId>>,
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

    pub fn shards(&self) -> &[ShardHandle] {
        &self.0.shards
    }

    pub fn shard(&self, id: ShardId) -> &ShardHandle {
        &self.0.shards[usize::from(id.0)]
    }

    /// Whether every shard can commit.
    pub fn is_ready(&self) -> bool {
        self.shards().iter().all(ShardHandle::is_available)
    }

    /// Runs work that blocks, away from the shards' threads. It starts at once.
    pub fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + Send + 'static {
        let task = self.0.pool.spawn_blocking(work);
        async move {
            match task.await {
                Ok(result) => result,
                Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                // The engine has stopped, and the caller is about to be dropped.
                Err(_) => std::future::pending().await,
            }
        }
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Engine({})", self.0.directory.display())
    }
}
