//! A table's sealed files and closed segments, seen alike: as stretches of rows.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;

use super::partition::Step;
use super::{Events, Extent};
use crate::cache::Key;
use crate::catalog::{Table, field};
use crate::error::StorageError;
use crate::ids::{Offset, PartitionId, ProducerId, SegmentNumber, TableId};
use crate::memory::{LARGE_BYTES, Permit};
use crate::sealed::{Footer, SealedExtent};
use crate::segment::{RowsBlock, RunEntry, SegmentIndex, max_records_bytes};
use crate::source::{Location, Source};
use crate::store::Store;

#[derive(Clone, Debug)]
pub(crate) struct Files {
    pub(crate) store: Arc<Store>,
    pub(crate) table: TableId,
    pub(crate) sources: Arc<Vec<Source>>,
    /// A closed segment whose index is not on the disk yet.
    pub(crate) closing: Option<(SegmentNumber, Arc<SegmentIndex>)>,
    pub(crate) _pin: Arc<()>,
}

/// What one source holds of a table.
pub(crate) enum Contents {
    Sealed(Arc<Footer>),
    Segment { number: SegmentNumber, index: Arc<SegmentIndex>, table: TableId },
}

/// Some rows of one partition, and where they are.
#[derive(Clone, Copy)]
pub(crate) enum Stretch<'a> {
    Sealed(&'a Arc<Footer>, &'a SealedExtent),
    /// The block is there if it is still in memory.
    Run {
        segment: SegmentNumber,
        partition: PartitionId,
        entry: &'a RunEntry,
        block: Option<&'a Arc<RowsBlock>>,
    },
}

impl Files {
    pub(crate) fn contents(&self, source: &Source) -> Result<Contents, StorageError> {
        let segment = match source.location {
            Location::Sealed(file) => return self.store.footer(file).map(Contents::Sealed),
            Location::Segment(segment) => segment,
        };
        let index = match &self.closing {
            Some((number, index)) if *number == segment.number => index.clone(),
            _ => self.store.index(segment)?,
        };
        Ok(Contents::Segment { number: segment.number, index, table: self.table })
    }

    pub(crate) fn is_closing(&self, source: &Source) -> bool {
        self.closing.as_ref().is_some_and(|(number, _)| *number == source.origin)
    }
}

/// `bytes`, or 0 if they are too few to need a permit.
pub(super) fn large(bytes: usize) -> usize {
    if bytes > LARGE_BYTES { bytes } else { 0 }
}

impl Store {
    /// All the columns of one slab of a topic, through the cache.
    pub(crate) fn events_in(
        &self,
        footer: &Arc<Footer>,
        slab: u32,
    ) -> Result<Arc<RecordBatch>, StorageError> {
        let load = || footer.read_slab(self, Table::topic_schema(), slab);
        self.cache.get_or_load(Key::Page(footer.file.id, slab as usize), load)
    }
}

impl Contents {
    /// In order of partition and offset.
    pub(crate) fn stretches(&self) -> Box<dyn DoubleEndedIterator<Item = Stretch<'_>> + '_> {
        match self {
            Contents::Sealed(footer) => {
                Box::new(footer.directory.extents.iter().map(|at| Stretch::Sealed(footer, at)))
            }
            Contents::Segment { number, index, table } => {
                let partitions =
                    index.tables.get(table).into_iter().flat_map(|index| &index.partitions);
                Box::new(
                    partitions
                        .flat_map(|(partition, runs)| Stretch::runs(*number, *partition, runs)),
                )
            }
        }
    }

    /// The partition's stretches that hold `from` or later offsets.
    pub(crate) fn stretches_from(
        &self,
        partition: PartitionId,
        from: Offset,
    ) -> Box<dyn Iterator<Item = Stretch<'_>> + '_> {
        match self {
            Contents::Sealed(footer) => {
                let all = &footer.directory.extents;
                let rest = &all[all.partition_point(|at| {
                    (at.extent.partition, at.extent.end) <= (partition, from)
                })..];
                Box::new(
                    rest.iter()
                        .take_while(move |at| at.extent.partition == partition)
                        .map(|at| Stretch::Sealed(footer, at)),
                )
            }
            Contents::Segment { number, index, table } => {
                let runs = index
                    .tables
                    .get(table)
                    .map_or(&[][..], |index| index.runs_from(partition, from));
                Box::new(Stretch::runs(*number, partition, runs))
            }
        }
    }
}

