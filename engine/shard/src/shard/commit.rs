//! Cuts commits, rolls segments, and acts on what has become durable.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use stoa_format::{
    BlockKind, ClosedSegment, DataFile, FileLocation, IndexLocation, Manifest, SegmentNumber,
    TablePartition, encode,
};
use stoa_storage::{Completion, Cut, LazyFiles, LiveFiles, LogOperation, Pins, Unavailable};

use crate::shard::{Shard, Ticket};

/// A commit of this size is worth its request, and does not linger.
const WORTHWHILE_BYTES: usize = 8 << 20;

/// Whether a data file is rows in segments, too few to be worth a sealed file of their own.
pub(super) fn can_grow(file: &DataFile, small_bytes: u64) -> bool {
    matches!(file.location, FileLocation::Segment(last) if matches!(last.index, IndexLocation::ByTable(_)))
        && file.summary.event_bytes + 64 * file.summary.rows < small_bytes
}

impl Shard {
    pub(super) fn small_bytes(&self) -> u64 {
        self.writer.segment_bytes() / 16
    }

    /// Covers everything that the shard has accepted so far.
    pub fn ticket(&self) -> Ticket {
        let commit =
            self.writer.open_commit() - u64::from(!self.is_dirty() && self.failure.is_none());
        Ticket { epoch: self.epoch(), commit }
    }

    /// `None` while the ticket's commit is still on its way.
    pub fn outcome(&self, ticket: Ticket) -> Option<Result<(), Unavailable>> {
        let same_life = ticket.epoch == self.epoch();
        if same_life && ticket.commit <= self.writer.durable().commit {
            return Some(Ok(()));
        }
        (!same_life || self.failure.is_some()).then_some(Err(Unavailable(self.id())))
    }

    fn is_dirty(&self) -> bool {
        self.writer.appender.is_dirty() || self.commits.roll_wanted
    }

    pub fn is_idle(&self) -> bool {
        !self.is_dirty() && !self.writer.is_committing()
    }

    /// Whether producers should wait, because the disk is behind.
    pub fn is_congested(&self) -> bool {
        self.failure.is_none()
            && (self.writer.backlog_bytes() >= self.context.memory.write_buffers
                || self.has_full_commit())
    }

    /// A recovery holds a whole commit in memory, and so does a request to a bucket.
    fn has_full_commit(&self) -> bool {
        self.writer.open_commit_bytes()
            >= self.context.memory.write_buffers * if self.rules.is_flush { 2 } else { 1 }
    }

    /// Makes sure that both manifest slots will cover everything accepted so far.
    pub fn settle(&mut self) {
        if self.commits.unsettled && self.is_idle() {
            self.writer.appender.block(BlockKind::Change, &[]);
            self.commits.unsettled = false;
        }
    }

    /// A commit in a bucket cannot tear, so there an empty one serves only to free files.
    pub(super) fn is_worth_settling(&self) -> bool {
        self.rules.is_flush || self.retirement.paths().next().is_some()
    }

    pub fn is_settled(&self) -> bool {
        self.is_idle() && !self.commits.unsettled
    }

    /// Whether a replaced file that no reader pins is still on the disk.
    pub fn has_files_to_remove(&self) -> bool {
        self.failure.is_none() && self.retirement.has_files_to_remove()
    }

    /// For the shard's next life.
    pub fn pins(&self) -> Pins {
        self.retirement.pins()
    }

    pub fn next_operation(&mut self) -> Option<LogOperation> {
        if self.failure.is_some() {
            return None;
        }
        if self.waits_to_commit() && self.lingers_us().is_none() {
            self.begin_commit();
        }
        self.writer.next_operation().or_else(|| self.next_removal())
    }

    pub fn waits_to_commit(&self) -> bool {
        self.failure.is_none()
            && self.is_dirty()
            && !self.writer.is_committing()
            && !self.is_paused_for_backup()
    }

    /// How much longer a commit that could begin waits for more to join it.
    pub fn lingers_us(&self) -> Option<i64> {
        let linger_us = Some(self.rules.linger_us).filter(|linger_us| *linger_us > 0)?;
        let left_us = self.commits.began_us + linger_us - self.context.clock.steady_us();
        let open_bytes = self.writer.appender.length().saturating_sub(self.writer.durable().length);
        let has_room = open_bytes < WORTHWHILE_BYTES as u64 && !self.has_full_commit();
        (self.waits_to_commit() && left_us > 0 && has_room).then_some(left_us)
    }

    /// For a driver that knows that nothing else can join the open commit.
    pub fn stop_lingering(&mut self) {
        if self.lingers_us().is_some() {
            self.begin_commit();
        }
    }

    fn begin_commit(&mut self) {
        self.commits.began_us = self.context.clock.steady_us();
        self.write_expanded_rows();
        let released = std::mem::take(&mut self.commits.open.released);
        let (store, unheld) = (&self.context.store, self.commits.open.unheld.drain(..));
        let paths = released.into_iter().map(|file| store.path(file));
        let paths = paths.chain(unheld.map(|id| store.sealed_path(id))).collect();
        self.retire(paths);
        let pages = self.commits.open.replaced_pages.drain(..);
        self.commits
            .replaced_pages
            .extend(pages.map(|page| self.context.store.sealed_path(page.id)));
        std::mem::swap(&mut self.commits.open, &mut self.commits.in_flight);
        let cut = (self.begins_backup() || self.context.follower.is_some()).then(|| self.cut());
        let has_enough_commits =
            self.writer.commits_in_segment() + 1 >= self.rules.commits_in_segment;
        if self.commits.roll_wanted || self.writer.is_full() || has_enough_commits {
            self.roll();
        } else {
            self.writer.commit();
        }
        if self.has_large_commit() {
            self.timers.saturated_ms = Some(self.commits.began_us / 1000);
        }
        self.commits.cut = cut.map(|cut| Cut { manifest: self.writer.manifest, ..cut });
    }

