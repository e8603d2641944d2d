//! A shard's files, and verified, cached reads of them.
//!
//! Any thread can read through a [`Store`]. A file stays on disk while a reader holds a pin that
//! was taken when the file was live.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use stoa_catalog::Table;
use stoa_format::{
    Block, BlockKind, BlockLocation, Blocks, ClosedSegment, FileId, FileLocation, Footer, Found,
    HEAD_BYTES, IndexLocation, RowsBlock, Run, RunEntry, SealedFile, SealedWriter, SegmentId,
    SegmentIndex, SegmentNumber, ShardId, topic_schema,
};
use stoa_io::{Access, At, Disk, File, SharedMemory, Space, StorageError};

use crate::cache::{Cache, Key};
use crate::commit_log::CommitLog;
use crate::local_log::LocalLog;
use crate::names::{SEALED_SUFFIX, SET_ASIDE, segment_name, segment_number, shard_directory_name};

#[derive(Debug)]
pub struct Store {
    /// Has the segments.
    pub log: Arc<dyn CommitLog>,
    /// Has the sealed files.
    pub disk: Arc<dyn Disk>,
    pub directory: PathBuf,
    pub shard: ShardId,
    pub cache: Arc<Cache>,
    /// The index that was loaded last. The cache may have no room for it, and a fetch wants it again
    /// for each of its partitions.
    last_index: Mutex<Option<(ClosedSegment, Arc<SegmentIndex>)>>,
    pub memory: Arc<SharedMemory>,
}

impl Store {
    /// For a shard that shares nothing with others.
    pub fn new(
        disk: Arc<dyn Disk>,
        data_directory: &Path,
        layout: u32,
        shard: ShardId,
        cache_bytes: usize,
    ) -> Arc<Store> {
        let directory = data_directory.join(shard_directory_name(layout, shard));
        Store::sharing(SharedMemory::unlimited(), disk, directory, shard, cache_bytes)
    }

    /// `directory` is the shard's own, and holds its segments too.
    pub fn sharing(
        memory: Arc<SharedMemory>,
        disk: Arc<dyn Disk>,
        directory: PathBuf,
        shard: ShardId,
        cache_bytes: usize,
    ) -> Arc<Store> {
        let log = Arc::new(LocalLog::new(disk.clone(), directory.clone()));
        Store::with_log(log, memory, disk, directory, shard, cache_bytes)
    }

    /// For a shard that commits somewhere else than to `disk`.
    pub fn with_log(
        log: Arc<dyn CommitLog>,
        memory: Arc<SharedMemory>,
        disk: Arc<dyn Disk>,
        directory: PathBuf,
        shard: ShardId,
        cache_bytes: usize,
    ) -> Arc<Store> {
        let cache = Arc::new(Cache::new(cache_bytes));
        memory.work.lend_to(&cache);
        Arc::new(Store { log, disk, directory, shard, cache, last_index: Mutex::default(), memory })
    }

    /// The names of the segments and of whatever else is in the directory.
    pub fn list(&self) -> Result<Vec<String>, StorageError> {
        let segments = self.log.segments().at(&self.directory)?;
        let mut names = self.disk.list(&self.directory).at(&self.directory)?;
        names.retain(|name| segment_number(name).is_none());
        names.extend(segments.into_iter().map(segment_name));
        Ok(names)
    }

    pub fn space(&self) -> Result<Space, StorageError> {
        self.disk.space(&self.directory).at(&self.directory)
    }

    fn segment_at(&self, path: &Path) -> Option<SegmentNumber> {
        segment_number(path.file_name()?.to_str()?)
    }

