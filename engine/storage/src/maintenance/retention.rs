//! Moves each partition's start past what has expired, and frees the files behind it.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use arrow::array::AsArray;
use arrow::datatypes::{Int64Type, TimestampMillisecondType};
use stoa_format::{DataFile, FileLocation, Offset, PartitionId, SegmentNumber, TableId, field};

use crate::edit::Edit;
use crate::file_list::page::ListStatistics;
use crate::maintenance::error::JobResult;
use crate::maintenance::notes::Starts;
use crate::maintenance::slab::LastSlab;
use crate::maintenance::target::{JobSnapshot, ShardAccess};
use crate::maintenance::{Effort, Maintainer};
use crate::read::files::RowRange;

fn raise(starts: &mut Starts, partition: PartitionId, offset: Offset) {
    let start = starts.entry(partition).or_default();
    *start = offset.max(*start);
}

impl<A: ShardAccess> Maintainer<A> {
    pub(super) fn move_starts(&self, table: TableId) -> JobResult {
        let job = self.job_snapshot(table)?;
        let (table, mut starts) = (&job.rows.table, Starts::new());
        if table.is_mirrored() {
            return Ok(());
        }
        if is_due_in_active_segment(&job) {
            self.shard.call(|shard| shard.close_active_segment())?;
        }
        // What was found before a damaged file still holds.
        let outcome =
            self.expire_by_age(&job, &mut starts).and(self.expire_by_size(&job, &mut starts));
        let starts = starts.into_iter().filter_map(|(partition, start)| {
            let statistics = job.partitions.get(&partition)?;
            let newest = if table.is_topic() { statistics.newest_event } else { start };
            let start = start.min(newest).min(statistics.bounds.last_stable);
            (start > statistics.bounds.start).then_some((partition, start))
        });
        let starts: Vec<_> = starts.collect();
        if !starts.is_empty() {
            self.apply_by_policy(&job, table, Edit { starts, ..Edit::default() })?;
        }
        outcome
    }

    fn expire_by_age(&self, job: &JobSnapshot, starts: &mut Starts) -> JobResult {
        let (snapshot, files) = (&job.rows, &job.rows.files);
        let Some(retention_ms) = snapshot.table.settings.retention_ms else { return Ok(()) };
        let cutoff_ms = job.now_ms.saturating_sub(retention_ms);
        let known = self
            .notes
            .of(job, |notes| notes.expired.take())
            .filter(|(then_ms, ..)| *then_ms <= cutoff_ms);
        let (known_ms, known_before, known) =
            known.unwrap_or((i64::MIN, SegmentNumber(0), Starts::new()));
        starts.extend(known);
        let has_old_rows =
            |files: &ListStatistics| files.summary.is_some_and(|rows| rows.broker_ms.0 < cutoff_ms);
        let is_known = |file: &DataFile| {
            file.summary.broker_ms.1 < known_ms
                && file.segments().map_or(file.origin, |own| *own.end()) < known_before
        };
        for data_file in files.list.matching(has_old_rows).filter(|file| !is_known(file)) {
            let contents = match files.contents(data_file) {
                // Damage must not keep the table from expiring. Later files move the start past it.
                Err(error) if error.is_loss() => continue,
                contents => contents?,
            };
            let mut slab = LastSlab::new(snapshot.table.project(&[field::TIME, field::OFFSET]));
            for range in contents.row_ranges() {
                let extent = range.extent();
                match range {
                    _ if extent.broker_ms.1 < cutoff_ms => {
                        raise(starts, extent.partition, extent.end)
                    }
                    RowRange::Sealed(footer, sealed) if extent.broker_ms.0 < cutoff_ms => {
                        let batch = slab.read(footer, sealed.slab)?;
                        let times_ms =
                            &batch.column(0).as_primitive::<TimestampMillisecondType>().values()
                                [sealed.rows()];
                        let row = sealed.rows().start
                            + times_ms.partition_point(|time_ms| *time_ms < cutoff_ms);
                        raise(
                            starts,
                            extent.partition,
                            Offset(batch.column(1).as_primitive::<Int64Type>().value(row)),
                        );
                    }
                    _ => {}
                }
            }
        }
        // The last data file may yet take further segments, and be sealed with the origin that it has.
        let growing = files.list.iter().next_back().filter(|last| last.sealed().is_none());
        let before = growing.map_or(snapshot.active.0, |last| last.origin);
        self.notes.of(job, |notes| notes.expired = Some((cutoff_ms, before, starts.clone())));
        Ok(())
    }

    /// Keeps the fewest of each partition's newest events that reach `retention.bytes`.
    fn expire_by_size(&self, job: &JobSnapshot, starts: &mut Starts) -> JobResult {
        let (snapshot, files) = (&job.rows, &job.rows.files);
        let total_bytes = snapshot.summary().map_or(0, |summary| summary.event_bytes);
        let Some(limit_bytes) =
            snapshot.table.settings.retention_bytes.filter(|limit| total_bytes > *limit)
        else {
            return Ok(());
        };
        // Rows that a transaction hides today may count tomorrow, with no change to any file.
        let is_settled = files.closing.is_none()
            && job.partitions.values().all(|statistics| {
                statistics.bounds.last_stable == statistics.bounds.high_watermark
            });
        let seen = (files.list.statistics().summary, job.starts());
        let known =
            self.notes.of(job, |notes| notes.sized.take()).filter(|(then, _)| *then == seen);
        let found =
            known.map_or_else(|| self.starts_by_size(job, limit_bytes), |(_, found)| Ok(found))?;
        found.iter().for_each(|(partition, start)| raise(starts, *partition, *start));
        self.notes.of(job, |notes| notes.sized = is_settled.then_some((seen, found)));
        Ok(())
    }

