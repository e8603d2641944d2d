//! A shard: one core's partitions, groups and transactions, as a state machine with no I/O.
//!
//! Its methods accept work and return at once. Whoever drives it asks for disk operations and
//! reports their completion. Commits begin only inside that asking, so whatever a caller does
//! between two such calls lands in one commit: that is what makes a produce request atomic.

mod append;
mod append_prepared;
mod authorized;
pub(crate) mod backfills;
mod commit;
mod cuts;
pub(crate) mod deletions;
mod edits;
mod expand;
mod exports;
mod groups;
mod install;
mod keyed;
mod mirrors;
pub(crate) mod reading;
pub(crate) mod report;
mod start;
mod transactions;
mod upkeep;
mod window;

use std::path::PathBuf;
use std::sync::Arc;

use stoa_catalog::Catalog;
use stoa_format::{
    BlockKind, ClosedSegment, Epoch, FileId, Nonce, ProducerId, SegmentIndex, SegmentNumber,
    ShardId, TableId, TablePartition, encode,
};
use stoa_io::StorageError;
use stoa_storage::{
    CommitRules, Cut, LazyFiles, Ownership, Retirement, Room, ShardContext, Unavailable, Writer,
};

use crate::enlistment::Ended;
use crate::expansions::Expansions;
use crate::metrics::ShardMetrics;
use crate::space::SpareSpace;
use crate::state::{Change, State};
use crate::status::ShardStatus;
use crate::table_state::Effects;

/// Stands for everything that a shard had accepted at some moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    epoch: Epoch,
    commit: u64,
}

#[derive(Debug)]
pub struct Shard {
    context: ShardContext,
    /// Those of the context's log.
    rules: CommitRules,
    catalog: Arc<Catalog>,
    state: State,
    ended: Ended,
    /// The segment that recovery read, and its length.
    recovered: (SegmentNumber, u64),
    writer: Writer,
    commits: Commits,
    retirement: Retirement,
    /// The exports that need a table's deleted rows to stay, each until when on the steady clock.
    spared: Vec<(Nonce, TableId, i64)>,
    expansions: Expansions,
    spare_space: SpareSpace,
    room: Room,
    pauses_producers: bool,
    timers: Timers,
    metrics: ShardMetrics,
    /// What the scrub has found.
    damage: foldhash::HashMap<FileId, String>,
    /// Holds one decompressed batch.
    scratch: Vec<u8>,
    /// Numbers the producer IDs and the sealed files of this epoch.
    serial: u32,
    /// Whether it is about to move to another node.
    is_leaving: bool,
    /// The first I/O failure. It latches: only recovery makes a shard that can commit again.
    failure: Option<StorageError>,
}

#[derive(Debug, Default)]
struct Commits {
    open: Effects,
    in_flight: Effects,
    began_us: i64,
    /// Whether the newest change is covered by one manifest slot at most.
    unsettled: bool,
    roll_wanted: bool,
    /// A closed segment whose last commit, and so whose index, is not yet durable.
    closing: Option<(ClosedSegment, Arc<SegmentIndex>)>,
    /// Partitions whose high watermark has moved since the driver last asked.
    advanced: Vec<TablePartition>,
    /// The commit in flight, as a replica will see it.
    cut: Option<Cut>,
    /// Kept from cut to cut until the files change.
    live_files: Option<LazyFiles>,
    /// They stay while the checkpoint names them, so that a repair survives the loss of the edit.
    replaced_pages: Vec<PathBuf>,
    /// Somebody wants the segments up to this one off the disk.
    urgent_through: SegmentNumber,
    /// The newest segment with rows of a table that has been dropped. None up to it joins the replay window.
    dropped_through: SegmentNumber,
    /// The newest segment in which most rows have expired.
    expired_through: SegmentNumber,
    /// The origin of the data file that a job is sealing, or last was, for each table.
    sealing: foldhash::HashMap<TableId, SegmentNumber>,
    /// An export wants each table's rows in the segments up to this one sealed.
    wanted_sealed: foldhash::HashMap<TableId, SegmentNumber>,
    /// When each segment of this life was begun. Mirrored rows have earlier times, but have not waited since then.
    begun_ms: foldhash::HashMap<SegmentNumber, i64>,
    backup: Option<cuts::BackupCut>,
    /// How often somebody has had each table maintained.
    maintained: foldhash::HashMap<TableId, u64>,
}

