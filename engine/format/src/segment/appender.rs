//! Lays blocks out in sector-aligned chunks, ready to be written.
//!
//! Invariant: blocks lie in the segment in the order in which their contents were accepted, so
//! replaying them rebuilds the same state. At most one block is open, at the end of the buffer.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use stoa_io::{AlignedBuffer, SECTOR_BYTES};

use crate::batch::record::Record;
use crate::crc;
use crate::encoding::encode;
use crate::ids::TableId;
use crate::segment::SegmentId;
use crate::segment::block::{self, BLOCK_HEADER_BYTES, BlockKind, BlockLocation};
use crate::segment::columns::{Body, Span};
use crate::segment::draft::Draft;
use crate::segment::index::{IndexDirectory, SegmentIndex};
use crate::segment::manifest::{HEAD_BYTES, Manifest};
use crate::segment::rows::{BlockDirectory, RowsBlock, Run, RunParts};
use crate::segment::transpose::Transposer;

/// The size of a write that is sent off before its commit is complete.
const CHUNK_BYTES: usize = 1 << 20;
/// Leaves room for the columns that follow a full chunk of values.
const BUFFER_BYTES: usize = CHUNK_BYTES + CHUNK_BYTES / 4;
/// A smaller draft is copied into the open chunk, which wastes less room.
const MIN_OWN_CHUNK_BYTES: usize = 16 << 10;
/// As many as the write buffers hold. A large request must not leave all its buffers behind.
const MAX_SPARE_BUFFERS: usize = 32;

/// Whole sectors to be written at `position`.
#[derive(Debug)]
pub struct Chunk {
    pub segment: SegmentId,
    pub commit: u64,
    pub position: u64,
    pub buffer: AlignedBuffer,
    pub rows_blocks: Vec<BlockLocation>,
}

#[derive(Debug)]
struct OpenRows {
    start: usize,
    table: TableId,
    holds_batches: bool,
    runs: Vec<Run>,
}

#[derive(Debug)]
pub struct Appender {
    segment: SegmentId,
    /// The open commit, counted in this segment.
    commit: u64,
    chain: u32,
    /// Where the buffer will lie in the segment.
    position: u64,
    committed_position: u64,
    buffer: AlignedBuffer,
    rows_blocks: Vec<BlockLocation>,
    open: Option<OpenRows>,
    transposer: Transposer,
    /// The columns of the open block's runs, which follow its values.
    run_columns: Vec<u8>,
    index: SegmentIndex,
    /// Those that are in columns.
    pub column_rows: u64,
    pub chunks: VecDeque<Chunk>,
    spare_buffers: Vec<AlignedBuffer>,
}

/// Takes the records of one uncompressed batch.
pub struct EventSink<'a> {
    transposer: &'a mut Transposer,
    body: Body<'a>,
}

impl EventSink<'_> {
    #[inline(always)]
    pub fn push(&mut self, record: &Record<'_>) {
        self.transposer.push(record, &mut self.body);
    }
}

impl Appender {
    pub fn new(segment: SegmentId) -> Appender {
        Appender {
            segment,
            commit: 0,
            chain: 0,
            position: HEAD_BYTES,
            committed_position: HEAD_BYTES,
            buffer: AlignedBuffer::default(),
            rows_blocks: Vec::new(),
            open: None,
            transposer: Transposer::default(),
            run_columns: Vec::new(),
            index: SegmentIndex::default(),
            column_rows: 0,
            chunks: VecDeque::new(),
            spare_buffers: Vec::new(),
        }
    }

    pub fn segment(&self) -> SegmentId {
        self.segment
    }

    /// Includes blocks that are not committed, but not the open one.
    pub fn index(&self) -> &SegmentIndex {
        &self.index
    }

    pub fn length(&self) -> u64 {
        self.position + self.buffer.len() as u64
    }

    /// Whether the open commit holds anything.
    pub fn is_dirty(&self) -> bool {
        self.uncommitted_bytes() > 0
    }

    pub fn uncommitted_bytes(&self) -> u64 {
        self.length() - self.committed_position
    }

