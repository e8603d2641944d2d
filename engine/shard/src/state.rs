//! Everything that a shard stores besides rows. A checkpoint is this, whole.
//!
//! Invariant: the state changes only through [`State::append`] and [`State::apply`], at the moment
//! when the run or the change is appended to the segment. Recovery makes the same calls in the
//! same order, and so reaches the same state. Three things have no record:
//!
//! - Expiring producers. A crash that brings them back does no harm.
//! - Closing a segment, which recovery does again. But see [`State::close_segment_joining`].
//! - Trimming the replay window. Recovery drops from the window the segments whose files are gone.
//!
//! The state is therefore ahead of the disk. Readers of rows are held back by the high watermark,
//! and any other answer that depends on the state waits for a [`crate::Ticket`].

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stoa_format::{
    Block, BlockKind, CatalogVersion, ClosedSegment, DataFile, Epoch, FileId, FileLocation, Offset,
    PartitionId, Producer, ProducerId, RowsBlock, Run, SealedFile, SegmentIndex, SegmentNumber,
    TableId, TablePartition, ViewName, decode,
};
use stoa_io::DAY_MS;
use stoa_storage::{ClosedSegments, Deleted, Edit, LiveFiles, Promise, ReplayWindow, Visibility};

use crate::committed::Offsets;
use crate::enlistment::Enlistment;
use crate::groups::coordinator::GroupCoordinator;
use crate::groups::stored::GroupChange;
use crate::mirrored::MirrorPosition;
use crate::partition::Partition;
use crate::table_state::{Effects, TableState};
use crate::transactions::coordinator::TransactionCoordinator;
use crate::transactions::record::Transaction;

const PRODUCER_EXPIRY_MS: i64 = DAY_MS;

/// Past this many pairs of producer and partition, the longest idle expire early.
const MAX_PRODUCER_ENTRIES: usize = 500_000;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct State {
    pub epoch: Epoch,
    pub catalog: CatalogVersion,
    pub tables: BTreeMap<TableId, TableState>,
    #[serde(default)]
    pub segments: ClosedSegments,
    #[serde(default)]
    pub window: ReplayWindow,
    /// The groups that this shard coordinates.
    pub groups: GroupCoordinator,
    /// The transactional IDs that this shard coordinates.
    pub transactions: TransactionCoordinator,
    /// This shard's part in open transactions, wherever they are coordinated.
    pub enlisted: BTreeMap<ProducerId, Enlistment>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "one lives only until it is applied")]
pub enum Change {
    Epoch(Epoch),
    Catalog(CatalogVersion),
    DropTable(TableId),
    Edit(Edit),
    /// From here on a topic's events are expanded live, or with `None` no longer.
    Expansion {
        topic: TableId,
        created: Option<CatalogVersion>,
        backfill: bool,
    },
    Backfilled {
        at: TablePartition,
        until: Offset,
    },
    Group {
        group: ViewName,
        change: GroupChange,
        now_ms: i64,
    },
    /// `None` forgets the transactional ID.
    Transaction {
        id: ViewName,
        record: Option<Transaction>,
    },
    Enlist {
        producer: Producer,
        serial: u64,
        partitions: Vec<TablePartition>,
        groups: Vec<ViewName>,
    },
    PendingOffsets {
        producer: ProducerId,
        group: ViewName,
        offsets: Offsets,
    },
    Marker {
        producer: Producer,
        commit: bool,
        now_ms: i64,
    },
    /// A repair passes over offsets that damaged blocks may have given out.
    Skip {
        at: TablePartition,
        to: Offset,
    },
    /// A restore cuts every group's offsets back to these. Those of other partitions are forgotten.
    LimitOffsets(BTreeMap<TablePartition, Offset>),
    /// A rebuild must go through all the rows that a topic, or the table that it replaces, has so far.
    /// With `None` it is over.
    Rebuild {
        table: TableId,
        created: Option<CatalogVersion>,
    },
    Rebuilt {
        at: TablePartition,
        until: Offset,
    },
    /// Locks a table for a transaction that is enlisted, and adds to what that deletes.
    Delete {
        producer: ProducerId,
        table: TableId,
        deleted: Deleted,
    },
    /// The table has been exported.
    Promise {
        table: TableId,
        promise: Promise,
    },
    HoldExport(FileId),
    Mirrored(Vec<MirrorPosition>),
    /// Lets go of the table's files whose time is up.
    EndHolds {
        table: TableId,
        now_ms: i64,
    },
}

impl State {
    pub fn partition(&self, at: TablePartition) -> Option<&Partition> {
        self.tables.get(&at.table)?.partitions.get(&at.partition)
    }