/// When each thing last happened, on the steady clock.
#[derive(Debug, Default)]
struct Timers {
    committed_ms: i64,
    /// In the active segment.
    first_written_ms: Option<i64>,
    fetched_ms: i64,
    saturated_ms: Option<i64>,
    swept_ms: i64,
    holds_checked_ms: i64,
}

impl Shard {
    pub fn id(&self) -> ShardId {
        self.context.store.shard
    }

    pub fn epoch(&self) -> Epoch {
        self.state.epoch
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    pub fn context(&self) -> &ShardContext {
        &self.context
    }

    /// It is ahead of the disk, so what depends on it must wait for a [`Ticket`].
    pub fn state(&self) -> &State {
        &self.state
    }

    /// The segment that recovery read, and its length.
    pub fn recovered(&self) -> (SegmentNumber, u64) {
        self.recovered
    }

    /// What its coordinators may know of the shard.
    fn status_for_coordinators(&self) -> ShardStatus<'_> {
        ShardStatus {
            id: self.id(),
            epoch: self.epoch(),
            catalog: &self.catalog,
            context: &self.context,
            is_served: self.is_served(),
            availability: self.check_available(),
            enlisted: &self.state.enlisted,
        }
    }

    fn wall_ms(&self) -> i64 {
        self.context.clock.wall_ms()
    }

    pub fn failure(&self) -> Option<&StorageError> {
        self.failure.as_ref()
    }

    /// False in a cluster if another node may have newer commits, or is about to take over.
    pub fn is_served(&self) -> bool {
        match self.context.store.log.ownership() {
            Ownership::Permanent => true,
            Ownership::Leased => self.failure.is_none() && !self.is_leaving,
            Ownership::Lapsed => false,
        }
    }

    /// Sends clients elsewhere, and goes on committing what it has accepted.
    pub fn stop_accepting(&mut self) {
        self.is_leaving = true;
    }

    /// Ends this life of the shard. What has not become durable is not acknowledged.
    pub fn vacate(&mut self) {
        let directory = &self.context.store.directory;
        self.fail(StorageError::unusable(directory, "this node does not serve it"));
    }

    /// Acknowledges nothing more in this life.
    pub fn fail(&mut self, error: StorageError) {
        self.failure.get_or_insert(error);
    }

    pub fn check_available(&self) -> Result<(), Unavailable> {
        if self.failure.is_some() { Err(Unavailable(self.id())) } else { Ok(()) }
    }

    /// Appends a change to the open commit, and applies it.
    pub fn change(&mut self, change: Change) {
        // A shard that has failed writes nothing more, and its tickets all fail.
        if self.failure.is_none() {
            self.write_expanded_rows();
            let bytes = encode(&change);
            self.writer.appender.block(BlockKind::Change, &bytes);
            if matches!(change, Change::Edit(_) | Change::DropTable(_)) {
                self.commits.live_files = None;
            }
            self.state.apply(change, &mut self.commits.open);
            self.commits.unsettled = true;
        }
    }

    /// An ID that no producer has had: the shard, its epoch and a serial number. It needs no
    /// commit, because no later life of the shard has this epoch.
    pub fn new_producer_id(&mut self) -> ProducerId {
        ProducerId::new(self.id(), self.epoch(), self.next_serial())
    }

    fn next_serial(&mut self) -> u32 {
        if self.serial == u32::MAX - 1 {
            // Recovery raises the epoch, and the numbers start again.
            let directory = &self.context.store.directory;
            self.failure =
                Some(StorageError::unusable(directory, "this epoch's serial numbers are used up"));
        }
        self.serial = self.serial.saturating_add(1);
        self.serial
    }
}
