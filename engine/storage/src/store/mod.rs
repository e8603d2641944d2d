//! A shard's files, and verified, cached reads of them.
//!
//! Any thread can read through a [`Store`]. A file stays on disk while a reader holds a pin that
//! was taken when the file was live.

mod lent;
pub(crate) mod loads;
mod read_positions;
mod segments;
mod written;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use stoa_catalog::{Catalog, Table};
use stoa_format::{
    ClosedSegment, DataFile, FileId, FileLocation, Footer, PageIndex, RowSet, SealedFile,
    SealedWriter, SegmentId, SegmentIndex, SegmentNumber, ShardId, VectorDirectory, read_page,
    read_page_index, topic_schema, verify_page,
};
use stoa_io::{Access, At, Disk, File, SharedMemory, Space, StorageError};

use crate::cache::{Cache, Key};
use crate::commit_log::CommitLog;
use crate::local_log::LocalLog;
use crate::names::{
    SET_ASIDE, closed_mark_name, file_name, segment_name, segment_number, shard_directory_name,
};
use crate::store::lent::LentMemory;
use crate::store::read_positions::ReadPositions;
use crate::store::written::WrittenChunks;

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
    last_index: Mutex<Option<(Key, Arc<SegmentIndex>)>>,
    pub memory: Arc<SharedMemory>,
    pub(crate) read_positions: ReadPositions,
    pub(crate) written: Arc<WrittenChunks>,
    _lent: Arc<LentMemory>,
    pub counts: Counts,
}

