//! Rewrites one table's rows in a closed segment as a sealed file.

use std::collections::BTreeMap;

use super::budget::Budget;
use super::loaded::{Loaded, runs_within};
use super::{Maintainer, Outcome, ShardAccess, Survey};
use crate::ids::{Offset, PartitionId, SegmentNumber, TableId};
use crate::read::Stretch;
use crate::sealed::SealedWriter;
use crate::shard::Edit;
use crate::source::{Location, Source};

impl<A: ShardAccess> Maintainer<A> {
    /// Returns false if the segment must wait: for an open transaction, or for its last commit.
    pub(crate) fn seal(&self, table: TableId, segment: SegmentNumber) -> Outcome<bool> {
        let survey = self.survey(table)?;
        let (snapshot, files) = (&survey.snapshot, &survey.snapshot.files);
        let Some(source) = unsealed(&survey).find(|source| source.origin == segment) else {
            return Ok(true);
        };
        if files.is_closing(source) {
            return Ok(false);
        }
        let contents = files.contents(source)?;
        let mut live = Vec::new();
        for stretch in contents.stretches() {
            let (extent, transaction) = (stretch.extent(), stretch.transaction());
            let visibility = snapshot.visibility(extent.partition);
            if visibility.is_open(transaction, extent.first) {
                return Ok(false);
            }
            if extent.end > visibility.bounds.start
                && !visibility.is_aborted(transaction, extent.first)
            {
                live.push(stretch);
            }
        }
        let add = self.write_runs(&survey, segment, &live)?.into_iter().collect();
        let sealed = self.sealed_until(&survey, segment);
        self.apply(&survey, Edit { remove: vec![*source], add, sealed, ..Edit::default() })?;
        Ok(true)
    }

    fn write_runs(
        &self,
        survey: &Survey,
        segment: SegmentNumber,
        mut runs: &[Stretch<'_>],
    ) -> Outcome<Option<Source>> {
        let (store, table) = (self.store(), &survey.snapshot.table);
        let budget = Budget::for_sealing(&self.context, table, segment, runs)?;
        let _permit = store.memory.work.acquire_blocking(budget.total_bytes);
        let mut writer =
            SealedWriter::new(store, table, self.new_file_id(table.id)?, budget.largest_bytes);
        while !runs.is_empty() {
            let (count, _) = runs_within(runs, budget.blocks_bytes);
            let next = runs.split_off(..count).expect("they were counted");
            Loaded::read(store, segment, next)?.write(next, &survey.snapshot, &mut writer)?;
            if !runs.is_empty() {
                writer.write_slab()?;
            }
        }
        Ok(writer.finish(segment)?)
    }

    /// For each partition that remembers aborted transactions, where its unsealed rows will begin
    /// once `segment` is gone.
    fn sealed_until(&self, survey: &Survey, segment: SegmentNumber) -> Vec<(PartitionId, Offset)> {
        let remembers =
            |partition: &PartitionId| !survey.snapshot.visibility(*partition).aborted.is_empty();
        let partitions = survey.partitions.iter().filter(|(partition, _)| remembers(partition));
        let mut until: BTreeMap<_, _> =
            partitions.map(|(partition, facts)| (*partition, facts.active_from)).collect();
        let mut found = Vec::new();
        // The sources are in order, so the first that has a partition decides for it.
        for source in unsealed(survey)
            .filter(|source| source.origin != segment && source.summary.transactional)
        {
            if until.is_empty() {
                break;
            }
            let Ok(contents) = survey.snapshot.files.contents(source) else { return Vec::new() };
            until.retain(|partition, _| {
                let first = contents.stretches_from(*partition, Offset(0)).next();
                found.extend(first.map(|first| (*partition, first.extent().first)));
                first.is_none()
            });
        }
        found.extend(until);
        found
    }
}

fn unsealed(survey: &Survey) -> impl Iterator<Item = &Source> {
    survey
        .snapshot
        .files
        .sources
        .iter()
        .filter(|source| matches!(source.location, Location::Segment(_)))
}
