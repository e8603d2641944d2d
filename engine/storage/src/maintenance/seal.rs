//! Rewrites one table's rows in a closed segment as a sealed file.

use std::collections::BTreeMap;

use stoa_format::{DataFile, FileLocation, Offset, PartitionId, SegmentNumber, TableId};

use crate::file_list::Edit;
use crate::maintenance::Maintainer;
use crate::maintenance::budget::{Budget, runs_within};
use crate::maintenance::error::JobResult;
use crate::maintenance::loaded::Loaded;
use crate::maintenance::target::{JobSnapshot, ShardAccess};
use crate::read::files::RowRange;

impl<A: ShardAccess> Maintainer<A> {
    /// Returns false if the segment must wait: for an open transaction, or for its last commit.
    pub fn seal(&self, table: TableId, segment: SegmentNumber) -> JobResult<bool> {
        let job = self.job_snapshot(table)?;
        let (snapshot, files) = (&job.rows, &job.rows.files);
        let Some(data_file) = unsealed(&job).find(|data_file| data_file.origin == segment) else {
            return Ok(true);
        };
        if files.is_closing(data_file) {
            return Ok(false);
        }
        let contents = files.contents(data_file)?;
        let mut live = Vec::new();
        for range in contents.row_ranges() {
            let (extent, transaction) = (range.extent(), range.transaction());
            let visibility = snapshot.visibility(extent.partition);
            if visibility.is_open(transaction, extent.first) {
                return Ok(false);
            }
            if extent.end > visibility.bounds.start
                && !visibility.is_aborted(transaction, extent.first)
            {
                live.push(range);
            }
        }
        let add = self.write_runs(&job, segment, &live)?.into_iter().collect();
        let sealed = self.sealed_until(&job, segment);
        self.apply(&job, Edit { remove: vec![*data_file], add, sealed, ..Edit::default() })?;
        Ok(true)
    }

    fn write_runs(
        &self,
        job: &JobSnapshot,
        segment: SegmentNumber,
        mut runs: &[RowRange<'_>],
    ) -> JobResult<Option<DataFile>> {
        let (store, table) = (self.store(), &job.rows.table);
        let budget = Budget::for_sealing(&self.context, table, segment, runs)?;
        let _permit = store.memory.work.acquire_blocking(budget.total_bytes);
        let mut writer =
            store.sealed_writer(table, self.new_file_id(table.id)?, budget.largest_bytes);
        while !runs.is_empty() {
            let (count, _) = runs_within(runs, budget.blocks_bytes);
            let next = runs.split_off(..count).expect("they were counted");
            Loaded::read(store, segment, next)?.write(next, &job.rows, &mut writer)?;
            if !runs.is_empty() {
                writer.write_slab()?;
            }
        }
        Ok(writer.finish(segment)?)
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
        for data_file in unsealed(job)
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

fn unsealed(job: &JobSnapshot) -> impl Iterator<Item = &DataFile> {
    job.rows
        .files
        .list
        .iter()
        .filter(|data_file| matches!(data_file.location, FileLocation::Segment(_)))
}
