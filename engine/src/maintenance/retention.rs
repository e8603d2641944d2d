//! Moves each partition's start past what has expired, and frees the files behind it.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use arrow::array::AsArray;
use arrow::datatypes::{Int64Type, TimestampMillisecondType};

use super::slab::LastSlab;
use super::{Effort, Maintainer, Outcome, ShardAccess, Survey, Unreadable};
use crate::catalog::field;
use crate::ids::{Offset, PartitionId, TableId};
use crate::read::Stretch;
use crate::shard::{Edit, Shard};
use crate::source::Location;

type Starts = BTreeMap<PartitionId, Offset>;

fn raise(starts: &mut Starts, partition: PartitionId, offset: Offset) {
    let start = starts.entry(partition).or_default();
    *start = offset.max(*start);
}

impl<A: ShardAccess> Maintainer<A> {
    pub(super) fn expire(&self, table: TableId) -> Outcome {
        let survey = self.survey(table)?;
        let (table, mut starts) = (&survey.snapshot.table, Starts::new());
        if is_due_in_active_segment(&survey) {
            self.shard.call(Shard::close_active_segment)?;
        }
        // What was found before a damaged file still holds.
        let outcome =
            self.expire_by_age(&survey, &mut starts).and(self.expire_by_size(&survey, &mut starts));
        let starts = starts.into_iter().filter_map(|(partition, start)| {
            let facts = survey.partitions.get(&partition)?;
            let newest = if table.is_topic() { facts.newest_event } else { start };
            let start = start.min(newest).min(facts.bounds.last_stable);
            (start > facts.bounds.start).then_some((partition, start))
        });
        let starts: Vec<_> = starts.collect();
        if !starts.is_empty() {
            self.apply_by_policy(&survey, table, Edit { starts, ..Edit::default() })?;
        }
        outcome
    }

    fn expire_by_age(&self, survey: &Survey, starts: &mut Starts) -> Outcome {
        let (snapshot, files) = (&survey.snapshot, &survey.snapshot.files);
        let Some(retention_ms) = snapshot.table.settings.retention_ms else { return Ok(()) };
        let cutoff_ms = survey.now_ms.saturating_sub(retention_ms);
        for source in files.sources.iter().filter(|source| source.summary.broker_ms.0 < cutoff_ms) {
            let contents = match files.contents(source) {
                // Damage must not keep the table from expiring. Later files move the start past it.
                Err(error) if error.is_loss() => continue,
                contents => contents?,
            };
            let mut slab = LastSlab::new(snapshot.table.project(&[field::TIME, field::OFFSET]));
            for stretch in contents.stretches() {
                let extent = stretch.extent();
                match stretch {
                    _ if extent.broker_ms.1 < cutoff_ms => {
                        raise(starts, extent.partition, extent.end)
                    }
                    Stretch::Sealed(footer, sealed) if extent.broker_ms.0 < cutoff_ms => {
                        let batch = slab.read(self.store(), footer, sealed.slab)?;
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
        Ok(())
    }

    /// Keeps the fewest of each partition's newest events that reach `retention.bytes`.
    fn expire_by_size(&self, survey: &Survey, starts: &mut Starts) -> Outcome {
        let (snapshot, files) = (&survey.snapshot, &survey.snapshot.files);
        let total_bytes = snapshot.summary().map_or(0, |summary| summary.event_bytes);
        let Some(limit_bytes) =
            snapshot.table.settings.retention_bytes.filter(|limit| total_bytes > *limit)
        else {
            return Ok(());
        };
        let mut kept_bytes = BTreeMap::<PartitionId, u64>::new();
        for source in files.sources.iter().rev().filter(|source| !files.is_closing(source)) {
            for stretch in files.contents(source)?.stretches().rev() {
                let (extent, transaction) = (stretch.extent(), stretch.transaction());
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
                    let _permit = stretch.permit(self.store());
                    let _ = stretch.each_event(
                        self.store(),
                        extent.first..extent.end,
                        |events, row| {
                            let Some(rest) = excess_bytes.checked_sub(events.size_bytes(row))
                            else {
                                raise(starts, extent.partition, events.offset(row));
                                return ControlFlow::Break(());
                            };
                            excess_bytes = rest;
                            ControlFlow::Continue(())
                        },
                    )?;
                    *kept = limit_bytes;
                }
            }
        }
        Ok(())
    }

    /// Drops the sources whose rows all lie before their partitions' starts, and rewrites those
    /// in which enough do.
    pub(super) fn reclaim(&self, table: TableId, effort: Effort) -> Outcome {
        let survey = self.survey(table)?;
        let (snapshot, files) = (&survey.snapshot, &survey.snapshot.files);
        let (mut dead, mut wasteful) = (Vec::new(), Vec::new());
        for source in files
            .sources
            .iter()
            .filter(|source| snapshot.may_cut(&source.summary) && !files.is_closing(source))
        {
            let Ok(contents) = files.contents(source) else {
                let mut partitions = survey
                    .partitions
                    .range(source.summary.partitions.0..=source.summary.partitions.1);
                dead.extend(
                    partitions
                        .all(|(_, facts)| facts.bounds.start > source.summary.offsets.1)
                        .then_some(*source),
                );
                continue;
            };
            let (mut dead_rows, mut any_live) = (0, false);
            for extent in contents.stretches().map(|stretch| stretch.extent()) {
                let start = snapshot.start(extent.partition);
                dead_rows += (start - extent.first).clamp(0, extent.rows.into()) as u64;
                any_live |= start < extent.end;
            }
            let enough =
                if effort == Effort::Thorough { 1 } else { source.summary.rows.div_ceil(2) };
            if !any_live {
                dead.push(*source);
            } else if dead_rows >= enough && matches!(source.location, Location::Sealed(_)) {
                wasteful.push(*source);
            }
        }
        if !dead.is_empty() {
            self.apply(&survey, Edit { remove: dead, ..Edit::default() })?;
        }
        drop(survey);
        // A fresh survey for each file, because one that is held keeps the replaced files on disk.
        wasteful
            .into_iter()
            .try_for_each(|source| self.replace(&self.survey(table)?, &[source], Unreadable::Fail))
    }
}

/// Whether retention or compaction should reach rows that are still in the active segment.
fn is_due_in_active_segment(survey: &Survey) -> bool {
    let (settings, blocks) = (&survey.snapshot.table.settings, &survey.snapshot.active.1);
    let age_ms = blocks.first().map_or(-1, |block| survey.now_ms - block.summary.broker_ms.0);
    let size_bytes: u64 = blocks.iter().map(|block| block.summary.event_bytes).sum();
    settings.retention_ms.is_some_and(|limit_ms| age_ms > limit_ms)
        || settings.retention_bytes.is_some_and(|limit_bytes| size_bytes > limit_bytes)
        || settings.compact && age_ms > settings.max_compaction_lag_ms
}
