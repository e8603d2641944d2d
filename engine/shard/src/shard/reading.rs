//! Hands out what readers need, so that they can go on without the shard.

use std::sync::Arc;

use stoa_catalog::Table;
use stoa_format::{Epoch, Offset, PartitionId, Producer, TablePartition};
use stoa_storage::{Bounds, PartitionReader, Snapshot, TableFiles};

use crate::error::PartitionError;
use crate::partition::Partition;
use crate::shard::Shard;

#[derive(Clone, Copy, Debug)]
pub struct ProducerStatus {
    pub producer: Producer,
    pub last_sequence: Option<i32>,
    pub timestamp_ms: i64,
    pub transaction_start: Option<Offset>,
}

impl Shard {
    pub(super) fn check_owner(
        &self,
        table: &Table,
        partition: PartitionId,
    ) -> Result<TablePartition, PartitionError> {
        match table.shard_of(partition) {
            Some(shard) if shard == self.id() && self.is_served() => Ok(table.at(partition)),
            Some(_) => Err(PartitionError::NotLeader),
            None => Err(PartitionError::Unknown),
        }
    }

    /// Compares the epoch that a client believes in with the shard's. A negative one is no claim.
    pub fn check_epoch(&self, believed: Epoch) -> Result<(), PartitionError> {
        match believed.cmp(&self.epoch()) {
            std::cmp::Ordering::Less if believed.0 >= 0 => Err(PartitionError::OldEpoch),
            std::cmp::Ordering::Greater => Err(PartitionError::FutureEpoch),
            _ => Ok(()),
        }
    }

    fn owned(
        &self,
        table: &Table,
        partition: PartitionId,
    ) -> Result<Option<&Partition>, PartitionError> {
        Ok(self.state.partition(self.check_owner(table, partition)?))
    }

    pub fn bounds(&self, table: &Table, partition: PartitionId) -> Result<Bounds, PartitionError> {
        Ok(self.owned(table, partition)?.map(Partition::bounds).unwrap_or_default())
    }

    /// The latest epoch that is not after `epoch`, and where it ends. `None` if it is yet to come.
    pub fn end_of_epoch(
        &self,
        table: &Table,
        partition: PartitionId,
        epoch: Epoch,
    ) -> Result<Option<(Epoch, Offset)>, PartitionError> {
        let state = self.owned(table, partition)?;
        let (found, end) = state.map_or((epoch, Offset(0)), |state| state.end_of_epoch(epoch));
        let found = if epoch == self.epoch() { epoch } else { found };
        Ok((Epoch(0)..=self.epoch()).contains(&epoch).then_some((found, end)))
    }

    pub fn producers(
        &self,
        table: &Table,
        partition: PartitionId,
    ) -> Result<Vec<ProducerStatus>, PartitionError> {
        let Some(state) = self.owned(table, partition)? else { return Ok(Vec::new()) };
        let statuses = state.producers.entries().iter().map(|entry| ProducerStatus {
            producer: entry.producer,
            last_sequence: entry.last_sequence(),
            timestamp_ms: entry.timestamp_ms,
            transaction_start: state
                .open
                .iter()
                .find(|open| open.producer == entry.producer.id)
                .map(|open| open.first),
        });
        Ok(statuses.collect())
    }

    fn files(&self, table: &Table) -> TableFiles {
        TableFiles {
            store: self.context.store.clone(),
            table: table.id,
            list: self
                .state
                .tables
                .get(&table.id)
                .map(|state| state.files.clone())
                .unwrap_or_default(),
            segments: self.state.segments.clone(),
            window: self.state.window.clone(),
            deletions: self.state.tables.get(&table.id).and_then(|state| state.deletions.clone()),
            closing: self.commits.closing.clone().map(|(segment, index)| (segment.number, index)),
            _pin: self.retirement.pin(),
        }
    }

    /// A reader of a topic's partition from `from`. It is sure to reach `max_bytes` of events, or
    /// else the end of the partition.
    pub fn reader(
        &self,
        topic: &Arc<Table>,
        partition: PartitionId,
        from: Offset,
        read_committed: bool,
        max_bytes: usize,
    ) -> Result<PartitionReader, PartitionError> {
        let state = self.owned(topic, partition)?;
        let visibility = state.map(Partition::visibility).unwrap_or_default();
        let bounds = visibility.bounds;
        if !(bounds.start..=bounds.high_watermark).contains(&from) {
            return Err(PartitionError::OutOfRange(bounds));
        }
        let offsets = from..bounds.end(read_committed);
        let neighbours = self.state.tables.get(&topic.id).map_or(1, |own| own.partitions.len());
        Ok(PartitionReader::new(
            topic,
            partition,
            offsets,
            visibility,
            self.files(topic),
            &self.writer,
            max_bytes,
        )
        .one_of(neighbours))
    }

    /// The partition's committed rows from this offset on are in the active segment.
    pub(super) fn active_from(&self, at: TablePartition, own: &Partition) -> Offset {
        let index = self.writer.appender.index().tables.get(&at.table);
        let first = index.and_then(|index| index.runs_from(at.partition, Offset(0)).first());
        first.map_or(own.high_watermark, |run| run.first.min(own.high_watermark))
    }

    /// This shard's part of a table, as it is now.
    pub fn snapshot(&self, table: &Arc<Table>) -> Snapshot {
        let (segment, durable) = (self.writer.appender.segment().number, self.writer.durable());
        let unsealed = self.writer.appender.index().tables.get(&table.id);
        let blocks = unsealed.into_iter().flat_map(|index| &index.blocks).copied();
        let mut snapshot = Snapshot::new(
            table.clone(),
            self.files(table),
            self.state.hiding(table.id),
            (segment, blocks.collect()),
            durable,
        );
        snapshot.ends = self.ends(table);
        snapshot.is_locked = self.lock_holder(table.id).is_some();
        if let Some(state) = self.state.tables.get(&table.id).filter(|_| table.is_keyed()) {
            snapshot.keyed = state.keyed();
            snapshot.keyed.tail_position =
                unsealed.map_or(0, |index| snapshot.keyed.tail_position_in(index));
        }
        snapshot
    }
}
