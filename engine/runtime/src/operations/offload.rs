//! Runs work away from the shards' threads.

use stoa_io::{Overdraft, Permit};

use crate::engine::Engine;
use crate::workers::run_on;

impl Engine {
    /// Runs work that blocks, away from the shards' threads. It starts at once.
    pub fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + Send + 'static {
        run_on(&self.0.pool, work)
    }

    /// Runs work that waits for nothing, not even for the disk. The holder of a permit may wait
    /// for this, which it must not do for [`Engine::offload`].
    pub fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + Send + 'static {
        run_on(&self.0.workers.threads, work)
    }

    /// Counts memory that is in use elsewhere, as by queries, against the working memory.
    pub fn overdraft(&self) -> Overdraft {
        Overdraft::new(self.0.workers.memory.clone())
    }

    /// Runs work that blocks, once there are `bytes` of working memory for it. Until the permit is dropped, its
    /// holder must not wait for another, nor read events but through
    /// [`stoa_storage::PartitionReader::fetch_within`].
    pub async fn offload_with_memory<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce(Permit) -> T + Send + 'static,
    ) -> T {
        self.0.workers.run(bytes, work).await
    }
}
