//! Rewrites one table's rows in a closed segment as a sealed file.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::{Maintainer, Outcome, ShardAccess, Survey};
use crate::error::StorageError;
use crate::ids::{Offset, PartitionId, SegmentNumber, TableId};
use crate::read::{Contents, Stretch};
use crate::sealed::{SealedWriter, runs_in_slab};
use crate::segment::RowsBlock;
use crate::shard::Edit;
use crate::store::{Location, Source};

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
        runs: &[Stretch<'_>],
    ) -> Outcome<Option<Source>> {
        let (store, table) = (self.store(), &survey.snapshot.table);
        let entry = |stretch: &Stretch<'_>| match stretch {
            Stretch::Run { entry, .. } => **entry,
            Stretch::Sealed(..) => unreachable!("a segment holds runs"),
        };
        let mut places: Vec<_> = runs.iter().map(|run| entry(run).place).collect();
        places.sort_unstable_by_key(|place| place.position);
        places.dedup();
        // Every partition has rows all over the segment, so all of it is held in memory.
        let blocks = store.read_blocks(segment, &places)?;
        let malformed = |error| StorageError::damaged(&store.segment_path(segment), error);
        let columns = blocks
            .iter()
            .map(|block| (!block.is_packed()).then(|| block.columns(table.schema())).transpose());
        let columns = columns.collect::<Result<Vec<_>, _>>().map_err(malformed)?;

        let mut writer = SealedWriter::new(store, table, self.new_file_id(table.id)?);
        let block_of = |stretch: &Stretch<'_>| {
            places.partition_point(|place| place.position < entry(stretch).place.position)
        };
        let stored = |stretch: &Stretch<'_>| {
            let (block, entry) = (&blocks[block_of(stretch)], entry(stretch));
            Ok((
                block,
                entry
                    .run_in(block)
                    .ok_or_else(|| store.damaged_block(segment, entry.place.position))?,
            ))
        };
        let mut rest = runs;
        while let Some(first) = rest.first() {
            // Packed runs are expanded a slab at a time, because a batch of columns is slow to make.
            let packed = rest.iter().take_while(|run| columns[block_of(run)].is_none());
            let count = runs_in_slab(packed.map(Stretch::extent)).max(1);
            let group = rest.split_off(..count).expect("they were counted");
            let found = group.iter().map(stored).collect::<Result<Vec<_>, StorageError>>()?;
            let (batch, mut row) = match &columns[block_of(first)] {
                Some(batch) => {
                    (Cow::Borrowed(batch), found[0].0.rows_of(entry(first).run as usize).start)
                }
                None => (
                    Cow::Owned(
                        RowsBlock::unpack_all(&found)
                            .and_then(|rows| rows.columns(table.schema()))
                            .map_err(malformed)?,
                    ),
                    0,
                ),
            };
            for stretch in group {
                let extent = stretch.extent();
                let dead =
                    stretch.rows_before(survey.snapshot.start(extent.partition), store, table)?;
                writer.push(&batch, &extent, row + dead..row + extent.rows as usize)?;
                row += extent.rows as usize;
            }
            if count > 1 && rest.first().is_some_and(|next| columns[block_of(next)].is_none()) {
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
        for source in unsealed(survey)
            .filter(|source| source.origin != segment && source.summary.transactional)
        {
            let contents: Option<Contents> = survey.snapshot.files.contents(source).ok();
            let Some(contents) = contents.filter(|_| !until.is_empty()) else { return Vec::new() };
            for (partition, offset) in &mut until {
                let first = contents.stretches_from(*partition, Offset(0)).next();
                *offset = first.map_or(*offset, |first| first.extent().first.min(*offset));
            }
        }
        until.into_iter().collect()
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