    /// Appends the events that `fill` pushes, as the run that it returns. If it fails, nothing of
    /// them remains.
    pub fn events<E>(
        &mut self,
        table: TableId,
        size_bytes: usize,
        fill: impl FnOnce(&mut EventSink<'_>) -> Result<Run, E>,
    ) -> Result<Run, E> {
        let start = self.open_rows(table, false, size_bytes);
        let first = self.buffer.len();
        let body = Body { buffer: &mut self.buffer, start: first };
        let run =
            fill(&mut EventSink { transposer: &mut self.transposer, body }).inspect_err(|_| {
                self.transposer.clear();
                let is_empty = self.open.take_if(|open| open.runs.is_empty()).is_some();
                self.buffer.truncate(if is_empty { start } else { first });
            })?;
        let before = self.run_columns.len();
        self.transposer.finish_run(&mut self.run_columns);
        let (values, others) = (&self.buffer[first..], &self.run_columns[before..]);
        let parts = RunParts {
            values: Span {
                start: (first - start - BLOCK_HEADER_BYTES) as u32,
                length: values.len() as u32,
            },
            others: Span { start: before as u32, length: others.len() as u32 },
            checksum: crc::extend(crc::of(values), others),
        };
        self.push_run(Run { parts: Some(parts), ..run });
        Ok(run)
    }

    /// Appends a batch as it is.
    pub fn batch(&mut self, table: TableId, run: Run, batch: &[u8]) {
        let start = self.open_rows(table, true, batch.len()) + BLOCK_HEADER_BYTES;
        let span = Body { buffer: &mut self.buffer, start }.put(batch);
        self.push_run(run.in_batch(RunParts::of_batch(span, batch)));
    }

    /// Appends rows of an ordinary table. The fields of `columns` carry their IDs.
    pub fn columns(&mut self, table: TableId, runs: Vec<Run>, columns: &RecordBatch) {
        self.end_rows();
        let start = self.begin_block(runs.iter().map(|run| run.event_bytes as usize).sum());
        let mut body = Body { buffer: &mut self.buffer, start: start + BLOCK_HEADER_BYTES };
        let columns = body.put_columns(columns);
        self.finish_rows(start, BlockDirectory { table, runs, columns }, None);
    }

    /// Appends a block that was built elsewhere, with the columns that could not be known there.
    pub fn draft(
        &mut self,
        table: TableId,
        runs: Vec<Run>,
        Draft { buffer, mut columns, checksum }: Draft,
        later: Option<&RecordBatch>,
    ) {
        self.end_rows();
        let body_bytes = buffer.len() - BLOCK_HEADER_BYTES;
        let known = (body_bytes >= MIN_OWN_CHUNK_BYTES).then_some((body_bytes, checksum));
        let mut start = 0;
        if known.is_some() {
            self.end_chunk();
            // It will be recycled, so it takes the place of a spare one.
            self.spare_buffers.pop();
            self.buffer = buffer;
        } else {
            start = self.begin_block(body_bytes);
            self.buffer.extend(&buffer[BLOCK_HEADER_BYTES..]);
        }
        let mut body = Body { buffer: &mut self.buffer, start: start + BLOCK_HEADER_BYTES };
        columns.extend(later.into_iter().flat_map(|later| body.put_columns(later)));
        self.finish_rows(start, BlockDirectory { table, runs, columns }, known);
        if known.is_some() {
            self.end_chunk();
        }
    }

    pub fn block(&mut self, kind: BlockKind, body: &[u8]) -> BlockLocation {
        self.end_rows();
        let start = self.begin_block(body.len());
        self.buffer.extend(body);
        self.finish_block(start, kind, None)
    }

    /// Appends a rows block that recovery found in the previous segment.
    pub fn rows_again(&mut self, body: &[u8], rows: &RowsBlock) {
        let location = self.block(BlockKind::Rows, body);
        self.index.add(rows.table(), location, rows.runs());
    }

    fn push_run(&mut self, run: Run) {
        self.open.as_mut().expect("a block was opened for the run").runs.push(run);
    }

    /// Makes sure that the open block is of this table and kind, and returns its start.
    fn open_rows(&mut self, table: TableId, holds_batches: bool, size_bytes: usize) -> usize {
        let used = self.buffer.len() + self.run_columns.len();
        match &self.open {
            Some(open)
                if (open.table, open.holds_batches) == (table, holds_batches)
                    && used + size_bytes <= CHUNK_BYTES =>
            {
                open.start
            }
            _ => {
                self.end_rows();
                let start = self.begin_block(size_bytes);
                self.open = Some(OpenRows { start, table, holds_batches, runs: Vec::new() });
                start
            }
        }
    }

    fn end_rows(&mut self) {
        let Some(OpenRows { start, table, holds_batches, mut runs }) = self.open.take() else {
            return;
        };
        let mut body = Body { buffer: &mut self.buffer, start: start + BLOCK_HEADER_BYTES };
        if !holds_batches {
            let first = body.put(&self.run_columns).start;
            runs.iter_mut()
                .filter_map(|run| run.parts.as_mut())
                .for_each(|parts| parts.others.start += first);
            self.run_columns.clear();
            self.run_columns.shrink_to(CHUNK_BYTES);
        }
        let columns = Vec::new();
        self.finish_rows(start, BlockDirectory { table, runs, columns }, None);
    }

    fn finish_rows(
        &mut self,
        start: usize,
        directory: BlockDirectory,
        known: Option<(usize, u32)>,
    ) {
        self.column_rows += directory
            .runs
            .iter()
            .filter(|run| run.batch.is_none())
            .map(|run| u64::from(run.rows))
            .sum::<u64>();
        directory.write(&mut Body { buffer: &mut self.buffer, start: start + BLOCK_HEADER_BYTES });
        let location = self.finish_block(start, BlockKind::Rows, known);
        self.index.add(directory.table, location, &directory.runs);
        self.rows_blocks.push(location);
    }

    fn begin_block(&mut self, size_bytes: usize) -> usize {
        if self.buffer.len() + size_bytes > CHUNK_BYTES - CHUNK_BYTES / 16 {
            self.end_chunk();
        }
        if self.buffer.capacity() == 0 {
            self.buffer = self
                .spare_buffers
                .pop()
                .unwrap_or_else(|| AlignedBuffer::with_capacity(BUFFER_BYTES));
        }
        self.buffer.reserve(BLOCK_HEADER_BYTES + size_bytes);
        self.buffer.extend(&[0; BLOCK_HEADER_BYTES]);
        self.buffer.len() - BLOCK_HEADER_BYTES
    }

    fn finish_block(
        &mut self,
        start: usize,
        kind: BlockKind,
        known: Option<(usize, u32)>,
    ) -> BlockLocation {
        let location = BlockLocation {
            position: self.position + start as u64,
            length: (self.buffer.len() - start) as u64,
        };
        let checksum = block::finish(
            &mut self.buffer,
            start,
            (self.segment, location.position),
            kind,
            self.commit,
            known,
        );
        self.chain = Manifest::extend_chain(self.chain, checksum);
        location
    }

    /// What follows starts in a new sector.
    pub fn end_chunk(&mut self) {
        self.end_rows();
        if self.buffer.is_empty() {
            return;
        }
        self.buffer.pad_to(SECTOR_BYTES);
        let (segment, commit, position) = (self.segment, self.commit, self.position);
        self.position = self.length();
        let (buffer, rows_blocks) =
            (std::mem::take(&mut self.buffer), std::mem::take(&mut self.rows_blocks));
        self.chunks.push_back(Chunk { segment, commit, position, buffer, rows_blocks });
    }

    /// Ends the open commit, and returns the manifest that covers it.
    pub fn end_commit(&mut self) -> Manifest {
        self.end_chunk();
        self.committed_position = self.position;
        self.commit += 1;
        Manifest { commit: self.commit - 1, length: self.position, chain: self.chain }
    }

    /// Appends the index. The next commit to end is the segment's last.
    pub fn write_index(&mut self) -> BlockLocation {
        self.end_rows();
        let index = std::mem::take(&mut self.index);
        let tables = index.tables.iter().map(|(table, rows)| {
            let parts = rows.encode_parts().into_iter();
            (
                *table,
                parts
                    .map(|(first, part)| (first, self.block(BlockKind::TableIndex, &part)))
                    .collect(),
            )
        });
        let directory = IndexDirectory { tables: tables.collect() };
        self.index = index;
        self.block(BlockKind::Index, &encode(&directory))
    }

    /// Moves on to `next`, and returns the index of the segment before.
    pub fn switch_to(&mut self, next: SegmentId) -> SegmentIndex {
        let (chunks, spare_buffers) =
            (std::mem::take(&mut self.chunks), std::mem::take(&mut self.spare_buffers));
        std::mem::replace(self, Appender { chunks, spare_buffers, ..Appender::new(next) }).index
    }

    pub fn recycle(&mut self, mut buffer: AlignedBuffer) {
        if (BUFFER_BYTES..2 * BUFFER_BYTES).contains(&buffer.capacity())
            && self.spare_buffers.len() < MAX_SPARE_BUFFERS
        {
            buffer.truncate(0);
            self.spare_buffers.push(buffer);
        }
    }

    /// Gives back the memory of a burst that is over.
    pub fn release_buffers(&mut self) {
        self.spare_buffers.truncate(1);
    }
}
