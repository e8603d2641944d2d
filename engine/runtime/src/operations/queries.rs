//! What a query needs of all the shards: snapshots of its tables, and their status.

use std::sync::Arc;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use stoa_catalog::{Catalog, Table};
use stoa_format::{CatalogVersion, Epoch, FieldId, ProducerId, ShardId, TableId};
use stoa_shard::{Shard, TableStatus};
use stoa_storage::{PortableSnapshot, Snapshot, Unavailable};

use crate::call::Call;
use crate::engine::Engine;
use crate::shard_thread::local::LocalShard;

/// How often a query starts again because a shard moved or recovered under it.
const ATTEMPTS: usize = 4;

/// Each shard's part of a table.
pub type TableSnapshot = Vec<Arc<Snapshot>>;

/// Snapshots of several tables, all of one moment.
#[derive(Default)]
#[non_exhaustive]
pub struct Snapshots {
    pub tables: Vec<TableSnapshot>,
    /// Set if an expansion has widened a column since the tables' catalog. Then only the definitions
    /// of this catalog, or of a later one, read that column right.
    pub needs_catalog: Option<CatalogVersion>,
}

/// A producer, and the serial number of its transaction.
type Committing = (ProducerId, u64);

/// The three steps that `shard_thread/holds.rs` describes.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Hold;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TakeSnapshots {
    /// Each with the newest column that the caller knows.
    tables: Vec<(TableId, FieldId)>,
    committing: Vec<Committing>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Release(Epoch, u64);

impl Call for Hold {
    type Answer = (Release, Vec<Committing>);

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        let release = Release(shard.with(|shard| shard.epoch()), shard.holds().take());
        let committing = shard.with(|shard| shard.state().transactions.committing());
        if !committing.is_empty() {
            shard.commit(|_| ()).await?;
        }
        Ok((release, committing))
    }
}

impl Call for TakeSnapshots {
    /// `None` for a table that the shard does not have, yet or any more. And the catalog that they need.
    type Answer = (Vec<Option<PortableSnapshot>>, Option<CatalogVersion>);

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        Ok(shard.with(|shard| (self.take(shard), self.needed_catalog(shard.catalog()))))
    }
}

impl TakeSnapshots {
    fn needed_catalog(&self, catalog: &Catalog) -> Option<CatalogVersion> {
        let has_widened = |(id, newest): &(_, _)| {
            catalog.table(*id).is_some_and(|own| own.has_widened_since(*newest))
        };
        self.tables.iter().any(has_widened).then_some(catalog.version)
    }

    fn take(&self, shard: &Shard) -> Vec<Option<PortableSnapshot>> {
        let is_open_here = |(producer, serial): &&Committing| {
            shard.state().enlisted.get(producer).is_some_and(|open| open.serial == *serial)
        };
        let committed: Vec<_> =
            self.committing.iter().filter(is_open_here).map(|(producer, _)| *producer).collect();
        let take = |(table, _): &(TableId, _)| {
            Some(PortableSnapshot::of(
                shard.snapshot_after(shard.catalog().table(*table)?, &committed),
            ))
        };
        self.tables.iter().map(take).collect()
    }
}

impl Call for Release {
    /// Whether the hold had lasted.
    type Answer = bool;

