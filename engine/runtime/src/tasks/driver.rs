//! The tasks that keep a shard going on its thread: its disk operations, its timers and its recovery.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use stoa_io::SpareBuffers;
use stoa_io::{At, StorageError};
use stoa_offline::{BlockingDriver, Mode, reopen_shard};
use stoa_remote::ClusterCatalog;
use stoa_shard::Shard;
use stoa_storage::{Pins, ShardContext};

use crate::engine::Engine;
use crate::shard_thread::local::LocalShard;

const FIRST_RETRY: Duration = Duration::from_millis(100);

const SLOWEST_RETRY: Duration = Duration::from_secs(2);

impl LocalShard {
    /// Runs until the thread's runtime is dropped.
    pub(crate) async fn drive(self, engine: Engine) {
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

    pub(crate) async fn keep_time(self) {
        loop {
            tokio::time::sleep(Shard::TICK).await;
            self.with(|shard| {
                shard.measure_space();
                shard.tick();
                SpareBuffers::free_idle(shard.context().clock.steady_ms());
            });
            self.0
                .backups
                .borrow_mut()
                .retain(|_, (_, until)| *until > tokio::time::Instant::now());
            // A reader may have let go of a replaced file.
            self.pump();
        }
    }

    /// Outside a cluster, the failed shard goes on serving reads until another has been opened.
    async fn recover(&self, engine: &Engine) {
        let (context, error) = self.with(|shard| {
            self.0.signals.publish(shard);
            (shard.context().clone(), shard.failure().cloned().expect("the driver saw it"))
        });
        self.0.progress.notify_waiters();
        let (id, signals) = (context.store.shard, &self.0.signals);
        if engine.0.node.is_none()
            || self.0.opened_in.get().is_some_and(|tenure| signals.tenure() == Some(tenure))
        {
            tracing::error!(shard = %id, %error, "a commit failed; nothing is acknowledged until the shard has recovered");
        }
        let mut pause = FIRST_RETRY;
        let (recovered, _held_catalog) = loop {
            tokio::time::sleep(pause).await;
            if let Some(node) = engine.0.node.as_ref().filter(|_| signals.tenure().is_none()) {
                node.log(id).release();
                self.replace(Shard::vacant(context.clone(), engine.catalog()));
                let _ = signals.tenure.subscribe().wait_for(Option::is_some).await;
                pause = FIRST_RETRY;
            }
            let (tenure, pins) = (signals.tenure(), self.with(|shard| shard.pins()));
            if engine.0.node.is_some() && (tenure.is_none() || !engine.is_current()) {
                continue;
            }
            match engine.reopen(context.clone(), pins).await {
                // Another node may have had the shard meanwhile.
                _ if signals.tenure() != tenure => {}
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
        signals.wake_maintenance();
        engine.0.node.iter().for_each(|node| node.wake());
    }

    fn replace(&self, mut next: Shard) {
        self.with(|shard| {
            next.install(shard.catalog().clone());
            *shard = next;
            self.0.signals.publish(shard);
        });
        self.wake_all();
    }
}

impl Engine {
    /// Opens a shard that has failed, or that the roster has given to this node. Outside a cluster,
    /// no change to the catalog can fall into doubt until the second result is dropped.
    pub(crate) async fn reopen(
        &self,
        context: ShardContext,
        pins: Pins,
    ) -> Result<(Shard, Option<impl Sized + use<>>), StorageError> {
        let (engine, Some(node)) = (self.clone(), self.0.node.clone()) else {
            let _urgent = self.0.reserve.as_ref().map(|reserve| reserve.urgently());
            let (held, catalog) = (self.lock_catalog().await?, self.catalog());
            let opening = self.offload(|| reopen_shard(context, catalog, Mode::Recover, pins));
            return Ok((opening.await?, Some(held)));
        };
        // Not in the pool, whose threads may all be waiting for this shard.
        let opening = node.runtime.clone().spawn_blocking(move || {
            let shard = context.store.shard;
            let has_commits = node.log(shard).claim().at(&node.bucket.path(""))?;
            // Whatever catalog the old owner had seen, this one is no older.
            engine.adopt(ClusterCatalog::read(&*node.bucket)?.0.catalog);
            let is_new = !has_commits && node.roster.borrow().seat(shard).epoch.is_none();
            let mode = if is_new { Mode::Create } else { Mode::Recover };
            reopen_shard(context, engine.catalog(), mode, pins)
        });
        let opened = opening.await.map_err(|error| StorageError::unusable(self.directory(), error));
        Ok((opened??, None))
    }
}
