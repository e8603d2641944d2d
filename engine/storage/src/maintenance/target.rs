//! What a job needs of its shard.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoa_catalog::{Catalog, NewFields, Table};
use stoa_format::{
    Epoch, FileId, Offset, PartitionId, RowSet, SegmentNumber, TableId, TablePartition,
};

use crate::edit::Edit;
use crate::file_list::FileList;
use crate::maintenance::error::{JobResult, Unavailable};
use crate::read::partition::PartitionReader;
use crate::read::snapshot::Snapshot;
use crate::table_rows::TableRows;
use crate::visibility::Bounds;

/// A table as a job found it.
#[derive(Debug)]
pub struct JobSnapshot {
    pub rows: Snapshot,
    pub epoch: Epoch,
    pub catalog: Arc<Catalog>,
    pub now_ms: i64,
    /// What producers may still write to the shard's disk.
    pub spare_bytes: u64,
    /// The newest segment with a durable commit.
    pub durable_segment: SegmentNumber,
    pub partitions: BTreeMap<PartitionId, PartitionStatistics>,
    /// Whether it is a keyed table whose tail may be resolved now.
    pub may_resolve: bool,
}

impl JobSnapshot {
    pub(super) fn is_for_iceberg(&self) -> bool {
        self.catalog.is_for_iceberg(&self.rows.table)
    }

    /// Whether it is the table that a rebuild will replace.
    pub(super) fn is_being_rebuilt(&self) -> bool {
        let table = &self.rows.table;
        self.catalog.view(table.view).is_ok_and(|view| view.is_being_rebuilt(table.id))
    }

    /// For a job that may take long on a busy core. A pin would keep every file that expires meanwhile
    /// on the disk. Such a job may find one of its inputs gone, and is then stale.
    pub(super) fn unpinned(mut self) -> JobSnapshot {
        self.rows.files._pin = Default::default();
        self
    }
}

#[derive(Clone, Debug)]
pub struct PartitionStatistics {
    pub bounds: Bounds,
    pub newest_event: Offset,
    /// No row before this is in the active segment.
    pub active_from: Offset,
    pub compaction: Compaction,
    pub backfill: Range<Offset>,
    pub rebuild: Range<Offset>,
}

/// The most groups of tombstones that wait with a clock of their own.
const MAX_TOMBSTONE_CLOCKS: usize = 16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Compaction {
    /// No key occurs twice before this offset.
    #[serde(rename = "c")]
    pub clean: Offset,
    /// Tombstones before each offset have been the only version of their key since each time.
    #[serde(rename = "t")]
    pub tombstones: Vec<(Offset, i64)>,
}

impl Compaction {
    pub fn start_tombstone_clock(&mut self, now_ms: i64) {
        // Restarting the newest clock only keeps its tombstones for longer.
        self.tombstones.truncate(MAX_TOMBSTONE_CLOCKS - 1);
        self.tombstones.push((self.clean, now_ms));
    }

    /// The offset before which tombstones have waited since `since_ms` or longer.
    pub(crate) fn tombstones_due(&self, since_ms: i64) -> Offset {
        let due = self.tombstones.iter().take_while(|(_, started_ms)| *started_ms <= since_ms);
        due.last().map_or(Offset(0), |(offset, _)| *offset)
    }
}

/// The rows that are in closed segments.
#[derive(Debug, Default)]
pub struct Backlog {
    pub files: Vec<Unsealed>,
    /// How many the segments are, and what they take on the disk.
    pub segments: usize,
    pub segment_bytes: u64,
    /// Somebody wants the segments up to this one off the disk.
    pub urgent_through: SegmentNumber,
    /// The newest segment in which most rows have expired.
    pub expired_through: SegmentNumber,
    pub disk: Room,
}

/// How much of a shard's disk is free.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Room {
    #[default]
    Plenty,
    /// What is only a cache must leave it.
    Short,
    /// Producers will soon be refused.
    VeryShort,
}

