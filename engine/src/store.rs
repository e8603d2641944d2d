//! A shard's directory: the names of its files, and verified, cached reads of them.
//!
//! Any thread can read through a [`Store`]. A file stays on disk while a reader holds a pin that
//! was taken when the file was live.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::cache::{Cache, Key};
use crate::disk::{Access, Disk};
use crate::error::{At, StorageError};
use crate::ids::{SegmentNumber, ShardId};
use crate::memory::SharedMemory;
use crate::segment::{Block, BlockKind, Blocks, Found, HEAD_BYTES, Place, RowsBlock};
use crate::segment::{Run, RunEntry, SegmentId, SegmentIndex};
use crate::source::{ClosedSegment, FileId, IndexSource, Location};

pub(crate) const SHARD_PREFIX: &str = "shard-";
const SEGMENT_SUFFIX: &str = ".segment";
pub(crate) const SEALED_SUFFIX: &str = ".parquet";
/// In a shard's directory, holds bytes that recovery or repair took out of use.
pub(crate) const SET_ASIDE: &str = "set-aside";

#[derive(Debug)]
pub(crate) struct Store {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) directory: PathBuf,
    pub(crate) shard: ShardId,
    pub(crate) cache: Arc<Cache>,
    /// The index that was loaded last. The cache may have no room for it, and a fetch wants it again
    /// for each of its partitions.
    last_index: Mutex<Option<(ClosedSegment, Arc<SegmentIndex>)>>,
    pub(crate) memory: Arc<SharedMemory>,
}

impl Store {
    /// For a shard that shares nothing with others.
    pub(crate) fn new(
        disk: Arc<dyn Disk>,
        data_directory: &Path,
        layout: u32,
        shard: ShardId,
        cache_bytes: usize,
    ) -> Arc<Store> {
        let directory = data_directory.join(Store::directory_name(layout, shard));
        Store::sharing(SharedMemory::unlimited(), disk, directory, shard, cache_bytes)
    }

    /// `directory` is the shard's own.
    pub(crate) fn sharing(
        memory: Arc<SharedMemory>,
        disk: Arc<dyn Disk>,
        directory: PathBuf,
        shard: ShardId,
        cache_bytes: usize,
    ) -> Arc<Store> {
        let cache = Arc::new(Cache::new(cache_bytes));
        memory.work.lend_to(&cache);
        Arc::new(Store { disk, directory, shard, cache, last_index: Mutex::default(), memory })
    }

    pub(crate) fn directory_name(layout: u32, shard: ShardId) -> String {
        match layout {
            0 => format!("{SHARD_PREFIX}{:03}", shard.0),
            _ => format!("{SHARD_PREFIX}{:03}.{layout}", shard.0),
        }
    }

    fn is_directory_name(name: &str) -> bool {
        let numbers =
            name.strip_prefix(SHARD_PREFIX).map(|rest| rest.split_once('.').unwrap_or((rest, "0")));
        let parsed =
            numbers.and_then(|(shard, layout)| Some((layout.parse().ok()?, shard.parse().ok()?)));
        parsed.is_some_and(|(layout, shard)| name == Store::directory_name(layout, ShardId(shard)))
    }

    /// Removes the segments and sealed files of each shard's directory whose name `is_obsolete`,
    /// and the directory too, unless it holds something else.
    pub(crate) fn remove_directories(
        disk: &dyn Disk,
        data_directory: &Path,
        is_obsolete: impl Fn(&str) -> bool,
    ) -> Result<(), StorageError> {
        let names = disk.list(data_directory).at(data_directory)?;
        for name in names.iter().filter(|name| Store::is_directory_name(name) && is_obsolete(name))
        {
            let directory = data_directory.join(name);
            let mut files = disk.list(&directory).at(&directory)?;
            for file in files.extract_if(.., |file| Store::holds_rows(file)) {
                disk.remove(&directory.join(file)).at(&directory)?;
            }
            disk.flush_directory(&directory).at(&directory)?;
            if files.is_empty() {
                disk.remove_directory(&directory).at(&directory)?;
            }
        }
        Ok(())
    }

    pub(crate) fn holds_rows(file_name: &str) -> bool {
        file_name.ends_with(SEALED_SUFFIX) || Store::segment_number(file_name).is_some()
    }

    pub(crate) fn segment_id(&self, number: SegmentNumber) -> SegmentId {
        SegmentId { shard: self.shard, number }
    }

    pub(crate) fn segment_path(&self, number: SegmentNumber) -> PathBuf {
        self.directory.join(Store::segment_name(number))
    }

    pub(crate) fn segment_name(number: SegmentNumber) -> String {
        format!("{:012}{SEGMENT_SUFFIX}", number.0)
    }

    pub(crate) fn segment_number(file_name: &str) -> Option<SegmentNumber> {
        file_name.strip_suffix(SEGMENT_SUFFIX)?.parse().ok().map(SegmentNumber)
    }

    pub(crate) fn sealed_path(&self, id: FileId) -> PathBuf {
        self.directory
            .join(format!("{}-{:06}-{:08}{SEALED_SUFFIX}", id.table, id.epoch.0, id.number))
    }

    pub(crate) fn path(&self, location: Location) -> PathBuf {
        match location {
            Location::Segment(segment) => self.segment_path(segment.number),
            Location::Sealed(file) => self.sealed_path(file.id),
        }
    }

