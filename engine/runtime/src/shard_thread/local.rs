//! A shard, as the code on its own thread reaches it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::task::Waker;

use bytes::Bytes;
use futures::future::BoxFuture;
use stoa_catalog::{CatalogError, NewFields};
use stoa_format::{Nonce, SegmentNumber};
use stoa_io::StorageError;
use stoa_shard::{Shard, Ticket};
use stoa_storage::{FilePin, Queue, Unavailable};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::shard_thread::holds::Holds;
use crate::shard_thread::signals::ShardSignals;
use crate::shard_thread::watchers::Watchers;
use crate::workers::Workers;

/// Gives tables columns for new fields, which takes the whole engine.
pub(crate) type Evolve =
    Box<dyn Fn(Vec<NewFields>) -> BoxFuture<'static, Result<(), CatalogError>>>;

#[derive(Clone)]
pub struct LocalShard(pub(crate) Rc<Local>);

pub(crate) struct Local {
    pub(crate) shard: RefCell<Shard>,
    pub(crate) queue: RefCell<Queue>,
    pub(crate) signals: ShardSignals,
    workers: Workers,
    evolve: Evolve,
    pub(crate) driver: Cell<Option<Waker>>,
    /// Signalled whenever disk operations complete, and when the shard is replaced.
    pub(crate) progress: Notify,
    /// Has the decided transactions get their markers without delay.
    pub(crate) sweep_now: Notify,
    watchers: RefCell<Watchers>,
    holds: Holds,
    segment: Cell<SegmentNumber>,
    /// The files that each backup needs, and until when it has asked for them.
    pub(crate) backups: RefCell<BTreeMap<Nonce, (FilePin, Instant)>>,
    /// What each mirror last said of itself.
    pub(crate) mirror_reports: RefCell<BTreeMap<Nonce, Bytes>>,
    /// In a cluster, the tenure in which the shard was last opened.
    pub(crate) opened_in: Cell<Option<u64>>,
}

impl LocalShard {
    pub(crate) fn new(
        shard: Shard,
        queue: Queue,
        signals: ShardSignals,
        workers: Workers,
        evolve: Evolve,
    ) -> LocalShard {
        signals.publish(&shard);
        LocalShard(Rc::new(Local {
            segment: Cell::new(shard.durable_segment()),
            shard: RefCell::new(shard),
            queue: RefCell::new(queue),
            signals,
            workers,
            evolve,
            driver: Cell::new(None),
            progress: Notify::new(),
            sweep_now: Notify::new(),
            watchers: RefCell::default(),
            holds: Holds::default(),
            backups: RefCell::default(),
            mirror_reports: RefCell::default(),
            opened_in: Cell::new(None),
        }))
    }

    pub(crate) fn watchers(&self) -> &RefCell<Watchers> {
        &self.0.watchers
    }

    pub(crate) fn holds(&self) -> &Holds {
        &self.0.holds
    }

    pub(crate) fn workers(&self) -> &Workers {
        &self.0.workers
    }

    /// Returns once this shard has the new columns.
    pub(crate) async fn evolve(&self, fields: Vec<NewFields>) -> Result<(), CatalogError> {
        (self.0.evolve)(fields).await
    }

    pub(crate) fn signals(&self) -> &ShardSignals {
        &self.0.signals
    }

    /// Everything that `work` appends lands in one commit.
    pub fn with<T>(&self, work: impl FnOnce(&mut Shard) -> T) -> T {
        let shard = &mut *self.0.shard.borrow_mut();
        let catalog = shard.catalog().version;
        let result = work(shard);
        if shard.catalog().version != catalog {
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

    pub(crate) async fn until<T>(&self, mut check: impl FnMut(&mut Shard) -> Option<T>) -> T {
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
    pub(crate) async fn settle(&self) -> Result<(), Unavailable> {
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

    pub(crate) fn announce(&self, shard: &mut Shard) {
        self.0.watchers.borrow_mut().signal(shard.take_advanced());
        self.0.progress.notify_waiters();
        if self.0.segment.replace(shard.durable_segment()) != shard.durable_segment() {
            self.0.signals.wake_maintenance();
        }
        if shard.failure().is_some() {
            self.wake_driver();
        }
    }

    /// Stops serving the shard, which another node is to have.
    pub(crate) fn vacate(&self) {
        self.with(|shard| {
            shard.vacate();
            self.0.signals.publish(shard);
        });
        self.wake_all();
    }

    /// Acknowledges nothing more until the shard has recovered.
    pub(crate) fn fail(&self, error: StorageError) {
        self.with(|shard| shard.fail(error));
        self.wake_all();
    }

    pub(crate) fn wake_all(&self) {
        self.0.watchers.borrow_mut().signal_all();
        self.0.progress.notify_waiters();
        self.wake_driver();
    }
}