    async fn answer(self, shard: LocalShard) -> Result<bool, Unavailable> {
        Ok(shard.with(|shard| shard.epoch()) == self.0 && shard.holds().release(self.1))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Status(TableId);

impl Call for Status {
    type Answer = TableStatus;

    async fn answer(self, shard: LocalShard) -> Result<TableStatus, Unavailable> {
        Ok(shard.with(|shard| {
            shard.catalog().table(self.0).map(|table| shard.status(table)).unwrap_or_default()
        }))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct BackfillRemaining(TableId);

impl Call for BackfillRemaining {
    type Answer = u64;

    async fn answer(self, shard: LocalShard) -> Result<u64, Unavailable> {
        let remaining = |shard: &mut Shard| {
            shard.catalog().table(self.0).map_or(0, |topic| shard.status(topic).backfill_remaining)
        };
        shard.commit(remaining).await
    }
}

impl Engine {
    /// The snapshots hold everything acknowledged before the call, and all of each transaction or
    /// none of it. It fails for a table that only some shards have, and for one whose expansion has widened
    /// a column since the catalog that it is from.
    pub async fn snapshots(
        &self,
        tables: &[Arc<Table>],
    ) -> Result<Vec<TableSnapshot>, Unavailable> {
        let is_partial = |parts: &TableSnapshot| (1..self.shards().len()).contains(&parts.len());
        match self.take_snapshots(tables).await? {
            Snapshots { tables, needs_catalog: None } if !tables.iter().any(is_partial) => {
                Ok(tables)
            }
            Snapshots { .. } => Err(Unavailable(ShardId(0))),
        }
    }

    pub(crate) async fn take_snapshots(
        &self,
        tables: &[Arc<Table>],
    ) -> Result<Snapshots, Unavailable> {
        if tables.is_empty() {
            return Ok(Snapshots::default());
        }
        let (engine, tables) = (self.clone(), tables.to_vec());
        // A task of its own, so that a query that is given up still releases its holds.
        let taking = tokio::spawn(async move {
            let mut outcome = engine.try_snapshots(&tables).await?;
            for _ in 1..ATTEMPTS {
                if outcome.is_err() {
                    outcome = engine.try_snapshots(&tables).await?;
                }
            }
            outcome
        });
        taking.await.unwrap_or(Err(Unavailable(ShardId(0))))
    }

    /// The inner error names a shard whose hold did not last.
    async fn try_snapshots(
        &self,
        tables: &[Arc<Table>],
    ) -> Result<Result<Snapshots, Unavailable>, Unavailable> {
        let held = join_all(self.shard_ids().map(|shard| self.call(shard, Hold))).await;
        let parts = async {
            let mut committing = Vec::new();
            for held in &held {
                committing.extend(&held.as_ref().map_err(|error| *error)?.1);
            }
            let tables = tables.iter().map(|table| (table.id, table.newest_column())).collect();
            self.call_each(self.shard_ids(), TakeSnapshots { tables, committing }).await
        };
        let parts = parts.await;
        let releases = self.shard_ids().zip(held).filter_map(|(shard, held)| {
            let (release, _) = held.ok()?;
            Some(async move { (self.call(shard, release).await != Ok(true)).then_some(shard) })
        });
        let (broken, parts) = (join_all(releases).await.into_iter().flatten().next(), parts?);
        if let Some(shard) = broken {
            return Ok(Err(Unavailable(shard)));
        }
        let mut all =
            Snapshots { tables: vec![TableSnapshot::new(); tables.len()], needs_catalog: None };
        for (shard, (parts, needed)) in self.shard_ids().zip(parts) {
            all.needs_catalog = all.needs_catalog.max(needed);
            for ((snapshot, table), part) in all.tables.iter_mut().zip(tables).zip(parts) {
                snapshot.extend(part.map(|part| Arc::new(part.attach(table, self.store(shard)))));
            }
        }
        Ok(Ok(all))
    }

    /// How many offsets the topic's backfill has still to go through. Unlike [`Engine::status`], it counts as done only
    /// what is durable, and so in the next query.
    pub async fn backfill_remaining(&self, topic: &Table) -> Result<u64, Unavailable> {
        Ok(self.call_each(self.shard_ids(), BackfillRemaining(topic.id)).await?.into_iter().sum())
    }

    pub async fn status(&self, table: &Arc<Table>) -> Result<TableStatus, Unavailable> {
        let mut whole = TableStatus::default();
        for part in self.call_each(self.shard_ids(), Status(table.id)).await? {
            whole.partitions.extend(part.partitions);
            whole.sealed_files += part.sealed_files;
            whole.sealed_bytes += part.sealed_bytes;
            whole.unsealed_bytes += part.unsealed_bytes;
            whole.backfill_remaining += part.backfill_remaining;
            whole.damage.extend(part.damage);
        }
        whole.partitions.sort_unstable_by_key(|(partition, _)| *partition);
        Ok(whole)
    }
}
