//! A table's sealed files and closed segments, seen alike: as row ranges of rows.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use stoa_catalog::Table;
use stoa_format::{
    DataFile, Events, Extent, Footer, Offset, PartitionId, ProducerId, RowSet, RowsBlock, RunEntry,
    SealedExtent, SegmentIndex, SegmentNumber, TableId, TablePartition, field, max_records_bytes,
};
use stoa_io::{LARGE_BYTES, Permit, StorageError};

use crate::closed_segments::ClosedSegments;
use crate::deletions::{DeletionVector, Deletions};
use crate::file_list::FileList;
use crate::replay_window::ReplayWindow;
use crate::retirement::FilePin;
use crate::store::Store;

#[derive(Clone, Debug)]
pub struct TableFiles {
    pub store: Arc<Store>,
    pub table: TableId,
    pub list: FileList,
    pub segments: ClosedSegments,
    pub window: ReplayWindow,
    pub deletions: Option<Arc<Deletions>>,
    /// A closed segment whose index is not on the disk yet.
    pub closing: Option<(SegmentNumber, Arc<SegmentIndex>)>,
    pub _pin: FilePin,
}

/// What one data file holds of a table.
pub enum Contents {
    Sealed(Arc<Footer>),
    /// Oldest first.
    Segments {
        indexes: Vec<(SegmentNumber, Arc<SegmentIndex>)>,
        table: TableId,
    },
}

/// Some rows of one partition, and where they are.
#[derive(Clone, Copy)]
pub enum RowRange<'a> {
    Sealed(&'a Arc<Footer>, &'a SealedExtent),
    /// The block is there if it is still in memory.
    Run {
        segment: SegmentNumber,
        partition: PartitionId,
        entry: &'a RunEntry,
        block: Option<&'a Arc<RowsBlock>>,
        /// The run's topic, if the rest of its block is not worth reading.
        alone: Option<TableId>,
    },
}

impl TableFiles {
    /// `None` if no stored row is deleted.
    #[inline]
    pub fn vector(&self) -> Option<&DeletionVector> {
        self.deletions.as_ref().map(|all| &all.rows).filter(|rows| !rows.is_empty())
    }

    /// Those among a partition's `offsets`. It may block.
    #[inline]
    pub fn deleted(
        &self,
        partition: PartitionId,
        offsets: Range<Offset>,
    ) -> Result<RowSet, StorageError> {
        self.vector()
            .map_or(Ok(RowSet::default()), |rows| rows.within(&self.store, partition, offsets))
    }

    pub fn contents(&self, data_file: &DataFile) -> Result<Contents, StorageError> {
        self.contents_of(data_file, None)
    }

    /// With a `partition`, it may lack the others.
    pub(super) fn contents_of(
        &self,
        data_file: &DataFile,
        partition: Option<PartitionId>,
    ) -> Result<Contents, StorageError> {
        if let Some(file) = data_file.sealed() {
            return self.store.footer(file).map(Contents::Sealed);
        }
        let indexes = self.segments.of(data_file).map(|segment| match &self.closing {
            Some((number, index)) if *number == segment.number => Ok((*number, index.clone())),
            _ => Ok((segment.number, self.store.index(segment, self.table, partition)?)),
        });
        Ok(Contents::Segments {
            indexes: indexes.collect::<Result<_, StorageError>>()?,
            table: self.table,
        })
    }

    /// The rows of a sealed file as the replay window has them, if it does.
    pub(super) fn replayed(
        &self,
        data_file: &DataFile,
        partition: PartitionId,
    ) -> Option<Contents> {
        let segment = self.window.instead_of(data_file)?;
        let index = self.store.index(segment, self.table, Some(partition)).ok()?;
        Some(Contents::Segments { indexes: vec![(segment.number, index)], table: self.table })
    }

    pub(crate) fn is_closing(&self, data_file: &DataFile) -> bool {
        self.closing
            .as_ref()
            .is_some_and(|(number, _)| data_file.segments().is_some_and(|own| own.contains(number)))
    }
}

/// `bytes`, or 0 if they are too few to need a permit.
pub(super) fn large(bytes: usize) -> usize {
    if bytes > LARGE_BYTES { bytes } else { 0 }
}

impl Contents {
    /// In order of partition and offset.
    pub fn row_ranges(&self) -> Box<dyn DoubleEndedIterator<Item = RowRange<'_>> + '_> {
        match self {
            Contents::Sealed(footer) => {
                Box::new(footer.directory.extents.iter().map(|at| RowRange::Sealed(footer, at)))
            }
            Contents::Segments { indexes, table } => {
                let partitions = indexes.iter().flat_map(|(number, index)| {
                    let own =
                        index.tables.get(table).into_iter().flat_map(|index| &index.partitions);
                    own.map(|(partition, runs)| (*partition, *number, runs))
                });
                let mut partitions: Vec<_> = partitions.collect();
                partitions.sort_by_key(|(partition, ..)| *partition);
                Box::new(
                    partitions.into_iter().flat_map(|(partition, number, runs)| {
                        RowRange::runs(number, partition, runs)
                    }),
                )
            }
        }
    }

