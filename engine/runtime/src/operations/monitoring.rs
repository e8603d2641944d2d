//! Gathers this server's figures.

use foldhash::HashMap;
use stoa_format::{ShardId, TableId};
use stoa_io::Usage;
use stoa_remote::ReplicaStatus;
use stoa_shard::{SealingMetrics, ShardMetrics, TableMetrics};
use stoa_storage::Unavailable;

use crate::engine::Engine;
use crate::shard_thread::handle::ShardHandle;

impl Engine {
    /// The figures of each shard that this server should serve, and each table's sums over them.
    pub async fn metrics(
        &self,
    ) -> Result<(Vec<(ShardId, ShardMetrics)>, HashMap<TableId, TableMetrics>), Unavailable> {
        let (mut shards, mut tables) = (Vec::new(), HashMap::<_, TableMetrics>::default());
        for shard in self.served_shards() {
            let mut metrics = shard.call(|shard| shard.metrics()).await?;
            metrics
                .tables
                .drain()
                .for_each(|(table, part)| *tables.entry(table).or_default() += part);
            shards.push((shard.id(), metrics));
        }
        Ok((shards, tables))
    }

    /// The same for how far each shard's sealing is behind.
    pub async fn sealing_metrics(&self) -> Result<Vec<(ShardId, SealingMetrics)>, Unavailable> {
        let mut all = Vec::new();
        for shard in self.served_shards() {
            all.push((shard.id(), shard.call(|shard| shard.sealing_metrics()).await?));
        }
        Ok(all)
    }

    fn served_shards(&self) -> impl Iterator<Item = &ShardHandle> {
        self.shards()
            .iter()
            .filter(|shard| self.0.node.is_none() || shard.signals.tenure().is_some())
    }

    pub fn replica_status(&self) -> Option<ReplicaStatus> {
        self.0.cuts.as_ref().map(|cuts| cuts.status(self.0.clock.steady_ms()))
    }

    pub fn bucket_usage(&self) -> Option<Usage> {
        self.0.bucket.as_ref().map(|bucket| bucket.usage())
    }
}
