//! A table's blocks in closed segments, in memory while they are sealed. Every partition has rows all
//! over a segment, so as many of them as fit are read at once.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use stoa_format::{Codec, RowsBlock, SealedWriter, SegmentNumber, codec_of, runs_in_slab};
use stoa_io::StorageError;

use crate::maintenance::budget::{block_of, check_sealable, entry};
use crate::read::files::RowRange;
use crate::read::snapshot::Snapshot;
use crate::store::Store;

pub(super) struct Loaded<'a> {
    store: &'a Store,
    /// The segment and the position of each block.
    locations: Vec<(SegmentNumber, u64)>,
    blocks: Vec<RowsBlock>,
    /// How many of each block's runs are still to come, and its columns from the first to the last.
    /// Those of all the blocks together could take far more memory than the segment.
    columns: Vec<(usize, Option<RecordBatch>)>,
}

impl<'a> Loaded<'a> {
    pub(super) fn read(
        store: &'a Store,
        runs: &[RowRange<'_>],
    ) -> Result<Loaded<'a>, StorageError> {
        let mut all: Vec<_> = runs.iter().map(|run| (block_of(run), entry(run).location)).collect();
        all.sort_unstable_by_key(|(block, _)| *block);
        let columns = all.chunk_by(PartialEq::eq).map(|same| (same.len(), None)).collect();
        all.dedup();
        let mut blocks = Vec::with_capacity(all.len());
        for of_segment in all.chunk_by(|one, next| one.0.0 == next.0.0) {
            let locations: Vec<_> = of_segment.iter().map(|(_, location)| *location).collect();
            blocks.extend(store.read_blocks(of_segment[0].0.0, &locations)?);
        }
        Ok(Loaded {
            store,
            locations: all.into_iter().map(|(block, _)| block).collect(),
            blocks,
            columns,
        })
    }

    fn position_of(&self, run: &RowRange<'_>) -> usize {
        self.locations.partition_point(|block| *block < block_of(run))
    }

    fn codec_of(&self, run: &RowRange<'_>) -> Codec {
        let block = &self.blocks[self.position_of(run)];
        entry(run).run_in(block).and_then(|run| codec_of(block.batch(run)?)).unwrap_or_default()
    }

    fn holds_batches(&self, run: &RowRange<'_>) -> bool {
        self.blocks[self.position_of(run)].holds_batches()
    }

    /// Pushes the rows of `runs` that are not before their partition's start.
    pub(super) fn write(
        mut self,
        mut runs: &[RowRange<'_>],
        snapshot: &Snapshot,
        writer: &mut SealedWriter,
    ) -> Result<(), StorageError> {
        while !runs.is_empty() {
            // Whole batches are expanded a slab at a time, because a batch of columns is slow to make.
            let whole = runs.iter().take_while(|run| self.holds_batches(run));
            let wanted = &runs[..runs_in_slab(whole.map(RowRange::extent)).max(1)];
            if let [run] = wanted
                && self.holds_batches(run)
            {
                self.write_in_pieces(run, snapshot, writer)?;
                runs = &runs[1..];
                continue;
            }
            let (batch, count, mut row) = self.rows(wanted, snapshot.table.schema())?;
            let group = runs.split_off(..count).expect("they were counted");
            for range in group {
                let extent = range.extent();
                let start = snapshot.start(extent.partition);
                let dead = range.rows_before(start, &snapshot.table)?;
                writer.push(
                    &batch,
                    (&extent, self.codec_of(range)),
                    row + dead..row + extent.rows as usize,
                )?;
                row += extent.rows as usize;
            }
            if wanted.len() > 1 && runs.first().is_some_and(|next| self.holds_batches(next)) {
                writer.write_slab()?;
            }
        }
        Ok(())
    }

    fn write_in_pieces(
        &self,
        range: &RowRange<'_>,
        snapshot: &Snapshot,
        writer: &mut SealedWriter,
    ) -> Result<(), StorageError> {
        let (block, extent) = (&self.blocks[self.position_of(range)], range.extent());
        let (segment, _) = block_of(range);
        let malformed = |error| StorageError::damaged(&self.store.segment_path(segment), error);
        let run = self.store.run_of(segment, entry(range), block)?;
        let pieces =
            block.decode_batch(run, snapshot.start(extent.partition)).map_err(malformed)?;
        if run.event_bytes as usize > self.store.memory.event_bytes {
            check_sealable(self.store, &snapshot.table, segment, pieces.largest_bytes())?;
        }
        for piece in pieces {
            let batch = piece.and_then(|piece| piece.columns(snapshot.table.schema()));
            let batch = batch.map_err(malformed)?;
            writer.push(&batch, (&extent, self.codec_of(range)), 0..batch.num_rows())?;
        }
        Ok(())
    }

    /// A batch, how many of `runs` it has, and where their rows begin. Several must all be whole batches.
    fn rows(
        &mut self,
        runs: &[RowRange<'_>],
        schema: &SchemaRef,
    ) -> Result<(RecordBatch, usize, usize), StorageError> {
        let (store, segment, at) = (self.store, block_of(&runs[0]).0, self.position_of(&runs[0]));
        let malformed = |error| StorageError::damaged(&store.segment_path(segment), error);
        let stored = runs.iter().map(|run| {
            let block = &self.blocks[self.position_of(run)];
            Ok((block, store.run_of(block_of(run).0, entry(run), block)?))
        });
        let (stored, block) = (stored.collect::<Result<Vec<_>, StorageError>>()?, &self.blocks[at]);
        if block.holds_batches() {
            let rows = RowsBlock::decode_some(&stored).map_err(malformed)?;
            return Ok((rows.columns(schema).map_err(malformed)?, rows.runs().len(), 0));
        }
        let (runs_left, kept) = &mut self.columns[at];
        let batch = kept.take().map_or_else(|| block.columns(schema), Ok).map_err(malformed)?;
        *runs_left -= 1;
        *kept = (*runs_left > 0).then(|| batch.clone());
        Ok((batch, 1, block.rows_of(entry(&runs[0]).run as usize).start))
    }
}
