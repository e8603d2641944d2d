//! Takes the results of maintenance, which ran on a snapshot while the shard moved on.

use std::sync::Arc;

use super::{AppendError, Change, Edit, Partition, PartitionError, Shard};
use crate::catalog::Table;
use crate::ids::{Epoch, Offset, PartitionId, TableId};
use crate::maintenance::{Facts, Survey};
use crate::source::FileId;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum EditError {
    #[error("the table changed while maintenance worked on it")]
    Stale,
    #[error(transparent)]
    Append(#[from] AppendError),
}

impl Shard {
    /// `None` if the table has been dropped.
    pub(crate) fn survey(&self, table: TableId) -> Option<Survey> {
        let snapshot = self.snapshot(self.catalog.table(table)?);
        let active = self.writer.appender.index().tables.get(&table);
        let facts = |(partition, state): (&PartitionId, &Partition)| {
            let first_active =
                active.and_then(|index| index.runs_from(*partition, Offset(0)).first());
            let facts = Facts {
                bounds: state.bounds(),
                newest_event: state.newest_event,
                active_from: first_active
                    .map_or(state.high_watermark, |run| run.first.min(state.high_watermark)),
                compaction: state.compaction.clone(),
                backfill: state.backfill.clone(),
            };
            (*partition, facts)
        };
        let partitions = self
            .state
            .tables
            .get(&table)
            .into_iter()
            .flat_map(|state| &state.partitions)
            .map(facts)
            .collect();
        Some(Survey {
            snapshot,
            epoch: self.epoch(),
            catalog: self.catalog.clone(),
            now_ms: self.wall_ms(),
            partitions,
        })
    }

    /// Keeps the files that are live now on the disk.
    pub(crate) fn pin(&self) -> Arc<()> {
        self.commits.pin.clone()
    }

    /// The message shows in the table's status for as long as the file is live.
    pub(crate) fn note_damage(&mut self, file: FileId, message: String) {
        self.damage.insert(file, message);
    }

    pub(crate) fn new_file_id(&mut self, table: TableId) -> FileId {
        FileId { table, epoch: self.epoch(), number: self.next_serial().into() }
    }

    /// `epoch` is the snapshot's. A recovery since then may have removed the edit's new files.
    pub(crate) fn edit(&mut self, epoch: Epoch, edit: Edit) -> Result<(), EditError> {
        let Some(table) = self.state.tables.get(&edit.table) else { return Err(EditError::Stale) };
        let live = |input: &crate::source::Source| {
            let found = table.sources.binary_search_by_key(&input.origin, |source| source.origin);
            found.is_ok_and(|at| table.sources[at] == *input)
        };
        if epoch != self.epoch() || self.failure.is_some() || !edit.remove.iter().all(live) {
            return Err(EditError::Stale);
        }
        self.change(Change::Edit(Edit { now_ms: self.wall_ms(), ..edit }));
        Ok(())
    }

    /// Moves a partition's start to `before`, or with `None` to its end. Returns the start.
    pub fn delete_records(
        &mut self,
        topic: &Table,
        partition: PartitionId,
        before: Option<Offset>,
    ) -> Result<Offset, PartitionError> {
        let bounds = self.bounds(topic, partition)?;
        if !topic.settings.delete {
            return Err(PartitionError::CompactOnly);
        }
        let start = before.unwrap_or(bounds.high_watermark);
        if !(Offset(0)..=bounds.high_watermark).contains(&start) {
            return Err(PartitionError::OutOfRange(bounds));
        }
        if start > bounds.start {
            self.change(Change::Edit(Edit {
                table: topic.id,
                starts: vec![(partition, start)],
                ..Edit::default()
            }));
        }
        Ok(start.max(bounds.start))
    }
}
