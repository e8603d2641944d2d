//! Where each table's and each partition's rows are in one segment.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Place, RowsBlock, Run};
use crate::ids::{Offset, PartitionId, ProducerId, TableId};

/// What is known of some rows without reading them. Ranges include both ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub rows: u64,
    /// Keys, values and headers, uncompressed.
    pub event_bytes: u64,
    pub broker_ms: (i64, i64),
    pub partitions: (PartitionId, PartitionId),
    pub offsets: (Offset, Offset),
    /// Whether some of the rows were written in a transaction, which may not have committed.
    pub transactional: bool,
}

impl Summary {
    pub fn merge(self, other: Summary) -> Summary {
        fn span<T: Ord>(one: (T, T), other: (T, T)) -> (T, T) {
            (one.0.min(other.0), one.1.max(other.1))
        }
        Summary {
            rows: self.rows.saturating_add(other.rows),
            event_bytes: self.event_bytes.saturating_add(other.event_bytes),
            broker_ms: span(self.broker_ms, other.broker_ms),
            partitions: span(self.partitions, other.partitions),
            offsets: span(self.offsets, other.offsets),
            transactional: self.transactional || other.transactional,
        }
    }

    fn of_run(run: &Run) -> Summary {
        Summary {
            rows: run.rows.into(),
            event_bytes: run.event_bytes.into(),
            broker_ms: (run.broker_ms, run.broker_ms),
            partitions: (run.partition, run.partition),
            offsets: (run.first, run.end() + -1),
            transactional: run.transaction().is_some(),
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct BlockEntry {
    pub(crate) place: Place,
    pub(crate) summary: Summary,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct RunEntry {
    pub(crate) place: Place,
    /// The run's position in its block's directory.
    pub(crate) run: u32,
    pub(crate) rows: u32,
    pub(crate) first: Offset,
    pub(crate) event_bytes: u32,
    pub(crate) broker_ms: i64,
    pub(crate) max_producer_ms: i64,
    pub(crate) transaction: Option<ProducerId>,
}

impl RunEntry {
    pub(crate) fn end(&self) -> Offset {
        self.first + self.rows.into()
    }

    /// The run, if `block` has it as the index says.
    pub(crate) fn run_in<'a>(&self, block: &'a RowsBlock) -> Option<&'a Run> {
        block
            .runs()
            .get(self.run as usize)
            .filter(|run| (run.first, run.rows) == (self.first, self.rows))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct TableIndex {
    pub(crate) blocks: Vec<BlockEntry>,
    /// Each partition's runs, in order of offset.
    pub(crate) partitions: BTreeMap<PartitionId, Vec<RunEntry>>,
}

impl TableIndex {
    pub(crate) fn summary(&self) -> Option<Summary> {
        self.blocks.iter().map(|block| block.summary).reduce(Summary::merge)
    }

    /// The partition's runs that hold `from` or later offsets.
    pub(crate) fn runs_from(&self, partition: PartitionId, from: Offset) -> &[RunEntry] {
        let runs = self.partitions.get(&partition).map_or(&[][..], Vec::as_slice);
        &runs[runs.partition_point(|run| run.end() <= from)..]
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SegmentIndex {
    pub(crate) tables: BTreeMap<TableId, TableIndex>,
    runs: usize,
}

impl SegmentIndex {
    /// `None` unless the blocks lie in order before `end`, and every run is in one of them.
    pub(crate) fn decode(bytes: &[u8], end: u64) -> Option<SegmentIndex> {
        let index: SegmentIndex = postcard::from_bytes(bytes).ok()?;
        let is_sound = |TableIndex { blocks, partitions }: &TableIndex| {
            let is_listed = |run: &RunEntry| {
                let at =
                    blocks.binary_search_by_key(&run.place.position, |block| block.place.position);
                at.is_ok_and(|at| blocks[at].place == run.place)
            };
            blocks.is_sorted_by(|one, next| one.place.end() <= next.place.position)
                && blocks.last().is_some_and(|last| last.place.end() <= end)
                && partitions.values().flatten().all(is_listed)
        };
        (index.runs <= bytes.len() && index.tables.values().all(is_sound)).then_some(index)
    }

    pub(crate) fn add(&mut self, table: TableId, place: Place, runs: &[Run]) {
        let Some(summary) = runs.iter().map(Summary::of_run).reduce(Summary::merge) else { return };
        let index = self.tables.entry(table).or_default();
        index.blocks.push(BlockEntry { place, summary });
        for (stored, run) in runs.iter().zip(0..) {
            let Run { partition, first, rows, event_bytes, broker_ms, max_producer_ms, .. } =
                *stored;
            let transaction = stored.transaction();
            let entry = RunEntry {
                place,
                run,
                rows,
                first,
                event_bytes,
                broker_ms,
                max_producer_ms,
                transaction,
            };
            index.partitions.entry(partition).or_default().push(entry);
        }
        self.runs += runs.len();
    }

    /// Roughly what the index keeps in memory.
    pub(crate) fn size_bytes(&self) -> usize {
        self.runs * 2 * size_of::<RunEntry>()
    }
}
