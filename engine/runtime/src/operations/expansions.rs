//! What expansions need of all the shards together: new columns, the steps of a rebuild, and a count of errors.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::Array;
use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};
use stoa_catalog::{CatalogError, NewFields, Table, provenance};
use stoa_format::ShardId;
use stoa_shard::RebuildProgress;
use stoa_storage::{
    JobResult, MaintenanceError, NotNull, Scan, Snapshot, Unavailable, WholeEngine,
};

use crate::call::Call;
use crate::engine::Engine;
use crate::shard_thread::local::LocalShard;

/// How often the shards are asked how far they are, while there is a rebuild.
const REBUILD_POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Progress(Arc<Table>);

impl Call for Progress {
    type Answer = Option<RebuildProgress>;

    /// The next step rests on it, so it must be durable.
    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        shard.commit(|shard| shard.rebuild_progress(&self.0)).await
    }
}

impl Engine {
    /// Returns once this server's shards have the new columns.
    pub(crate) async fn evolve(&self, all: Vec<NewFields>) -> Result<(), CatalogError> {
        self.change_catalog(move |next, _| {
            all.iter().for_each(|new| _ = next.evolve(new));
            Ok(())
        })
        .await
    }

    /// `None` if the topic has no rebuild, or a shard does not know of it.
    pub async fn rebuild_progress(
        &self,
        topic: &Arc<Table>,
    ) -> Result<Option<RebuildProgress>, Unavailable> {
        let parts = self.call_each(self.shard_ids(), Progress(topic.clone())).await?;
        Ok(parts.into_iter().try_fold(RebuildProgress::default(), |all, part| Some(all.and(part?))))
    }

    /// Takes each rebuild to its next step once every shard is ready. In a cluster, the node with the
    /// first shard does that.
    pub(crate) async fn keep_advancing_rebuilds(self) {
        let mut changes = self.watch_catalog();
        loop {
            let catalog = changes.borrow_and_update().clone();
            let topics =
                Vec::from_iter(catalog.views().flat_map(|view| view.rebuilt_topics()).cloned());
            if topics.is_empty() && changes.changed().await.is_err() {
                return;
            }
            let is_in_charge = self.0.node.is_none() || self.term_of(ShardId(0)).is_some();
            for topic in topics.into_iter().filter(|_| is_in_charge) {
                // Whatever fails is tried again.
                if let Ok(Some(progress)) = self.rebuild_progress(&topic).await
                    && progress.ends_step_of(&topic)
                {
                    let _ = self.change_catalog(move |next, _| next.advance_rebuild(&topic)).await;
                }
            }
            tokio::time::sleep(REBUILD_POLL).await;
        }
    }

    /// How many of the rows of an expansion's table have an `_error`. It reads that column, wherever any has.
    pub(crate) async fn count_errors(&self, table: &Arc<Table>) -> Result<u64, MaintenanceError> {
        let Some((_, field)) = table.schema().fields().find(provenance::ERROR) else {
            return Ok(0);
        };
        let (parts, fields) = (
            self.take_snapshots(std::slice::from_ref(table)).await?.tables.concat(),
            [field.clone()],
        );
        self.offload(move || {
            let scan = Scan::new(
                &parts,
                Schema::new(fields.to_vec()).into(),
                Some(Arc::new(NotNull(fields))),
            );
            let counts = Arc::new(scan).batches().map(|batch| {
                batch.map(|rows| (rows.num_rows() - rows.column(0).null_count()) as u64)
            });
            Ok(counts.sum::<Result<u64, _>>()?)
        })
        .await
    }
}

/// The engine, as the jobs of one shard reach it.
#[derive(Clone)]
pub(crate) struct JobEngine(pub(crate) Engine, pub(crate) ShardId);

impl WholeEngine for JobEngine {
    fn snapshots(&self, table: &Arc<Table>) -> JobResult<Vec<Arc<Snapshot>>> {
        let (engine, table) = (self.0.clone(), table.clone());
        let taking = |_| async move { engine.take_snapshots(&[table]).await };
        let parts = self.0.shard(self.1).run_blocking(taking)??.tables.concat();
        if parts.len() == self.0.shards().len() { Ok(parts) } else { Err(MaintenanceError::Stale) }
    }

    fn evolve(&self, fields: NewFields) -> JobResult {
        let engine = self.0.clone();
        let evolved = self
            .0
            .shard(self.1)
            .run_blocking(|_| async move { engine.evolve(vec![fields]).await })?;
        evolved.map_err(|error| MaintenanceError::Refused(error.to_string()))
    }
}
