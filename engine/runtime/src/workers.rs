//! Threads for work that is too large for a shard's own thread, and the memory that it needs.

use std::sync::Arc;

use stoa_io::{Permit, Pool};
use tokio::runtime::Handle;

#[derive(Clone)]
pub(crate) struct Workers {
    pub(crate) memory: Arc<Pool>,
    /// Nothing waits for memory on these, so whoever has a permit always gets one.
    pub(crate) threads: Handle,
}

impl Workers {
    /// Waits for `bytes` of working memory, and runs `work` with its permit.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce(Permit) -> T + Send + 'static,
    ) -> T {
        let permit = self.memory.acquire(bytes).await;
        run_on(&self.threads, || work(permit)).await
    }
}

/// It starts at once.
pub(crate) fn run_on<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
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
