//! Rewrites a table's rows in closed segments as a sealed file.
//!
//! A busy table gets a file for each segment. A quiet one's rows gather over many segments first.

use std::collections::BTreeMap;

use stoa_format::{Offset, PartitionId, SegmentNumber, TableId, Unflushed};
use stoa_io::MINUTE_MS;

use crate::edit::Edit;
use crate::maintenance::Maintainer;
use crate::maintenance::budget::{Budget, runs_within};
use crate::maintenance::error::{JobResult, MaintenanceError};
use crate::maintenance::loaded::Loaded;
use crate::maintenance::target::{Backlog, JobSnapshot, ShardAccess, Unsealed};
use crate::read::files::RowRange;

/// A quiet table's rows wait for others for this long, and it gets a file no more often.
const GATHERING_MS: i64 = 10 * MINUTE_MS;
/// Files that are flushed together. Each has a descriptor open until then.
const FILES_IN_A_FLUSH: usize = 64;
/// The same, in events. The segments that they came from stay on the disk until then.
const BYTES_IN_A_FLUSH: u64 = 16 << 20;

/// A job whose file has been written, and whose edit waits for that to be durable.
struct Written {
    job: JobSnapshot,
    edit: Edit,
    file: Option<Unflushed>,
}

impl<A: ShardAccess> Maintainer<A> {
    /// The origin and the table of each data file that should be sealed now, oldest first.
    pub fn due_for_sealing(&self) -> JobResult<Vec<(SegmentNumber, TableId)>> {
        let Backlog { files, segment_bytes, urgent_through } =
            self.shard.call(|shard| shard.backlog())?;
        // Waiting keeps whole segments on the disk, so it must take little of what is free.
        let has_room = self.store().space().is_ok_and(|space| segment_bytes < space.free_bytes / 8);
        let now_ms = self.context.clock.wall_ms();
        let is_due = |file: &&Unsealed| {
            let since_ms = self
                .notes
                .sealed_ms(file.table)
                .map_or(file.oldest_ms, |sealed_ms| sealed_ms.max(file.oldest_ms));
            // A clock that has stepped back must not make them wait.
            let has_waited = !(0..GATHERING_MS).contains(&(now_ms - since_ms))
                || now_ms - file.oldest_ms >= file.max_wait_ms;
            !file.can_grow || !has_room || file.origin <= urgent_through || has_waited
        };
        let mut due: Vec<_> =
            files.iter().filter(is_due).map(|file| (file.origin, file.table)).collect();
        due.sort();
        Ok(due)
    }

    /// Seals the table's data file of that origin. Returns false if it must wait: for an open
    /// transaction, or for its segment's last commit.
    pub fn seal(&self, table: TableId, origin: SegmentNumber) -> JobResult<bool> {
        self.seal_all(&[(origin, table)]).remove(0)
    }

    /// The same for each of them. Small files share their flushes and their commits.
    pub fn seal_all(&self, all: &[(SegmentNumber, TableId)]) -> Vec<JobResult<bool>> {
        let (mut outcomes, mut waiting, mut waiting_bytes) = (Vec::new(), Vec::new(), 0);
        for (position, &(origin, table)) in all.iter().enumerate() {
            outcomes.push(self.write(table, origin).map(|written| {
                let Some(written) = written else { return false };
                waiting_bytes +=
                    written.edit.remove.iter().map(|file| file.summary.event_bytes).sum::<u64>();
                waiting.push((position, written));
                true
            }));
            let is_repeated = |(_, next): &(_, TableId)| {
                waiting.iter().any(|(_, one): &(_, Written)| one.job.rows.table.id == *next)
            };
            if waiting.len() >= FILES_IN_A_FLUSH
                || waiting_bytes >= BYTES_IN_A_FLUSH
                || all.get(position + 1).is_none_or(is_repeated)
            {
                self.commit_written(std::mem::take(&mut waiting), &mut outcomes);
                waiting_bytes = 0;
            }
        }
        outcomes
    }

