//! Everything that a shard stores besides rows. A checkpoint is this, whole.
//!
//! Invariant: the state changes only through [`State::append`] and [`State::apply`], at the moment
//! when the run or the change is appended to the segment. Recovery makes the same calls in the
//! same order, and so reaches the same state. Two things need no record, because forgetting them
//! in a crash is harmless: closing a segment, and expiring producers.
//!
//! The state is therefore ahead of the disk. Readers of rows are held back by the high watermark,
//! and any other answer that depends on the state waits for a [`super::Ticket`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::partition::Partition;
use crate::groups::{GroupChange, Offsets, StoredGroup};
use crate::ids::{CatalogVersion, Epoch, Offset, PartitionId, Producer, ProducerId, SegmentNumber};
use crate::ids::{TableId, TablePartition, ViewName};
use crate::segment::{Run, SegmentIndex};
use crate::source::{ClosedSegment, Location, Source};
use crate::transactions::Transaction;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) epoch: Epoch,
    pub(crate) catalog: CatalogVersion,
    pub(crate) tables: BTreeMap<TableId, TableState>,
    /// The groups that this shard coordinates.
    pub(crate) groups: BTreeMap<ViewName, StoredGroup>,
    /// The transactional IDs that this shard coordinates.
    pub(crate) transactions: BTreeMap<ViewName, Transaction>,
    /// This shard's part in open transactions, wherever they are coordinated.
    pub(crate) enlisted: BTreeMap<ProducerId, Enlistment>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct TableState {
    pub(crate) partitions: BTreeMap<PartitionId, Partition>,
    /// Sealed files and closed segments, oldest first.
    pub(crate) sources: Arc<Vec<Source>>,
    /// The expansion that the partitions' backfill ranges belong to.
    pub(crate) expansion: Option<CatalogVersion>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Enlistment {
    pub(crate) epoch: i16,
    /// Which of the producer's transactions it is.
    pub(crate) serial: u64,
    pub(crate) partitions: BTreeSet<TablePartition>,
    /// Offsets that become the groups' own if the transaction commits.
    pub(crate) groups: BTreeMap<ViewName, Offsets>,
}

/// Stored by variant number: new variants go at the end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Change {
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
}

/// The result of one piece of maintenance on one table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Edit {
    pub(crate) table: TableId,
    pub(crate) remove: Vec<Source>,
    pub(crate) add: Vec<Source>,
    pub(crate) starts: Vec<(PartitionId, Offset)>,
    /// In each partition, no unsealed row lies before this offset.
    pub(crate) sealed: Vec<(PartitionId, Offset)>,
    pub(crate) cleaned: Vec<Cleaned>,
    pub(crate) now_ms: i64,
}

/// How far a compaction got in one partition.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Cleaned {
    pub(crate) partition: PartitionId,
    pub(crate) clean: Offset,
    pub(crate) met_tombstones: bool,
    pub(crate) dropped_tombstones_before: Offset,
}

/// What the shard must act on once a change is durable.
#[derive(Debug, Default)]
pub(crate) struct Effects {
    pub(crate) advanced: Vec<(TablePartition, Offset)>,
    /// Files that a table stopped using. Another table may still use a segment among them.
    pub(crate) released: Vec<Location>,
}

impl State {
    pub(crate) fn partition(&self, at: TablePartition) -> Option<&Partition> {
        self.tables.get(&at.table)?.partitions.get(&at.partition)
    }

    pub(super) fn partition_mut(&mut self, at: TablePartition) -> &mut Partition {
        self.tables.entry(at.table).or_default().partitions.entry(at.partition).or_default()
    }

