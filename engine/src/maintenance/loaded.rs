//! A table's blocks of one segment, in memory while they are sealed. Every partition has rows all
//! over a segment, so all of them are needed at once.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use crate::error::StorageError;
use crate::ids::SegmentNumber;
use crate::read::Stretch;
use crate::segment::{Place, RowsBlock, RunEntry};
use crate::store::Store;

pub(super) struct Loaded<'a> {
    store: &'a Store,
    segment: SegmentNumber,
    places: Vec<Place>,
    blocks: Vec<RowsBlock>,
    /// How many of each block's runs are still to come, and its columns from the first to the last.
    /// Those of all the blocks together could take far more memory than the segment.
    columns: Vec<(usize, Option<RecordBatch>)>,
}

fn entry<'a>(stretch: &Stretch<'a>) -> &'a RunEntry {
    match stretch {
        Stretch::Run { entry, .. } => entry,
        Stretch::Sealed(..) => unreachable!("a segment holds runs"),
    }
}

impl<'a> Loaded<'a> {
    pub(super) fn read(
        store: &'a Store,
        segment: SegmentNumber,
        runs: &[Stretch<'_>],
    ) -> Result<Loaded<'a>, StorageError> {
        let mut places: Vec<_> = runs.iter().map(|run| entry(run).place).collect();
        places.sort_unstable_by_key(|place| place.position);
        let columns = places.chunk_by(Place::eq).map(|same| (same.len(), None)).collect();
        places.dedup();
        Ok(Loaded { store, segment, blocks: store.read_blocks(segment, &places)?, places, columns })
    }

    fn position_of(&self, run: &Stretch<'_>) -> usize {
        self.places.partition_point(|place| place.position < entry(run).place.position)
    }

    pub(super) fn is_packed(&self, run: &Stretch<'_>) -> bool {
        self.blocks[self.position_of(run)].is_packed()
    }

    /// A batch, and where in it the rows of `runs` begin. Several runs must all be packed.
    pub(super) fn rows(
        &mut self,
        runs: &[Stretch<'_>],
        schema: &SchemaRef,
    ) -> Result<(RecordBatch, usize), StorageError> {
        let (store, segment, at) = (self.store, self.segment, self.position_of(&runs[0]));
        let malformed = |error| StorageError::damaged(&store.segment_path(segment), error);
        let stored = runs.iter().map(|run| {
            let block = &self.blocks[self.position_of(run)];
            Ok((block, store.run_of(segment, entry(run), block)?))
        });
        let (stored, block) = (stored.collect::<Result<Vec<_>, StorageError>>()?, &self.blocks[at]);
        if block.is_packed() {
            return Ok((
                RowsBlock::unpack_all(&stored)
                    .and_then(|rows| rows.columns(schema))
                    .map_err(malformed)?,
                0,
            ));
        }
        let (runs_left, kept) = &mut self.columns[at];
        let batch = kept.take().map_or_else(|| block.columns(schema), Ok).map_err(malformed)?;
        *runs_left -= 1;
        *kept = (*runs_left > 0).then(|| batch.clone());
        Ok((batch, block.rows_of(entry(&runs[0]).run as usize).start))
    }
}