    pub(crate) fn partition_mut(&mut self, at: TablePartition) -> &mut Partition {
        self.tables.entry(at.table).or_default().partitions.entry(at.partition).or_default()
    }

    pub(crate) fn append(&mut self, table: TableId, run: &Run) {
        let (at, epoch) = (TablePartition { table, partition: run.partition }, self.epoch);
        self.partition_mut(at).append(run, epoch);
        if let Some(sequence) = run.sequence.filter(|sequence| sequence.transactional) {
            self.enlist(sequence.producer).partitions.insert(at);
        }
    }

    fn enlist(&mut self, producer: Producer) -> &mut Enlistment {
        let enlistment = self.enlisted.entry(producer.id).or_default();
        enlistment.epoch = producer.epoch;
        enlistment
    }

    pub(crate) fn apply(&mut self, change: Change, effects: &mut Effects) {
        match change {
            Change::Epoch(epoch) => self.epoch = epoch,
            Change::Catalog(version) => self.catalog = version,
            Change::DropTable(table) => self.drop_table(table, effects),
            Change::Edit(edit) => self.edit(edit, effects),
            Change::Expansion { topic, created, backfill } => {
                let table = self.tables.entry(topic).or_default();
                table.expansion = created;
                for partition in table.partitions.values_mut() {
                    partition.backfill =
                        if backfill { partition.start } else { partition.next }..partition.next;
                }
            }
            Change::Backfilled { at, until } => self.partition_mut(at).backfill.start = until,
            Change::Rebuild { table, created } => {
                let table = self.tables.entry(table).or_default();
                (table.rebuild, table.is_frozen) = (created, false);
                for partition in table.partitions.values_mut() {
                    partition.rebuild =
                        created.map(|_| partition.start..partition.next).unwrap_or_default();
                }
            }
            Change::Rebuilt { at, until } => self.partition_mut(at).rebuild.start = until,
            Change::Delete { producer, table, deleted } => {
                if let Some(open) = self.enlisted.get_mut(&producer) {
                    open.deletion
                        .get_or_insert_with(|| (table, Deleted::default()))
                        .1
                        .add(&deleted);
                }
            }
            Change::Promise { table, promise } => {
                self.tables.entry(table).or_default().held.promise(promise)
            }
            Change::HoldExport(file) => self.hold(file, effects),
            Change::Mirrored(positions) => {
                for position in positions {
                    let epoch = self.epoch;
                    let partition = self.partition_mut(position.at);
                    partition.follow(position, epoch);
                    effects.advanced.push((position.at, partition.next));
                }
            }
            Change::EndHolds { table, now_ms } => {
                let own = self.tables.get_mut(&table);
                effects.unheld.extend(own.into_iter().flat_map(|own| own.held.end(table, now_ms)));
            }
            Change::Group { group, change, now_ms } => self.groups.apply(group, change, now_ms),

            Change::Transaction { id, record } => self.transactions.apply(id, record),
            Change::Enlist { producer, serial, partitions, groups } => {
                let enlistment = self.enlist(producer);
                enlistment.serial = serial;
                enlistment.partitions.extend(partitions);
                for group in groups {
                    enlistment.groups.entry(group).or_default();
                }
            }
            Change::PendingOffsets { producer, group, offsets } => {
                self.enlisted
                    .entry(producer)
                    .or_default()
                    .groups
                    .entry(group)
                    .or_default()
                    .extend(offsets);
            }
            Change::Marker { producer, commit, now_ms } => {
                self.end_transaction(producer, commit, now_ms, effects)
            }
            Change::Skip { at, to } => {
                let epoch = self.epoch;
                let partition = self.partition_mut(at);
                partition.advance(partition.next, to.max(partition.next), epoch);
                effects.advanced.push((at, partition.next));
            }
            Change::LimitOffsets(ends) => self.all_offsets().for_each(|offsets| {
                offsets.retain(|at, _| ends.contains_key(at));
                for (at, committed) in
                    offsets.iter_mut().filter(|(at, committed)| committed.offset > ends[at])
                {
                    (committed.offset, committed.epoch) = (ends[at], Epoch(-1));
                }
            }),
        }
    }

    /// Every group's, and those that wait for a transaction to commit.
    pub(crate) fn all_offsets(&mut self) -> impl Iterator<Item = &mut Offsets> {
        let pending =
            self.enlisted.values_mut().flat_map(|enlistment| enlistment.groups.values_mut());
        self.groups.offsets_mut().chain(pending)
    }

    /// For a file that only an export may still need.
    fn hold(&mut self, file: FileId, effects: &mut Effects) {
        effects
            .unheld
            .extend(self.tables.get_mut(&file.table).map_or(Some(file), |own| own.held.hold(file)));
    }

