//! Cuts commits, rolls segments, and acts on what has become durable.
//!
//! Invariant: a file is unlinked only when both manifest slots cover the change that replaced it,
//! and no reader holds a pin from before that change.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use super::state::Effects;
use super::{Destination, Shard, Ticket, Unavailable};
use crate::cache::Key;
use crate::disk::{Completion, Operation};
use crate::error::StorageError;
use crate::ids::{SegmentNumber, TablePartition};
use crate::replica::{Cut, LiveFiles};
use crate::segment::{BlockKind, Manifest, SegmentIndex};
use crate::source::{ClosedSegment, IndexSource, Location};

/// A segment in a bucket closes after this many commits, because a new owner reads each of them.
const MAX_OBJECTS_IN_SEGMENT: u64 = 512;
/// A commit of this size is worth its request, and does not linger.
const WORTHWHILE_BYTES: usize = 8 << 20;

#[derive(Debug, Default)]
pub(super) struct Commits {
    pub(super) open: Effects,
    in_flight: Effects,
    began_us: i64,
    /// Whether the newest change is covered by one manifest slot at most.
    pub(super) unsettled: bool,
    pub(super) roll_wanted: bool,
    /// A closed segment whose last commit, and so whose index, is not yet durable.
    pub(super) closing: Option<(ClosedSegment, Arc<SegmentIndex>)>,
    /// Readers hold a clone of this while they use the files that are live now.
    pub(super) pin: Arc<()>,
    /// What readers hold of the lives before this one. They may use any file that is on the disk.
    pub(super) inherited: Pins,
    retired: VecDeque<Retired>,
    removing: usize,
    /// Partitions whose high watermark has moved since the driver last asked.
    advanced: Vec<TablePartition>,
    /// The commit in flight, as a replica will see it.
    cut: Option<Cut>,
    /// Kept from cut to cut until the files change.
    pub(super) live_files: Option<Arc<LiveFiles>>,
}

/// The pins that a shard has handed out, and that readers may still hold.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pins(Vec<Weak<()>>);

impl Pins {
    fn are_released(&self) -> bool {
        self.0.iter().all(|pin| pin.strong_count() == 0)
    }
}

#[derive(Debug)]
struct Retired {
    commit: u64,
    pin: Arc<()>,
    paths: Vec<PathBuf>,
}

impl Shard {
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

    pub(crate) fn is_idle(&self) -> bool {
        !self.is_dirty() && !self.writer.is_committing()
    }

    /// Whether producers should wait, because the disk is behind.
    pub(crate) fn is_congested(&self) -> bool {
        self.failure.is_none()
            && (self.writer.backlog_bytes() >= self.context.memory.write_buffers
                || self.has_full_commit())
    }

    /// A recovery holds a whole commit in memory, and so does a request to a bucket.
    fn has_full_commit(&self) -> bool {
        let is_sent = matches!(self.context.destination, Destination::Bucket { .. });
        self.writer.open_commit_bytes()
            >= self.context.memory.write_buffers * if is_sent { 1 } else { 2 }
    }

    /// Makes sure that both manifest slots will cover everything accepted so far.
    pub(crate) fn settle(&mut self) {
        if self.commits.unsettled && self.is_idle() {
            self.writer.appender.block(BlockKind::Change, &[]);
            self.commits.unsettled = false;
        }
    }

    /// A commit in a bucket cannot tear, so there an empty one serves only to free files.
    pub(super) fn is_worth_settling(&self) -> bool {
        !matches!(self.context.destination, Destination::Bucket { .. })
            || !self.commits.retired.is_empty()
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.is_idle() && !self.commits.unsettled
    }

    /// Whether a replaced file that no reader pins is still on the disk.
    pub(crate) fn has_files_to_remove(&self) -> bool {
        let unpinned = self
            .commits
            .retired
            .front()
            .is_some_and(|retired| Arc::strong_count(&retired.pin) == 1);
        let unpinned = unpinned && self.commits.inherited.are_released();
        self.failure.is_none() && (unpinned || self.commits.removing > 0)
    }

    /// For the shard's next life. This one serves reads until then, and so holds them all.
    pub(crate) fn pins(&self) -> Pins {
        let Commits { pin, inherited, retired, .. } = &self.commits;
        let own = retired.iter().map(|retired| &retired.pin).chain([pin]).map(Arc::downgrade);
        Pins(inherited.0.iter().filter(|pin| pin.strong_count() > 0).cloned().chain(own).collect())
    }

    /// Closes the active segment with the next commit, if it holds rows.
    pub(crate) fn close_active_segment(&mut self) {
        self.commits.roll_wanted |=
            self.writer.appender.is_dirty() || !self.writer.appender.index().tables.is_empty();
    }

    pub(crate) fn next_operation(&mut self) -> Option<Operation> {
        if self.failure.is_some() {
            return None;
        }
        if self.waits_to_commit() && self.lingers_us().is_none() {
            self.begin_commit();
        }
        self.writer.next_operation().or_else(|| self.next_removal())
    }

    pub(crate) fn waits_to_commit(&self) -> bool {
        self.failure.is_none() && self.is_dirty() && !self.writer.is_committing()
    }

    /// How much longer a commit that could begin waits for more to join it.
    pub(crate) fn lingers_us(&self) -> Option<i64> {
        let Destination::Bucket { linger_us, .. } = self.context.destination else { return None };
        let left_us = self.commits.began_us + linger_us - self.context.clock.steady_us();
        let open_bytes = self.writer.appender.length().saturating_sub(self.writer.durable().length);
        let has_room = open_bytes < WORTHWHILE_BYTES as u64 && !self.has_full_commit();
        (self.waits_to_commit() && left_us > 0 && has_room).then_some(left_us)
    }

