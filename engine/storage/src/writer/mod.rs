//! Orders the writes and flushes that turn appended blocks into commits.
//!
//! The invariants that make a commit survive a crash:
//!
//! 1. A commit's manifest is written only after the previous commit's flush has returned.
//! 2. A flush is issued only after every write of its commit has completed in full.
//! 3. Nothing of a segment's second commit is written before its first is durable. So a sound
//!    block of a later commit proves that the segment once had a valid manifest.
//! 4. A segment is created only once the one before it exists on disk. So a gap in the numbers is
//!    damage, and never the work of a crash.
//!
//! The blocks of the next commit may be on their way while this one is flushed.

pub(crate) mod tail;

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use stoa_format::{
    Appender, BlockLocation, Chunk, HEAD_BYTES, MADE_ROW_BYTES, Manifest, SegmentId, SegmentIndex,
    SegmentNumber,
};
use stoa_io::{AlignedBuffer, File, SECTOR_BYTES, StorageError};

use crate::cache::Key;
use crate::operation::{Completion, LogOperation};
use crate::store::Store;
use crate::writer::tail::Tail;

const MAX_WRITES_IN_FLIGHT: usize = 8;
/// Commits up to this size wait mostly for the flush, so the space ahead of them is zeroed.
const SMALL_COMMIT_BYTES: u64 = 2 * SECTOR_BYTES as u64;
/// Of a segment's index in memory. Closing the segment encodes it on the shard's thread, in about 30 ms.
const MAX_INDEX_BYTES: u64 = 8 << 20;

/// How far a shard's commits are durable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// Counts from 1 over all the segments of this writer.
    pub commit: u64,
    pub segment: SegmentNumber,
    pub length: u64,
}

impl Progress {
    pub(crate) fn covers(&self, segment: SegmentNumber, location: BlockLocation) -> bool {
        (segment, location.end()) <= (self.segment, self.length)
    }
}

#[derive(Debug)]
struct SegmentFile {
    number: SegmentNumber,
    first_commit: u64,
    file: Option<Arc<dyn File>>,
    allocated_bytes: u64,
    /// Whether it is being created or grown.
    busy: bool,
}

#[derive(Debug)]
struct Write {
    commit: u64,
    position: u64,
    segment: SegmentNumber,
    rows_blocks: Vec<BlockLocation>,
}

#[derive(Debug)]
pub struct Writer {
    pub appender: Appender,
    pub tail: Tail,
    store: Arc<Store>,
    segment_bytes: u64,
    /// The segment of the commit in flight, if it is the one before, and the one being appended to.
    files: VecDeque<SegmentFile>,
    writes: Vec<Write>,
    writing_bytes: usize,
    /// The commit in flight, and whether its flush has been issued.
    committing: Option<(Progress, bool)>,
    durable: Progress,
    /// Where the checkpoint ends. It does not count towards the size, or a large state would fill
    /// every segment at once.
    pub checkpoint_end: u64,
    last_commit_bytes: u64,
    /// While it is set, little is allocated ahead of the writes.
    pub is_short_of_space: bool,
    /// While it is set, what has been written stays in memory for the sealer.
    pub sealer_keeps_up: bool,
    /// Of the commit that was started last.
    pub manifest: Manifest,
    manifest_sector: AlignedBuffer,
}

impl Writer {
    pub fn new(store: Arc<Store>, number: SegmentNumber, segment_bytes: u64) -> Writer {
        let mut writer = Writer {
            appender: Appender::new(store.segment_id(number)),
            tail: Tail::default(),
            store,
            segment_bytes,
            files: VecDeque::new(),
            writes: Vec::new(),
            writing_bytes: 0,
            committing: None,
            durable: Progress::default(),
            checkpoint_end: 0,
            last_commit_bytes: u64::MAX,
            is_short_of_space: false,
            sealer_keeps_up: false,
            manifest: Manifest::default(),
            manifest_sector: AlignedBuffer::default(),
        };
        // An earlier life of the shard may have begun a segment of the same number.
        writer.forget_written(|_| true);
        writer.plan_file(false);
        writer
    }

