//! Threads for work that is too large for a shard's own thread, and the memory that it needs.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::Engine;
use crate::memory::{Permit, Pool};

#[derive(Clone)]
pub(super) struct Workers {
    pub(super) memory: Arc<Pool>,
    /// Nothing waits for memory on these, so whoever has a permit always gets one.
    pub(super) threads: Handle,
}

impl Workers {
    /// Waits for `bytes` of working memory, and runs `work` with its permit.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce(Permit) -> T + Send + 'static,
    ) -> T {
        let permit = self.memory.acquire(bytes).await;
        run_on(&self.threads, || work(permit)).await
    }
}

/// It starts at once.
pub(super) fn run_on<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
    threads: &Handle,
    work: F,
) -> impl Future<Output = T> + Send + use<T, F> {
    let task = threads.spawn_blocking(work);
    async move {
        match task.await {
            Ok(result) => result,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The engine has stopped, and the caller is about to be dropped.
            Err(_) => std::future::pending().await,
        }
    }
}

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

    /// Runs work that blocks, once there are `bytes` of working memory for it. Until the permit is dropped, its
    /// holder must not wait for another, nor read events but through
    /// [`crate::read::PartitionReader::fetch_within`].
    pub async fn offload_with_memory<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce(Permit) -> T + Send + 'static,
    ) -> T {
        self.0.workers.run(bytes, work).await
    }
}
