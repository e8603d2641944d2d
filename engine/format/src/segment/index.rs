//! Where each table's and each partition's rows are in one segment.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ids::{Offset, PartitionId, ProducerId, TableId};
use crate::segment::block::BlockLocation;
use crate::segment::rows::{RowsBlock, Run};
use crate::summary::Summary;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct BlockEntry {
    pub location: BlockLocation,
    pub summary: Summary,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RunEntry {
    pub location: BlockLocation,
    /// The run's position in its block's directory.
    pub run: u32,
    pub rows: u32,
    pub first: Offset,
    pub event_bytes: u32,
    pub broker_ms: i64,
    pub max_producer_ms: i64,
    pub transaction: Option<ProducerId>,
}

impl RunEntry {
    pub fn end(&self) -> Offset {
        self.first + self.rows.into()
    }

    /// The run, if `block` has it as the index says.
    pub fn run_in<'a>(&self, block: &'a RowsBlock) -> Option<&'a Run> {
        block
            .runs()
            .get(self.run as usize)
            .filter(|run| (run.first, run.rows) == (self.first, self.rows))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableIndex {
    pub blocks: Vec<BlockEntry>,
    /// Each partition's runs, in order of offset.
    pub partitions: BTreeMap<PartitionId, Vec<RunEntry>>,
}

impl TableIndex {
    pub fn summary(&self) -> Option<Summary> {
        self.blocks.iter().map(|block| block.summary).reduce(Summary::merge)
    }

    /// The partition's runs that hold `from` or later offsets.
    pub fn runs_from(&self, partition: PartitionId, from: Offset) -> &[RunEntry] {
        let runs = self.partitions.get(&partition).map_or(&[][..], Vec::as_slice);
        &runs[runs.partition_point(|run| run.end() <= from)..]
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SegmentIndex {
    pub tables: BTreeMap<TableId, TableIndex>,
    runs: usize,
}

impl SegmentIndex {
    /// `None` unless the blocks lie in order before `end`, and every run is in one of them.
    pub fn decode(bytes: &[u8], end: u64) -> Option<SegmentIndex> {
        let index: SegmentIndex = postcard::from_bytes(bytes).ok()?;
        let is_sound = |TableIndex { blocks, partitions }: &TableIndex| {
            let is_listed = |run: &RunEntry| {
                let at = blocks
                    .binary_search_by_key(&run.location.position, |block| block.location.position);
                at.is_ok_and(|at| blocks[at].location == run.location)
            };
            blocks.is_sorted_by(|one, next| one.location.end() <= next.location.position)
                && blocks.last().is_some_and(|last| last.location.end() <= end)
                && partitions.values().flatten().all(is_listed)
        };
        (index.runs <= bytes.len() && index.tables.values().all(is_sound)).then_some(index)
    }

    pub fn add(&mut self, table: TableId, location: BlockLocation, runs: &[Run]) {
        let Some(summary) = runs.iter().map(summary_of).reduce(Summary::merge) else { return };
        let index = self.tables.entry(table).or_default();
        index.blocks.push(BlockEntry { location, summary });
        for (stored, run) in runs.iter().zip(0..) {
            let Run { partition, first, rows, event_bytes, broker_ms, max_producer_ms, .. } =
                *stored;
            let transaction = stored.transaction();
            let entry = RunEntry {
                location,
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
    pub fn size_bytes(&self) -> usize {
        self.runs * 2 * size_of::<RunEntry>()
    }
}

fn summary_of(run: &Run) -> Summary {
    Summary {
        rows: run.rows.into(),
        event_bytes: run.event_bytes.into(),
        broker_ms: (run.broker_ms, run.broker_ms),
        partitions: (run.partition, run.partition),
        offsets: (run.first, run.end() + -1),
        transactional: run.transaction().is_some(),
    }
}
