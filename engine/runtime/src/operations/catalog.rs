//! Changes the catalog. Kafka, REST and SQL all do that through here.

use std::collections::BTreeSet;
use std::sync::Arc;

use stoa_catalog::{Catalog, CatalogError};
use stoa_format::ShardId;
use stoa_io::{Clock, StorageError};
use stoa_remote::{CatalogSwap, ClusterCatalog};
use tokio::sync::{OwnedMutexGuard, watch};

use crate::catalog_writer::CatalogWriter;
use crate::engine::Engine;

/// How often a change is made again because another node's came first.
const ATTEMPTS: usize = 100;

impl Engine {
    /// Every shard that this server serves has this catalog, or a later one.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.0.catalog.borrow().clone()
    }

    pub fn watch_catalog(&self) -> watch::Receiver<Arc<Catalog>> {
        self.0.catalog.subscribe()
    }

    /// Tries a change on a copy, which is thrown away.
    pub fn rehearse<T>(&self, change: impl FnOnce(&mut Catalog, &dyn Clock) -> T) -> T {
        change(&mut self.catalog().successor(), &*self.0.clock)
    }

    /// Makes all of a change or none. It returns once the change is durable and every serving shard
    /// has it, and once begun goes on to that point even if the caller stops waiting. After any error
    /// but [`CatalogError::InDoubt`], nothing has changed.
    pub async fn change_catalog<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Catalog, &dyn Clock) -> Result<T, CatalogError>
        + Clone
        + Send
        + 'static,
    ) -> Result<T, CatalogError> {
        let (engine, mut writer) = (self.clone(), self.0.catalog_writer.clone().lock_owned().await);
        self.offload(move || {
            let _urgent = engine.0.reserve.as_ref().map(|reserve| reserve.urgently());
            engine.resolve(&mut writer)?;
            for _ in 0..ATTEMPTS {
                let stored = engine
                    .0
                    .node
                    .as_ref()
                    .map(|node| ClusterCatalog::read(&*node.bucket))
                    .transpose()?;
                let current = stored
                    .as_ref()
                    .map_or_else(|| engine.catalog(), |(stored, _)| stored.catalog.clone());
                let mut next = current.successor();
                let result = change.clone()(&mut next, &*engine.0.clock)?;
                if next.is_unchanged_since(&current) {
                    engine.adopt(current);
                    return Ok(result);
                }
                next.dropped.retain(|table| !writer.committed_drops.contains(table));
                let next = Arc::new(next);
                let committed = match engine.0.node.as_ref().zip(stored) {
                    None => engine.commit_to_disk(&mut writer, &next)?,
                    Some((node, (stored, version))) => {
                        let swap =
                            CatalogSwap::new(stored, version, next.clone(), &*engine.0.clock);
                        match swap.carry_out(&*node.bucket) {
                            Ok(true) => node.spread_catalog(|| engine.adopt_durably(next.clone())),
                            Ok(false) => continue,
                            Err(error) => {
                                *node.swap_in_doubt() = Some(swap);
                                return Err(CatalogError::InDoubt(error));
                            }
                        }
                    }
                };
                let all_committed = committed.len() == engine.shards().len();
                writer.committed_drops =
                    next.dropped.iter().copied().filter(|_| all_committed).collect();
                return Ok(result);
            }
            let detail = "other nodes change the catalog too fast for this one; try again";
            Err(StorageError::unusable(engine.directory(), detail).into())
        })
        .await
    }

    /// Returns the shards that have committed it.
    fn commit_to_disk(
        &self,
        writer: &mut CatalogWriter,
        next: &Arc<Catalog>,
    ) -> Result<BTreeSet<ShardId>, CatalogError> {
        let outcome = next.commit(&self.catalog(), &*self.0.disk, &self.0.directory);
        if let Err(CatalogError::InDoubt(error)) = &outcome {
            writer.in_doubt = Some(next.clone());
            // A restart might find a topic deleted, so nothing more is acknowledged.
            for shard in self.shards() {
                let error = error.clone();
                let _ = shard.run_blocking(|shard| async move { shard.fail(error) });
            }
        }
        outcome.map(|()| self.adopt_durably(next.clone()))
    }

    /// Finishes the change that is in doubt, if there is one. It blocks.
    fn resolve(&self, writer: &mut CatalogWriter) -> Result<(), StorageError> {
        if let Some(node) = &self.0.node {
            return node.resolve_swap();
        }
        let Some(catalog) = writer.in_doubt.clone() else { return Ok(()) };
        if let Err(CatalogError::Storage(error) | CatalogError::InDoubt(error)) =
            catalog.commit(&self.catalog(), &*self.0.disk, &self.0.directory)
        {
            return Err(error);
        }
        tracing::info!("the change to the catalog that was in doubt has taken effect");
        writer.in_doubt = None;
        self.adopt(catalog);
        Ok(())
    }

    /// Waits until a restart is sure to find the catalog that is served, and keeps it so until the
    /// result is dropped.
    pub(crate) async fn lock_catalog(
        &self,
    ) -> Result<OwnedMutexGuard<CatalogWriter>, StorageError> {
        let (engine, mut writer) = (self.clone(), self.0.catalog_writer.clone().lock_owned().await);
        self.offload(move || engine.resolve(&mut writer).map(|()| writer)).await
    }

    /// Hands a catalog to the shards, unless they have a later one. It blocks.
    pub(crate) fn adopt(&self, catalog: Arc<Catalog>) {
        if catalog.version <= self.catalog().version {
            return;
        }
        for shard in self.shards() {
            let catalog = catalog.clone();
            // A shard that cannot commit now gets the catalog again when it recovers.
            let _ = shard
                .run_blocking(|shard| async move { shard.with(|shard| shard.install(catalog)) });
            shard.signals.wake_maintenance();
        }
        self.0.catalog.send_if_modified(|current| {
            let is_later = catalog.version > current.version;
            if is_later {
                *current = catalog;
            }
            is_later
        });
    }

    /// The same. Returns the shards that have committed it.
    pub(crate) fn adopt_durably(&self, catalog: Arc<Catalog>) -> BTreeSet<ShardId> {
        self.adopt(catalog);
        let has_committed = |id: &ShardId| {
            self.shard(*id)
                .run_blocking(|shard| async move { shard.commit(|_| ()).await })
                .flatten()
                .is_ok()
        };
        self.shard_ids().filter(has_committed).collect()
    }
}