    pub fn held_files(&self) -> impl Iterator<Item = FileId> {
        self.tables.iter().flat_map(|(table, own)| own.held.ids(*table))
    }

    fn release(&mut self, file: &DataFile, effects: &mut Effects) {
        file.sealed().into_iter().for_each(|file| self.hold(file.id, effects));
        let (unheld, unwanted) = (self.segments.release(file), self.window.release(file));
        self.release_segments(unheld.into_iter().chain(unwanted), effects);
    }

    /// For those that a table or the replay window has let go of. The other may still want them.
    pub(crate) fn release_segments(
        &self,
        segments: impl IntoIterator<Item = ClosedSegment>,
        effects: &mut Effects,
    ) {
        let is_unused = |segment: &ClosedSegment| {
            !self.segments.contains(segment.number) && !self.window.contains(segment.number)
        };
        effects.released.extend(segments.into_iter().filter(is_unused).map(FileLocation::Segment));
    }

    fn edit(&mut self, edit: Edit, effects: &mut Effects) {
        for file in &edit.add {
            if let FileLocation::Segment(last) = file.location {
                self.segments.hold(file.origin, last);
            }
        }
        if let (Some(disk_bytes), [from], [file]) =
            (edit.window_bytes, &edit.remove[..], &edit.add[..])
            && let FileLocation::Segment(segment) = from.location
        {
            self.window.keep(segment, disk_bytes, file);
        }
        edit.remove.iter().for_each(|file| self.release(file, effects));
        self.tables.entry(edit.table).or_default().edit(edit, effects);
    }

    fn drop_table(&mut self, table: TableId, effects: &mut Effects) {
        let dropped = self.tables.remove(&table).unwrap_or_default();
        effects.released.extend(dropped.vector_files().map(FileLocation::Sealed));
        effects.unheld.extend(dropped.held.ids(table));
        let files = dropped.files;
        files.iter().for_each(|file| self.release(file, effects));
        // Segments that stand in for other tables' files have its rows too.
        let first = files.iter().next().map(|file| file.origin);
        let mixed = self.window.retain(|number| first.is_none_or(|first| number < first));
        self.release_segments(mixed, effects);
        effects.released.extend(
            files.pages().iter().filter_map(|page| page.stored()).map(FileLocation::Sealed),
        );
        for enlistment in self.enlisted.values_mut() {
            enlistment.partitions.retain(|at| at.table != table);
            enlistment.deletion.take_if(|(locked, _)| *locked == table);
        }
        for offsets in self.all_offsets() {
            let [first, last] = [i32::MIN, i32::MAX]
                .map(|number| TablePartition { table, partition: PartitionId(number) });
            offsets.extract_if(first..=last, |_, _| true).for_each(drop);
        }
    }

    fn end_transaction(
        &mut self,
        producer: Producer,
        commit: bool,
        now_ms: i64,
        effects: &mut Effects,
    ) {
        let Some(enlistment) = self.enlisted.remove(&producer.id) else { return };
        let epoch = self.epoch;
        if let Some((table, deleted)) =
            enlistment.deletion.filter(|(_, own)| commit && !own.is_empty())
        {
            self.tables.entry(table).or_default().deletions_mut().add(&deleted);
        }
        for at in enlistment.partitions {
            let partition = self.partition_mut(at);
            partition.end_transaction(producer, commit, epoch);
            if producer.epoch != enlistment.epoch {
                partition.producers.touch(producer, now_ms);
            }
            effects.advanced.push((at, partition.next));
        }
        for (group, offsets) in enlistment.groups {
            if commit && !offsets.is_empty() {
                self.groups.apply(group, GroupChange::Commit(offsets), now_ms);
            }
        }
    }

    /// Ends a transaction in a state that was read from the disk, as if its marker were there.
    pub fn assume_marker(&mut self, producer: Producer, commit: bool) {
        self.end_transaction(producer, commit, 0, &mut Effects::default());
    }

    /// Makes a segment a data file of each table that has rows in it.
    pub fn close_segment(&mut self, segment: ClosedSegment, index: &SegmentIndex) {
        self.close_segment_joining(segment, index, |_, _| false);
    }