    /// Space is reserved ahead of the writes, which then need not extend the file. A busy shard
    /// reserves a whole segment at once, and a quiet one doubles what it has.
    fn plan_file(&mut self, whole: bool) {
        let bytes = if whole && !self.is_short_of_space {
            self.segment_bytes
        } else {
            self.segment_bytes / 128
        };
        self.files.push_back(SegmentFile {
            number: self.appender.segment().number,
            first_commit: self.open_commit(),
            file: None,
            allocated_bytes: bytes.next_multiple_of(SECTOR_BYTES as u64),
            busy: false,
        });
    }

    /// Lets go of what it has kept for the sealer of the segments that `goes` picks.
    pub fn forget_written(&self, goes: impl Fn(SegmentNumber) -> bool) {
        self.store.written.forget(goes);
    }

    /// Of the commit in flight, or 0.
    pub fn committing_bytes(&self) -> u64 {
        self.committing
            .filter(|(progress, _)| progress.segment == self.durable.segment)
            .map_or(0, |_| self.last_commit_bytes)
    }

    /// The size at which a segment closes.
    pub fn segment_bytes(&self) -> u64 {
        self.segment_bytes
    }

    pub fn durable(&self) -> Progress {
        self.durable
    }

    /// The commit that whatever is appended now will belong to.
    pub fn open_commit(&self) -> u64 {
        self.durable.commit + 1 + u64::from(self.is_committing())
    }

    pub fn is_committing(&self) -> bool {
        self.committing.is_some()
    }

    /// The bytes that wait for the disk.
    pub fn backlog_bytes(&self) -> usize {
        self.writing_bytes
            + self.appender.chunks.iter().map(|chunk| chunk.buffer.capacity()).sum::<usize>()
    }

    /// The size of the commit that whatever is appended now will belong to.
    pub fn open_commit_bytes(&self) -> usize {
        self.appender.uncommitted_bytes() as usize
    }

    /// Whether the segment, its index in memory, or what the sealer adds to its rows has reached its size.
    pub fn is_full(&self) -> bool {
        self.appender.length() >= self.checkpoint_end + self.segment_bytes
            || self.appender.index().size_bytes() as u64
                >= MAX_INDEX_BYTES.min(self.segment_bytes / 4)
            || self.appender.column_rows * MADE_ROW_BYTES as u64 >= self.segment_bytes
    }

    /// How many commits the active segment has had.
    pub fn commits_in_segment(&self) -> u64 {
        self.open_commit() - self.file_of(self.appender.segment().number).first_commit
    }

    /// Starts the open commit on its way.
    pub fn commit(&mut self) {
        assert!(!self.is_committing(), "a manifest must wait for the previous flush");
        let segment = self.appender.segment();
        let manifest = self.appender.end_commit();
        let progress = Progress {
            commit: self.open_commit(),
            segment: segment.number,
            length: manifest.length,
        };
        (self.committing, self.manifest) = (Some((progress, false)), manifest);
        self.last_commit_bytes = manifest.length.abs_diff(self.durable.length);
        let mut buffer = std::mem::take(&mut self.manifest_sector);
        buffer.reserve(SECTOR_BYTES);
        manifest.encode(segment, &mut buffer);
        let (commit, position) = (manifest.commit, manifest.position());
        self.appender.chunks.push_back(Chunk {
            segment,
            commit,
            position,
            buffer,
            rows_blocks: Vec::new(),
        });
    }

