//! What a shard tells people and monitors about itself.

use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};
use stoa_catalog::Table;
use stoa_format::{PartitionId, TableId};
use stoa_storage::{Bounds, FileList, JobTarget};

use crate::metrics::{SealingMetrics, ShardMetrics};
use crate::shard::Shard;

/// One shard's part of a table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableStatus {
    pub partitions: Vec<(PartitionId, Bounds)>,
    pub sealed_files: usize,
    pub sealed_bytes: u64,
    /// The events in segments, uncompressed.
    pub unsealed_bytes: u64,
    /// How many offsets a backfill has still to go through.
    pub backfill_remaining: u64,
    /// What the scrub found wrong with sealed files.
    pub damage: Vec<String>,
}

impl Shard {
    pub fn status(&self, table: &Table) -> TableStatus {
        let bounds = |partition| (partition, self.bounds(table, partition).unwrap_or_default());
        let mut status = TableStatus {
            partitions: table.partitions_on(self.id()).map(bounds).collect(),
            ..TableStatus::default()
        };
        let active =
            self.writer.appender.index().tables.get(&table.id).and_then(|index| index.summary());
        status.unsealed_bytes = active.map_or(0, |summary| summary.event_bytes);
        let Some(state) = self.state.tables.get(&table.id) else { return status };
        let files = state.files.statistics();
        (status.sealed_files, status.sealed_bytes) = (files.sealed_files, files.sealed_bytes);
        status.unsealed_bytes += files.unsealed_bytes;
        status.damage = self.damage_to(table.id).cloned().collect();
        status.backfill_remaining = self.offsets_left(table.id, |partition| &partition.backfill);
        status
    }

    /// What the scrub has found wrong with the table's live files.
    fn damage_to(&self, table: TableId) -> impl Iterator<Item = &String> {
        let is_damaged = self.damage.keys().any(|file| file.table == table);
        let list = self.state.tables.get(&table).filter(|_| is_damaged).map(|own| &own.files);
        list.into_iter()
            .flat_map(FileList::iter)
            .filter_map(|file| self.damage.get(&file.sealed()?.id))
    }

    pub fn count_fetched(&mut self, topic: TableId, bytes: usize) {
        if self.catalog.table(topic).is_some() {
            self.metrics.table(topic).fetched_bytes += bytes as u64;
        }
    }

    pub fn sealing_metrics(&self) -> SealingMetrics {
        let (counts, files) = (&self.context.store.counts, self.backlog().files);
        let oldest_ms = files.iter().filter(|file| !file.can_grow).map(|file| file.oldest_ms).min();
        SealingMetrics {
            lag_ms: oldest_ms.map_or(0, |oldest_ms| (self.wall_ms() - oldest_ms).max(0) as u64),
            window_bytes: self.state.window.size_bytes(),
            replayed_bytes: counts.replayed_bytes.load(Relaxed),
            rebuilt_bytes: counts.rebuilt_bytes.load(Relaxed),
        }
    }

    pub fn metrics(&self) -> ShardMetrics {
        let mut metrics = self.metrics.clone();
        for (table, index) in &self.writer.appender.index().tables {
            metrics.table(*table).unsealed_bytes =
                index.summary().map_or(0, |rows| rows.event_bytes);
        }
        for (id, table) in
            self.state.tables.iter().filter(|(_, table)| table.files.iter().next().is_some())
        {
            let (files, own) = (table.files.statistics(), metrics.table(*id));
            own.unsealed_bytes += files.unsealed_bytes;
            own.sealed_bytes += files.sealed_bytes;
            metrics.damaged_files += self.damage_to(*id).count();
        }
        ShardMetrics {
            unsealed_segments: self.waiting_segments(),
            available: self.failure.is_none(),
            ..metrics
        }
    }
}
