//! Drives a shard on its own thread: its disk operations, its timers and its recovery.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

use tokio::sync::Notify;

use super::holds::Holds;
use super::watch::Watchers;
use super::workers::Workers;
use super::{Engine, ShardHandle};
use crate::disk::Queue;
use crate::error::StorageError;
use crate::ids::SegmentNumber;
use crate::shard::{Shard, Ticket, Unavailable};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct LocalShard(Rc<Local>);

struct Local {
    shard: RefCell<Shard>,
    queue: RefCell<Queue>,
    handle: ShardHandle,
    workers: Workers,
    driver: Cell<Option<Waker>>,
    /// Signalled whenever disk operations complete, and when the shard is replaced.
    progress: Notify,
    watchers: RefCell<Watchers>,
    holds: Holds,
    segment: Cell<SegmentNumber>,
    /// In a cluster, the tenure in which the shard was last opened.
    opened_in: Cell<Option<u64>>,
}

impl LocalShard {
    pub(super) fn new(
        shard: Shard,
        queue: Queue,
        handle: ShardHandle,
        workers: Workers,
    ) -> LocalShard {
        handle.publish(&shard);
        LocalShard(Rc::new(Local {
            segment: Cell::new(shard.durable_segment()),
            shard: RefCell::new(shard),
            queue: RefCell::new(queue),
            handle,
            workers,
            driver: Cell::new(None),
            progress: Notify::new(),
            watchers: RefCell::default(),
            holds: Holds::default(),
            opened_in: Cell::new(None),
        }))
    }

    pub(super) fn watchers(&self) -> &RefCell<Watchers> {
        &self.0.watchers
    }

    pub(super) fn holds(&self) -> &Holds {
        &self.0.holds
    }

    pub(super) fn workers(&self) -> &Workers {
        &self.0.workers
    }

    pub(super) fn handle(&self) -> &ShardHandle {
        &self.0.handle
    }

    /// Everything that `work` appends lands in one commit.
    pub fn with<T>(&self, work: impl FnOnce(&mut Shard) -> T) -> T {
        let shard = &mut *self.0.shard.borrow_mut();
        let catalog = shard.catalog.version;
        let result = work(shard);
        if shard.catalog.version != catalog {
            self.0.watchers.borrow_mut().signal_all();
        }
        if !shard.is_idle() {
            self.wake_driver();
        }
        result
    }

    fn wake_driver(&self) {
        if let Some(driver) = self.0.driver.take() {
            driver.wake();
        }
    }

    async fn until<T>(&self, mut check: impl FnMut(&mut Shard) -> Option<T>) -> T {
        loop {
            let progress = self.0.progress.notified();
            if let Some(result) = self.with(&mut check) {
                return result;
            }
            progress.await;
        }
    }

    pub async fn durable(&self, ticket: Ticket) -> Result<(), Unavailable> {
        self.until(|shard| shard.outcome(ticket)).await
    }

    /// Returns once all that `work` did, and all that it saw, is durable.
    pub async fn commit<T>(&self, work: impl FnOnce(&mut Shard) -> T) -> Result<T, Unavailable> {
        let (result, ticket) = self.with(|shard| (work(shard), shard.ticket()));
        self.durable(ticket).await.map(|()| result)
    }

    /// Waits while the disk is behind. This is what slows a fast producer.
    pub async fn uncongested(&self) {
        self.until(|shard| (!shard.is_congested()).then_some(())).await;
    }

    /// Waits until both slots cover what has been accepted so far, and unused files are gone.
    pub(super) async fn settle(&self) -> Result<(), Unavailable> {
        self.commit(|_| ()).await?;
        self.commit(Shard::settle).await?;
        self.wake_driver();
        self.until(|shard| {
            shard.settle();
            (!shard.has_files_to_remove()).then_some(())
        })
        .await;
        Ok(())
    }

    /// Takes in completed disk operations and starts the next. A task that keeps the core busy
    /// calls this, so that the disk does not wait for the runtime to go idle.
    pub fn pump(&self) {
        let (shard, queue) = (&mut *self.0.shard.borrow_mut(), &mut *self.0.queue.borrow_mut());
        let mut progressed = false;
        while let Some(completion) = queue.reap() {
            shard.complete(completion);
            progressed = true;
        }
        while let Some(operation) = shard.next_operation() {
            queue.push(operation);
        }
        queue.submit();
        if progressed {
            self.announce(shard);
        }
    }

