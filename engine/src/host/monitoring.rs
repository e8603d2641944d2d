//! Gathers the shards' figures.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Engine;
use crate::groups::Offsets;
use crate::ids::{TableId, ViewName};
use crate::metrics::{ShardMetrics, TableMetrics};
use crate::shard::Unavailable;

impl Engine {
    /// Each shard's figures, and each table's sums over them.
    pub async fn metrics(
        &self,
    ) -> Result<(Vec<ShardMetrics>, HashMap<TableId, TableMetrics>), Unavailable> {
        let (mut shards, mut tables) = (Vec::new(), HashMap::<_, TableMetrics>::default());
        for shard in self.shards() {
            let mut metrics = shard.call(|shard| shard.metrics()).await?;
            metrics
                .tables
                .drain()
                .for_each(|(table, part)| *tables.entry(table).or_default() += part);
            shards.push(metrics);
        }
        Ok((shards, tables))
    }

    /// Each group's lag in each topic for which it has offsets.
    pub async fn lags(&self) -> Result<BTreeMap<ViewName, BTreeMap<TableId, i64>>, Unavailable> {
        let mut groups: Vec<(ViewName, Offsets)> = Vec::new();
        for shard in self.shards() {
            let own = shard.call(|shard| {
                let groups = shard.state.groups.iter();
                groups
                    .map(|(name, group)| (name.clone(), group.offsets.clone()))
                    .collect::<Vec<_>>()
            });
            groups.extend(own.await?);
        }
        let (catalog, mut bounds) = (self.catalog(), HashMap::default());
        let mut lags = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (group, offsets) in groups {
            let topics = lags.entry(group).or_default();
            for (at, committed) in offsets {
                let Some(topic) = catalog.table(at.table) else { continue };
                if !bounds.contains_key(&at) {
                    let partitions = self.status(topic).await?.partitions.into_iter();
                    bounds.extend(
                        partitions.map(|(partition, bounds)| (topic.at(partition), bounds)),
                    );
                }
                *topics.entry(at.table).or_default() +=
                    bounds.get(&at).map_or(0, |bounds| bounds.lag(committed.offset));
            }
        }
        Ok(lags)
    }
}