    fn begin_commit(&mut self) {
        self.commits.began_us = self.context.clock.steady_us();
        self.write_expanded_rows();
        let released = std::mem::take(&mut self.commits.open.released);
        self.retire_unused(released);
        std::mem::swap(&mut self.commits.open, &mut self.commits.in_flight);
        let cut =
            matches!(self.context.destination, Destination::Replicated(_)).then(|| self.cut());
        let has_enough_objects = matches!(self.context.destination, Destination::Bucket { .. })
            && self.writer.commits_in_segment() + 1 >= MAX_OBJECTS_IN_SEGMENT;
        if self.commits.roll_wanted || self.writer.is_full() || has_enough_objects {
            self.roll();
        } else {
            self.writer.commit();
        }
        self.commits.cut = cut.map(|cut| Cut { manifest: self.writer.manifest, ..cut });
    }

    /// The open commit, whose manifest is not yet known.
    fn cut(&mut self) -> Cut {
        let list = || Arc::new(LiveFiles::of(&self.state));
        Cut {
            files: self.commits.live_files.get_or_insert_with(list).clone(),
            segment: self.writer.appender.segment().number,
            manifest: Default::default(),
            epoch: self.epoch(),
            catalog: self.catalog.clone(),
            _pin: self.pin(),
        }
    }

    fn roll(&mut self) {
        let number = self.writer.appender.segment().number;
        let (index, place, length) = self.writer.roll();
        let segment = ClosedSegment { number, length, index: IndexSource::Stored(place) };
        self.state.close_segment(segment, &index);
        self.write_checkpoint();
        self.retire_unused(vec![Location::Segment(segment)]);
        self.commits.closing = Some((segment, Arc::new(index)));
        (self.commits.roll_wanted, self.commits.live_files) = (false, None);
    }

    /// Two copies, in different sectors, let a repair survive the loss of either.
    pub(super) fn write_checkpoint(&mut self) {
        let bytes = postcard::to_stdvec(&self.state).expect("the state is plain data");
        self.writer.appender.block(BlockKind::Checkpoint, &bytes);
        self.writer.appender.end_chunk();
        self.writer.appender.block(BlockKind::Checkpoint, &bytes);
        self.writer.checkpoint_end = self.writer.appender.length();
        self.commits.unsettled = true;
        self.upkeep.segment_started();
    }

    fn retire_unused(&mut self, released: Vec<Location>) {
        let unused = released.into_iter().filter(|location| match location {
            Location::Segment(segment) => !self.state.uses_segment(segment.number),
            Location::Sealed(_) => true,
        });
        self.retire(unused.map(|location| self.context.store.path(location)).collect());
    }

    /// Schedules the removal of files that the open commit leaves unused.
    pub(super) fn retire(&mut self, mut paths: Vec<PathBuf>) {
        paths.sort();
        paths.dedup();
        if !paths.is_empty() {
            let pin = std::mem::take(&mut self.commits.pin);
            self.commits.retired.push_back(Retired {
                commit: self.writer.open_commit(),
                pin,
                paths,
            });
        }
    }

    /// The files that have been replaced and not yet removed. A reader may still use them.
    pub(crate) fn retired_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.commits.retired.iter().flat_map(|retired| &retired.paths)
    }

    fn next_removal(&mut self) -> Option<Operation> {
        let oldest = self.commits.retired.front_mut()?;
        let is_pinned =
            Arc::strong_count(&oldest.pin) > 1 || !self.commits.inherited.are_released();
        if self.writer.durable().commit <= oldest.commit || is_pinned {
            return None;
        }
        let path = oldest.paths.pop().expect("an entry leaves with its last path");
        if oldest.paths.is_empty() {
            self.commits.retired.pop_front();
        }
        self.commits.removing += 1;
        Some(Operation::Remove { path })
    }

    pub(crate) fn complete(&mut self, completion: Completion) {
        if let Operation::Remove { path } = &completion.operation {
            self.commits.removing -= 1;
            // The next recovery finds the file unused, and tries again.
            // One that is not found had moved to the replica.
            if let Some(error) =
                completion.result.err().filter(|error| error.kind() != ErrorKind::NotFound)
            {
                tracing::warn!(path = %path.display(), %error, "could not remove an unused file");
            }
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
            self.context.store.cache.insert(Key::Index(segment.number, segment.length), index);
        }
        let now_us = self.context.clock.steady_us();
        if let (Destination::Replicated(cuts), Some(cut)) =
            (&self.context.destination, self.commits.cut.take())
        {
            cuts.publish(self.id(), cut, now_us / 1000);
        }
        self.metrics.commits.record(now_us.abs_diff(self.commits.began_us));
        self.upkeep.committed(now_us / 1000);
    }

    pub(crate) fn take_advanced(&mut self) -> impl Iterator<Item = TablePartition> {
        self.commits.advanced.drain(..)
    }

    /// The newest segment that has a durable commit.
    pub(crate) fn durable_segment(&self) -> SegmentNumber {
        self.writer.durable().segment
    }

    /// Of the commit that was started last.
    pub(crate) fn last_manifest(&self) -> Manifest {
        self.writer.manifest
    }

    /// Drives the shard with blocking calls, until both slots cover all that it has accepted.
    pub(crate) fn run_until_settled(&mut self) -> Result<(), StorageError> {
        loop {
            // Nothing else can join, so there is no point in lingering.
            if self.lingers_us().is_some() {
                self.begin_commit();
            }
            while let Some(operation) = self.next_operation() {
                let completion = operation.run(&*self.context.store.disk);
                self.complete(completion);
            }
            self.commits.advanced.clear();
            match &self.failure {
                Some(error) => return Err(error.clone()),
                None if self.is_settled() => return Ok(()),
                None => self.settle(),
            }
        }
    }
}