/// One data file of a table whose rows are in closed segments.
#[derive(Clone, Copy, Debug)]
pub struct Unsealed {
    pub table: TableId,
    pub origin: SegmentNumber,
    /// Whether it is small, and the table's next segment would join it.
    pub can_grow: bool,
    /// Whether the last commit of its segment is still on its way.
    pub is_closing: bool,
    /// Whether it is a small part of its segments, which other tables fill.
    pub is_minor: bool,
    /// When the broker received its oldest row.
    pub oldest_ms: i64,
    /// How long the table's settings let its rows wait.
    pub max_wait_ms: i64,
}

/// A shard, as its jobs see it. No call blocks.
pub trait JobTarget {
    /// `None` if the table has been dropped.
    fn job_snapshot(&self, table: TableId) -> Option<JobSnapshot>;

    /// The list of each table that has one.
    fn lists(&self) -> Vec<(TableId, FileList)>;

    /// What waits to be sealed.
    fn backlog(&self) -> Backlog;

    /// The same as [`JobTarget::job_snapshot`], and from now on the table's data file of that origin
    /// takes no further segments.
    fn sealing_snapshot(&mut self, table: TableId, origin: SegmentNumber) -> Option<JobSnapshot>;

    fn new_file_id(&mut self, table: TableId) -> FileId;

    /// `epoch` is the snapshot's: a recovery since then may have removed the edit's new files. With
    /// `decided`, the table must still have the settings that it has there.
    fn edit(&mut self, epoch: Epoch, edit: Edit, decided: Option<&Table>) -> JobResult;

    /// Whether an export is under way that needs the table's deleted rows to stay where they are.
    fn spares_rows(&self, table: TableId) -> bool;

    /// The message shows in the table's status for as long as the file is live.
    fn note_damage(&mut self, file: FileId, message: String);

    /// Takes the replay window off the disk, since it may have rows that a table no longer has.
    fn empty_window(&mut self);

    /// Closes the active segment with the next commit, if it holds rows.
    fn close_active_segment(&mut self);

    /// A reader of committed events, from `from` or from the partition's start if that is later.
    fn committed_reader(
        &self,
        topic: &Arc<Table>,
        partition: PartitionId,
        from: Offset,
        max_bytes: usize,
    ) -> Option<PartitionReader>;

    /// Commits rows together with their cursor, unless the topic or the target has changed since they
    /// were made. Returns whether the disk is behind.
    fn backfill(&mut self, step: BackfillStep) -> JobResult<bool>;
    /// Appends rows to a keyed table, unless a `DELETE` may have taken those that they are copies of. Returns
    /// whether the disk is behind.
    fn complete_rows(&mut self, step: CompletionStep) -> JobResult<bool>;
}

/// Copies of rows, with the values that Debezium left out of those.
pub struct CompletionStep {
    pub at: TablePartition,
    /// Of the snapshot that they were made from, with the count in its [`crate::Deletions`].
    pub epoch: Epoch,
    pub statements: u64,
    pub blocks: Vec<TableRows>,
}

/// Rows for the target of an expansion or of a rebuild, and what they were made from.
pub struct BackfillStep {
    pub topic: Arc<Table>,
    pub target: Arc<Table>,
    /// Of the topic, or for rows that are carried over, of the old table.
    pub from: TablePartition,
    pub offsets: Range<Offset>,
    pub blocks: Vec<TableRows>,
    /// The events that it has left out because their rows were deleted. The next rebuild must do the same.
    pub deleted_events: RowSet,
}

/// What a backfill needs beyond its own shard. Both calls block.
pub trait WholeEngine {
    /// Every shard's part of a table, for reading where its rows come from.
    fn snapshots(&self, table: &Arc<Table>) -> JobResult<Vec<Arc<Snapshot>>>;
    /// Returns once this shard has a catalog with columns for them.
    fn evolve(&self, fields: NewFields) -> JobResult;
}

/// How maintenance reaches its shard: from another thread in a server, directly in a simulation.
pub trait ShardAccess {
    fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn JobTarget) -> T + Send + 'static,
    ) -> Result<T, Unavailable>;
    /// Waits until both manifest slots cover what the shard has accepted, and unused files are gone.
    fn settle(&self) -> Result<(), Unavailable>;
}
