//! Deletes or replaces any number of a table's rows, all of them or none.
//!
//! 1. A transaction locks the table on each shard, in the shards' order, so that two never wait for each other.
//! 2. The caller takes its snapshot, and names the rows. Those that replace them go to the disk as they come.
//! 3. Each shard is told which of its rows go. That takes effect with the transaction's marker.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Int32Type, Int64Type, Schema, SchemaRef};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use stoa_catalog::{CatalogError, Operation, Principal, Table};
use stoa_format::{Offset, PartitionId, Producer, RowSet, ShardId, TableId};
use stoa_io::MIB;
use stoa_shard::{AppendError, DELETE_ID_PREFIX};
use stoa_storage::{Deleted, Unavailable, older_versions};

use crate::call::Call;
use crate::engine::Engine;
use crate::operations::insertion::Insertion;
use crate::operations::statement_transaction::StatementTransaction;
use crate::operations::transactions::Enlist;
use crate::shard_thread::local::LocalShard;

/// For the list of one statement's rows. Each takes at most two bytes, and neighbours next to nothing.
const MAX_LIST_BYTES: usize = 64 * MIB;
/// It is measured each time that it has grown by this many.
const MEASURED_ROWS: u64 = 1 << 20;
/// Of that list, in one call to a shard.
const PART_BYTES: usize = MIB;
/// A call waits no longer for the lock, and is then made again.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Lock(Enlist, TableId);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Delete(Producer, TableId, Deleted);

impl Call for Lock {
    /// False if another statement still has it.
    type Answer = Result<bool, AppendError>;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        let Lock(enlist, table) = self;
        shard.with(|shard| enlist.apply(shard))?;
        let locked = shard.until(|shard| {
            Some(shard.lock_table(enlist.producer, table)).filter(|own| *own != Ok(false))
        });
        let outcome = tokio::time::timeout(LOCK_PATIENCE, locked).await.unwrap_or(Ok(false));
        shard.commit(|_| outcome).await
    }
}

impl Call for Delete {
    type Answer = Result<(), AppendError>;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        shard.uncongested().await;
        shard.commit(|shard| shard.delete_in(self.0, self.1, self.2)).await
    }
}

/// Dropping it leaves the table as it was.
pub struct Deletion {
    engine: Engine,
    principal: Principal,
    insertion: Insertion,
    producer: Producer,
    is_update: bool,
    deleted: Deleted,
    count: u64,
}

impl Engine {
    /// Waits for any other `DELETE` or `UPDATE` of the table. The rows must be chosen from a snapshot that is
    /// taken after this has returned. With `is_update`, each gets another in its place.
    pub async fn begin_deletion_as(
        &self,
        principal: &Principal,
        table: Arc<Table>,
        is_update: bool,
    ) -> Result<Result<Deletion, AppendError>, CatalogError> {
        self.check_deletion(principal, &table, is_update)?;
        let lock = async {
            let (transaction, enlist) =
                StatementTransaction::begin(self, DELETE_ID_PREFIX, &table, is_update).await?;
            let (producer, lock) = (transaction.producer, Lock(enlist, table.id));
            let insertion = Insertion::within(self, principal, table.clone(), transaction);
            for shard in self.shard_ids() {
                while !self.call(shard, lock.clone()).await?? {}
            }
            let (engine, principal) = (self.clone(), principal.clone());
            Ok(Deletion {
                engine,
                principal,
                insertion,
                producer,
                is_update,
                deleted: Deleted::default(),
                count: 0,
            })
        };
        Ok(lock.await)
    }

    /// By the newest catalog.
    fn check_deletion(
        &self,
        principal: &Principal,
        table: &Table,
        is_update: bool,
    ) -> Result<(), CatalogError> {
        let catalog = self.catalog();
        let now = catalog
            .table(table.id)
            .ok_or_else(|| CatalogError::UnknownTable(table.name.clone()))?;
        for operation in
            [Operation::Read, if is_update { Operation::Write } else { Operation::Delete }]
        {
            catalog.rights(principal)?.check_on(operation, now)?;
        }
        let refusal = match catalog.view(now.view)?.topic_expanded_into(now.id) {
            _ if !is_update => return Ok(()),
            _ if now.is_topic() => {
                "is a topic, whose events never change; DELETE can take them away"
            }
            _ if now.is_keyed() => {
                "is keyed, so its rows change only by events with their keys; DELETE can take them away"
            }
            Some(_) => {
                "is filled by an expansion, so its rows are those of its events; DELETE can take them away"
            }
            // The new rows would lack what has been put into a new column.
            None if now.columns() != table.columns() => "has been altered meanwhile; try again",
            None => return Ok(()),
        };
        Err(CatalogError::Refused(format!("{} cannot be updated: it {refusal}", now.name)))
    }
}

impl Deletion {
    pub fn table(&self) -> &Arc<Table> {
        self.insertion.table()
    }