    /// The same, but the rows join the table's last data file if both `can_grow`. That is not logged,
    /// so a checkpoint must follow at once, and a recovery must not do it.
    pub(crate) fn close_segment_joining(
        &mut self,
        segment: ClosedSegment,
        index: &SegmentIndex,
        can_grow: impl Fn(TableId, &DataFile) -> bool,
    ) {
        for (id, rows) in &index.tables {
            let (Some(table), Some(new)) = (self.tables.get_mut(id), rows.data_file(segment))
            else {
                continue;
            };
            let last = table
                .files
                .iter()
                .next_back()
                .copied()
                .filter(|last| can_grow(*id, last) && can_grow(*id, &new));
            let joined = last.map_or(new, |last| DataFile {
                origin: last.origin,
                summary: last.summary.merge(new.summary),
                max_producer_ms: last.max_producer_ms.max(new.max_producer_ms),
                ..new
            });
            let held = last.and_then(|last| last.segments());
            self.segments
                .hold(held.map_or(segment.number, |held| SegmentNumber(held.end().0 + 1)), segment);
            table.files.replace(last.as_slice(), &[joined]);
        }
    }

    /// Reads a checkpoint. Its lists lack their stored files until [`State::load_pages`].
    pub fn decode(bytes: &[u8]) -> Option<State> {
        let mut state: State = decode(bytes)?;
        // Format 1 had the segments only in the lists.
        if state.segments.iter().len() == 0 {
            for file in state.tables.values().flat_map(|table| table.files.unsealed()) {
                if let FileLocation::Segment(segment) = file.location {
                    state.segments.hold(segment.number, segment);
                }
            }
        }
        Some(state)
    }

    /// `read` returns `None` for a page that is lost.
    pub fn load_pages<E>(
        &mut self,
        mut read: impl FnMut(SealedFile) -> Result<Option<Vec<DataFile>>, E>,
    ) -> Result<(), E> {
        self.tables.values_mut().try_for_each(|table| table.files.load(&mut read))
    }

    pub fn data_files(&self) -> impl Iterator<Item = (TableId, &DataFile)> {
        self.tables
            .iter()
            .flat_map(|(id, table)| table.files.iter().map(|data_file| (*id, data_file)))
    }

    pub fn live_files(&self) -> LiveFiles {
        let tables = || self.tables.values();
        LiveFiles::of(
            &self.segments,
            tables().map(|table| &table.files),
            tables().flat_map(TableState::vector_files),
        )
    }

    /// The partitions of a table in which some stored rows may not count.
    pub fn hiding(&self, table: TableId) -> BTreeMap<PartitionId, Visibility> {
        let partitions = self.tables.get(&table).into_iter().flat_map(|table| &table.partitions);
        let hiding = partitions.filter(|(_, state)| {
            state.start > Offset(0) || !state.open.is_empty() || !state.aborted.is_empty()
        });
        hiding.map(|(partition, state)| (*partition, state.visibility())).collect()
    }

    /// Applies a block that was read from a segment, and returns its rows if it has any. `on_run`
    /// sees each run with the state before it. `None` if the block is malformed.
    pub fn replay(
        &mut self,
        block: &Block,
        mut on_run: impl FnMut(&State, TableId, &Run),
    ) -> Option<Option<RowsBlock>> {
        match block.kind {
            BlockKind::Rows => {
                let rows = RowsBlock::decode(block.body.clone())?;
                for run in rows.runs() {
                    on_run(self, rows.table(), run);
                    self.append(rows.table(), run);
                }
                return Some(Some(rows));
            }
            BlockKind::Change if !block.body.is_empty() => {
                self.apply(decode(&block.body)?, &mut Effects::default())
            }
            BlockKind::Change
            | BlockKind::Checkpoint
            | BlockKind::Index
            | BlockKind::TableIndex => {}
        }
        Some(None)
    }

    pub(crate) fn expire_producers(&mut self, now_ms: i64) {
        let partitions = self.tables.values().flat_map(|table| table.partitions.values());
        let entries = partitions.flat_map(|partition| partition.producers.entries());
        let mut times_ms: Vec<_> = entries.map(|entry| entry.active_ms).collect();
        let mut cutoff_ms = now_ms - PRODUCER_EXPIRY_MS;
        if let Some(excess) = times_ms.len().checked_sub(MAX_PRODUCER_ENTRIES) {
            cutoff_ms = cutoff_ms.max(*times_ms.select_nth_unstable(excess).1);
        }
        if times_ms.iter().any(|active_ms| *active_ms < cutoff_ms) {
            let enlisted = &self.enlisted;
            for partition in
                self.tables.values_mut().flat_map(|table| table.partitions.values_mut())
            {
                partition.producers.retain(|entry| {
                    entry.active_ms >= cutoff_ms || enlisted.contains_key(&entry.producer.id)
                });
            }
        }
    }

    /// Makes every row visible. For a state that was read from the disk.
    pub fn reveal(&mut self) {
        for partition in self.tables.values_mut().flat_map(|table| table.partitions.values_mut()) {
            partition.high_watermark = partition.next;
        }
    }
}
