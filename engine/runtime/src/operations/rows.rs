//! Writes and reads rows for clients that, unlike Kafka's, do not go to each shard themselves.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use stoa_catalog::Table;
use stoa_format::{Offset, PartitionId, Producer, ShardId, TableId, TablePartition};
use stoa_shard::{Acting, AppendError, Offered, PartitionError};
use stoa_storage::{PartitionReader, PortableReaders, Unavailable};

use crate::call::Call;
use crate::engine::Engine;
use crate::shard_thread::local::LocalShard;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Append(TableId, Vec<(PartitionId, Bytes)>);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Insert(TableId, Vec<Columns>, Option<Producer>);

/// Goes to another node as an Arrow stream.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Bytes", into = "Bytes")]
struct Columns(RecordBatch);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OpenReaders {
    topic: TableId,
    from: Vec<(PartitionId, Offset)>,
    read_committed: bool,
    max_bytes: usize,
}

impl From<Columns> for Bytes {
    fn from(Columns(batch): Columns) -> Bytes {
        let written = StreamWriter::try_new(Vec::new(), batch.schema_ref())
            .and_then(|mut writer| writer.write(&batch).and_then(|()| writer.into_inner()));
        written.expect("Arrow can write every type of column").into()
    }
}

impl TryFrom<Bytes> for Columns {
    type Error = ArrowError;

    fn try_from(bytes: Bytes) -> Result<Columns, ArrowError> {
        let batch = StreamReader::try_new(&bytes[..], None)?.next();
        batch.unwrap_or(Err(ArrowError::IpcError("the stream is empty".into()))).map(Columns)
    }
}

impl Call for Append {
    type Answer = Result<(), AppendError>;
    const IS_REPEATABLE: bool = false;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        let Append(table, batches) = self;
        let offer = |(partition, batch)| Offered::new(TablePartition { table, partition }, batch);
        let (outcomes, ticket) =
            shard.produce(batches.into_iter().map(offer).collect(), Acting::UntilRefused).await;
        shard.durable(ticket).await?;
        match outcomes.into_iter().find_map(Result::err) {
            Some(AppendError::Partition(PartitionError::NotLeader)) => {
                Err(Unavailable(shard.signals().id))
            }
            error => Ok(error.map_or(Ok(()), Err)),
        }
    }
}

impl Call for Insert {
    type Answer = Result<(), AppendError>;
    const IS_REPEATABLE: bool = false;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        let batches: Vec<_> = self.1.into_iter().map(|Columns(batch)| batch).collect();
        shard.insert(self.2, self.0, batches).await
    }
}

impl Call for OpenReaders {
    /// Empty if the topic has been deleted.
    type Answer = PortableReaders;

    async fn answer(self, shard: LocalShard) -> Result<PortableReaders, Unavailable> {
        Ok(shard.with(|shard| {
            shard.expect_fetches();
            let (mut readers, count) = (PortableReaders::default(), self.from.len());
            let open = |(partition, from): (PartitionId, Offset)| {
                let topic = shard.catalog().table(self.topic)?;
                let bounds = shard.bounds(topic, partition).ok()?;
                let from = from.clamp(bounds.start, bounds.high_watermark);
                shard.reader(topic, partition, from, self.read_committed, self.max_bytes).ok()
            };
            self.from.into_iter().filter_map(open).for_each(|mut reader| {
                reader.read_with(count);
                readers.push(reader)
            });
            readers
        }))
    }
}

/// Leaves out what is for a partition that the topic does not have.
fn by_shard<T>(
    topic: &Table,
    items: impl IntoIterator<Item = (PartitionId, T)>,
) -> BTreeMap<ShardId, Vec<(PartitionId, T)>> {
    let mut shards = BTreeMap::<_, Vec<_>>::new();
    for (partition, item) in items {
        if let Some(shard) = topic.shard_of(partition) {
            shards.entry(shard).or_default().push((partition, item));
        }
    }
    shards
}

impl Engine {
    /// Appends record batches to a topic's partitions, in one commit on each shard.
    pub async fn append(
        &self,
        topic: &Table,
        batches: Vec<(PartitionId, Bytes)>,
    ) -> Result<(), AppendError> {
        if batches.iter().any(|(partition, _)| topic.shard_of(*partition).is_none()) {
            return Err(PartitionError::Unknown.into());
        }
        let appends = by_shard(topic, batches)
            .into_iter()
            .map(|(shard, own)| self.call(shard, Append(topic.id, own)));
        try_join_all(appends).await?.into_iter().collect()
    }

    /// Appends rows to an ordinary table in one commit. Their fields are the table's own.
    pub async fn insert(
        &self,
        table: TableId,
        batches: Vec<RecordBatch>,
    ) -> Result<(), AppendError> {
        self.insert_in(None, table, batches).await
    }

    pub(crate) async fn insert_in(
        &self,
        transaction: Option<Producer>,
        table: TableId,
        batches: Vec<RecordBatch>,
    ) -> Result<(), AppendError> {
        let batches = batches.into_iter().map(Columns).collect();
        self.call(self.shard_for_inserts(table), Insert(table, batches, transaction)).await?
    }

    pub(crate) fn shard_for_inserts(&self, table: TableId) -> ShardId {
        ShardId(u16::from(table.0[0]) % self.shards().len() as u16)
    }

    /// A reader for each partition in `from` that exists, in their order. An offset outside its
    /// partition stands for the nearest end. Each is sure to reach `max_bytes`, or else the end.
    pub async fn readers(
        &self,
        topic: &Arc<Table>,
        from: Vec<(PartitionId, Offset)>,
        read_committed: bool,
        max_bytes: usize,
    ) -> Result<Vec<PartitionReader>, Unavailable> {
        let opening = by_shard(topic, from).into_iter().map(|(shard, from)| async move {
            let opened = self
                .call(shard, OpenReaders { topic: topic.id, from, read_committed, max_bytes })
                .await?;
            Ok(opened.attach(topic, self.store(shard)).collect::<Vec<_>>())
        });
        let mut readers: Vec<_> = try_join_all(opening).await?.into_iter().flatten().collect();
        readers.sort_by_key(PartitionReader::partition);
        Ok(readers)
    }
}
