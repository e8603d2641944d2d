//! Verified, cached reads of a shard's segments.

use std::sync::Arc;

use bytes::Bytes;
use stoa_format::{
    BLOCK_HEADER_BYTES, Block, BlockKind, BlockLocation, Blocks, ClosedSegment, Found, HEAD_BYTES,
    IndexDirectory, IndexLocation, PartitionId, RowsBlock, Run, RunEntry, SegmentIndex,
    SegmentNumber, TableId, TablePartition, decode,
};
use stoa_io::{Access, At, StorageError, read_all};

use crate::cache::Key;
use crate::store::Store;

/// Small blocks share sectors with those of other tables, which the kernel then reads only once.
fn access_for(size_bytes: u64) -> Access {
    if size_bytes < 16 << 10 { Access::Cached } else { Access::Direct }
}

impl Store {
    /// A *stripe* is a part of the log, of which the cache holds sixteen. Readers that share blocks take
    /// one stripe in each fetch. A segment is as large as the cache, or smaller.
    pub(crate) fn stripe(&self, segment: SegmentNumber, position: u64) -> u64 {
        let stripe_bytes = (self.cache.capacity_bytes() as u64 / 16).clamp(1 << 20, 8 << 20);
        segment.0.wrapping_mul(16).wrapping_add((position / stripe_bytes).min(15))
    }

    /// Whether the cache has room now for the stripes that neighbouring readers are in.
    pub(crate) fn can_share_blocks(&self) -> bool {
        self.cache.limit_bytes() >= self.cache.capacity_bytes() / 2
    }