    fn commit_written(&self, mut all: Vec<(usize, Written)>, outcomes: &mut [JobResult<bool>]) {
        let has_file: Vec<_> = all.iter().map(|(_, written)| written.file.is_some()).collect();
        let files = all.iter_mut().filter_map(|(_, written)| written.file.take());
        let mut files = Unflushed::flush_all(files.collect()).map(Vec::into_iter);
        for ((position, Written { job, mut edit, .. }), has_file) in all.into_iter().zip(has_file) {
            let applied = files.as_mut().map_err(|error| error.clone().into()).and_then(|files| {
                edit.add.extend(files.take(has_file.into()));
                self.notes.of(&job, |notes| notes.sealed_ms = Some(job.now_ms));
                if edit.remove.is_empty() { Ok(()) } else { self.apply(&job, edit) }
            });
            outcomes[position] = applied.map(|()| true);
        }
    }

    /// `None` if it must wait.
    fn write(&self, table: TableId, segment: SegmentNumber) -> JobResult<Option<Written>> {
        let job = self.shard.call(move |shard| shard.sealing_snapshot(table, segment))?;
        let job = job.ok_or(MaintenanceError::Stale)?;
        let (snapshot, files) = (&job.rows, &job.rows.files);
        let Some(data_file) = files.list.find(segment).filter(|file| file.sealed().is_none())
        else {
            return Ok(Some(Written { job, edit: Edit::default(), file: None }));
        };
        if files.is_closing(data_file) {
            return Ok(None);
        }
        let contents = files.contents(data_file)?;
        let mut live = Vec::new();
        for range in contents.row_ranges() {
            let (extent, transaction) = (range.extent(), range.transaction());
            let visibility = snapshot.visibility(extent.partition);
            if visibility.is_open(transaction, extent.first) {
                return Ok(None);
            }
            if extent.end > visibility.bounds.start
                && !visibility.is_aborted(transaction, extent.first)
            {
                live.push(range);
            }
        }
        let file = self.write_runs(&job, segment, &live)?;
        let edit = Edit {
            remove: vec![*data_file],
            sealed: self.sealed_until(&job, segment),
            ..Edit::default()
        };
        Ok(Some(Written { job, edit, file }))
    }

    fn write_runs(
        &self,
        job: &JobSnapshot,
        segment: SegmentNumber,
        mut runs: &[RowRange<'_>],
    ) -> JobResult<Option<Unflushed>> {
        let (store, table) = (self.store(), &job.rows.table);
        let budget = Budget::for_sealing(&self.context, table, segment, runs)?;
        let _permit = store.memory.work.acquire_blocking(budget.total_bytes);
        let mut writer =
            store.sealed_writer(table, self.new_file_id(table.id)?, budget.largest_bytes);
        while !runs.is_empty() {
            let (count, _) = runs_within(runs, budget.blocks_bytes);
            let next = runs.split_off(..count).expect("they were counted");
            Loaded::read(store, next)?.write(next, &job.rows, &mut writer)?;
            if !runs.is_empty() {
                writer.write_slab()?;
            }
        }
        Ok(writer.finish_unflushed(segment)?)
    }

    /// For each partition that remembers aborted transactions, where its unsealed rows will begin
    /// once `segment` is gone.
    fn sealed_until(
        &self,
        job: &JobSnapshot,
        segment: SegmentNumber,
    ) -> Vec<(PartitionId, Offset)> {
        let remembers =
            |partition: &PartitionId| !job.rows.visibility(*partition).aborted.is_empty();
        let partitions = job.partitions.iter().filter(|(partition, _)| remembers(partition));
        let mut until: BTreeMap<_, _> = partitions
            .map(|(partition, statistics)| (*partition, statistics.active_from))
            .collect();
        let mut found = Vec::new();
        // The data files are in order, so the first that has a partition decides for it.
        for data_file in job
            .rows
            .files
            .list
            .unsealed()
            .filter(|data_file| data_file.origin != segment && data_file.summary.transactional)
        {
            if until.is_empty() {
                break;
            }
            let Ok(contents) = job.rows.files.contents(data_file) else { return Vec::new() };
            until.retain(|partition, _| {
                let first = contents.row_ranges_from(*partition, Offset(0)).next();
                found.extend(first.map(|first| (*partition, first.extent().first)));
                first.is_none()
            });
        }
        found.extend(until);
        found
    }
}
