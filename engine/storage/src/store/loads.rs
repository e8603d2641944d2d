//! Fills the cache with many blocks, runs and slabs at once.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use stoa_format::{
    BlockLocation, FetchedSlab, Footer, RowsBlock, RunEntry, SegmentNumber, SlabPlan,
    TablePartition,
};
use stoa_io::{Access, At, File, FileRange, SECTOR_BYTES, StorageError, read_all};

use crate::cache::{Key, Reservation};
use crate::store::Store;

/// What one round reads, at most. The cache must hold it beside the round before.
const MAX_BYTES: usize = 20 << 20;

enum Load {
    Block(SegmentNumber, BlockLocation),
    Run(TablePartition, RunEntry),
    Slab(SlabPlan),
}

pub(crate) struct Loads<'a> {
    store: &'a Store,
    /// Each with its place in the cache, for which other readers wait, and its count of ranges.
    listed: Vec<(Load, Reservation<'a>, usize)>,
    ranges: Vec<FileRange>,
    /// In memory, once they have been decoded.
    size_bytes: usize,
    files: foldhash::HashMap<Key, Arc<dyn File>>,
}

impl<'a> Loads<'a> {
    pub(crate) fn new(store: &'a Store) -> Loads<'a> {
        Loads {
            store,
            listed: Vec::new(),
            ranges: Vec::new(),
            size_bytes: 0,
            files: Default::default(),
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.size_bytes >= MAX_BYTES.min(self.store.cache.limit_bytes() / 6)
    }

    /// Lists `load`, unless the cache has `key` or another thread is loading it.
    fn list(
        &mut self,
        key: Key,
        file: Key,
        open: impl FnOnce() -> Option<Arc<dyn File>>,
        load: impl FnOnce() -> (Load, Vec<Range<u64>>, usize),
    ) {
        let Some(place) = self.store.cache.reserve(key) else { return };
        let Some(opened) = self.files.get(&file).cloned().or_else(open) else { return };
        let (load, ranges, size_bytes) = load();
        self.listed.push((load, place, ranges.len()));
        self.ranges.extend(ranges.into_iter().map(|range| (opened.clone(), range)));
        self.size_bytes += size_bytes;
        self.files.insert(file, opened);
    }

    fn list_in_segment(
        &mut self,
        key: Key,
        number: SegmentNumber,
        load: Load,
        ranges: Vec<Range<u64>>,
    ) {
        let (store, size_bytes) = (
            self.store,
            ranges.iter().map(|range| (range.end - range.start) as usize + SECTOR_BYTES).sum(),
        );
        let open = || store.log.open(number, Access::Direct).ok();
        self.list(key, Key::Rows(number, 0), open, || (load, ranges, size_bytes));
    }

    pub(crate) fn block(&mut self, number: SegmentNumber, at: BlockLocation) {
        self.list_in_segment(
            Key::Rows(number, at.position),
            number,
            Load::Block(number, at),
            std::iter::once(at.position..at.end()).collect(),
        );
    }

    pub(crate) fn run_alone(
        &mut self,
        number: SegmentNumber,
        at: TablePartition,
        entry: &RunEntry,
    ) {
        let position = entry.location.position;
        let Some(ranges) =
            entry.ranges().filter(|_| !self.store.cache.has(Key::Rows(number, position)))
        else {
            return;
        };
        self.list_in_segment(
            Key::Run(number, position, entry.run),
            number,
            Load::Run(at, *entry),
            ranges.into(),
        );
    }

    pub(crate) fn slab(&mut self, footer: &Arc<Footer>, slab: u32, by_broker: bool) {
        let (id, open) = (footer.file.id, || footer.open_file(Access::Direct).ok());
        self.list(Key::FetchedSlab(id, slab, by_broker), Key::Footer(id), open, || {
            let plan = SlabPlan::new(footer, slab, by_broker);
            let ranges = plan.ranges();
            (Load::Slab(plan), ranges, footer.slab_bytes[slab as usize] + (64 << 10))
        });
    }

    /// It does nothing while working memory is short.
    pub(crate) fn run(self) {
        let Loads { store, listed, ranges, size_bytes, .. } = self;
        let Some(_permit) =
            (size_bytes > 0).then(|| store.memory.work.try_acquire(size_bytes)).flatten()
        else {
            return;
        };
        let Ok(read) = read_all(&ranges) else { return };
        let mut read = ranges.iter().map(|(_, range)| range.start).zip(read);
        for (load, place, count) in listed {
            let mut own: Vec<(u64, Bytes)> = read.by_ref().take(count).collect();
            match load {
                Load::Block(number, at) => {
                    place.fill(store.decode_rows(number, at, own.remove(0).1).ok())
                }
                Load::Run(at, entry) => place.fill(RowsBlock::of_run(
                    at.table,
                    (entry.run, entry.to_run(at.partition)),
                    [&own[0].1, &own[1].1],
                )),
                Load::Slab(plan) => place.fill(plan.decode(own).ok()),
            }
        }
    }
}

impl Store {
    /// What a consumer needs of one slab of a topic, through the cache.
    pub(crate) fn fetched_slab(
        &self,
        footer: &Arc<Footer>,
        slab: u32,
        by_broker: bool,
    ) -> Result<Arc<FetchedSlab>, StorageError> {
        self.cache.get_or_load(Key::FetchedSlab(footer.file.id, slab, by_broker), || {
            let (plan, file) =
                (SlabPlan::new(footer, slab, by_broker), footer.open_file(Access::Direct)?);
            let ranges: Vec<_> =
                plan.ranges().into_iter().map(|range| (file.clone(), range)).collect();
            let read = read_all(&ranges).at(&self.sealed_path(footer.file.id))?;
            plan.decode(ranges.iter().map(|(_, range)| range.start).zip(read).collect())
        })
    }
}