    /// The partition's row ranges that hold `from` or later offsets.
    pub(crate) fn row_ranges_from(
        &self,
        partition: PartitionId,
        from: Offset,
    ) -> Box<dyn Iterator<Item = RowRange<'_>> + '_> {
        match self {
            Contents::Sealed(footer) => {
                let all = &footer.directory.extents;
                let rest = &all[all.partition_point(|at| {
                    (at.extent.partition, at.extent.end) <= (partition, from)
                })..];
                Box::new(
                    rest.iter()
                        .take_while(move |at| at.extent.partition == partition)
                        .map(|at| RowRange::Sealed(footer, at)),
                )
            }
            Contents::Segments { indexes, table } => {
                Box::new(indexes.iter().flat_map(move |(number, index)| {
                    let runs = index
                        .tables
                        .get(table)
                        .map_or(&[][..], |index| index.runs_from(partition, from));
                    RowRange::runs(*number, partition, runs)
                }))
            }
        }
    }
}

impl<'a> RowRange<'a> {
    fn runs(
        segment: SegmentNumber,
        partition: PartitionId,
        runs: &'a [RunEntry],
    ) -> impl DoubleEndedIterator<Item = RowRange<'a>> {
        runs.iter().map(move |entry| RowRange::Run {
            segment,
            partition,
            entry,
            block: None,
            alone: None,
        })
    }

    pub fn extent(&self) -> Extent {
        match *self {
            RowRange::Sealed(_, sealed) => sealed.extent,
            RowRange::Run { partition, entry, .. } => Extent {
                partition,
                first: entry.first,
                end: entry.end(),
                rows: entry.rows,
                event_bytes: entry.event_bytes.into(),
                broker_ms: (entry.mirrored_ms.unwrap_or(entry.broker_ms), entry.broker_ms),
                max_producer_ms: entry.max_producer_ms,
            },
        }
    }

    pub(crate) fn transaction(&self) -> Option<ProducerId> {
        match self {
            RowRange::Sealed(..) => None,
            RowRange::Run { entry, .. } => entry.transaction,
        }
    }

    /// The same, for a run whose block is at hand.
    pub(super) fn with_block(mut self, at_hand: &'a Arc<RowsBlock>) -> RowRange<'a> {
        if let RowRange::Run { block, .. } = &mut self {
            *block = Some(at_hand);
        }
        self
    }

    /// The block of a run, from memory or through the cache.
    pub(super) fn block(&self, store: &Store) -> Result<Option<Arc<RowsBlock>>, StorageError> {
        match *self {
            RowRange::Sealed(..) => Ok(None),
            RowRange::Run { block: Some(block), .. } => Ok(Some(block.clone())),
            RowRange::Run { segment, partition, entry, alone, .. } => {
                let block = match alone {
                    Some(table) => {
                        store.run(segment, TablePartition { table, partition }, entry)?
                    }
                    None => store.rows(segment, entry.location)?,
                };
                store.run_of(segment, entry, &block)?;
                Ok(Some(block))
            }
        }
    }

    /// The working memory that reading the range needs, or 0 if that is too little to count.
    pub(crate) fn working_bytes(&self, store: &Store) -> usize {
        match *self {
            // The page as it is stored and decoded, the columns, and what the reader makes of them.
            RowRange::Sealed(footer, sealed) => 4 * large(footer.slab_bytes[sealed.slab as usize]),
            RowRange::Run { entry, .. } => {
                let block_bytes = large(entry.location.length as usize);
                if large(entry.event_bytes as usize + 32 * entry.rows as usize) == 0 {
                    return block_bytes;
                }
                let event_bytes = store.memory.event_bytes.min(entry.event_bytes as usize);
                block_bytes + max_records_bytes(entry.event_bytes.into(), entry.rows) + event_bytes
            }
        }
    }

    /// Waits for [`RowRange::working_bytes`], if there are any.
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
            RowRange::Sealed(footer, sealed) => {
                let slab = store.events_in(footer, sealed.slab)?;
                return Ok(visit_all(&slab, sealed.rows()));
            }
            RowRange::Run { segment, entry, .. } => (segment, entry),
        };
        let malformed = |error| StorageError::damaged(&store.segment_path(segment), error);
        let block = self.block(store)?.expect("a run has a block");
        let run = store.run_of(segment, entry, &block)?;
        if run.batch.is_none() {
            let batch = block.events().map_err(malformed)?;
            return Ok(visit_all(batch, block.rows_of(block.position_of(entry.run))));
        }
        for piece in block.decode_batch(run, offsets.start).map_err(malformed)? {
            let piece = piece.map_err(malformed)?;
            if visit_all(piece.events().map_err(malformed)?, piece.rows_of(0)).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// How many of the rows lie before `offset`.
    pub(crate) fn rows_before(&self, offset: Offset, table: &Table) -> Result<usize, StorageError> {
        let Extent { first, end, rows, .. } = self.extent();
        match *self {
            RowRange::Sealed(footer, sealed)
                if first < offset && offset < end && end - first != i64::from(rows) =>
            {
                let slab = footer.read_slab(&table.project(&[field::OFFSET]), sealed.slab)?;
                let offsets = &slab.column(0).as_primitive::<Int64Type>().values()[sealed.rows()];
                Ok(offsets.partition_point(|stored| *stored < offset.0))
            }
            _ => Ok((offset - first).clamp(0, rows.into()) as usize),
        }
    }
}

pub(crate) type Step = Result<ControlFlow<()>, StorageError>;
