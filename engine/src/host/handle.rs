//! Reaches a shard from any thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use tokio::sync::{mpsc, oneshot, watch};

use super::LocalShard;
use super::background::Request;
use crate::ids::{Epoch, ShardId};
use crate::maintenance::ShardAccess;
use crate::shard::{Shard, Unavailable};

/// Callers wait when this many closures are queued for a shard.
const QUEUED_CALLS: usize = 1024;
const QUEUED_MAINTENANCE: usize = 64;

pub(super) type Call = Box<dyn FnOnce(&LocalShard) + Send>;

#[derive(Clone, Debug)]
pub struct ShardHandle {
    id: ShardId,
    calls: mpsc::Sender<Call>,
    pub(super) maintenance: std::sync::mpsc::SyncSender<Request>,
    health: Arc<(AtomicI32, AtomicBool)>,
    /// In a cluster, while this node is to serve the shard: a number that no earlier tenure had.
    pub(super) tenure: watch::Sender<Option<u64>>,
}

impl ShardHandle {
    pub(super) fn new(
        id: ShardId,
    ) -> (ShardHandle, mpsc::Receiver<Call>, std::sync::mpsc::Receiver<Request>) {
        let (calls, called) = mpsc::channel(QUEUED_CALLS);
        let (maintenance, requests) = std::sync::mpsc::sync_channel(QUEUED_MAINTENANCE);
        (
            ShardHandle {
                id,
                calls,
                maintenance,
                health: Arc::default(),
                tenure: watch::Sender::new(None),
            },
            called,
            requests,
        )
    }

    pub fn id(&self) -> ShardId {
        self.id
    }

    pub(super) fn tenure(&self) -> Option<u64> {
        *self.tenure.borrow()
    }

    pub(super) fn epoch(&self) -> Epoch {
        Epoch(self.health.0.load(Ordering::Relaxed))
    }

    pub(super) fn is_available(&self) -> bool {
        self.health.1.load(Ordering::Relaxed)
    }

    pub(super) fn publish(&self, shard: &Shard) {
        self.health.0.store(shard.epoch().0, Ordering::Relaxed);
        self.health.1.store(shard.failure().is_none(), Ordering::Relaxed);
    }

    /// Tells maintenance that there may be work. A full queue tells it that already.
    pub(super) fn wake_maintenance(&self) {
        let _ = self.maintenance.try_send(Request::Wake);
    }

    /// Runs a task on the shard's thread, and returns its result. Dropping this does not stop it.
    pub async fn run<T: Send + 'static, F: Future<Output = T> + 'static>(
        &self,
        task: impl FnOnce(LocalShard) -> F + Send + 'static,
    ) -> Result<T, Unavailable> {
        let (call, result) = task_call(task);
        self.calls.send(call).await.map_err(|_| Unavailable(self.id))?;
        result.await.map_err(|_| Unavailable(self.id))
    }

    /// Closures run in the order in which they were sent.
    pub async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Shard) -> T + Send + 'static,
    ) -> Result<T, Unavailable> {
        let (call, result) = plain_call(work);
        self.calls.send(call).await.map_err(|_| Unavailable(self.id))?;
        result.await.map_err(|_| Unavailable(self.id))
    }

    /// Returns once all that `work` did, and all that it saw, is durable.
    pub async fn commit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Shard) -> T + Send + 'static,
    ) -> Result<T, Unavailable> {
        self.run(|shard| async move { shard.commit(work).await }).await?
    }

    pub(super) fn run_blocking<T: Send + 'static, F: Future<Output = T> + 'static>(
        &self,
        task: impl FnOnce(LocalShard) -> F + Send + 'static,
    ) -> Result<T, Unavailable> {
        self.wait_for(task_call(task))
    }

    fn wait_for<T>(&self, (call, result): (Call, oneshot::Receiver<T>)) -> Result<T, Unavailable> {
        self.calls.blocking_send(call).map_err(|_| Unavailable(self.id))?;
        result.blocking_recv().map_err(|_| Unavailable(self.id))
    }
}

fn plain_call<T: Send + 'static>(
    work: impl FnOnce(&mut Shard) -> T + Send + 'static,
) -> (Call, oneshot::Receiver<T>) {
    let (reply, result) = oneshot::channel();
    (Box::new(move |shard| drop(reply.send(shard.with(work)))), result)
}

fn task_call<T: Send + 'static, F: Future<Output = T> + 'static>(
    task: impl FnOnce(LocalShard) -> F + Send + 'static,
) -> (Call, oneshot::Receiver<T>) {
    let (reply, result) = oneshot::channel();
    let call = move |shard: &LocalShard| {
        let task = task(shard.clone());
        tokio::task::spawn_local(async move { drop(reply.send(task.await)) });
    };
    (Box::new(call), result)
}

impl ShardAccess for ShardHandle {
    fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Shard) -> T + Send + 'static,
    ) -> Result<T, Unavailable> {
        self.wait_for(plain_call(work))
    }

    fn settle(&self) -> Result<(), Unavailable> {
        self.run_blocking(|shard| async move { shard.settle().await })?
    }
}
