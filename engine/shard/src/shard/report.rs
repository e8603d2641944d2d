//! What a shard tells people and monitors about itself.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use stoa_catalog::Table;
use stoa_format::{FileLocation, PartitionId, TableId};
use stoa_storage::Bounds;

use crate::metrics::ShardMetrics;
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
        for data_file in state.data_files.iter() {
            match data_file.location {
                FileLocation::Segment(_) => status.unsealed_bytes += data_file.summary.event_bytes,
                FileLocation::Sealed(file) => {
                    status.sealed_files += 1;
                    status.sealed_bytes += file.length;
                    status.damage.extend(self.damage.get(&file.id).cloned());
                }
            }
        }
        let remaining = state
            .partitions
            .values()
            .map(|partition| partition.backfill.end - partition.backfill.start);
        status.backfill_remaining = remaining.sum::<i64>() as u64;
        status
    }

    pub fn count_fetched(&mut self, topic: TableId, bytes: usize) {
        if self.catalog.table(topic).is_some() {
            self.metrics.table(topic).fetched_bytes += bytes as u64;
        }
    }

    pub fn metrics(&self) -> ShardMetrics {
        let (mut metrics, mut segments) = (self.metrics.clone(), BTreeSet::new());
        for (table, index) in &self.writer.appender.index().tables {
            metrics.table(*table).unsealed_bytes =
                index.summary().map_or(0, |rows| rows.event_bytes);
        }
        for (table, data_file) in self.state.data_files() {
            match data_file.location {
                FileLocation::Segment(segment) => {
                    metrics.table(table).unsealed_bytes += data_file.summary.event_bytes;
                    segments.insert(segment.number);
                }
                FileLocation::Sealed(file) => {
                    metrics.table(table).sealed_bytes += file.length;
                    metrics.damaged_files += usize::from(self.damage.contains_key(&file.id));
                }
            }
        }
        ShardMetrics {
            unsealed_segments: segments.len(),
            available: self.failure.is_none(),
            ..metrics
        }
    }
}
