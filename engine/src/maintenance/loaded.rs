//! A table's blocks of one segment, in memory while they are sealed. Every partition has rows all
//! over a segment, so as many of them as fit are read at once.

use std::collections::BTreeSet;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::budget::check_sealable;
use crate::error::StorageError;
use crate::ids::SegmentNumber;
use crate::read::{Snapshot, Stretch};
use crate::sealed::{SealedWriter, runs_in_slab};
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

pub(super) fn entry<'a>(stretch: &Stretch<'a>) -> &'a RunEntry {
    match stretch {
        Stretch::Run { entry, .. } => entry,
        Stretch::Sealed(..) => unreachable!("a segment holds runs"),
    }
}

/// How many of the first runs have their blocks within `limit_bytes`, and what those take. The first
/// run always counts.
pub(super) fn runs_within(runs: &[Stretch<'_>], limit_bytes: usize) -> (usize, usize) {
    let (mut positions, mut total_bytes) = (BTreeSet::new(), 0);
    for (count, place) in runs.iter().map(|run| entry(run).place).enumerate() {
        if positions.insert(place.position) {
            if count > 0 && total_bytes + place.length as usize > limit_bytes {
                return (count, total_bytes);
            }
            total_bytes += place.length as usize;
        }
    }
    (runs.len(), total_bytes)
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

    fn is_packed(&self, run: &Stretch<'_>) -> bool {
        self.blocks[self.position_of(run)].is_packed()
    }

    /// Pushes the rows of `runs` that are not before their partition's start.
    pub(super) fn write(
        mut self,
        mut runs: &[Stretch<'_>],
        snapshot: &Snapshot,
        writer: &mut SealedWriter<'_>,
    ) -> Result<(), StorageError> {
        while !runs.is_empty() {
            // Packed runs are expanded a slab at a time, because a batch of columns is slow to make.
            let packed = runs.iter().take_while(|run| self.is_packed(run));
            let wanted = &runs[..runs_in_slab(packed.map(Stretch::extent)).max(1)];
            if let [run] = wanted
                && self.is_packed(run)
            {
                self.write_in_pieces(run, snapshot, writer)?;
                runs = &runs[1..];
                continue;
            }
            let (batch, count, mut row) = self.rows(wanted, snapshot.table.schema())?;
            let group = runs.split_off(..count).expect("they were counted");
            for stretch in group {
                let extent = stretch.extent();
                let start = snapshot.start(extent.partition);
                let dead = stretch.rows_before(start, self.store, &snapshot.table)?;
                writer.push(&batch, &extent, row + dead..row + extent.rows as usize)?;
                row += extent.rows as usize;
            }
            if wanted.len() > 1 && runs.first().is_some_and(|next| self.is_packed(next)) {
                writer.write_slab()?;
            }
        }
        Ok(())
    }

    fn write_in_pieces(
        &self,
        stretch: &Stretch<'_>,
        snapshot: &Snapshot,
        writer: &mut SealedWriter<'_>,
    ) -> Result<(), StorageError> {
        let (block, extent) = (&self.blocks[self.position_of(stretch)], stretch.extent());
        let malformed =
            |error| StorageError::damaged(&self.store.segment_path(self.segment), error);
        let run = self.store.run_of(self.segment, entry(stretch), block)?;
        let pieces = block.unpack(run, snapshot.start(extent.partition)).map_err(malformed)?;
        if run.event_bytes as usize > self.store.memory.event_bytes {
            check_sealable(self.store, &snapshot.table, self.segment, pieces.largest_bytes())?;
        }
        for piece in pieces {
            let batch = piece.and_then(|piece| piece.columns(snapshot.table.schema()));
            let batch = batch.map_err(malformed)?;
            writer.push(&batch, &extent, 0..batch.num_rows())?;
        }
        Ok(())
    }

    /// A batch, how many of `runs` it has, and where their rows begin. Several must all be packed.
    fn rows(
        &mut self,
        runs: &[Stretch<'_>],
        schema: &SchemaRef,
    ) -> Result<(RecordBatch, usize, usize), StorageError> {
        let (store, segment, at) = (self.store, self.segment, self.position_of(&runs[0]));
        let malformed = |error| StorageError::damaged(&store.segment_path(segment), error);
        let stored = runs.iter().map(|run| {
            let block = &self.blocks[self.position_of(run)];
            Ok((block, store.run_of(segment, entry(run), block)?))
        });
        let (stored, block) = (stored.collect::<Result<Vec<_>, StorageError>>()?, &self.blocks[at]);
        if block.is_packed() {
            let rows = RowsBlock::unpack_some(&stored).map_err(malformed)?;
            return Ok((rows.columns(schema).map_err(malformed)?, rows.runs().len(), 0));
        }
        let (runs_left, kept) = &mut self.columns[at];
        let batch = kept.take().map_or_else(|| block.columns(schema), Ok).map_err(malformed)?;
        *runs_left -= 1;
        *kept = (*runs_left > 0).then(|| batch.clone());
        Ok((batch, 1, block.rows_of(entry(&runs[0]).run as usize).start))
    }
}
