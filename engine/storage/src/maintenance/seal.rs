//! Rewrites a table's rows in closed segments as a sealed file.
//!
//! A busy table gets a file for each segment. A quiet one's rows gather over many segments first.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use stoa_format::{
    DataFile, FileLocation, IndexLocation, Offset, PartitionId, SegmentNumber, TableId, Unflushed,
};
use stoa_io::{Access, MIB};

use crate::edit::Edit;
use crate::maintenance::Maintainer;
use crate::maintenance::budget::{Budget, entry, runs_within};
use crate::maintenance::error::{JobResult, MaintenanceError};
use crate::maintenance::loaded::Loaded;
use crate::maintenance::target::{JobSnapshot, ShardAccess};
use crate::read::files::RowRange;

/// From this many waiting segments on, files are compressed less and sooner.
const HURRIED_BACKLOG: usize = 4;
/// Uncompressed events of more partitions than these are too scattered in a segment to be replayed from it.
const MAX_REPLAYED_PARTITIONS: usize = 32;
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

/// Counts some bytes while it lives.
struct Reserved<'a>(&'a AtomicU64, u64);

impl Reserved<'_> {
    fn new(count: &AtomicU64, bytes: u64) -> Reserved<'_> {
        count.fetch_add(bytes, Relaxed);
        Reserved(count, bytes)
    }
}

impl Drop for Reserved<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

/// Whether a consumer gets `runs` sooner from their segment. Whole batches are sent as they are. Events in
/// columns must be put together either way, and a sealed file has each partition's in one place.
fn is_quicker_than_parquet(runs: &[RowRange<'_>]) -> bool {
    let partitions = runs.chunk_by(|one, next| one.extent().partition == next.extent().partition);
    partitions.count() <= MAX_REPLAYED_PARTITIONS
        || runs.iter().filter(|run| entry(run).is_whole_batch()).count() >= runs.len() / 2
}

fn is_in_one_sound_segment(file: &DataFile) -> bool {
    matches!(file.location, FileLocation::Segment(last) if last.number == file.origin && last.index != IndexLocation::Salvaged)
}

impl<A: ShardAccess> Maintainer<A> {
    /// Seals the table's data file of that origin. Returns false if it must wait: for an open
    /// transaction, or for its segment's last commit.
    pub fn seal(&self, table: TableId, origin: SegmentNumber) -> JobResult<bool> {
        self.seal_all(&[(origin, table)]).remove(0)
    }

    /// The same for each of them. Small files share their flushes and their commits.
    pub fn seal_all(&self, all: &[(SegmentNumber, TableId)]) -> Vec<JobResult<bool>> {
        let (mut outcomes, mut waiting, mut waiting_bytes) = (Vec::new(), Vec::new(), 0);
        for (position, &(origin, table)) in all.iter().enumerate() {
            outcomes.push(self.unless_removed(table, self.write(table, origin)).map(|written| {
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
        let job = job.ok_or(MaintenanceError::Stale)?.unpinned();
        let (snapshot, files) = (&job.rows, &job.rows.files);
        let Some(data_file) = files.list.find(segment).filter(|file| file.sealed().is_none())
        else {
            return Ok(Some(Written { job, edit: Edit::default(), file: None }));
        };
        if files.is_closing(data_file) {
            return Ok(None);
        }
        let contents = files.contents(data_file)?;
        let (mut live, mut has_aborted) = (Vec::new(), false);
        for range in contents.row_ranges() {
            let (extent, transaction) = (range.extent(), range.transaction());
            let visibility = snapshot.visibility(extent.partition);
            if visibility.is_open(transaction, extent.first) {
                return Ok(None);
            }
            let is_aborted = visibility.is_aborted(transaction, extent.first);
            has_aborted |= is_aborted;
            if extent.end > visibility.bounds.start && !is_aborted {
                live.push(range);
            }
        }
        let file = self.write_runs(&job, segment, &live)?;
        // The next segment's first commit may have been on its way when the job began.
        let is_followed = job.durable_segment > segment
            || self.unpinned_snapshot(table)?.durable_segment > segment;
        let is_marked = is_followed && self.store().mark_closed(segment).is_ok();
        let replays = is_marked
            && self.context.replay_bytes > 0
            && snapshot.table.is_topic()
            && !has_aborted
            && is_in_one_sound_segment(data_file)
            && is_quicker_than_parquet(&live);
        // Space was reserved ahead of the writes, so the file is longer than its commits.
        let length = || self.store().log.open(segment, Access::Cached)?.length();
        let edit = Edit {
            window_bytes: replays.then(length).and_then(Result::ok),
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
        let mut writer = store.sealed_writer(
            &job.catalog,
            table,
            self.new_file_id(table.id)?,
            budget.largest_bytes,
        );
        // The file takes the place of these blocks, out of the room that producers leave for that. If
        // it turns out much larger, it may take a part of what they still have.
        let reserved_bytes = (runs_within(runs, usize::MAX).1 * 5 / 4 + MIB) as u64;
        let _reserved = Reserved::new(&store.counts.sealing_bytes, reserved_bytes);
        writer.keep_within(reserved_bytes + job.spare_bytes / 4);
        // The faster level makes larger files, which a disk that is nearly full cannot afford.
        let roomy = job.spare_bytes / 4 >= reserved_bytes;
        if roomy && job.rows.files.list.statistics().unsealed_files >= HURRIED_BACKLOG {
            writer.hurry();
        }
        writer.borrow_values();
        while !runs.is_empty() {
            let (count, _) = runs_within(runs, budget.blocks_bytes);
            let next = runs.split_off(..count).expect("they were counted");
            Loaded::read(store, next)?.write(next, &job.rows, &mut writer)?;
            if table.is_topic() {
                writer.end_row_group()?;
            }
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
