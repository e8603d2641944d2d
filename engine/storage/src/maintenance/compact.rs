//! Keeps the latest event of each key.
//!
//! A round maps the keys of the rows that are new since the last one, as many as fit in memory,
//! and rewrites the files in which it finds an older version. Only its last edit moves the clean
//! offsets and starts the tombstones' clocks, so a crash before that just repeats the round.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanBufferBuilder};
use arrow::datatypes::{Int64Type, TimestampMillisecondType};
use stoa_catalog::Table;
use stoa_format::{
    DataFile, FileLocation, Footer, Offset, PartitionId, SealedExtent, SealedFile, TableId, field,
    topic,
};
use stoa_io::StorageError;

use crate::edit::{Cleaned, Edit};
use crate::maintenance::budget::Budget;
use crate::maintenance::error::JobResult;
use crate::maintenance::keys::LatestOffsets;
use crate::maintenance::rewrite::Unreadable;
use crate::maintenance::slab::LastSlab;
use crate::maintenance::target::{JobSnapshot, ShardAccess};
use crate::maintenance::{Effort, Maintainer};

struct Round {
    /// The topic as it was when compaction was found to be due.
    decided: Arc<Table>,
    latest: LatestOffsets,
    /// The partitions that the round works on.
    cleaned: BTreeMap<PartitionId, Cleaned>,
    /// Whether new rows were left for another round.
    full: bool,
}

/// The sealed files before the first unsealed segment, which may hold older versions.
fn sealed_prefix(job: &JobSnapshot) -> impl Iterator<Item = (DataFile, SealedFile)> {
    job.rows.files.list.iter().map_while(|data_file| match data_file.location {
        FileLocation::Sealed(file) => Some((*data_file, file)),
        FileLocation::Segment(_) => None,
    })
}

/// Reads a file's keys, offsets and times, one slab at a time.
struct Keys {
    footer: Arc<Footer>,
    slab: LastSlab,
}

/// A row's place in its slab, key, offset and time.
type Row<'a> = (usize, Option<&'a [u8]>, Offset, i64);

impl Keys {
    fn new(table: &Table, footer: &Arc<Footer>) -> Keys {
        let slab = LastSlab::new(table.project(&[field::KEY, field::OFFSET, field::TIME]));
        Keys { footer: footer.clone(), slab }
    }

    fn of(&mut self, sealed: &SealedExtent) -> Result<impl Iterator<Item = Row<'_>>, StorageError> {
        let batch = self.slab.read(&self.footer, sealed.slab)?;
        let (keys, offsets) =
            (batch.column(0).as_binary::<i32>(), batch.column(1).as_primitive::<Int64Type>());
        let times_ms = batch.column(2).as_primitive::<TimestampMillisecondType>();
        Ok(sealed.rows().map(|row| {
            (
                row,
                keys.is_valid(row).then(|| keys.value(row)),
                Offset(offsets.value(row)),
                times_ms.value(row),
            )
        }))
    }
}

impl<A: ShardAccess> Maintainer<A> {
    pub(super) fn compact(&self, table: TableId, effort: Effort) -> JobResult {
        let job = self.unpinned_snapshot(table)?;
        let settings = &job.rows.table.settings;
        if !settings.compact || job.rows.table.is_mirrored() {
            return Ok(());
        }
        // Only clocks that earlier passes started count, however many rounds this one takes.
        let since_ms = job.now_ms.saturating_sub(settings.delete_retention_ms);
        let due = job.partitions.iter().map(|(partition, statistics)| {
            (*partition, statistics.compaction.tombstones_due(since_ms))
        });
        let mut due: Vec<_> = due.filter(|(_, offset)| *offset > Offset(0)).collect();
        if effort == Effort::Routine && due.is_empty() && !self.is_dirty_enough(&job)? {
            return Ok(());
        }
        let decided = job.rows.table.clone();
        drop(job);
        while self.compact_round(&decided, std::mem::take(&mut due))? {}
        Ok(())
    }

