//! Reaches a shard from any thread.

use stoa_format::ShardId;
use stoa_shard::Shard;
use stoa_storage::{JobTarget, ShardAccess, Unavailable};
use tokio::sync::{mpsc, oneshot};

use crate::shard_thread::local::LocalShard;
use crate::shard_thread::signals::{MaintenanceRequest, ShardSignals};

/// Callers wait when this many closures are queued for a shard.
const QUEUED_CALLS: usize = 1024;

pub(crate) type Closure = Box<dyn FnOnce(&LocalShard) + Send>;

#[derive(Clone, Debug)]
pub struct ShardHandle {
    pub(crate) signals: ShardSignals,
    calls: mpsc::Sender<Closure>,
}

impl ShardHandle {
    pub(crate) fn new(
        id: ShardId,
    ) -> (ShardHandle, mpsc::Receiver<Closure>, std::sync::mpsc::Receiver<MaintenanceRequest>) {
        let (calls, called) = mpsc::channel(QUEUED_CALLS);
        let (signals, requests) = ShardSignals::new(id);
        (ShardHandle { signals, calls }, called, requests)
    }

    pub fn id(&self) -> ShardId {
        self.signals.id
    }

    /// Runs a task on the shard's thread, and returns its result. Dropping this does not stop it.
    pub async fn run<T: Send + 'static, F: Future<Output = T> + 'static>(
        &self,
        task: impl FnOnce(LocalShard) -> F + Send + 'static,
    ) -> Result<T, Unavailable> {
        self.ask(task_call(task)).await
    }

    /// Closures run in the order in which they were sent.
    pub async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Shard) -> T + Send + 'static,
    ) -> Result<T, Unavailable> {
        self.ask(plain_call(work)).await
    }

    /// Returns once all that `work` did, and all that it saw, is durable.
    pub async fn commit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Shard) -> T + Send + 'static,
    ) -> Result<T, Unavailable> {
        self.run(|shard| async move { shard.commit(work).await }).await?
    }

    pub(crate) fn run_blocking<T: Send + 'static, F: Future<Output = T> + 'static>(
        &self,
        task: impl FnOnce(LocalShard) -> F + Send + 'static,
    ) -> Result<T, Unavailable> {
        self.wait_for(task_call(task))
    }

    pub(crate) fn call_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Shard) -> T + Send + 'static,
    ) -> Result<T, Unavailable> {
        self.wait_for(plain_call(work))
    }

    fn wait_for<T>(&self, call: (Closure, oneshot::Receiver<T>)) -> Result<T, Unavailable> {
        futures::executor::block_on(tokio::task::unconstrained(self.ask(call)))
    }

    async fn ask<T>(
        &self,
        (call, result): (Closure, oneshot::Receiver<T>),
    ) -> Result<T, Unavailable> {
        self.calls.send(call).await.map_err(|_| Unavailable(self.signals.id))?;
        self.answer(result).await
    }

    /// A closure that is sent just as the thread ends stays in the queue, and is neither run nor dropped.
    async fn answer<T>(&self, mut result: oneshot::Receiver<T>) -> Result<T, Unavailable> {
        let answer = tokio::select! {
            biased;
            answer = &mut result => answer.ok(),
            () = self.calls.closed() => result.try_recv().ok(),
        };
        answer.ok_or(Unavailable(self.signals.id))
    }
}

fn plain_call<T: Send + 'static>(
    work: impl FnOnce(&mut Shard) -> T + Send + 'static,
) -> (Closure, oneshot::Receiver<T>) {
    let (reply, result) = oneshot::channel();
    (Box::new(move |shard| drop(reply.send(shard.with(work)))), result)
}

fn task_call<T: Send + 'static, F: Future<Output = T> + 'static>(
    task: impl FnOnce(LocalShard) -> F + Send + 'static,
) -> (Closure, oneshot::Receiver<T>) {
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
        work: impl FnOnce(&mut dyn JobTarget) -> T + Send + 'static,
    ) -> Result<T, Unavailable> {
        self.call_blocking(|shard| work(shard))
    }

    fn settle(&self) -> Result<(), Unavailable> {
        self.run_blocking(|shard| async move { shard.settle().await })?
    }
}

#[test]
fn a_call_that_is_sent_as_the_thread_ends_fails() {
    let (handle, called, _) = ShardHandle::new(ShardId(0));
    let (room, (call, result)) = (handle.calls.try_reserve().unwrap(), plain_call(|_| ()));
    drop(called);
    room.send(call);
    assert!(matches!(futures::FutureExt::now_or_never(handle.answer(result)), Some(Err(_))));
}
