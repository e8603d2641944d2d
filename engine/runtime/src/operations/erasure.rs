//! Waits for the last copies of a table's deleted rows to go, once it has been maintained.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stoa_catalog::Table;
use stoa_shard::Erasure;
use stoa_storage::Unavailable;
use tokio::time::{Instant, sleep};

use crate::call::Call;
use crate::engine::Engine;
use crate::shard_thread::local::LocalShard;

/// For short queries, and for the replica's copier.
const READER_PATIENCE: Duration = Duration::from_secs(3);
const REPLICA_PATIENCE: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// Where a table's deleted rows may still be.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Remains {
    /// In its files, because of an open transaction, a backfill or a rebuild.
    pub is_postponed: bool,
    /// In replaced files that a query or a download still has open.
    pub is_held: bool,
    /// In replaced files that an Iceberg snapshot has, for this long.
    pub exported_for: Option<Duration>,
    /// In the replica, which is behind.
    pub is_in_replica: bool,
    /// In a cluster's bucket, for this long, since another node's query may be reading them.
    pub in_bucket_for: Option<Duration>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AwaitErasure(Arc<Table>);

impl Call for AwaitErasure {
    type Answer = Option<Erasure>;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        let deadline = Instant::now() + READER_PATIENCE;
        loop {
            shard.settle().await?;
            let erasure = shard.with(|shard| shard.erasure(&self.0));
            if !erasure.is_some_and(|own| own.is_held) || Instant::now() >= deadline {
                return Ok(erasure);
            }
            sleep(LOOK_EVERY).await;
        }
    }
}

impl Engine {
    /// For after [`Engine::maintain`]. It waits for whatever takes only seconds.
    pub async fn await_erasure(&self, table: &Arc<Table>) -> Result<Remains, Unavailable> {
        let parts = self.call_each(self.shard_ids(), AwaitErasure(table.clone())).await?;
        if parts.iter().all(Option::is_none) {
            return Ok(Remains::default());
        }
        Ok(Remains {
            is_postponed: parts.iter().flatten().any(|own| own.is_postponed),
            is_held: parts.iter().flatten().any(|own| own.is_held),
            exported_for: (parts.iter().flatten().filter_map(|own| own.exported_for_ms).max())
                .map(|ms| Duration::from_millis(ms.max(0) as u64)),
            is_in_replica: !self.await_replica().await,
            in_bucket_for: self.0.node.as_ref().map(|node| node.removal_delay),
        })
    }

    /// Returns whether the replica, if there is one, has lost what the shards no longer have.
    async fn await_replica(&self) -> bool {
        let Some(cuts) = &self.0.cuts else { return true };
        // The round that is under way may have begun too early.
        let (wanted, deadline) = (cuts.rounds() + 2, Instant::now() + REPLICA_PATIENCE);
        while cuts.rounds() < wanted && Instant::now() < deadline && !cuts.status(0).stopped {
            sleep(LOOK_EVERY).await;
        }
        cuts.rounds() >= wanted
    }
}