    fn announce(&self, shard: &mut Shard) {
        self.0.watchers.borrow_mut().signal(shard.take_advanced());
        self.0.progress.notify_waiters();
        if self.0.segment.replace(shard.durable_segment()) != shard.durable_segment() {
            self.0.handle.wake_maintenance();
        }
        if shard.failure().is_some() {
            self.wake_driver();
        }
    }

    /// Runs until the thread's runtime is dropped.
    pub(super) async fn drive(self, engine: Engine) {
        let mut linger = pin!(tokio::time::sleep(Duration::ZERO));
        loop {
            poll_fn(|context| {
                self.0.driver.set(Some(context.waker().clone()));
                loop {
                    self.pump();
                    let (shard, queue) =
                        (&mut *self.0.shard.borrow_mut(), &mut *self.0.queue.borrow_mut());
                    if shard.failure().is_some() && queue.is_idle() {
                        return Poll::Ready(());
                    }
                    if shard.waits_to_commit() {
                        let left = Duration::from_micros(shard.lingers_us().unwrap_or(0) as u64);
                        linger.as_mut().reset(tokio::time::Instant::now() + left);
                        if linger.as_mut().poll(context).is_ready() {
                            context.waker().wake_by_ref();
                        }
                    }
                    shard.complete(std::task::ready!(queue.poll_completion(context)));
                    self.announce(shard);
                }
            })
            .await;
            self.recover(&engine).await;
        }
    }

    pub(super) async fn keep_time(self) {
        loop {
            tokio::time::sleep(Shard::TICK).await;
            self.with(Shard::tick);
            // A reader may have let go of a replaced file.
            self.pump();
        }
    }

    /// Stops serving the shard, which another node is to have.
    pub(super) fn vacate(&self) {
        self.with(|shard| {
            shard.vacate();
            self.0.handle.publish(shard);
        });
        self.wake_all();
    }

    /// Acknowledges nothing more until the shard has recovered.
    pub(super) fn fail(&self, error: StorageError) {
        self.with(|shard| shard.fail(error));
        self.wake_all();
    }

    fn wake_all(&self) {
        self.0.watchers.borrow_mut().signal_all();
        self.0.progress.notify_waiters();
        self.wake_driver();
    }

    fn replace(&self, mut next: Shard) {
        self.with(|shard| {
            next.install(shard.catalog.clone());
            *shard = next;
            self.0.handle.publish(shard);
        });
        self.wake_all();
    }

    /// Outside a cluster, the failed shard goes on serving reads until another has been opened.
    async fn recover(&self, engine: &Engine) {
        let (context, error) = self.with(|shard| {
            self.0.handle.publish(shard);
            (shard.context.clone(), shard.failure().cloned().expect("the driver saw it"))
        });
        self.0.progress.notify_waiters();
        let (id, handle) = (context.store.shard, &self.0.handle);
        if engine.0.node.is_none()
            || self.0.opened_in.get().is_some_and(|tenure| handle.tenure() == Some(tenure))
        {
            tracing::error!(shard = %id, %error, "a commit failed; nothing is acknowledged until the shard has recovered");
        }
        let mut pause = FIRST_RETRY;
        let (recovered, _held_catalog) = loop {
            tokio::time::sleep(pause).await;
            if let Some(node) = engine.0.node.as_ref().filter(|_| handle.tenure().is_none()) {
                node.disk(id).release();
                self.replace(Shard::vacant(context.clone(), engine.catalog()));
                let _ = handle.tenure.subscribe().wait_for(Option::is_some).await;
                pause = FIRST_RETRY;
            }
            let (tenure, pins) = (handle.tenure(), self.with(|shard| shard.pins()));
            if engine.0.node.is_some() && (tenure.is_none() || !engine.is_current()) {
                continue;
            }
            match engine.reopen(context.clone(), pins).await {
                // Another node may have had the shard meanwhile.
                _ if handle.tenure() != tenure => {}
                Ok(opened) => {
                    self.0.opened_in.set(tenure);
                    break opened;
                }
                Err(error) => tracing::error!(%error, "recovery failed, and will be tried again"),
            }
            pause = SLOWEST_RETRY.min(2 * pause);
        };
        tracing::info!(shard = %id, epoch = %recovered.epoch(), "recovered");
        self.replace(recovered);
        handle.wake_maintenance();
        engine.0.node.iter().for_each(|node| node.wake());
    }
}