/// What any thread counts about a shard's files.
#[derive(Debug, Default)]
pub struct Counts {
    /// Of sealed events that consumers have got: those from the replay window, and those from Parquet.
    pub replayed_bytes: AtomicU64,
    pub rebuilt_bytes: AtomicU64,
    /// The disk space that sealers are using, and will give back with their segments.
    pub sealing_bytes: AtomicU64,
    /// Whether the log has been told that the replay window cannot be read.
    pub(crate) has_window_failed: AtomicBool,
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
        let (read_positions, written, counts) =
            (ReadPositions::default(), Arc::default(), Counts::default());
        let lent = Arc::new(LentMemory { cache: cache.clone(), written: Arc::clone(&written) });
        memory.work.lend_to(&lent);
        Arc::new(Store {
            log,
            disk,
            directory,
            shard,
            cache,
            last_index: Mutex::default(),
            memory,
            read_positions,
            written,
            _lent: lent,
            counts,
        })
    }

    /// The names of the segments and of whatever else is in the directory.
    pub fn list(&self) -> Result<Vec<String>, StorageError> {
        let mut names = self.disk.list(&self.directory).at(&self.directory)?;
        let segments = self.log.segments(&names).at(&self.directory)?;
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
        let Some(number) = self.segment_at(path) else { return self.disk.remove(path) };
        self.log.remove(number)?;
        if let Some(mark) = self.mark_beside(path) {
            // It may have none, and one that stays is an orphan.
            let _ = self.disk.remove(&mark);
        }
        Ok(())
    }

    /// Where the mark of a closed segment would be. It must go after the segment.
    pub(crate) fn mark_beside(&self, path: &Path) -> Option<PathBuf> {
        let number = self.segment_at(path).filter(|_| self.log.rules().is_flush)?;
        Some(self.directory.join(closed_mark_name(number)))
    }

    /// For a segment that may outlive its sealing, once a later one is durable.
    pub(crate) fn mark_closed(&self, number: SegmentNumber) -> io::Result<()> {
        let mark = self.mark_beside(&self.segment_path(number));
        mark.map_or(Ok(()), |mark| self.disk.create(&mark, Access::Cached).map(drop))
    }

    pub fn footer(&self, file: SealedFile) -> Result<Arc<Footer>, StorageError> {
        self.cache.get_or_load(Key::Footer(file.id), || self.load_footer(file))
    }

    /// For a file that somebody outside has named. `None` if the one with its ID is otherwise.
    pub fn footer_if_alike(&self, file: SealedFile) -> Result<Option<Arc<Footer>>, StorageError> {
        let footer = match self.cache.get(Key::Footer(file.id)) {
            None if !Footer::is_at(&*self.disk, &self.sealed_path(file.id), file)? => {
                return Ok(None);
            }
            None => self.footer(file)?,
            Some(footer) => footer,
        };
        Ok(Some(footer).filter(|footer| footer.file == file))
    }

    /// Has readers use this footer, until the cache needs its room.
    pub fn keep_footer(&self, footer: Arc<Footer>) {
        self.cache.insert(Key::Footer(footer.file.id), footer);
    }

    /// Past the cache.
    pub fn load_footer(&self, file: SealedFile) -> Result<Footer, StorageError> {
        Footer::load(self.disk.clone(), self.sealed_path(file.id), file)
    }

    /// The files that a page of a table's list has stored.
    pub fn read_page(&self, page: SealedFile) -> Result<Vec<DataFile>, StorageError> {
        read_page(&*self.disk, &self.sealed_path(page.id), page)
    }

    pub fn verify_page(&self, page: SealedFile) -> Result<(), StorageError> {
        verify_page(&*self.disk, &self.sealed_path(page.id), page)
    }

    pub(crate) fn page_index(
        &self,
        page: SealedFile,
    ) -> Result<Arc<Option<PageIndex>>, StorageError> {
        let load = || read_page_index(&*self.disk, &self.sealed_path(page.id), page);
        self.cache.get_or_load(Key::PageIndex(page.id), load)
    }

    pub(crate) fn vector_directory(
        &self,
        file: SealedFile,
    ) -> Result<Arc<VectorDirectory>, StorageError> {
        let load = || VectorDirectory::read(&*self.disk, &self.sealed_path(file.id), file);
        self.cache.get_or_load(Key::VectorDirectory(file.id), load)
    }

    pub(crate) fn vector_part(
        &self,
        file: SealedFile,
        directory: &VectorDirectory,
        part: usize,
    ) -> Result<Arc<RowSet>, StorageError> {
        let load = || directory.read_part(&*self.disk, &self.sealed_path(file.id), part);
        self.cache.get_or_load(Key::VectorPart(file.id, part), load)
    }

    pub fn verify_vector(&self, file: SealedFile) -> Result<(), StorageError> {
        VectorDirectory::verify(&*self.disk, &self.sealed_path(file.id), file)
    }

    /// Forgets all that has been read, in memory and on the disk.
    pub(crate) fn empty_caches(&self) {
        self.cache.empty();
        self.disk.empty_cache();
    }

    /// Checks every byte of a sealed file on the disk, past every cache.
    pub fn verify_sealed(&self, file: SealedFile) -> Result<Arc<Footer>, StorageError> {
        let footer = self.load_footer(file)?;
        footer.verify().map(|()| Arc::new(footer))
    }

    /// No row that it is given may be larger than `largest_bytes`.
    pub fn sealed_writer(
        &self,
        catalog: &Catalog,
        table: &Table,
        id: FileId,
        largest_bytes: usize,
    ) -> SealedWriter {
        let mut writer = SealedWriter::new(
            self.disk.clone(),
            self.sealed_path(id),
            (table.schema(), table.numbered_schema()),
            id,
            largest_bytes,
        );
        if catalog.is_for_iceberg(table) {
            writer.use_iceberg_types(table.newest_column());
        }
        writer.fit_columns_in(self.memory.work.limit_bytes() / 2);
        writer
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
        self.cache.get_or_load(Key::Slab(footer.file.id, slab as usize), load)
    }

    pub fn segment_id(&self, number: SegmentNumber) -> SegmentId {
        SegmentId { shard: self.shard, number }
    }

    pub fn segment_path(&self, number: SegmentNumber) -> PathBuf {
        self.directory.join(segment_name(number))
    }

    pub fn sealed_path(&self, id: FileId) -> PathBuf {
        self.directory.join(file_name(id))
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
}
