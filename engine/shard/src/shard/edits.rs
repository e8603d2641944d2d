//! Takes the results of maintenance, which ran on a snapshot while the shard moved on.

use std::sync::Arc;

use stoa_catalog::Table;
use stoa_format::{DataFile, Epoch, FileId, FileRole, Offset, PartitionId, SegmentNumber, TableId};
use stoa_storage::{
    BackfillStep, Backlog, CompletionStep, Edit, FileList, JobResult, JobSnapshot, JobTarget,
    MaintenanceError, PartitionReader, PartitionStatistics, Unsealed,
};

use crate::error::PartitionError;
use crate::partition::Partition;
use crate::shard::commit::can_grow;
use crate::shard::{Commits, Shard};
use crate::state::Change;

impl JobTarget for Shard {
    fn job_snapshot(&self, table: TableId) -> Option<JobSnapshot> {
        let snapshot = self.snapshot(self.catalog.table(table)?);
        let statistics = |(partition, state): (&PartitionId, &Partition)| {
            let statistics = PartitionStatistics {
                bounds: state.bounds(),
                newest_event: state.newest_event,
                active_from: self.active_from(snapshot.table.at(*partition), state),
                compaction: state.compaction.clone(),
                backfill: state.backfill.clone(),
                rebuild: state.rebuild.clone(),
            };
            (*partition, statistics)
        };
        let partitions = self
            .state
            .tables
            .get(&table)
            .into_iter()
            .flat_map(|state| &state.partitions)
            .map(statistics)
            .collect();
        Some(JobSnapshot {
            may_resolve: self.may_resolve(&snapshot.table),
            rows: snapshot,
            epoch: self.epoch(),
            catalog: self.catalog.clone(),
            now_ms: self.wall_ms(),
            spare_bytes: self.spare_space.bytes(),
            durable_segment: self.durable_segment(),
            partitions,
        })
    }

    fn spares_rows(&self, table: TableId) -> bool {
        let now_ms = self.context.clock.steady_ms();
        self.spared.iter().any(|(_, own, until_ms)| *own == table && now_ms < *until_ms)
    }

    fn note_damage(&mut self, file: FileId, message: String) {
        self.damage.insert(file, message);
    }

    fn new_file_id(&mut self, table: TableId) -> FileId {
        FileId {
            role: FileRole::Rows,
            table,
            epoch: self.epoch(),
            number: self.next_serial().into(),
        }
    }

    fn edit(&mut self, epoch: Epoch, mut edit: Edit, decided: Option<&Table>) -> JobResult {
        let has_settings = |then: &Table| {
            self.catalog.table(then.id).is_some_and(|now| now.settings == then.settings)
        };
        let Some(table) = self.state.tables.get(&edit.table) else {
            return Err(MaintenanceError::Stale);
        };
        let live = |input: &DataFile| table.files.find(input.origin) == Some(input);
        if !decided.is_none_or(has_settings)
            || epoch != self.epoch()
            || self.failure.is_some()
            || !edit.remove.iter().all(live)
            || edit.resolved.is_some() && table.is_frozen
            || table.deletions.as_ref().is_some_and(|all| {
                !all.rows.accepts(&edit.deleted_rows) || !all.events.accepts(&edit.deleted_events)
            })
            || !edit.pages.as_mut().is_none_or(|new| table.files.catch_up(new))
        {
            return Err(MaintenanceError::Stale);
        }
        for file in edit.remove.iter().filter(|file| !self.is_minor(file)).collect::<Vec<_>>() {
            if edit.add.is_empty() {
                self.commits.expired_through = self.commits.expired_through.max(file.origin);
            }
            self.writer.forget_written(|number| number == file.origin);
        }
        edit.window_bytes.take_if(|_| {
            edit.remove.iter().any(|file| file.origin <= self.commits.dropped_through)
        });
        if !edit.deleted_rows.purged.is_empty() {
            self.spared.retain(|(_, table, _)| *table != edit.table);
        }
        self.change(Change::Edit(Edit { now_ms: self.wall_ms(), ..edit }));
        Ok(())
    }