    fn starts_by_size(&self, job: &JobSnapshot, limit_bytes: u64) -> JobResult<Starts> {
        let (snapshot, files, mut found) = (&job.rows, &job.rows.files, Starts::new());
        let (starts, mut kept_bytes) = (&mut found, BTreeMap::<PartitionId, u64>::new());
        for data_file in files.list.iter().rev().filter(|data_file| !files.is_closing(data_file)) {
            let contents = match files.contents(data_file) {
                // Its events are not counted, so more of the others are kept.
                Err(error) if error.is_loss() => continue,
                contents => contents?,
            };
            for range in contents.row_ranges().rev() {
                let (extent, transaction) = (range.extent(), range.transaction());
                let (visibility, kept) = (
                    snapshot.visibility(extent.partition),
                    kept_bytes.entry(extent.partition).or_default(),
                );
                let uncommitted = visibility.is_aborted(transaction, extent.first)
                    || visibility.is_open(transaction, extent.first);
                if uncommitted || extent.end <= visibility.bounds.start {
                    continue;
                }
                if *kept >= limit_bytes {
                    raise(starts, extent.partition, extent.end);
                } else if *kept + extent.event_bytes <= limit_bytes {
                    *kept += extent.event_bytes;
                } else {
                    let mut excess_bytes = *kept + extent.event_bytes - limit_bytes;
                    let _permit = range.permit(self.store());
                    let walked =
                        range.each_event(self.store(), extent.first..extent.end, |events, row| {
                            let Some(rest) = excess_bytes.checked_sub(events.size_bytes(row))
                            else {
                                raise(starts, extent.partition, events.offset(row));
                                return ControlFlow::Break(());
                            };
                            excess_bytes = rest;
                            ControlFlow::Continue(())
                        });
                    // A damaged range is kept whole.
                    if let Err(error) = walked
                        && !error.is_loss()
                    {
                        return Err(error.into());
                    }
                    *kept = limit_bytes;
                }
            }
        }
        Ok(found)
    }

    /// Drops the data files whose rows all lie before their partitions' starts, and with an `effort`
    /// rewrites those in which enough do.
    pub(super) fn reclaim(&self, table: TableId, effort: Option<Effort>) -> JobResult {
        let job = self.job_snapshot(table)?;
        let (snapshot, files) = (&job.rows, &job.rows.files);
        let starts = Some(job.starts());
        if effort != Some(Effort::Thorough)
            && self.notes.of(&job, |notes| notes.reclaimed == starts)
        {
            return Ok(());
        }
        let (mut dead, mut wasteful, mut is_settled) =
            (Vec::new(), Vec::new(), files.closing.is_none());
        let may_be_cut =
            |files: &ListStatistics| files.summary.is_some_and(|rows| snapshot.may_cut(&rows));
        for data_file in files.list.matching(may_be_cut).filter(|file| !files.is_closing(file)) {
            let contents =
                files.contents(data_file).inspect_err(|error| is_settled &= error.is_loss());
            let Ok(contents) = contents else {
                let mut partitions = job
                    .partitions
                    .range(data_file.summary.partitions.0..=data_file.summary.partitions.1);
                dead.extend(
                    partitions
                        .all(|(_, statistics)| {
                            statistics.bounds.start > data_file.summary.offsets.1
                        })
                        .then_some(*data_file),
                );
                continue;
            };
            let (mut dead_rows, mut any_live) = (0, false);
            for extent in contents.row_ranges().map(|range| range.extent()) {
                let start = snapshot.start(extent.partition);
                dead_rows += (start - extent.first).clamp(0, extent.rows.into()) as u64;
                any_live |= start < extent.end;
            }
            let enough = if effort == Some(Effort::Thorough) {
                1
            } else {
                data_file.summary.rows.div_ceil(2)
            };
            if !any_live {
                dead.push(*data_file);
            } else if dead_rows >= enough && matches!(data_file.location, FileLocation::Sealed(_)) {
                wasteful.push(*data_file);
            }
        }
        if dead.is_empty() && wasteful.is_empty() && is_settled {
            self.notes.of(&job, |notes| notes.reclaimed = starts);
        }
        if !dead.is_empty() {
            self.apply(&job, Edit { remove: dead, ..Edit::default() })?;
        }
        drop(job);
        self.replace_each(table, wasteful.into_iter().filter(|_| effort.is_some()))
    }
}

/// Whether retention or compaction should reach rows that are still in the active segment.
fn is_due_in_active_segment(job: &JobSnapshot) -> bool {
    let (settings, blocks) = (&job.rows.table.settings, &job.rows.active.1);
    let age_ms = blocks.first().map_or(-1, |block| job.now_ms - block.summary.broker_ms.0);
    let size_bytes: u64 = blocks.iter().map(|block| block.summary.event_bytes).sum();
    // The limit is for each partition, and one of them may have all of these bytes.
    settings.retention_ms.is_some_and(|limit_ms| age_ms > limit_ms)
        || settings.retention_bytes.is_some_and(|limit_bytes| size_bytes > limit_bytes)
        || settings.compact && age_ms > settings.max_compaction_lag_ms
}
