//! Where each table's and each partition's rows are in one segment.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::data_file::{ClosedSegment, DataFile, FileLocation};
use crate::encoding::{decode, encode};
use crate::ids::{Offset, PartitionId, ProducerId, TableId};
use crate::segment::block::{BLOCK_HEADER_BYTES, BlockLocation};
use crate::segment::columns::Span;
use crate::segment::rows::{RowsBlock, Run, RunParts};
use crate::summary::Summary;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct BlockEntry {
    #[serde(rename = "b")]
    pub location: BlockLocation,
    #[serde(rename = "s")]
    pub summary: Summary,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RunEntry {
    #[serde(rename = "b")]
    pub location: BlockLocation,
    /// The run's position in its block's directory.
    #[serde(rename = "n")]
    pub run: u32,
    #[serde(rename = "r")]
    pub rows: u32,
    #[serde(rename = "f")]
    pub first: Offset,
    #[serde(rename = "e")]
    pub event_bytes: u32,
    #[serde(rename = "t")]
    pub broker_ms: i64,
    #[serde(rename = "i", default, skip_serializing_if = "Option::is_none")]
    pub mirrored_ms: Option<i64>,
    #[serde(rename = "m")]
    pub max_producer_ms: i64,
    #[serde(rename = "x", default, skip_serializing_if = "Option::is_none")]
    pub transaction: Option<ProducerId>,
    #[serde(rename = "a", default, skip_serializing_if = "Option::is_none")]
    pub parts: Option<RunParts>,
}

impl RunEntry {
    pub fn end(&self) -> Offset {
        self.first + self.rows.into()
    }

    /// Where its values and the rest of it are in its segment, if it can be read without its block.
    pub fn ranges(&self) -> Option<[std::ops::Range<u64>; 2]> {
        let (parts, body) = (self.parts?, self.location.position + BLOCK_HEADER_BYTES as u64);
        let spans = [parts.values.range(), parts.others.range()];
        Some(spans.map(|span| body + span.start as u64..body + span.end as u64))
    }

    /// Whether it is known to be stored as its producer sent it, and not in columns.
    pub fn is_whole_batch(&self) -> bool {
        self.parts.is_some_and(|parts| parts.others.length == 0)
    }

    /// The run as far as the index knows it, which is enough to read its rows.
    pub fn to_run(self, partition: PartitionId) -> Run {
        let RunEntry { first, rows, event_bytes, broker_ms, max_producer_ms, parts, .. } = self;
        Run {
            partition,
            first,
            rows,
            event_bytes,
            broker_ms,
            mirrored_ms: self.mirrored_ms,
            max_producer_ms,
            parts,
            ..Run::default()
        }
    }

    /// The run, if `block` has it as the index says.
    pub fn run_in<'a>(&self, block: &'a RowsBlock) -> Option<&'a Run> {
        block
            .runs()
            .get(block.position_of(self.run))
            .filter(|run| (run.first, run.rows) == (self.first, self.rows))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableIndex {
    #[serde(rename = "b")]
    pub blocks: Vec<BlockEntry>,
    /// Each partition's runs, in order of offset.
    #[serde(rename = "p")]
    pub partitions: BTreeMap<PartitionId, Vec<RunEntry>>,
}

impl TableIndex {
    pub fn summary(&self) -> Option<Summary> {
        self.blocks.iter().map(|block| block.summary).reduce(Summary::merge)
    }

    /// As it is stored, so that a reader of one partition among many loads little more than its own
    /// runs. A large one has its blocks in the first part, and whole partitions in each of the others.
    pub(super) fn encode_parts(&self) -> Vec<(PartitionId, Vec<u8>)> {
        const PART_RUNS: usize = 128;
        if self.partitions.len() == 1
            || self.partitions.values().map(Vec::len).sum::<usize>() <= PART_RUNS
        {
            return vec![(PartitionId(0), encode(self))];
        }
        let blocks = TableIndex { blocks: self.blocks.clone(), partitions: BTreeMap::new() };
        let (mut parts, mut rest) =
            (vec![(PartitionId(0), encode(&blocks))], self.partitions.iter().peekable());
        while let Some((&first, _)) = rest.peek().copied() {
            let (mut part, mut runs) = (TableIndex::default(), 0);
            while let Some((partition, own)) =
                rest.next_if(|(_, own)| runs == 0 || runs + own.len() <= PART_RUNS)
            {
                runs += own.len();
                part.partitions.insert(*partition, own.clone());
            }
            parts.push((first, encode(&part)));
        }
        parts
    }

    /// What the table's list of files says of these rows.
    pub fn data_file(&self, segment: ClosedSegment) -> Option<DataFile> {
        let max_producer_ms =
            self.partitions.values().flatten().map(|run| run.max_producer_ms).max()?;
        let (origin, location) = (segment.number, FileLocation::Segment(segment));
        Some(DataFile {
            origin,
            location,
            summary: self.summary()?,
            max_producer_ms,
            for_iceberg: None,
        })
    }

    /// The partition's runs that hold `from` or later offsets.
    pub fn runs_from(&self, partition: PartitionId, from: Offset) -> &[RunEntry] {
        let runs = self.partitions.get(&partition).map_or(&[][..], Vec::as_slice);
        &runs[runs.partition_point(|run| run.end() <= from)..]
    }
}

/// Where the index of each table is, so that a reader of one need not load the others'.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct IndexDirectory {
    /// In order of table. A large index comes in parts, each with the partitions from this one on.
    pub(super) tables: Vec<(TableId, Vec<(PartitionId, BlockLocation)>)>,
}

