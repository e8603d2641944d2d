//! Writes rows of ordinary tables: expanded live, backfilled or inserted.

use stoa_catalog::Table;
use stoa_decode::{Incoming, Origin};
use stoa_format::{PartitionId, Producer, Records, Run, Sequence, TableId, TablePartition};
use stoa_storage::TableRows;

use crate::error::{AppendError, PartitionError};
use crate::expansions::{Expansions, Gathered};
use crate::shard::Shard;

/// Rows that wait in builders are written once all topics together have this much.
const GATHERED_BYTES: usize = 2 << 20;

impl Shard {
    /// This shard's partition of an ordinary table.
    fn own_partition(&self, table: TableId) -> TablePartition {
        TablePartition { table, partition: PartitionId(self.id().0.into()) }
    }

    /// Where the rows go that are made from a partition of the topic, or of the table that a rebuild replaces.
    fn partition_for(&self, target: TableId, source: PartitionId) -> TablePartition {
        let keyed = self.catalog.table(target).filter(|table| table.is_keyed());
        keyed.map_or_else(|| self.own_partition(target), |table| table.at(source))
    }

    /// Where the next rows that are expanded from `source` go.
    fn expanded_run(&self, at: TablePartition, rows: u32, source: &Run) -> Run {
        let transaction = source.sequence.filter(|from| from.transactional);
        let sequence = transaction.map(|from| Sequence { first: -1, ..from });
        Run { sequence, ..self.next_run(at, rows, source.broker_ms) }
    }

    /// Expands a batch that has just been accepted as `source`, if its topic has an expansion.
    pub(super) fn expand(&mut self, topic: &Table, source: &Run, mut records: Records<'_>) {
        let Some(target) = self.expansions.gathered(&self.catalog, topic).map(|own| own.target)
        else {
            return;
        };
        let batch = Origin {
            partition: source.partition,
            offset: source.first,
            broker_ms: source.broker_ms,
        };
        while records.size_bytes() > 0 {
            let mut run =
                self.expanded_run(self.partition_for(target, source.partition), 0, source);
            let Expansions { by_topic, unwritten, unwritten_bytes } = &mut self.expansions;
            let Gathered { expander, runs, .. } = by_topic.get_mut(&topic.id).expect("it was made");
            let before_bytes = expander.size_bytes();
            while !expander.is_full()
                && let Some(Ok(record)) = records.next()
            {
                let event = Incoming::of_record(batch, &record);
                run.rows += expander.push(&event);
                run.event_bytes += event.value.len() as u32;
            }
            // Memory is planned by this figure, so it must not be far below what the rows take.
            let added_bytes = expander.size_bytes() - before_bytes;
            run.event_bytes = run.event_bytes.max(added_bytes as u32 / 4);
            *unwritten_bytes += added_bytes;
            let is_due = expander.is_full() || *unwritten_bytes >= GATHERED_BYTES;
            if run.rows > 0 {
                unwritten.extend(runs.is_empty().then_some(topic.id));
                runs.push(run);
                self.accept(target, &run);
            }
            if is_due {
                self.write_expanded_rows();
            }
        }
    }

    pub(super) fn write_expanded_rows(&mut self) {
        self.expansions.write(&mut self.writer.appender, &mut self.metrics);
    }

    /// Builders are made for one catalog's columns.
    pub(super) fn forget_expanders(&mut self) {
        self.write_expanded_rows();
        self.expansions.by_topic.clear();
    }

    /// Appends rows that were expanded elsewhere: from a batch that has just been accepted as
    /// `source`, or by a backfill, of the partition `from`. No rows may be waiting in builders.
    pub(super) fn write_expanded(
        &mut self,
        topic: &Table,
        (from, target): (PartitionId, TableId),
        rows: TableRows,
        source: Option<&Run>,
    ) {
        if topic.expansion.as_ref().is_some_and(|rule| rule.target == target) {
            self.metrics.table(topic.id).expansion_errors += rows.errors;
        }
        self.write_rows(self.partition_for(target, from), rows, source);
    }

    pub(super) fn write_rows(&mut self, at: TablePartition, rows: TableRows, source: Option<&Run>) {
        let run = match source {
            Some(source) => self.expanded_run(at, rows.rows, source),
            None => self.next_run(at, rows.rows, self.wall_ms()),
        };
        let run = Run { event_bytes: rows.event_bytes, ..run };
        let origins = source.and_then(|source| rows.origins_in(source));
        self.writer.appender.draft(at.table, vec![run], rows.block, origins.as_ref());
        self.accept(at.table, &run);
    }

    pub(super) fn make_room_for(&mut self, blocks: &[TableRows]) -> Result<(), AppendError> {
        self.check_available()?;
        self.spare_space.claim(blocks.iter().map(|rows| rows.event_bytes as usize).sum())?;
        self.write_expanded_rows();
        Ok(())
    }

    /// Appends all of the rows to an ordinary table, or none. Columns that are left out read as null.
    pub fn insert(&mut self, table: TableId, blocks: Vec<TableRows>) -> Result<(), AppendError> {
        self.insert_in(None, table, blocks)
    }

    /// The same, as part of the open transaction of a producer, if one is given.
    pub fn insert_in(
        &mut self,
        transaction: Option<Producer>,
        table: TableId,
        blocks: Vec<TableRows>,
    ) -> Result<(), AppendError> {
        if self.catalog.table(table).is_none_or(|table| table.is_topic()) {
            return Err(PartitionError::Unknown.into());
        }
        if self.catalog.table(table).is_some_and(|table| table.is_keyed()) {
            return Err(AppendError::Keyed);
        }
        let at = self.own_partition(table);
        let is_enlisted = |producer: Producer| {
            let open = self.state.enlisted.get(&producer.id);
            open.is_some_and(|open| open.epoch == producer.epoch && open.partitions.contains(&at))
        };
        if !transaction.is_none_or(is_enlisted) {
            return Err(AppendError::NotInTransaction);
        }
        let view = self.catalog.table(table).and_then(|own| self.catalog.view(own.view).ok());
        if view.is_some_and(|view| view.is_being_rebuilt(table)) {
            return Err(AppendError::BeingRebuilt);
        }
        self.make_room_for(&blocks)?;
        let sequence =
            transaction.map(|producer| Sequence { producer, first: -1, transactional: true });
        for rows in blocks {
            let source = Run { sequence, ..self.next_run(at, rows.rows, self.wall_ms()) };
            self.write_rows(at, rows, Some(&source));
        }
        Ok(())
    }
}
