//! Rewrites one table's rows in a closed segment as a sealed file.

use std::collections::BTreeMap;

use super::loaded::Loaded;
use super::{Maintainer, Outcome, ShardAccess, Survey};
use crate::ids::{Offset, PartitionId, SegmentNumber, TableId};
use crate::read::Stretch;
use crate::sealed::{SealedWriter, runs_in_slab};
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
        let mut loaded = Loaded::read(store, segment, runs)?;
        let mut writer = SealedWriter::new(store, table, self.new_file_id(table.id)?);
        while !runs.is_empty() {
            // Packed runs are expanded a slab at a time, because a batch of columns is slow to make.
            let packed = runs.iter().take_while(|run| loaded.is_packed(run));
            let group = runs
                .split_off(..runs_in_slab(packed.map(Stretch::extent)).max(1))
                .expect("they were counted");
            let (batch, mut row) = loaded.rows(group, table.schema())?;
            for stretch in group {
                let extent = stretch.extent();
                let dead =
                    stretch.rows_before(survey.snapshot.start(extent.partition), store, table)?;
                writer.push(&batch, &extent, row + dead..row + extent.rows as usize)?;
                row += extent.rows as usize;
            }
            if group.len() > 1 && runs.first().is_some_and(|next| loaded.is_packed(next)) {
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