    /// Copies part of a file to the set-aside directory, durably, and returns the copy's path.
    pub(crate) fn set_aside(
        &self,
        path: &Path,
        range: std::ops::Range<u64>,
        suffix: &str,
    ) -> Result<PathBuf, StorageError> {
        const STEP_BYTES: u64 = 4 << 20;
        let directory = self.directory.join(SET_ASIDE);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let target = directory.join(format!("{name}{suffix}"));
        self.disk.create_directory(&directory).at(&directory)?;
        let from = self.disk.open(path, Access::Cached).at(path)?;
        let to = self.disk.create(&target, Access::Cached).at(&target)?;
        let end = range.end.min(from.length().at(path)?);
        for position in (range.start..end).step_by(STEP_BYTES as usize) {
            let bytes = from.read(position, STEP_BYTES.min(end - position) as usize).at(path)?;
            to.write(position - range.start, &bytes).at(&target)?;
        }
        to.flush().and_then(|()| self.disk.flush_directory(&directory)).at(&target)?;
        Ok(target)
    }

    fn read_block(
        &self,
        number: SegmentNumber,
        place: Place,
    ) -> Result<Option<Block>, StorageError> {
        let path = self.segment_path(number);
        let file = self.disk.open(&path, Access::Direct).at(&path)?;
        if place.end() > file.length().at(&path)? {
            return Ok(None);
        }
        let bytes = file.read(place.position, place.length as usize).at(&path)?;
        Ok(Block::decode(bytes, self.segment_id(number), place.position))
    }

    /// The run that the index of segment `number` says `block` has.
    pub(crate) fn run_of<'a>(
        &self,
        number: SegmentNumber,
        entry: &RunEntry,
        block: &'a RowsBlock,
    ) -> Result<&'a Run, StorageError> {
        entry.run_in(block).ok_or_else(|| self.damaged_block(number, entry.place.position))
    }

    fn damaged_block(&self, number: SegmentNumber, position: u64) -> StorageError {
        StorageError::damaged(
            &self.segment_path(number),
            format!("the block at byte {position} does not verify"),
        )
    }

    /// Reads rows blocks past the cache, with one read for those that lie close together.
    pub(crate) fn read_blocks(
        &self,
        number: SegmentNumber,
        places: &[Place],
    ) -> Result<Vec<RowsBlock>, StorageError> {
        const SPAN_BYTES: u64 = 4 << 20;
        let path = self.segment_path(number);
        let file = self.disk.open(&path, Access::Direct).at(&path)?;
        let close = |one: &Place, next: &Place| {
            next.position - one.end() <= 16 << 10
                && one.position / SPAN_BYTES == next.position / SPAN_BYTES
        };
        let mut blocks = Vec::with_capacity(places.len());
        for span in places.chunk_by(close) {
            let (start, end) = (span[0].position, span[span.len() - 1].end());
            let bytes = file.read(start, (end - start) as usize).at(&path)?;
            for place in span {
                let bytes =
                    bytes.slice((place.position - start) as usize..(place.end() - start) as usize);
                let block = Block::decode(bytes, self.segment_id(number), place.position)
                    .filter(|block| block.kind == BlockKind::Rows);
                let rows = block.and_then(|block| RowsBlock::decode(block.body));
                blocks.push(rows.ok_or_else(|| self.damaged_block(number, place.position))?);
            }
        }
        Ok(blocks)
    }

    pub(crate) fn rows(
        &self,
        number: SegmentNumber,
        place: Place,
    ) -> Result<Arc<RowsBlock>, StorageError> {
        self.cache.get_or_load(Key::Rows(number, place.position), || {
            Ok(self.read_blocks(number, &[place])?.remove(0))
        })
    }

    pub(crate) fn index(&self, segment: ClosedSegment) -> Result<Arc<SegmentIndex>, StorageError> {
        let (number, key) = (segment.number, Key::Index(segment.number, segment.length));
        let last = || self.last_index.lock().expect("no holder panics");
        if let Some((_, index)) = last().as_ref().filter(|(of, _)| *of == segment) {
            return Ok(index.clone());
        }
        let index = self.cache.get_or_load(key, || match segment.index {
            IndexSource::Stored(place) => {
                let index = self
                    .read_block(number, place)?
                    .and_then(|block| SegmentIndex::decode(&block.body, place.position));
                index.ok_or_else(|| self.damaged_block(number, place.position))
            }
            IndexSource::Rebuilt | IndexSource::Salvaged => self.rebuild_index(segment),
        })?;
        *last() = (!self.cache.has(key)).then(|| (segment, index.clone()));
        Ok(index)
    }

    /// Reads every block of a segment. Damage is an error unless the segment is salvaged.
    pub(crate) fn rebuild_index(
        &self,
        segment: ClosedSegment,
    ) -> Result<SegmentIndex, StorageError> {
        let path = self.segment_path(segment.number);
        let file = self.disk.open(&path, Access::Direct).at(&path)?;
        let mut blocks =
            Blocks::new(&*file, self.segment_id(segment.number), HEAD_BYTES..segment.length)
                .at(&path)?;
        let mut index = SegmentIndex::default();
        while let Some(found) = blocks.next().at(&path)? {
            match found {
                Found::Block(Block { kind: BlockKind::Rows, place, body, .. }) => {
                    let rows = RowsBlock::decode(body)
                        .ok_or_else(|| self.damaged_block(segment.number, place.position))?;
                    index.add(rows.table(), place, rows.runs());
                }
                Found::Damage(range) if segment.index != IndexSource::Salvaged => {
                    return Err(self.damaged_block(segment.number, range.start));
                }
                Found::Block(_) | Found::Damage(_) => {}
            }
        }
        Ok(index)
    }
}
