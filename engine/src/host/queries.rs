//! What spans the shards of one table: snapshots, status, inserts and samples.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::RecordBatch;

use super::{Engine, MaintenanceError};
use crate::catalog::{Declared, Table};
use crate::expansion;
use crate::ids::{Offset, ShardId, TableId};
use crate::read::Snapshot;
use crate::shard::{AppendError, Shard, TableStatus, Unavailable};

/// Inference looks at about this many of a topic's newest events, and at no more bytes than this.
const SAMPLE_EVENTS: usize = 2000;
const SAMPLE_BYTES: usize = 16 << 20;

/// Each shard's part of a table.
pub type TableSnapshot = Vec<Arc<Snapshot>>;

impl Engine {
    /// The snapshots hold everything acknowledged before the call, and all of each transaction or
    /// none of it.
    pub async fn snapshots(
        &self,
        tables: &[Arc<Table>],
    ) -> Result<Vec<TableSnapshot>, Unavailable> {
        let mut snapshots = vec![TableSnapshot::new(); tables.len()];
        let mut no_markers = self.0.marker_gate.write().await;
        while !tables.is_empty() && !self.partly_marked().is_empty() {
            if let Some(failed) = self.shards().iter().find(|shard| !shard.is_available()) {
                return Err(Unavailable(failed.id()));
            }
            drop(no_markers);
            tokio::time::sleep(Shard::TICK).await;
            no_markers = self.0.marker_gate.write().await;
        }
        for shard in self.shards().iter().filter(|_| !tables.is_empty()) {
            let tables = tables.to_vec();
            let parts = shard
                .call(move |shard| {
                    tables.iter().map(|table| shard.snapshot(table)).collect::<Vec<_>>()
                })
                .await?;
            snapshots
                .iter_mut()
                .zip(parts)
                .for_each(|(snapshot, part)| snapshot.push(Arc::new(part)));
        }
        Ok(snapshots)
    }

    pub async fn status(&self, table: &Arc<Table>) -> Result<TableStatus, Unavailable> {
        let mut whole = TableStatus::default();
        for shard in self.shards() {
            let table = table.clone();
            let part = shard.call(move |shard| shard.status(&table)).await?;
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

    /// Appends rows to an ordinary table in one commit. Their fields are the table's own.
    pub async fn insert(
        &self,
        table: TableId,
        batches: Vec<RecordBatch>,
    ) -> Result<(), AppendError> {
        let shard = self.shard(ShardId(u16::from(table.0[0]) % self.shards().len() as u16));
        let outcome = shard.run(move |shard| async move {
            shard.uncongested().await;
            shard.commit(|shard| shard.insert(table, &batches)).await?
        });
        outcome.await?
    }

    /// Proposes columns for a topic's values. Empty if none of its recent events is a JSON object.
    pub async fn infer_columns(
        &self,
        topic: &Arc<Table>,
    ) -> Result<Vec<Declared>, MaintenanceError> {
        let mut filled = self.status(topic).await?.partitions;
        filled.retain(|(_, bounds)| bounds.start < bounds.last_stable);
        filled.truncate(SAMPLE_EVENTS / 20);
        let mut readers = Vec::new();
        for (partition, bounds) in &filled {
            let from = Offset::max(
                bounds.start,
                bounds.last_stable + -((SAMPLE_EVENTS / filled.len()) as i64),
            );
            let (topic, partition) = (topic.clone(), *partition);
            let shard = self.shard(topic.shard_of(partition).expect("the status listed it"));
            readers.extend(
                shard
                    .call(move |shard| shard.reader(&topic, partition, from, true, SAMPLE_BYTES))
                    .await?,
            );
        }
        self.offload(move || {
            let (mut values, mut size_bytes) = (Vec::new(), 0);
            for reader in readers {
                reader.read(|events, row| {
                    size_bytes += events.value(row).map_or(0, <[u8]>::len);
                    if size_bytes > SAMPLE_BYTES && !values.is_empty() {
                        return ControlFlow::Break(());
                    }
                    values.extend(events.value(row).map(<[u8]>::to_vec));
                    ControlFlow::Continue(())
                })?;
            }
            Ok(expansion::infer(values.iter().map(Vec::as_slice)))
        })
        .await
    }
}