    /// Opens a segment or any other file.
    pub(crate) fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        match self.segment_at(path) {
            Some(number) => self.log.open(number, access),
            None => self.disk.open(path, access),
        }
    }

    /// Removes a segment or any other file.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        self.segment_at(path)
            .map_or_else(|| self.disk.remove(path), |number| self.log.remove(number))
    }

    pub fn footer(&self, file: SealedFile) -> Result<Arc<Footer>, StorageError> {
        self.cache.get_or_load(Key::Footer(file.id), || self.load_footer(file))
    }

    /// Has readers use this footer, until the cache needs its room.
    pub fn keep_footer(&self, footer: Arc<Footer>) {
        self.cache.insert(Key::Footer(footer.file.id), footer);
    }

    /// Past the cache.
    pub fn load_footer(&self, file: SealedFile) -> Result<Footer, StorageError> {
        Footer::load(self.disk.clone(), self.sealed_path(file.id), file)
    }

    /// Checks every byte of a sealed file on the disk, past every cache.
    pub fn verify_sealed(&self, file: SealedFile) -> Result<Arc<Footer>, StorageError> {
        let footer = self.load_footer(file)?;
        footer.verify().map(|()| Arc::new(footer))
    }

    /// No row that it is given may be larger than `largest_bytes`.
    pub fn sealed_writer(&self, table: &Table, id: FileId, largest_bytes: usize) -> SealedWriter {
        SealedWriter::new(
            self.disk.clone(),
            self.sealed_path(id),
            table.schema(),
            id,
            largest_bytes,
        )
    }

    /// Has readers use this index of a segment, until the cache needs its room.
    pub fn keep_index(&self, segment: ClosedSegment, index: Arc<SegmentIndex>) {
        self.cache.insert(Key::Index(segment.number, segment.length), index);
    }

    /// All the columns of one slab of a topic, through the cache.
    pub(crate) fn events_in(
        &self,
        footer: &Arc<Footer>,
        slab: u32,
    ) -> Result<Arc<RecordBatch>, StorageError> {
        let load = || footer.read_slab(topic_schema(), slab);
        self.cache.get_or_load(Key::Page(footer.file.id, slab as usize), load)
    }

    pub fn segment_id(&self, number: SegmentNumber) -> SegmentId {
        SegmentId { shard: self.shard, number }
    }

    pub fn segment_path(&self, number: SegmentNumber) -> PathBuf {
        self.directory.join(segment_name(number))
    }

    pub fn sealed_path(&self, id: FileId) -> PathBuf {
        self.directory
            .join(format!("{}-{:06}-{:08}{SEALED_SUFFIX}", id.table, id.epoch.0, id.number))
    }

    pub fn path(&self, location: FileLocation) -> PathBuf {
        match location {
            FileLocation::Segment(segment) => self.segment_path(segment.number),
            FileLocation::Sealed(file) => self.sealed_path(file.id),
        }
    }

    /// Copies part of a file to the set-aside directory, durably, and returns the copy's path.
    pub fn set_aside(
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
        let from = self.open(path, Access::Cached).at(path)?;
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
        location: BlockLocation,
    ) -> Result<Option<Block>, StorageError> {
        let path = self.segment_path(number);
        let file = self.log.open(number, Access::Direct).at(&path)?;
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

    /// Reads rows blocks past the cache, with one read for those that lie close together.
    pub fn read_blocks(
        &self,
        number: SegmentNumber,
        locations: &[BlockLocation],
    ) -> Result<Vec<RowsBlock>, StorageError> {
        const SPAN_BYTES: u64 = 4 << 20;
        let path = self.segment_path(number);
        let file = self.log.open(number, Access::Direct).at(&path)?;
        let close = |one: &BlockLocation, next: &BlockLocation| {
            next.position - one.end() <= 16 << 10
                && one.position / SPAN_BYTES == next.position / SPAN_BYTES
        };
        let mut blocks = Vec::with_capacity(locations.len());
        for span in locations.chunk_by(close) {
            let (start, end) = (span[0].position, span[span.len() - 1].end());
            let bytes = file.read(start, (end - start) as usize).at(&path)?;
            for location in span {
                let bytes = bytes
                    .slice((location.position - start) as usize..(location.end() - start) as usize);
                let block = Block::decode(bytes, self.segment_id(number), location.position)
                    .filter(|block| block.kind == BlockKind::Rows);
                let rows = block.and_then(|block| RowsBlock::decode(block.body));
                blocks.push(rows.ok_or_else(|| self.damaged_block(number, location.position))?);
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

    pub(crate) fn index(&self, segment: ClosedSegment) -> Result<Arc<SegmentIndex>, StorageError> {
        let (number, key) = (segment.number, Key::Index(segment.number, segment.length));
        let last = || self.last_index.lock().expect("no holder panics");
        if let Some((_, index)) = last().as_ref().filter(|(of, _)| *of == segment) {
            return Ok(index.clone());
        }
        let index = self.cache.get_or_load(key, || match segment.index {
            IndexLocation::Stored(location) => {
                let index = self
                    .read_block(number, location)?
                    .and_then(|block| SegmentIndex::decode(&block.body, location.position));
                index.ok_or_else(|| self.damaged_block(number, location.position))
            }
            IndexLocation::Rebuilt | IndexLocation::Salvaged => self.rebuild_index(segment),
        })?;
        *last() = (!self.cache.has(key)).then(|| (segment, index.clone()));
        Ok(index)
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
}