impl<'a> Stretch<'a> {
    fn runs(
        segment: SegmentNumber,
        partition: PartitionId,
        runs: &'a [RunEntry],
    ) -> impl DoubleEndedIterator<Item = Stretch<'a>> {
        runs.iter().map(move |entry| Stretch::Run { segment, partition, entry, block: None })
    }

    pub(crate) fn extent(&self) -> Extent {
        match *self {
            Stretch::Sealed(_, sealed) => sealed.extent,
            Stretch::Run { partition, entry, .. } => Extent {
                partition,
                first: entry.first,
                end: entry.end(),
                rows: entry.rows,
                event_bytes: entry.event_bytes.into(),
                broker_ms: (entry.broker_ms, entry.broker_ms),
                max_producer_ms: entry.max_producer_ms,
            },
        }
    }

    pub(crate) fn transaction(&self) -> Option<ProducerId> {
        match self {
            Stretch::Sealed(..) => None,
            Stretch::Run { entry, .. } => entry.transaction,
        }
    }

    /// The block of a run, from memory or through the cache.
    pub(super) fn block(&self, store: &Store) -> Result<Option<Arc<RowsBlock>>, StorageError> {
        match *self {
            Stretch::Sealed(..) => Ok(None),
            Stretch::Run { block: Some(block), .. } => Ok(Some(block.clone())),
            Stretch::Run { segment, entry, .. } => {
                let block = store.rows(segment, entry.place)?;
                store.run_of(segment, entry, &block)?;
                Ok(Some(block))
            }
        }
    }

    /// The working memory that reading the stretch needs, or 0 if that is too little to count.
    pub(crate) fn working_bytes(&self, store: &Store) -> usize {
        match *self {
            // The page as it is stored and decoded, the columns, and what the reader makes of them.
            Stretch::Sealed(footer, sealed) => 4 * large(footer.slab_bytes[sealed.slab as usize]),
            Stretch::Run { entry, .. } => {
                let block_bytes = large(entry.place.length as usize);
                if large(entry.event_bytes as usize + 32 * entry.rows as usize) == 0 {
                    return block_bytes;
                }
                let event_bytes = store.memory.event_bytes.min(entry.event_bytes as usize);
                block_bytes + max_records_bytes(entry.event_bytes.into(), entry.rows) + event_bytes
            }
        }
    }

    /// Waits for [`Stretch::working_bytes`], if there are any.
    pub(crate) fn permit(&self, store: &Store) -> Option<Permit> {
        let bytes = self.working_bytes(store);
        (bytes > 0).then(|| store.memory.work.acquire_blocking(bytes))
    }

    /// Hands `visit` each of a topic's events whose offset is in `offsets`, until it breaks.
    pub(crate) fn each_event(
        &self,
        store: &Store,
        offsets: Range<Offset>,
        mut visit: impl FnMut(&Events<'_>, usize) -> ControlFlow<()>,
    ) -> Step {
        let mut visit_all = |batch: &RecordBatch, rows: Range<usize>| {
            let events = Events::new(batch);
            events.within(rows, offsets.clone()).try_for_each(|row| visit(&events, row))
        };
        let (segment, entry) = match *self {
            Stretch::Sealed(footer, sealed) => {
                let slab = store.events_in(footer, sealed.slab)?;
                return Ok(visit_all(&slab, sealed.rows()));
            }
            Stretch::Run { segment, entry, .. } => (segment, entry),
        };
        let malformed = |error| StorageError::damaged(&store.segment_path(segment), error);
        let block = self.block(store)?.expect("a run has a block");
        let run = store.run_of(segment, entry, &block)?;
        if run.packed.is_none() {
            let batch = block.events().map_err(malformed)?;
            return Ok(visit_all(batch, block.rows_of(entry.run as usize)));
        }
        for piece in block.unpack(run, offsets.start).map_err(malformed)? {
            let piece = piece.map_err(malformed)?;
            if visit_all(piece.events().map_err(malformed)?, piece.rows_of(0)).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// How many of the rows lie before `offset`.
    pub(crate) fn rows_before(
        &self,
        offset: Offset,
        store: &Store,
        table: &Table,
    ) -> Result<usize, StorageError> {
        let Extent { first, end, rows, .. } = self.extent();
        match *self {
            Stretch::Sealed(footer, sealed)
                if first < offset && offset < end && end - first != i64::from(rows) =>
            {
                let slab =
                    footer.read_slab(store, &table.project(&[field::OFFSET]), sealed.slab)?;
                let offsets = &slab.column(0).as_primitive::<Int64Type>().values()[sealed.rows()];
                Ok(offsets.partition_point(|stored| *stored < offset.0))
            }
            _ => Ok((offset - first).clamp(0, rows.into()) as usize),
        }
    }
}
