//! Expands the events that a topic had before its expansion.

use std::ops::ControlFlow;

use stoa_decode::{Expander, Origin};
use stoa_format::{PartitionId, TableId};
use stoa_io::LARGE_BYTES;

use crate::maintenance::Maintainer;
use crate::maintenance::error::{JobResult, MaintenanceError};
use crate::maintenance::target::{JobSnapshot, ShardAccess};
use crate::table_rows::TableRows;

/// The rows of one commit.
const STEP_BYTES: usize = 2 << 20;
/// Other maintenance gets a turn after this many commits.
const STEPS_IN_A_TURN: usize = 32;

impl<A: ShardAccess> Maintainer<A> {
    /// Returns whether it got anywhere. Events of an open transaction wait for its end.
    pub fn backfill(&self, topic: TableId) -> JobResult<bool> {
        let mut job = self.unpinned_snapshot(topic)?;
        let mut steps = 0;
        for partition in job.partitions.keys().copied().collect::<Vec<_>>() {
            while steps < STEPS_IN_A_TURN && self.backfill_step(&mut job, partition)? {
                steps += 1;
            }
        }
        Ok(steps > 0)
    }

    fn backfill_step(&self, job: &mut JobSnapshot, partition: PartitionId) -> JobResult<bool> {
        let partition_count = job.partitions.len();
        let statistics = job.partitions.get_mut(&partition).expect("the snapshot listed it");
        let (cursor, until) =
            (statistics.backfill.start, statistics.backfill.end.min(statistics.bounds.last_stable));
        if cursor >= until {
            return Ok(false);
        }
        // The rule and its target must both be of the catalog that the snapshot was taken in.
        let (topic, catalog) = (job.rows.table.clone(), job.catalog.clone());
        let (rule, target) = catalog.expansion_of(&topic).ok_or(MaintenanceError::Stale)?;
        let (mut expander, target) = (Expander::new(rule, target), target.clone());
        let opened = topic.clone();
        let reader = self
            .shard
            .call(move |shard| shard.committed_reader(&opened, partition, cursor, STEP_BYTES))?;
        let mut reader = reader.ok_or(MaintenanceError::Stale)?;
        reader.until = reader.until.min(until);
        reader.read_with(partition_count);

        let (store, mut rows) = (self.store(), Vec::new());
        let (mut permit, mut size_bytes, mut end) = (None, 0, reader.until);
        reader.walk(|range| {
            let (first, working_bytes) = (range.extent().first, range.working_bytes(store));
            // Large rows are a step of their own, so that one permit covers it.
            if permit.is_some() || working_bytes > 0 && size_bytes + expander.size_bytes() > 0 {
                end = first;
                return Ok(ControlFlow::Break(()));
            }
            permit =
                (working_bytes > 0).then(|| store.memory.work.acquire_blocking(2 * working_bytes));
            // Decompressing is costly, so a large batch is taken in few steps.
            let step_bytes = STEP_BYTES.max(working_bytes.min(store.memory.event_bytes) / 2);
            range.each_event(store, reader.from..reader.until, |events, row| {
                let offset = events.offset(row);
                if size_bytes >= step_bytes {
                    end = offset;
                    return ControlFlow::Break(());
                }
                if let Some(value) = events.value(row) {
                    expander.push(
                        Origin { partition, offset, broker_ms: events.broker_ms(row) },
                        value,
                    );
                }
                if expander.is_full() {
                    size_bytes += rows.push_mut(TableRows::of(&expander.finish())).size_bytes();
                }
                ControlFlow::Continue(())
            })
        })?;
        if expander.size_bytes() > 0 {
            rows.push(TableRows::of(&expander.finish()));
        }
        let congested = self
            .shard
            .call(move |shard| shard.backfill((&topic, &target), partition, cursor..end, rows))??;
        if congested || size_bytes > LARGE_BYTES {
            self.shard.settle()?;
        }
        statistics.backfill.start = end;
        Ok(true)
    }
}