    pub(super) fn append(&mut self, table: TableId, run: &Run) {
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

    pub(super) fn apply(&mut self, change: Change, effects: &mut Effects) {
        match change {
            Change::Epoch(epoch) => self.epoch = epoch,
            Change::Catalog(version) => self.catalog = version,
            Change::DropTable(table) => self.drop_table(table, effects),
            Change::Edit(edit) => self.tables.entry(edit.table).or_default().edit(edit, effects),
            Change::Expansion { topic, created, backfill } => {
                let table = self.tables.entry(topic).or_default();
                table.expansion = created;
                for partition in table.partitions.values_mut() {
                    partition.backfill =
                        if backfill { partition.start } else { partition.next }..partition.next;
                }
            }
            Change::Backfilled { at, until } => self.partition_mut(at).backfill.start = until,
            Change::Group { group, change, now_ms } => {
                change.apply(group, now_ms, &mut self.groups)
            }
            Change::Transaction { id, record: Some(record) } => {
                drop(self.transactions.insert(id, record))
            }
            Change::Transaction { id, record: None } => drop(self.transactions.remove(&id)),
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
        self.groups.values_mut().map(|group| &mut group.offsets).chain(pending)
    }

    fn drop_table(&mut self, table: TableId, effects: &mut Effects) {
        let sources = self.tables.remove(&table).unwrap_or_default().sources;
        effects.released.extend(sources.iter().map(|source| source.location));
        for enlistment in self.enlisted.values_mut() {
            enlistment.partitions.retain(|at| at.table != table);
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
                GroupChange::Commit(offsets).apply(group, now_ms, &mut self.groups);
            }
        }
    }

    /// Ends a transaction in a state that was read from the disk, as if its marker were there.
    pub(crate) fn assume_marker(&mut self, producer: Producer, commit: bool) {
        self.end_transaction(producer, commit, 0, &mut Effects::default());
    }

    /// Makes a segment a source of each table that has rows in it.
    pub(crate) fn close_segment(&mut self, segment: ClosedSegment, index: &SegmentIndex) {
        for (id, rows) in &index.tables {
            if let (Some(table), Some(summary)) = (self.tables.get_mut(id), rows.summary()) {
                let source = Source {
                    origin: segment.number,
                    location: Location::Segment(segment),
                    summary,
                };
                Arc::make_mut(&mut table.sources).push(source);
            }
        }
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = (TableId, &Source)> {
        self.tables.iter().flat_map(|(id, table)| table.sources.iter().map(|source| (*id, source)))
    }

    pub(super) fn uses_segment(&self, number: SegmentNumber) -> bool {
        // Tables are sealed in order, so the last is the likeliest.
        self.tables.values().rev().any(|table| {
            let found = table.sources.binary_search_by_key(&number, |source| source.origin);
            found.is_ok_and(|at| matches!(table.sources[at].location, Location::Segment(_)))
        })
    }

    /// Makes every row visible. For a state that was read from the disk.
    pub(crate) fn reveal(&mut self) {
        for partition in self.tables.values_mut().flat_map(|table| table.partitions.values_mut()) {
            partition.high_watermark = partition.next;
        }
    }
}

impl TableState {
    fn edit(&mut self, edit: Edit, effects: &mut Effects) {
        if !edit.remove.is_empty() || !edit.add.is_empty() {
            let sources = Arc::make_mut(&mut self.sources);
            let removed: BTreeSet<_> = edit.remove.iter().map(|source| source.origin).collect();
            sources.retain(|source| !removed.contains(&source.origin));
            sources.extend(edit.add);
            sources.sort_by_key(|source| source.origin);
            effects.released.extend(edit.remove.iter().map(|source| source.location));
        }
        for (partition, start) in edit.starts {
            self.partitions.entry(partition).or_default().move_start(start);
        }
        for (partition, offset) in edit.sealed {
            self.partitions.entry(partition).or_default().aborted.forget_before(offset);
        }
        for cleaned in edit.cleaned {
            let compaction = &mut self.partitions.entry(cleaned.partition).or_default().compaction;
            compaction.clean = cleaned.clean;
            compaction.tombstones.retain(|(offset, _)| *offset > cleaned.dropped_tombstones_before);
            if cleaned.met_tombstones {
                compaction.start_tombstone_clock(edit.now_ms);
            }
        }
    }
}
