//! The catalog's one writer. Kafka, REST and SQL all change it through here.

use std::sync::Arc;

use super::Engine;
use crate::catalog::{Catalog, CatalogError};
use crate::clock::Clock;

impl Engine {
    /// Every shard has this catalog, or a later one.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.0.catalog.read().expect("no holder panics").clone()
    }

    /// Tries a change on a copy, which is thrown away.
    pub fn rehearse<T>(&self, change: impl FnOnce(&mut Catalog, &dyn Clock) -> T) -> T {
        change(&mut self.catalog().successor(), &*self.0.clock)
    }

    /// Makes all of a change or none. It returns once the change is durable and every shard has it,
    /// and once begun goes on to that point even if the caller stops waiting.
    pub async fn change_catalog<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Catalog, &dyn Clock) -> Result<T, CatalogError> + Send + 'static,
    ) -> Result<T, CatalogError> {
        let (engine, mut committed_drops) =
            (self.clone(), self.0.committed_drops.clone().lock_owned().await);
        self.offload(move || {
            let mut next = engine.catalog().successor();
            let result = change(&mut next, &*engine.0.clock)?;
            if next.views().map(Arc::as_ptr).eq(engine.catalog().views().map(Arc::as_ptr)) {
                return Ok(result);
            }
            next.dropped.retain(|table| !committed_drops.contains(table));
            next.store(&*engine.0.disk, &engine.0.directory)?;

            let next = Arc::new(next);
            let mut all_committed = true;
            for shard in engine.shards() {
                let catalog = next.clone();
                // A shard that cannot commit now gets the catalog again when it recovers.
                let outcome = shard.run_blocking(|shard| async move {
                    shard.commit(|shard| shard.install(catalog)).await
                });
                all_committed &= outcome.flatten().is_ok();
                shard.wake_maintenance();
            }
            *committed_drops = if all_committed { next.dropped.clone() } else { Vec::new() };
            *engine.0.catalog.write().expect("no holder panics") = next;
            Ok(result)
        })
        .await
    }
}
