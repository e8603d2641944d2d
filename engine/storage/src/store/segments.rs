//! Verified, cached reads of a shard's segments.

use std::sync::Arc;

use bytes::Bytes;
use stoa_format::{
    BLOCK_HEADER_BYTES, Block, BlockKind, BlockLocation, Blocks, ClosedSegment, Found, HEAD_BYTES,
    IndexDirectory, IndexLocation, PartitionId, RowsBlock, Run, RunEntry, SegmentIndex,
    SegmentNumber, Span, TableId, TablePartition, decode,
};
use stoa_io::{Access, At, StorageError};

use crate::cache::Key;
use crate::store::Store;

/// Small blocks share sectors with those of other tables, which the kernel then reads only once.
fn access_for(size_bytes: u64) -> Access {
    if size_bytes < 16 << 10 { Access::Cached } else { Access::Direct }
}

impl Store {
    fn read_block(
        &self,
        number: SegmentNumber,
        location: BlockLocation,
    ) -> Result<Option<Block>, StorageError> {
        let path = self.segment_path(number);
        let file = self.log.open(number, access_for(location.length)).at(&path)?;
        if location.end() > file.length().at(&path)? {
            return Ok(None);
        }
        let bytes = file.read(location.position, location.length as usize).at(&path)?;
        Ok(Block::decode(bytes, self.segment_id(number), location.position))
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

    /// Reads rows blocks past the cache.
    pub fn read_blocks(
        &self,
        number: SegmentNumber,
        locations: &[BlockLocation],
    ) -> Result<Vec<RowsBlock>, StorageError> {
        let bodies =
            self.read_together(number, locations, BlockKind::Rows)?.into_iter().zip(locations);
        bodies
            .map(|(body, at)| {
                RowsBlock::decode(body).ok_or_else(|| self.damaged_block(number, at.position))
            })
            .collect()
    }

    /// The verified bodies of some blocks, with one read for those that lie close together.
    fn read_together(
        &self,
        number: SegmentNumber,
        locations: &[BlockLocation],
        kind: BlockKind,
    ) -> Result<Vec<Bytes>, StorageError> {
        const SPAN_BYTES: u64 = 4 << 20;
        let path = self.segment_path(number);
        let size_bytes =
            locations.iter().fold(0_u64, |sum, location| sum.saturating_add(location.length));
        let file = self.log.open(number, access_for(size_bytes)).at(&path)?;
        let close = |one: &BlockLocation, next: &BlockLocation| {
            next.position.checked_sub(one.end()).is_some_and(|gap| gap <= 16 << 10)
                && one.position / SPAN_BYTES == next.position / SPAN_BYTES
        };
        let mut blocks = Vec::with_capacity(locations.len());
        for span in locations.chunk_by(close) {
            let (start, end) = (span[0].position, span[span.len() - 1].end());
            if end > file.length().at(&path)? {
                return Err(self.damaged_block(number, start));
            }
            let bytes = file.read(start, (end - start) as usize).at(&path)?;
            for location in span {
                let bytes = bytes
                    .slice((location.position - start) as usize..(location.end() - start) as usize);
                let block = Block::decode(bytes, self.segment_id(number), location.position)
                    .filter(|block| block.kind == kind);
                let body = block.map(|block| block.body);
                blocks.push(body.ok_or_else(|| self.damaged_block(number, location.position))?);
            }
        }
        Ok(blocks)
    }

    pub fn rows(
        &self,
        number: SegmentNumber,
        location: BlockLocation,
    ) -> Result<Arc<RowsBlock>, StorageError> {
        self.cache.get_or_load(Key::Rows(number, location.position), || {
            Ok(self.read_blocks(number, &[location])?.remove(0))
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
        let (Some(parts), None) =
            (entry.parts, self.cache.get::<RowsBlock>(Key::Rows(number, position)))
        else {
            return self.rows(number, entry.location);
        };
        self.cache.get_or_load(Key::Run(number, position, entry.run), || {
            let path = self.segment_path(number);
            let file = self.log.open(number, Access::Direct).at(&path)?;
            let read = |span: Span| match span.range() {
                range if range.is_empty() => Ok(Bytes::new()),
                range => file
                    .read(position + (BLOCK_HEADER_BYTES + range.start) as u64, range.len())
                    .at(&path),
            };
            let (values, others) = (read(parts.values)?, read(parts.others)?);
            let run = RowsBlock::of_run(
                at.table,
                (entry.run, entry.to_run(at.partition)),
                [&values, &others],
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
        let body = |location: BlockLocation| {
            let block = self.read_block(number, location)?;
            block
                .map(|block| block.body)
                .ok_or_else(|| self.damaged_block(number, location.position))
        };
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
                    let bodies = self.read_together(number, &locations, BlockKind::TableIndex)?;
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