    /// The open commit, whose manifest is not yet known.
    fn cut(&mut self) -> Cut {
        let list = || -> LazyFiles {
            let lists: Vec<_> =
                self.state.tables.values().map(|table| table.files.clone()).collect();
            let vectors =
                Vec::from_iter(self.state.tables.values().flat_map(|table| table.vector_files()));
            let segments = self.state.segments.clone();
            Arc::new(LazyLock::new(Box::new(move || {
                Arc::new(LiveFiles::of(&segments, lists.iter(), vectors.into_iter()))
            })))
        };
        Cut {
            files: self.commits.live_files.get_or_insert_with(list).clone(),
            segment: self.writer.appender.segment().number,
            manifest: Default::default(),
            epoch: self.epoch(),
            catalog: self.catalog.clone(),
            _pin: self.retirement.pin(),
        }
    }

    fn roll(&mut self) {
        let number = self.writer.appender.segment().number;
        let (index, location, length) = self.writer.roll();
        let segment = ClosedSegment { number, length, index: IndexLocation::ByTable(location) };
        let (sealing, small_bytes) = (&self.commits.sealing, self.small_bytes());
        let oldest = SegmentNumber(number.0.saturating_sub(self.rules.segments_in_span - 1));
        self.state.close_segment_joining(segment, &index, |table, file| {
            can_grow(file, small_bytes)
                && file.origin >= oldest
                && sealing.get(&table) != Some(&file.origin)
        });
        self.write_checkpoint();
        // Only the segment that has just closed may wait, and a quiet table's rows in older ones.
        let small_bytes = self.small_bytes();
        let waiting = || self.state.tables.values().flat_map(|table| table.files.unsealed());
        self.writer.sealer_keeps_up = !self.is_saturated()
            && waiting().all(|file| file.origin.0 + 1 >= number.0 || can_grow(file, small_bytes));
        let is_kept = self.writer.sealer_keeps_up;
        self.writer.forget_written(|old| !is_kept || old < number);
        let mut unused = std::mem::take(&mut self.commits.replaced_pages);
        unused.extend(
            (!self.state.segments.contains(number))
                .then(|| self.context.store.segment_path(number)),
        );
        self.retire(unused);
        self.commits.closing = Some((segment, Arc::new(index)));
        (self.commits.roll_wanted, self.commits.live_files) = (false, None);
    }

    /// Two copies, in different sectors, let a repair survive the loss of either.
    pub(super) fn write_checkpoint(&mut self) {
        let bytes = encode(&self.state);
        self.writer.appender.block(BlockKind::Checkpoint, &bytes);
        self.writer.appender.end_chunk();
        self.writer.appender.block(BlockKind::Checkpoint, &bytes);
        self.writer.checkpoint_end = self.writer.appender.length();
        self.commits.unsettled = true;
        self.timers.first_written_ms = None;
        self.commits.begun_ms.retain(|number, _| self.state.segments.contains(*number));
        self.commits.begun_ms.insert(self.writer.appender.segment().number, self.wall_ms());
    }

    /// Schedules the removal of files that the open commit leaves unused.
    pub fn retire(&mut self, paths: Vec<PathBuf>) {
        self.retirement.retire(self.writer.open_commit(), paths);
    }

    /// The files that have been replaced and not yet removed. A reader may still use them.
    pub fn retired_paths(&self) -> impl Iterator<Item = PathBuf> {
        let held = self.state.held_files().map(|id| self.context.store.sealed_path(id));
        self.retirement.paths().cloned().chain(held)
    }

    fn next_removal(&mut self) -> Option<LogOperation> {
        let path = self.retirement.next_removal(self.writer.durable().commit)?;
        Some(LogOperation::Remove { path })
    }

    pub fn complete(&mut self, completion: Completion) {
        if let LogOperation::Remove { path } = &completion.operation {
            self.retirement.removed(path, completion.result.err());
        } else if self.failure.is_none() {
            match self.writer.complete(completion) {
                Ok(true) => self.committed(),
                Ok(false) => {}
                Err(error) => self.failure = Some(error),
            }
        }
    }

    fn committed(&mut self) {
        for (at, end) in self.commits.in_flight.advanced.drain(..) {
            let table = self.state.tables.get_mut(&at.table);
            if let Some(partition) = table.and_then(|table| table.partitions.get_mut(&at.partition))
            {
                partition.high_watermark = end;
                self.commits.advanced.push(at);
            }
        }
        if let Some((segment, index)) = self.commits.closing.take() {
            self.context.store.keep_index(segment, index);
        }
        let now_us = self.context.clock.steady_us();
        let cut = self.commits.cut.take();
        self.note_cut_for_backup(cut.as_ref());
        if let (Some(follower), Some(cut)) = (&self.context.follower, cut) {
            follower.committed(self.id(), cut, now_us / 1000);
        }
        self.metrics.commits.record(now_us.abs_diff(self.commits.began_us));
        self.timers.committed_ms = now_us / 1000;
    }

    pub fn take_advanced(&mut self) -> impl Iterator<Item = TablePartition> {
        self.commits.advanced.drain(..)
    }

    /// The newest segment that has a durable commit.
    pub fn durable_segment(&self) -> SegmentNumber {
        self.writer.durable().segment
    }

    /// Of the commit that was started last.
    pub fn last_manifest(&self) -> Manifest {
        self.writer.manifest
    }
}