    fn empty_window(&mut self) {
        self.trim_window_to(0);
        self.writer.tail.set_limit(0);
    }

    fn close_active_segment(&mut self) {
        let has_rows =
            self.writer.appender.is_dirty() || !self.writer.appender.index().tables.is_empty();
        self.commits.urgent_through = SegmentNumber(
            self.writer.appender.segment().number.0.saturating_sub((!has_rows).into()),
        );
        self.commits.roll_wanted |= has_rows;
    }

    fn backfill(&mut self, step: BackfillStep) -> JobResult<bool> {
        self.take_backfill(step)
    }

    fn complete_rows(&mut self, step: CompletionStep) -> JobResult<bool> {
        self.take_completion(step)
    }

    fn lists(&self) -> Vec<(TableId, FileList)> {
        self.state.tables.iter().map(|(id, table)| (*id, table.files.clone())).collect()
    }

    fn backlog(&self) -> Backlog {
        let mut files = Vec::new();
        for (id, table) in &self.state.tables {
            files.extend(table.files.unsealed().map(|file| {
                let compacted = self.catalog.table(*id).filter(|table| table.settings.compact);
                Unsealed {
                    table: *id,
                    origin: file.origin,
                    can_grow: can_grow(file, self.small_bytes())
                        && table.files.iter().next_back() == Some(file)
                        && self.commits.sealing.get(id) != Some(&file.origin),
                    is_closing: file
                        .segments()
                        .zip(self.commits.closing.as_ref())
                        .is_some_and(|(own, (closing, _))| own.contains(&closing.number)),
                    is_minor: self.is_minor(file),
                    oldest_ms: self
                        .commits
                        .begun_ms
                        .get(&file.origin)
                        .map_or(file.summary.broker_ms.0, |begun_ms| {
                            file.summary.broker_ms.0.max(*begun_ms)
                        }),
                    max_wait_ms: match self.commits.wanted_sealed.get(id) >= Some(&file.origin) {
                        true => i64::MIN,
                        false => {
                            compacted.map_or(i64::MAX, |table| table.settings.max_compaction_lag_ms)
                        }
                    },
                }
            }));
        }
        let segment_bytes = self.state.segments.iter().map(|segment| segment.length).sum();
        let Commits { urgent_through, expired_through, .. } = self.commits;
        Backlog {
            files,
            segments: self.waiting_segments(),
            segment_bytes,
            urgent_through,
            expired_through,
            disk: self.room,
        }
    }

    fn sealing_snapshot(&mut self, table: TableId, origin: SegmentNumber) -> Option<JobSnapshot> {
        let job = self.job_snapshot(table)?;
        // Only the last can grow.
        if job.rows.files.list.iter().next_back().is_some_and(|last| last.origin == origin) {
            self.commits.sealing.insert(table, origin);
        }
        Some(job)
    }

    fn committed_reader(
        &self,
        topic: &Arc<Table>,
        partition: PartitionId,
        from: Offset,
        max_bytes: usize,
    ) -> Option<PartitionReader> {
        let from = from.max(self.bounds(topic, partition).ok()?.start);
        self.reader(topic, partition, from, true, max_bytes).ok()
    }
}

impl Shard {
    fn is_minor(&self, file: &DataFile) -> bool {
        file.summary.event_bytes < self.writer.segment_bytes() / 4
    }

    /// The closed segments, but for those that only quiet tables' rows still gather in.
    pub(super) fn waiting_segments(&self) -> usize {
        let all = self.state.tables.values().flat_map(|table| table.files.unsealed());
        let ready = all.filter(|file| !can_grow(file, self.small_bytes()));
        ready.map(|file| file.origin).collect::<foldhash::HashSet<_>>().len()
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
        if topic.is_mirrored() {
            return Err(PartitionError::Mirrored);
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