    /// [`Table::deletion_fields`], and for an update then the new row's columns.
    pub fn schema(&self) -> SchemaRef {
        let table = self.table();
        let new =
            &table.schema().fields()[..if self.is_update { table.visible_columns() } else { 0 }];
        Arc::new(Schema::new([&table.deletion_fields(), new].concat()))
    }

    /// How many rows have been named.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// `batch` has the columns of [`Deletion::schema`]. A row that is named again is passed over.
    pub async fn push(&mut self, batch: RecordBatch) -> Result<(), AppendError> {
        let pairs = |at: usize| {
            let (partitions, offsets) = (
                batch.column(at).as_primitive::<Int32Type>(),
                batch.column(at + 1).as_primitive::<Int64Type>(),
            );
            partitions
                .iter()
                .zip(offsets)
                .map(|(partition, offset)| Some((PartitionId(partition?), Offset(offset?))))
        };
        let (naming, Deleted { rows, events }) =
            (self.insertion.table().deletion_fields().len(), &mut self.deleted);
        let are_new = pairs(0)
            .map(|row| row.is_some_and(|(partition, offset)| rows.insert(partition, offset)));
        let are_new = BooleanArray::from(Vec::from_iter(are_new));
        if naming > 2 {
            pairs(2).flatten().for_each(|(partition, offset)| _ = events.insert(partition, offset));
        }
        let before = self.count;
        self.count += are_new.true_count() as u64;
        if before / MEASURED_ROWS != self.count / MEASURED_ROWS {
            self.measure()?;
        }
        if !self.is_update {
            return Ok(());
        }
        let new = batch
            .project(&Vec::from_iter(naming..batch.num_columns()))
            .and_then(|new| filter_record_batch(&new, &are_new));
        self.insertion.push(new.expect("it has those columns, and the mask was made for it")).await
    }

    fn measure(&mut self) -> Result<(), AppendError> {
        let Deleted { rows, events } = &mut self.deleted;
        [&mut *rows, &mut *events].into_iter().for_each(RowSet::compress);
        match rows.size_bytes() + events.size_bytes() {
            ..=MAX_LIST_BYTES => Ok(()),
            _ => Err(AppendError::Reported(format!(
                "nothing was changed: the list of its rows passed {} MiB at {} rows; split it into several statements",
                MAX_LIST_BYTES / MIB,
                self.count
            ))),
        }
    }

    /// In a compacted topic, an event hides the older ones of its key, and they must not come back in its place.
    async fn add_older_versions(&mut self) -> Result<(), AppendError> {
        let (engine, table) = (self.engine.clone(), self.table().clone());
        if self.count == 0
            || !engine.catalog().table(table.id).is_some_and(|now| now.settings.compact)
        {
            return Ok(());
        }
        let (parts, rows) =
            (engine.take_snapshots(&[table]).await?.tables.concat(), self.deleted.rows.clone());
        let memory_bytes = engine.memory().segment.min(MIB + 256 * self.count as usize);
        let search = move |_permit| older_versions(&parts, &rows, memory_bytes);
        let older = engine.0.workers.run(memory_bytes + 16 * MIB, search).await;
        self.deleted.rows.add(
            &older
                .map_err(|error| AppendError::Reported(format!("nothing was changed: {error}")))?,
        );
        Ok(())
    }

    async fn tell_shards(&mut self) -> Result<(), AppendError> {
        self.add_older_versions().await?;
        self.measure()?;
        let (engine, planned, producer) = (&self.engine, self.insertion.table(), self.producer);
        // A topic may have grown since the statement was planned, and its new partitions were read too.
        let catalog = engine.catalog();
        let table = catalog.table(planned.id).unwrap_or(planned);
        let Deleted { mut rows, mut events } = std::mem::take(&mut self.deleted);
        let tell = |shard: ShardId| {
            let rows = rows
                .take_partitions(|partition| table.shard_of(partition) == Some(shard))
                .into_parts(PART_BYTES);
            let events = events
                .take_partitions(|_| shard == engine.shard_for_inserts(table.id))
                .into_parts(PART_BYTES);
            let rows = rows.map(|rows| Deleted { rows, ..Deleted::default() });
            let parts = Vec::from_iter(
                rows.chain(events.map(|events| Deleted { events, ..Deleted::default() })),
            );
            async move {
                for part in parts {
                    engine.call(shard, Delete(producer, table.id, part)).await??;
                }
                Ok::<_, AppendError>(())
            }
        };
        let telling = Vec::from_iter(engine.shard_ids().map(tell));
        if !rows.is_empty() {
            return Err(AppendError::Reported(
                "nothing was changed: the topic has just got more partitions; try again".into(),
            ));
        }
        try_join_all(telling).await.map(drop)
    }

    /// Returns once the next query and the next fetch see the change. Rights are checked again, as they are now.
    pub async fn commit(mut self) -> Result<Result<(), AppendError>, CatalogError> {
        if let Err(error) = self.tell_shards().await {
            return Ok(Err(error));
        }
        self.engine.check_deletion(&self.principal, self.insertion.table(), self.is_update)?;
        self.insertion.finish().await
    }
}
