//! What a query needs of all the shards: snapshots of its tables, and their status.

use std::sync::Arc;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use stoa_catalog::Table;
use stoa_format::{Epoch, FieldId, ProducerId, ShardId, TableId};
use stoa_shard::{Shard, TableStatus};
use stoa_storage::{PortableSnapshot, Snapshot, Unavailable};

use crate::call::Call;
use crate::engine::Engine;
use crate::shard_thread::local::LocalShard;

/// How often a query starts again because a shard moved or recovered under it.
const ATTEMPTS: usize = 4;

/// Each shard's part of a table.
pub type TableSnapshot = Vec<Arc<Snapshot>>;

/// What will be read of a table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Columns {
    Any,
    /// Only those that every expansion has, which never change.
    Provenance,
}

/// A producer, and the serial number of its transaction.
type Committing = (ProducerId, u64);

/// The three steps that [`super::holds`] describes.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Hold;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TakeSnapshots {
    /// Each with its newest column, if the reader may want one that can widen.
    tables: Vec<(TableId, Option<FieldId>)>,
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
    /// `None` for a table that the shard does not have, yet or any more. None at all if one has been widened.
    type Answer = Option<Vec<Option<PortableSnapshot>>>;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        Ok(shard.with(|shard| (!self.is_outdated(shard)).then(|| self.take(shard))))
    }
}

impl TakeSnapshots {
    fn is_outdated(&self, shard: &Shard) -> bool {
        let mut known =
            self.tables.iter().filter_map(|(id, newest)| shard.catalog().table(*id).zip(*newest));
        known.any(|(table, newest)| table.has_widened_since(newest))
    }

    fn take(&self, shard: &Shard) -> Vec<Option<PortableSnapshot>> {
        let is_open_here = |(producer, serial): &&Committing| {
            shard.state().enlisted.get(producer).is_some_and(|open| open.serial == *serial)
        };
        let committed: Vec<_> =
            self.committing.iter().filter(is_open_here).map(|(producer, _)| *producer).collect();
        let take = |(table, _): &(TableId, _)| {
            let mut snapshot = shard.snapshot(shard.catalog().table(*table)?);
            snapshot.reveal(&committed);
            Some(PortableSnapshot::of(snapshot))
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

impl Engine {
    /// The snapshots hold everything acknowledged before the call, and all of each transaction or
    /// none of it. It fails for a table whose expansion has widened a column since the catalog that it is from.
    pub async fn snapshots(
        &self,
        tables: &[Arc<Table>],
    ) -> Result<Vec<TableSnapshot>, Unavailable> {
        self.snapshots_for(tables, Columns::Any).await
    }

    pub(crate) async fn snapshots_for(
        &self,
        tables: &[Arc<Table>],
        columns: Columns,
    ) -> Result<Vec<TableSnapshot>, Unavailable> {
        if tables.is_empty() {
            return Ok(Vec::new());
        }
        let (engine, tables) = (self.clone(), tables.to_vec());
        // A task of its own, so that a query that is given up still releases its holds.
        let taking = tokio::spawn(async move {
            let mut outcome = engine.try_snapshots(&tables, columns).await?;
            for _ in 1..ATTEMPTS {
                if outcome.is_err() {
                    outcome = engine.try_snapshots(&tables, columns).await?;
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
        columns: Columns,
    ) -> Result<Result<Vec<TableSnapshot>, Unavailable>, Unavailable> {
        let held = join_all(self.shard_ids().map(|shard| self.call(shard, Hold))).await;
        let parts = async {
            let mut committing = Vec::new();
            for held in &held {
                committing.extend(&held.as_ref().map_err(|error| *error)?.1);
            }
            let tables = tables
                .iter()
                .map(|table| (table.id, (columns == Columns::Any).then(|| table.newest_column())))
                .collect();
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
        let mut snapshots = vec![TableSnapshot::new(); tables.len()];
        for (shard, parts) in self.shard_ids().zip(parts) {
            for ((snapshot, table), part) in
                snapshots.iter_mut().zip(tables).zip(parts.ok_or(Unavailable(shard))?)
            {
                snapshot.extend(part.map(|part| Arc::new(part.attach(table, self.store(shard)))));
            }
        }
        Ok(Ok(snapshots))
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
