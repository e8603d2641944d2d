//! Changes the catalog. Kafka, REST and SQL all do that through here.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::watch;

use super::Engine;
use crate::catalog::{Catalog, CatalogError};
use crate::clock::Clock;
use crate::cluster::Stored;
use crate::error::StorageError;
use crate::ids::ShardId;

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
    /// has it, and once begun goes on to that point even if the caller stops waiting.
    pub async fn change_catalog<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Catalog, &dyn Clock) -> Result<T, CatalogError>
        + Clone
        + Send
        + 'static,
    ) -> Result<T, CatalogError> {
        let (engine, mut committed_drops) =
            (self.clone(), self.0.committed_drops.clone().lock_owned().await);
        self.offload(move || {
            for _ in 0..ATTEMPTS {
                let stored =
                    engine.0.node.as_ref().map(|node| Stored::read(&*node.bucket)).transpose()?;
                let current = stored
                    .as_ref()
                    .map_or_else(|| engine.catalog(), |(stored, _)| stored.catalog.clone());
                let mut next = current.successor();
                let result = change.clone()(&mut next, &*engine.0.clock)?;
                if next.views().map(Arc::as_ptr).eq(current.views().map(Arc::as_ptr)) {
                    engine.adopt(current);
                    return Ok(result);
                }
                next.dropped.retain(|table| !committed_drops.contains(table));
                let next = Arc::new(next);
                let committed = match engine.0.node.as_ref().zip(stored) {
                    None => {
                        next.store(&*engine.0.disk, &engine.0.directory)?;
                        engine.adopt_durably(next.clone())
                    }
                    Some((node, (stored, version))) => {
                        if !stored.replace(
                            &*node.bucket,
                            &version,
                            next.clone(),
                            &*engine.0.clock,
                        )? {
                            continue;
                        }
                        node.spread_catalog(|| engine.adopt_durably(next.clone()))
                    }
                };
                let all_committed = committed.len() == engine.shards().len();
                *committed_drops = if all_committed { next.dropped.clone() } else { Vec::new() };
                return Ok(result);
            }
            let detail = "other nodes change the catalog too fast for this one; try again";
            Err(StorageError::unusable(engine.directory(), detail).into())
        })
        .await
    }

    /// Hands a catalog to the shards, unless they have a later one. It blocks.
    pub(super) fn adopt(&self, catalog: Arc<Catalog>) {
        if catalog.version <= self.catalog().version {
            return;
        }
        for shard in self.shards() {
            let catalog = catalog.clone();
            // A shard that cannot commit now gets the catalog again when it recovers.
            let _ = shard
                .run_blocking(|shard| async move { shard.with(|shard| shard.install(catalog)) });
            shard.wake_maintenance();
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
    pub(super) fn adopt_durably(&self, catalog: Arc<Catalog>) -> BTreeSet<ShardId> {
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
