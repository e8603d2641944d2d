//! Expands the events that a topic had before its expansion, or before its rebuild.
//!
//! Invariant: rows commit together with the cursor that covers their events. So after a crash it goes on
//! where it was, and each event is expanded once.

use std::ops::ControlFlow;

use stoa_catalog::Table;
use stoa_decode::{Expander, Incoming};
use stoa_format::{Offset, PartitionId, TableId};
use stoa_io::LARGE_BYTES;

use crate::maintenance::error::{JobResult, MaintenanceError};
use crate::maintenance::left_out::LeftOut;
use crate::maintenance::target::{BackfillStep, JobSnapshot, ShardAccess, WholeEngine};
use crate::maintenance::{Effort, Maintainer};
use crate::table_rows::TableRows;

/// The rows of one commit.
pub(super) const STEP_BYTES: usize = 2 << 20;
/// Other maintenance gets a turn after this many commits.
const STEPS_IN_A_TURN: usize = 32;

impl<A: ShardAccess> Maintainer<A> {
    /// Returns whether it got anywhere. Events of an open transaction wait for its end. During a rebuild,
    /// the table that it will replace is not backfilled, unless it is keyed.
    pub fn backfill(&self, topic: TableId, engine: &dyn WholeEngine) -> JobResult<bool> {
        let mut job = self.unpinned_snapshot(topic)?;
        let table = job.rows.table.clone();
        let (_, old) = job.catalog.expansion_of(&table).ok_or(MaintenanceError::Stale)?;
        let is_unfinished =
            old.is_keyed() && job.partitions.values().any(|own| !own.backfill.is_empty());
        let mut left_out = None;
        if let Some(rebuild) = table.rebuild().filter(|_| !is_unfinished) {
            // Once it has been resolved for a last time, its stored rows say what the new table must have.
            if self.job_snapshot(old.id)?.may_resolve {
                self.resolve(old.id, Effort::Thorough)?;
                return Ok(!self.job_snapshot(old.id)?.may_resolve);
            }
            left_out = self.left_out(&job, old, engine)?;
            if left_out.is_none() {
                return Ok(false);
            } else if rebuild.is_carrying {
                return self.carry(topic, &job.catalog, engine);
            }
        }
        let mut steps = 0;
        for partition in job.partitions.keys().copied().collect::<Vec<_>>() {
            while steps < STEPS_IN_A_TURN
                && self.backfill_step(&mut job, partition, left_out.as_ref(), engine)?
            {
                steps += 1;
            }
        }
        Ok(steps > 0)
    }

    pub(super) fn commit_step(&self, step: BackfillStep) -> JobResult {
        let size_bytes: usize = step.blocks.iter().map(TableRows::size_bytes).sum();
        let is_congested = self.shard.call(move |shard| shard.backfill(step))??;
        if is_congested || size_bytes > LARGE_BYTES {
            self.shard.settle()?;
        }
        Ok(())
    }

    /// With `left_out`, it is a step of the rebuild.
    fn backfill_step(
        &self,
        job: &mut JobSnapshot,
        partition: PartitionId,
        left_out: Option<&LeftOut>,
        engine: &dyn WholeEngine,
    ) -> JobResult<bool> {
        // The rule and its target must both be of the catalog that the snapshot was taken in.
        let (topic, catalog, partition_count) =
            (job.rows.table.clone(), job.catalog.clone(), job.partitions.len());
        let statistics = job.partitions.get_mut(&partition).ok_or(MaintenanceError::Stale)?;
        // An event that the old table has a row of may no longer be decodable, if its schema has been
        // deleted, for example. That row is then carried over.
        let backfilled = topic
            .expansion
            .as_ref()
            .is_some_and(|rule| rule.backfill)
            .then_some(statistics.backfill.start);
        let unexpanded = backfilled.unwrap_or_default()..statistics.backfill.end;
        let has_old_row = |offset: Offset| left_out.is_some() && !unexpanded.contains(&offset);
        // The old table's tombstones are gone, so the new one needs others for the events that the old never had.
        let tombstone_at = (statistics.bounds.start < unexpanded.end && !unexpanded.is_empty())
            .then_some(unexpanded.end);
        let waiting =
            if left_out.is_some() { &mut statistics.rebuild } else { &mut statistics.backfill };
        let (cursor, until) = (waiting.start, waiting.end.min(statistics.bounds.last_stable));
        if cursor >= until {
            return Ok(false);
        }
        let (rule, target) = catalog
            .expansions_of(&topic)
            .nth(left_out.is_some().into())
            .ok_or(MaintenanceError::Stale)?;
        let (mut expander, target) =
            (Expander::new(&catalog, &topic, (rule, target)), target.clone());
        let opened = topic.clone();
        let reader = self
            .shard
            .call(move |shard| shard.committed_reader(&opened, partition, cursor, STEP_BYTES))?;
        let mut reader = reader.ok_or(MaintenanceError::Stale)?;
        reader.until = reader.until.min(until);
        reader.read_with(partition_count);

        let deleted = left_out
            .map(|own| own.deleted(partition, reader.from..reader.until))
            .transpose()?
            .unwrap_or_default();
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
            reader.each_event_in(&range, |events, row| {
                let offset = events.offset(row);
                if size_bytes >= step_bytes {
                    end = offset;
                    return ControlFlow::Break(());
                }
                match Incoming::stored(events, row) {
                    _ if deleted.contains(partition, offset) => {}
                    event if !has_old_row(offset) => _ = expander.push(&event),
                    event if left_out.is_some_and(|own| own.is_superseded(partition, offset)) => {
                        expander.push_superseded(&event, tombstone_at)
                    }
                    event => _ = expander.push_if_decodable(&event),
                }
                if expander.is_full() {
                    for block in expander.finish() {
                        size_bytes += rows.push_mut(TableRows::of(&block)).size_bytes();
                    }
                }
                ControlFlow::Continue(())
            })
        })?;
        rows.extend(expander.finish().iter().map(TableRows::of));
        if let Some(new) = expander.take_new_fields().filter(|new| catalog.lacks(new)) {
            // The same events are then expanded again, into the new columns too.
            drop((rows, permit));
            engine.evolve(new)?;
            *job = self.unpinned_snapshot(topic.id)?;
            let step =
                |topic: &Table| topic.expansions().map(|rule| rule.created).collect::<Vec<_>>();
            return if step(&job.rows.table) == step(&topic) {
                Ok(true)
            } else {
                Err(MaintenanceError::Stale)
            };
        }
        let from = topic.at(partition);
        let deleted_events = deleted.within(partition, cursor..end);
        self.commit_step(BackfillStep {
            topic,
            target,
            from,
            offsets: cursor..end,
            blocks: rows,
            deleted_events,
        })?;
        waiting.start = end;
        Ok(true)
    }
}