    /// Whether half the bytes are new, or some have waited for `max.compaction.lag.ms`.
    fn is_dirty_enough(&self, job: &JobSnapshot) -> JobResult<bool> {
        let overdue_ms = job.now_ms.saturating_sub(job.rows.table.settings.max_compaction_lag_ms);
        let list = &job.rows.files.list;
        let seen = (list.statistics().sealed_bytes, list.unsealed().next().map(|file| file.origin));
        let known = self.notes.of(job, |notes| notes.clean.filter(|(then, _)| *then == seen));
        if known.is_some_and(|(_, oldest_dirty_ms)| oldest_dirty_ms >= overdue_ms) {
            return Ok(false);
        }
        let (mut dirty_bytes, mut total_bytes, mut oldest_dirty_ms) = (0, 0, i64::MAX);
        for (_, file) in sealed_prefix(job) {
            for SealedExtent { extent, .. } in &self.store().footer(file)?.directory.extents {
                let dirty = job
                    .partitions
                    .get(&extent.partition)
                    .is_some_and(|statistics| extent.end > statistics.compaction.clean);
                if dirty {
                    oldest_dirty_ms = oldest_dirty_ms.min(extent.broker_ms.0);
                }
                dirty_bytes += if dirty { extent.event_bytes } else { 0 };
                total_bytes += extent.event_bytes;
            }
        }
        let is_due =
            oldest_dirty_ms < overdue_ms || dirty_bytes > 0 && 2 * dirty_bytes >= total_bytes;
        self.notes.of(job, |notes| notes.clean = (!is_due).then_some((seen, oldest_dirty_ms)));
        Ok(is_due)
    }

    /// Returns whether another round is needed.
    fn compact_round(
        &self,
        decided: &Arc<Table>,
        due: Vec<(PartitionId, Offset)>,
    ) -> JobResult<bool> {
        let (table, job) = (decided.id, self.unpinned_snapshot(decided.id)?);
        let (mut rewriting_bytes, mut keys_bytes) = (0, 0);
        for (data_file, _) in sealed_prefix(&job) {
            let budget = Budget::for_rewriting(&job.rows, &[data_file]).map_err(Into::into);
            let budget =
                budget.map(|budget| rewriting_bytes = budget.total_bytes.max(rewriting_bytes));
            self.unless_expired(table, data_file, budget)?;
            keys_bytes += (data_file.summary.event_bytes + 64 * data_file.summary.rows) as usize;
        }
        let keys_bytes = keys_bytes.min(self.context.memory.segment);
        let _permit = self.store().memory.work.acquire_blocking(keys_bytes + rewriting_bytes);
        let mut round = Round {
            decided: decided.clone(),
            latest: LatestOffsets::new(keys_bytes),
            cleaned: BTreeMap::new(),
            full: false,
        };
        for (partition, offset) in due {
            round.enter(&job, partition).dropped_tombstones_before = offset;
        }
        for (data_file, file) in sealed_prefix(&job) {
            self.unless_expired(table, data_file, self.map_keys(&job, file, &mut round))?;
            if round.full {
                break;
            }
        }
        if round.cleaned.is_empty() {
            return Ok(false);
        }
        let (epoch, files) = (job.epoch, sealed_prefix(&job).collect::<Vec<_>>());
        drop(job);
        // Retention may move the starts meanwhile, so each file gets a fresh snapshot.
        let job = || self.unpinned_snapshot(table).map(|job| JobSnapshot { epoch, ..job });
        for (data_file, file) in files {
            self.unless_expired(table, data_file, self.sweep(&job()?, data_file, file, &round))?;
        }
        self.apply_by_policy(
            &job()?,
            decided,
            Edit { cleaned: round.cleaned.into_values().collect(), ..Edit::default() },
        )?;
        Ok(round.full)
    }