impl IndexDirectory {
    /// The parts of a table's index: all of them, or the one that has the runs of `partition`.
    pub fn parts(
        &self,
        table: TableId,
        partition: Option<PartitionId>,
    ) -> &[(PartitionId, BlockLocation)] {
        let found = self.tables.binary_search_by_key(&table, |(id, _)| *id);
        let all = found.map_or(&[][..], |at| &self.tables[at].1);
        let Some(partition) = partition.filter(|_| all.len() > 1) else { return all };
        // The first part has only the list of blocks.
        let end = all.partition_point(|(first, _)| *first <= partition).max(2);
        &all[end - 1..end]
    }

    pub fn size_bytes(&self) -> usize {
        self.tables.iter().map(|(_, parts)| 64 + size_of_val(&parts[..])).sum()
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
        decode::<SegmentIndex>(bytes).filter(|index| index.runs <= bytes.len())?.if_sound(end)
    }

    /// The same, from some parts of the index of one table.
    pub fn decode_table(table: TableId, parts: &[Bytes], end: u64) -> Option<SegmentIndex> {
        let mut rows = TableIndex::default();
        for part in parts {
            let TableIndex { blocks, partitions } = decode(part)?;
            rows.blocks.extend(blocks);
            rows.partitions.extend(partitions);
        }
        let runs = rows.partitions.values().map(Vec::len).sum();
        SegmentIndex { tables: [(table, rows)].into(), runs }.if_sound(end)
    }

    fn if_sound(self, end: u64) -> Option<SegmentIndex> {
        let is_sound = |TableIndex { blocks, partitions }: &TableIndex| {
            let is_listed = |run: &RunEntry| {
                let at = blocks
                    .binary_search_by_key(&run.location.position, |block| block.location.position);
                let is_inside = |span: Span| span.range().end as u64 <= run.location.length;
                // One part alone has no list of blocks.
                at.map_or(blocks.is_empty() && run.location.end() <= end, |at| {
                    blocks[at].location == run.location
                }) && run
                    .parts
                    .is_none_or(|parts| is_inside(parts.values) && is_inside(parts.others))
            };
            blocks.is_sorted_by(|one, next| one.location.end() <= next.location.position)
                && blocks.last().is_none_or(|last| last.location.end() <= end)
                && partitions.values().flatten().all(is_listed)
        };
        self.tables.values().all(is_sound).then_some(self)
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
                parts: stored.parts,
                mirrored_ms: stored.mirrored_ms,
            };
            index.partitions.entry(partition).or_default().push(entry);
        }
        self.runs += runs.len();
    }

    /// Roughly what the index keeps in memory.
    pub fn size_bytes(&self) -> usize {
        self.runs * size_of::<RunEntry>() * 3 / 2 + 512 * self.tables.len()
    }
}

fn summary_of(run: &Run) -> Summary {
    Summary {
        rows: run.rows.into(),
        event_bytes: run.event_bytes.into(),
        broker_ms: run.times_ms(),
        partitions: (run.partition, run.partition),
        offsets: (run.first, run.end() + -1),
        transactional: run.transaction().is_some(),
    }
}
