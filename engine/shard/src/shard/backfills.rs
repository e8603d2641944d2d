//! How far a shard is with backfills and rebuilds, and the steps that take it further.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use stoa_catalog::Table;
use stoa_format::{Offset, TableId};
use stoa_storage::{BackfillStep, Edit, JobResult, MaintenanceError, VectorEdit};

use crate::partition::Partition;
use crate::shard::Shard;
use crate::state::Change;

/// What a rebuild has still to go through, in offsets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RebuildProgress {
    pub events_left: u64,
    /// Of the table that it replaces.
    pub rows_left: u64,
}

impl RebuildProgress {
    pub fn and(self, other: RebuildProgress) -> RebuildProgress {
        RebuildProgress {
            events_left: self.events_left + other.events_left,
            rows_left: self.rows_left + other.rows_left,
        }
    }

    /// Whether nothing is left of the step at which the topic's rebuild is.
    pub fn ends_step_of(self, topic: &Table) -> bool {
        self.events_left == 0
            && (self.rows_left == 0 || topic.rebuild().is_some_and(|own| !own.is_carrying))
    }
}

impl Shard {
    pub(super) fn offsets_left(
        &self,
        table: TableId,
        range: fn(&Partition) -> &Range<Offset>,
    ) -> u64 {
        let partitions =
            self.state.tables.get(&table).into_iter().flat_map(|own| own.partitions.values());
        partitions.map(range).map(|range| (range.end - range.start).max(0) as u64).sum()
    }

    /// `None` if the shard does not have that rebuild of the topic, yet or any more.
    pub fn rebuild_progress(&self, topic: &Table) -> Option<RebuildProgress> {
        let (created, old) = (topic.rebuild()?.rule.created, topic.expansion.as_ref()?.target);
        let left = |table| self.offsets_left(table, |partition| &partition.rebuild);
        let is_current = self.state.tables.get(&topic.id)?.rebuild == Some(created);
        is_current.then(|| RebuildProgress { events_left: left(topic.id), rows_left: left(old) })
    }

    /// Those for which a backfill or a rebuild has something to do here.
    pub fn topics_behind(&self) -> Vec<TableId> {
        let expanded = self.state.tables.iter().filter(|(_, table)| table.expansion.is_some());
        let behind = expanded.filter_map(|(id, _)| self.catalog.table(*id)).filter(|topic| {
            match self.rebuild_progress(topic) {
                Some(progress) => !progress.ends_step_of(topic),
                None => self.offsets_left(topic.id, |partition| &partition.backfill) > 0,
            }
        });
        behind.map(|topic| topic.id).collect()
    }

    pub(super) fn take_backfill(
        &mut self,
        BackfillStep { topic, target, from, offsets, blocks, deleted_events }: BackfillStep,
    ) -> JobResult<bool> {
        let (is_rebuild, until) = (target.is_draft(), offsets.end);
        let waiting = self
            .state
            .partition(from)
            .map(|own| if is_rebuild { &own.rebuild } else { &own.backfill });
        if !self.catalog.has(&topic)
            || !self.catalog.has(&target)
            || waiting.map(|own| own.start) != Some(offsets.start)
        {
            return Err(MaintenanceError::Stale);
        }
        self.make_room_for(&blocks)
            .map_err(|error| MaintenanceError::Refused(error.to_string()))?;
        blocks
            .into_iter()
            .for_each(|rows| self.write_expanded(&topic, (from.partition, target.id), rows, None));
        if !deleted_events.is_empty() {
            let deleted_events = VectorEdit { added: deleted_events, ..VectorEdit::default() };
            self.change(Change::Edit(Edit { table: target.id, deleted_events, ..Edit::default() }));
        }
        self.change(if is_rebuild {
            Change::Rebuilt { at: from, until }
        } else {
            Change::Backfilled { at: from, until }
        });
        Ok(self.is_congested())
    }
}