    /// Commits with an index, and moves on to the next segment, which needs a checkpoint first.
    /// Returns the closed segment's index, where that is, and the segment's length.
    pub fn roll(&mut self) -> (SegmentIndex, BlockLocation, u64) {
        let was_busy = self.is_full() && self.last_commit_bytes > SMALL_COMMIT_BYTES;
        let location = self.appender.write_index();
        self.commit();
        let (SegmentId { number, .. }, length) = (self.appender.segment(), self.appender.length());
        let index = self.appender.switch_to(self.store.segment_id(SegmentNumber(number.0 + 1)));
        self.plan_file(was_busy);
        (index, location, length)
    }

    pub fn next_operation(&mut self) -> Option<LogOperation> {
        self.next_flush().or_else(|| self.next_write()).or_else(|| self.next_allocation())
    }

    fn file_of(&self, segment: SegmentNumber) -> &SegmentFile {
        self.files
            .iter()
            .find(|file| file.number == segment)
            .expect("a file stays until its last flush")
    }

    fn commit_of(&self, chunk: &Chunk) -> u64 {
        self.file_of(chunk.segment.number).first_commit + chunk.commit
    }

    fn next_flush(&mut self) -> Option<LogOperation> {
        let (progress, false) = self.committing? else { return None };
        let queued = self
            .appender
            .chunks
            .front()
            .is_some_and(|chunk| self.commit_of(chunk) == progress.commit);
        if queued || self.writes.iter().any(|write| write.commit == progress.commit) {
            return None;
        }
        self.committing = Some((progress, true));
        Some(LogOperation::Commit {
            segment: progress.segment,
            manifest: self.manifest,
            file: self.file_of(progress.segment).file.clone().expect("it was written to"),
        })
    }

    fn next_write(&mut self) -> Option<LogOperation> {
        let chunk = self.appender.chunks.front()?;
        let (target, commit) = (self.file_of(chunk.segment.number), self.commit_of(chunk));
        let file = target.file.clone()?;
        let has_room = chunk.position + chunk.buffer.len() as u64 <= target.allocated_bytes;
        let follows_first = chunk.commit == 0 || self.durable.commit >= target.first_commit;
        if !has_room || !follows_first || self.writes.len() >= MAX_WRITES_IN_FLIGHT {
            return None;
        }
        let Chunk { segment, position, buffer, rows_blocks, .. } =
            self.appender.chunks.pop_front()?;
        self.writes.push(Write { commit, position, segment: segment.number, rows_blocks });
        self.writing_bytes += buffer.capacity();
        Some(LogOperation::Write { file, position, buffer, commit })
    }

    fn next_allocation(&mut self) -> Option<LogOperation> {
        let existing = self.files.iter().take_while(|target| target.file.is_some()).count();
        self.files.iter_mut().take(existing + 1).filter(|target| !target.busy).find_map(|target| {
            let chunks =
                self.appender.chunks.iter().filter(|chunk| chunk.segment.number == target.number);
            // Blocks are queued in order, with manifests among them.
            let last = chunks.rev().find(|chunk| chunk.position >= HEAD_BYTES);
            let needed = last.map_or(0, |chunk| chunk.position + chunk.buffer.len() as u64);
            let step_bytes = (self.segment_bytes / 64).next_multiple_of(SECTOR_BYTES as u64);
            let is_low = !self.is_short_of_space
                && self.last_commit_bytes <= SMALL_COMMIT_BYTES
                && self.appender.length() + step_bytes / 4 > target.allocated_bytes;
            let operation = match &target.file {
                None => {
                    LogOperation::Create { segment: target.number, length: target.allocated_bytes }
                }
                Some(file) if needed > target.allocated_bytes => {
                    // The last commit of a segment runs past its size.
                    let ahead = match needed {
                        _ if self.is_short_of_space => self.segment_bytes / 128,
                        needed if needed < self.segment_bytes => needed,
                        _ => self.segment_bytes / 8,
                    };
                    let length = (needed + ahead)
                        .min(self.segment_bytes.max(needed) + self.segment_bytes / 8);
                    LogOperation::Allocate {
                        file: file.clone(),
                        length: length.next_multiple_of(SECTOR_BYTES as u64),
                    }
                }
                Some(file) if is_low && target.number == self.appender.segment().number => {
                    LogOperation::Zero {
                        file: file.clone(),
                        from: target.allocated_bytes,
                        length: target.allocated_bytes + step_bytes,
                    }
                }
                Some(_) => return None,
            };
            target.busy = true;
            Some(operation)
        })
    }

