//! A shard: one core's partitions, groups and transactions, as a state machine with no I/O.
//!
//! Its methods accept work and return at once. Whoever drives it asks for disk operations and
//! reports their completion. Commits begin only inside that asking, so whatever a caller does
//! between two such calls lands in one commit: that is what makes a produce request atomic.

mod append;
mod commit;
mod edits;
mod expand;
mod install;
mod partition;
mod prepare;
mod producers;
mod reading;
pub(crate) mod recovery;
mod replay;
mod report;
mod state;
mod table_rows;
mod upkeep;
mod validate;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use append::Acting;
pub use append::{AppendError, Appended, Offered};
pub(crate) use commit::Pins;
pub(crate) use edits::EditError;
pub use partition::Bounds;
pub(crate) use partition::{Aborted, Compaction, Partition};
pub(crate) use prepare::Prepared;
pub use reading::{PartitionError, ProducerStatus};
pub(crate) use replay::Replay;
pub use report::TableStatus;
pub(crate) use state::{Change, Cleaned, Edit, State, TableState};
pub(crate) use table_rows::TableRows;
pub(crate) use upkeep::headroom_bytes;
pub use validate::RequestBudget;

use crate::catalog::Catalog;
use crate::clock::Clock;
use crate::cluster::Lease;
use crate::error::StorageError;
use crate::groups::{GroupCounts, Groups};
use crate::ids::{Epoch, ProducerId, SegmentNumber, ShardId};
use crate::memory::MemoryPlan;
use crate::metrics::ShardMetrics;
use crate::replica::Cuts;
use crate::segment::{BlockKind, Writer};
use crate::store::Store;
use crate::transactions::Ended;

/// What a shard is given, and keeps through recoveries.
#[derive(Clone, Debug)]
pub(crate) struct ShardContext {
    pub(crate) store: Arc<Store>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) memory: MemoryPlan,
    pub(crate) group_counts: Arc<GroupCounts>,
    pub(crate) destination: Destination,
}

/// Where a shard's commits go.
#[derive(Clone, Debug)]
pub(crate) enum Destination {
    Disk,
    /// The disk, and later a replica, whose copier learns of each commit here.
    Replicated(Arc<Cuts>),
    Bucket {
        /// Each commit is a request that costs money, so they begin at least this far apart.
        linger_us: i64,
        /// The node's. A simulation has none.
        lease: Option<Arc<Lease>>,
    },
}

impl ShardContext {
    /// For a shard that shares nothing with others.
    pub(crate) fn alone(
        store: Arc<Store>,
        clock: Arc<dyn Clock>,
        memory: MemoryPlan,
    ) -> ShardContext {
        ShardContext {
            store,
            clock,
            memory,
            group_counts: Arc::default(),
            destination: Destination::Disk,
        }
    }
}

/// Stands for everything that a shard had accepted at some moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    epoch: Epoch,
    commit: u64,
}

/// The shard cannot commit. What it had accepted may or may not be there after its recovery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("shard {0} is recovering, moving to another node or stopping; try again")]
pub struct Unavailable(pub ShardId);

#[derive(Debug)]
pub struct Shard {
    pub(crate) context: ShardContext,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) state: State,
    pub(crate) groups: Groups,
    pub(crate) ended: Ended,
    /// The segment that recovery read, and its length.
    pub(crate) recovered: (SegmentNumber, u64),
    writer: Writer,
    commits: commit::Commits,
    expansions: expand::Expansions,
    upkeep: upkeep::Upkeep,
    metrics: ShardMetrics,
    /// What the scrub has found.
    damage: foldhash::HashMap<crate::source::FileId, String>,
    /// Holds one decompressed batch.
    scratch: Vec<u8>,
    /// Numbers the producer IDs and the sealed files of this epoch.
    serial: u32,
    /// Whether it is about to move to another node.
    is_leaving: bool,
    /// The first I/O failure. It latches: only recovery makes a shard that can commit again.
    failure: Option<StorageError>,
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

    pub(crate) fn wall_ms(&self) -> i64 {
        self.context.clock.wall_ms()
    }

    pub(crate) fn failure(&self) -> Option<&StorageError> {
        self.failure.as_ref()
    }

    /// False in a cluster if another node may have newer commits, or is about to take over.
    pub fn is_served(&self) -> bool {
        let Destination::Bucket { lease, .. } = &self.context.destination else { return true };
        self.failure.is_none()
            && !self.is_leaving
            && lease.as_ref().is_none_or(|lease| lease.holds())
    }

    /// Sends clients elsewhere, and goes on committing what it has accepted.
    pub(crate) fn stop_accepting(&mut self) {
        self.is_leaving = true;
    }

    /// Ends this life of the shard. What has not become durable is not acknowledged.
    pub(crate) fn vacate(&mut self) {
        let directory = &self.context.store.directory;
        self.fail(StorageError::unusable(directory, "this node does not serve it"));
    }

    /// Acknowledges nothing more in this life.
    pub(crate) fn fail(&mut self, error: StorageError) {
        self.failure.get_or_insert(error);
    }

    pub fn check_available(&self) -> Result<(), Unavailable> {
        if self.failure.is_some() { Err(Unavailable(self.id())) } else { Ok(()) }
    }

    /// Appends a change to the open commit, and applies it.
    pub(crate) fn change(&mut self, change: Change) {
        // A shard that has failed writes nothing more, and its tickets all fail.
        if self.failure.is_none() {
            self.write_expanded_rows();
            let bytes = postcard::to_stdvec(&change).expect("a change is plain data");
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
        let (shard, epoch) = (i64::from(self.id().0), i64::from(self.epoch().0));
        ProducerId(shard << 53 | (epoch & 0x1f_ffff) << 32 | i64::from(self.next_serial()))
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