    /// Retention goes on beside a round, and nothing else takes files from its table. Were the round to
    /// end with each file that expires, a long one might never finish.
    pub(super) fn unless_expired(
        &self,
        table: TableId,
        file: DataFile,
        outcome: JobResult,
    ) -> JobResult {
        match outcome {
            Err(_) if self.job_snapshot(table)?.rows.files.list.find(file.origin).is_none() => {
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn map_keys(&self, job: &JobSnapshot, file: SealedFile, round: &mut Round) -> JobResult {
        let table = &round.decided.clone();
        let newest_ms = job.now_ms.saturating_sub(table.settings.min_compaction_lag_ms);
        let too_new =
            |time_ms: i64| table.settings.min_compaction_lag_ms > 0 && time_ms > newest_ms;
        let footer = self.store().footer(file)?;
        let mut keys = Keys::new(table, &footer);
        for sealed in &footer.directory.extents {
            let partition = sealed.extent.partition;
            let Some(statistics) = job.partitions.get(&partition) else { continue };
            let new = statistics.compaction.clean.max(statistics.bounds.start)
                ..statistics.bounds.last_stable;
            if sealed.extent.end <= new.start
                || sealed.extent.first >= new.end
                || too_new(sealed.extent.broker_ms.0)
            {
                continue;
            }
            let mut clean = None;
            for (_, key, offset, _) in keys
                .of(sealed)?
                .filter(|(_, _, offset, time_ms)| new.contains(offset) && !too_new(*time_ms))
            {
                // An event from before the topic was compacted may have no key. It stays.
                round.full = key.is_some_and(|key| !round.latest.insert(partition, key, offset));
                if round.full {
                    break;
                }
                clean = Some(offset + 1);
            }
            if let Some(clean) = clean {
                let cleaned = round.enter(job, partition);
                cleaned.clean = clean;
                cleaned.met_tombstones |= sealed.tombstones > 0;
            }
            if round.full {
                break;
            }
        }
        Ok(())
    }

    /// Rewrites one file, if the round removes any of its rows.
    fn sweep(
        &self,
        job: &JobSnapshot,
        data_file: DataFile,
        file: SealedFile,
        round: &Round,
    ) -> JobResult {
        let (table, footer) = (&job.rows.table, self.store().footer(file)?);
        let mut keys = Keys::new(table, &footer);
        let mut removed = BooleanBufferBuilder::new(0);
        removed.append_n(data_file.summary.rows as usize, false);
        let position =
            |sealed: &SealedExtent, row: usize| footer.directory.slab_rows(sealed.slab).start + row;
        let mut any = false;
        for sealed in &footer.directory.extents {
            let (partition, first) = (sealed.extent.partition, sealed.extent.first);
            let Some(cleaned) =
                round.cleaned.get(&partition).filter(|cleaned| first < cleaned.clean)
            else {
                continue;
            };
            let values = match sealed.tombstones > 0 && first < cleaned.dropped_tombstones_before {
                true => Some(self.store().events_in(&footer, sealed.slab)?),
                false => None,
            };
            for (row, key, offset, _) in keys.of(sealed)? {
                let Some(key) = key else { continue };
                let is_tombstone =
                    values.as_ref().is_some_and(|batch| batch.column(topic::VALUE).is_null(row));
                if is_tombstone && offset < cleaned.dropped_tombstones_before
                    || round.latest.supersedes(partition, key, offset)
                {
                    removed.set_bit(position(sealed, row), true);
                    any = true;
                }
            }
        }
        if !any {
            return Ok(());
        }
        drop(keys);
        let budget = Budget::for_rewriting(&job.rows, &[data_file])?;
        let keep = |sealed: &SealedExtent, row| !removed.get_bit(position(sealed, row));
        let edit = self.rewrite(job, &[data_file], budget, Unreadable::Fail, keep)?;
        self.apply_by_policy(job, &round.decided, edit)
    }
}

impl Round {
    fn enter(&mut self, job: &JobSnapshot, partition: PartitionId) -> &mut Cleaned {
        self.cleaned.entry(partition).or_insert_with(|| Cleaned {
            partition,
            clean: job
                .partitions
                .get(&partition)
                .map_or(Offset(0), |statistics| statistics.compaction.clean),
            met_tombstones: false,
            dropped_tombstones_before: Offset(0),
        })
    }
}