    /// Returns whether a commit became durable. After an error the writer must not be used again.
    pub fn complete(&mut self, completion: Completion) -> Result<bool, StorageError> {
        let Completion { operation, result } = completion;
        let position = self.files.iter().position(|target| match (&operation, &target.file) {
            (LogOperation::Create { segment, .. }, None) => *segment == target.number,
            (
                LogOperation::Allocate { file, .. }
                | LogOperation::Zero { file, .. }
                | LogOperation::Write { file, .. }
                | LogOperation::Commit { file, .. },
                Some(own),
            ) => Arc::ptr_eq(file, own),
            _ => false,
        });
        // A segment can close while space ahead of it is still being zeroed.
        let Some(target) = position.map(|position| &mut self.files[position]) else {
            return Ok(false);
        };
        let created = result
            .map_err(|cause| StorageError::io(&self.store.segment_path(target.number), cause))?;
        match operation {
            LogOperation::Create { .. } => (target.file, target.busy) = (created, false),
            LogOperation::Allocate { length, .. } | LogOperation::Zero { length, .. } => {
                (target.allocated_bytes, target.busy) = (length, false)
            }
            LogOperation::Write { position, buffer, commit, .. } => {
                self.written(commit, position, buffer)
            }
            LogOperation::Commit { .. } => {
                (self.durable, _) = self.committing.take().expect("a flush belongs to a commit");
                if self.files.len() > 1 {
                    self.files.pop_front();
                }
                return Ok(true);
            }
            LogOperation::Remove { .. } => unreachable!("a removal names no file of the writer's"),
        }
        Ok(false)
    }

    /// Under such a load the tail lasts for a few hundredths of a second, so the cache gets the block too.
    fn cache_if_large(
        &self,
        segment: SegmentNumber,
        blocks: &[BlockLocation],
        buffer_bytes: usize,
    ) {
        // Until its first commit is durable, a segment's number may be used again.
        if let [at] = *blocks
            && at.length as usize >= buffer_bytes / 2
            && segment <= self.durable.segment
            && let Some(block) = self.tail.get(segment, at)
        {
            self.store.cache.insert(Key::Rows(segment, at.position), block);
        }
    }

    fn written(&mut self, commit: u64, position: u64, buffer: AlignedBuffer) {
        let at = self
            .writes
            .iter()
            .position(|write| (write.commit, write.position) == (commit, position));
        let Write { segment, rows_blocks, .. } =
            self.writes.swap_remove(at.expect("the write was issued"));
        let capacity = buffer.capacity();
        self.writing_bytes -= capacity;
        let is_for_sealer = self.sealer_keeps_up
            && buffer.len() >= capacity / 3
            && self.store.written.has_room(capacity);
        if position < HEAD_BYTES {
            self.manifest_sector = buffer;
        } else if rows_blocks.is_empty() || !self.tail.is_wanted() && !is_for_sealer {
            self.appender.recycle(buffer);
        } else if buffer.len() >= capacity / 2 || is_for_sealer {
            let chunk = Bytes::from_owner(buffer);
            if self.tail.is_wanted() {
                self.tail.keep((segment, position), &chunk, capacity, &rows_blocks);
                self.cache_if_large(segment, &rows_blocks, capacity);
            }
            if is_for_sealer {
                self.store.written.keep((segment, position), chunk, capacity);
            }
        } else {
            // A small commit must not hold a whole buffer.
            self.tail.keep(
                (segment, position),
                &Bytes::copy_from_slice(&buffer),
                buffer.len(),
                &rows_blocks,
            );
            self.appender.recycle(buffer);
        }
    }
}