    /// The run that the index of segment `number` says `block` has.
    pub(crate) fn run_of<'a>(
        &self,
        number: SegmentNumber,
        entry: &RunEntry,
        block: &'a RowsBlock,
    ) -> Result<&'a Run, StorageError> {
        entry.run_in(block).ok_or_else(|| self.damaged_block(number, entry.location.position))
    }

    fn damaged_block(&self, number: SegmentNumber, position: u64) -> StorageError {
        StorageError::damaged(
            &self.segment_path(number),
            format!("the block at byte {position} does not verify"),
        )
    }

    /// Reads rows blocks past the cache. Those that are still in memory need no disk.
    pub fn read_blocks(
        &self,
        number: SegmentNumber,
        locations: &[BlockLocation],
    ) -> Result<Vec<RowsBlock>, StorageError> {
        let kept: Vec<_> = locations.iter().map(|at| self.written.block(number, *at)).collect();
        let missing: Vec<_> = locations
            .iter()
            .zip(&kept)
            .filter_map(|(at, kept)| kept.is_none().then_some(*at))
            .collect();
        let mut read = self.read_together(number, &missing)?.into_iter();
        let decode = |(at, kept): (&BlockLocation, Option<Bytes>)| match kept {
            Some(block) => RowsBlock::decode(block.slice(BLOCK_HEADER_BYTES..))
                .ok_or_else(|| self.damaged_block(number, at.position)),
            None => self.decode_rows(number, *at, read.next().expect("it was read")),
        };
        locations.iter().zip(kept).map(decode).collect()
    }

    /// The body of a block that has been read, if it verifies and is of this kind.
    fn body_of(
        &self,
        number: SegmentNumber,
        at: BlockLocation,
        bytes: Bytes,
        kind: BlockKind,
    ) -> Result<Bytes, StorageError> {
        let block = Block::decode(bytes, self.segment_id(number), at.position)
            .filter(|block| block.kind == kind);
        block.map(|block| block.body).ok_or_else(|| self.damaged_block(number, at.position))
    }

    pub(super) fn decode_rows(
        &self,
        number: SegmentNumber,
        at: BlockLocation,
        bytes: Bytes,
    ) -> Result<RowsBlock, StorageError> {
        RowsBlock::decode(self.body_of(number, at, bytes, BlockKind::Rows)?)
            .ok_or_else(|| self.damaged_block(number, at.position))
    }

    /// The bytes of some blocks, not yet verified.
    fn read_together(
        &self,
        number: SegmentNumber,
        locations: &[BlockLocation],
    ) -> Result<Vec<Bytes>, StorageError> {
        if locations.is_empty() {
            return Ok(Vec::new());
        }
        let (path, size_bytes) = (
            self.segment_path(number),
            locations.iter().fold(0_u64, |sum, at| sum.saturating_add(at.length)),
        );
        let file = self.log.open(number, access_for(size_bytes)).at(&path)?;
        let length = file.length().at(&path)?;
        if let Some(at) = locations.iter().find(|at| at.end() > length) {
            return Err(self.damaged_block(number, at.position));
        }
        read_all(
            &locations.iter().map(|at| (file.clone(), at.position..at.end())).collect::<Vec<_>>(),
        )
        .at(&path)
    }

    pub fn rows(
        &self,
        number: SegmentNumber,
        location: BlockLocation,
    ) -> Result<Arc<RowsBlock>, StorageError> {
        self.cache.get_or_load(Key::Rows(number, location.position), || {
            // Not from what is kept for the sealer, since a small block would keep its whole buffer.
            self.decode_rows(number, location, self.read_together(number, &[location])?.remove(0))
        })
    }

    /// Reads every block of a segment. Damage is an error unless the segment is salvaged.
    pub fn rebuild_index(&self, segment: ClosedSegment) -> Result<SegmentIndex, StorageError> {
        let path = self.segment_path(segment.number);
        let file = self.log.open(segment.number, Access::Direct).at(&path)?;
        let mut blocks =
            Blocks::new(&*file, self.segment_id(segment.number), HEAD_BYTES..segment.length)
                .at(&path)?;
        let mut index = SegmentIndex::default();
        while let Some(found) = blocks.read_next().at(&path)? {
            match found {
                Found::Block(Block { kind: BlockKind::Rows, location, body, .. }) => {
                    let rows = RowsBlock::decode(body)
                        .ok_or_else(|| self.damaged_block(segment.number, location.position))?;
                    index.add(rows.table(), location, rows.runs());
                }
                Found::Damage(range) if segment.index != IndexLocation::Salvaged => {
                    return Err(self.damaged_block(segment.number, range.start));
                }
                Found::Block(_) | Found::Damage(_) => {}
            }
        }
        Ok(index)
    }

    /// One run of a topic, without reading the rest of its block if that can be helped.
    pub(crate) fn run(
        &self,
        number: SegmentNumber,
        at: TablePartition,
        entry: &RunEntry,
    ) -> Result<Arc<RowsBlock>, StorageError> {
        let position = entry.location.position;
        let (Some([values, others]), None) =
            (entry.ranges(), self.cache.get::<RowsBlock>(Key::Rows(number, position)))
        else {
            return self.rows(number, entry.location);
        };
        self.cache.get_or_load(Key::Run(number, position, entry.run), || {
            let path = self.segment_path(number);
            let file = self.log.open(number, Access::Direct).at(&path)?;
            let read = read_all(&[(file.clone(), values), (file, others)]).at(&path)?;
            let run = RowsBlock::of_run(
                at.table,
                (entry.run, entry.to_run(at.partition)),
                [&read[0], &read[1]],
            );
            run.ok_or_else(|| self.damaged_block(number, position))
        })
    }

    /// An index of the segment that has at least the rows of `table`, or those of one `partition` of it.
    pub fn index(
        &self,
        segment: ClosedSegment,
        table: TableId,
        partition: Option<PartitionId>,
    ) -> Result<Arc<SegmentIndex>, StorageError> {
        let (number, whole) = (segment.number, Key::Index(segment.number, segment.length));
        let bodies = |locations: &[BlockLocation], kind| {
            let read = self.read_together(number, locations)?.into_iter().zip(locations);
            read.map(|(bytes, at)| self.body_of(number, *at, bytes, kind))
                .collect::<Result<Vec<_>, _>>()
        };
        let body = |at| bodies(&[at], BlockKind::Index).map(|mut all| all.remove(0));
        match (self.cache.get(whole), segment.index) {
            (Some(index), _) => Ok(index),
            (_, IndexLocation::Rebuilt | IndexLocation::Salvaged) => {
                self.load_index(whole, || self.rebuild_index(segment))
            }
            (_, IndexLocation::Stored(at)) => self.load_index(whole, || {
                SegmentIndex::decode(&body(at)?, at.position)
                    .ok_or_else(|| self.damaged_block(number, at.position))
            }),
            (_, IndexLocation::ByTable(at)) => {
                let directory =
                    self.cache.get_or_load(Key::IndexDirectory(number, at.position), || {
                        decode::<IndexDirectory>(&body(at)?)
                            .ok_or_else(|| self.damaged_block(number, at.position))
                    })?;
                let parts = directory.parts(table, partition);
                let Some(&(_, at)) = parts.first() else { return Ok(Arc::default()) };
                self.load_index(Key::TableIndex(number, at.position), || {
                    let locations: Vec<_> = parts.iter().map(|(_, location)| *location).collect();
                    let bodies = bodies(&locations, BlockKind::TableIndex)?;
                    SegmentIndex::decode_table(table, &bodies, at.position)
                        .ok_or_else(|| self.damaged_block(number, at.position))
                })
            }
        }
    }

    fn load_index(
        &self,
        key: Key,
        load: impl FnOnce() -> Result<SegmentIndex, StorageError>,
    ) -> Result<Arc<SegmentIndex>, StorageError> {
        let last = || self.last_index.lock().expect("no holder panics");
        if let Some((_, index)) = last().as_ref().filter(|(of, _)| *of == key) {
            return Ok(index.clone());
        }
        let index = self.cache.get_or_load(key, load)?;
        *last() = (!self.cache.has(key)).then(|| (key, index.clone()));
        Ok(index)
    }
}
