//! One shard on a simulated disk and clock, driven by hand.

use std::cell::RefMut;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use stoa_catalog::{
    Catalog, CatalogError, ColumnChoice, ExpansionOptions, ExpansionRequest, Keying, NewFields,
    Table, TableName,
};
use stoa_format::{
    Batch, BatchBuilder, Codec, Declared, Event, Offset, PartitionId, Sequence, ShardId, TableId,
    ViewId,
};
use stoa_io::{Clock, MemoryPlan, SharedMemory, StorageError};
use stoa_offline::{BlockingDriver, Mode, StandaloneShard, open_shard};
use stoa_shard::{Acting, AppendError, Offered, Prepared, Shard};
use stoa_storage::{
    FetchLimits, JobResult, Maintainer, MaintenanceError, Scan, ShardAccess, ShardContext,
    Snapshot, Store, WholeEngine, find_neighbours, read_ahead,
};

use crate::bucket::SimulatedBucket;
use crate::clock::SimulatedClock;
use crate::disk::SimulatedDisk;

pub(crate) const VIEW: ViewId = ViewId(0);
pub(crate) const DIRECTORY: &str = "/data";

/// An offset, a key and a value.
pub(crate) type Row = (i64, String, Option<String>);

/// The steps with which a server answers a request for maintenance, one after another.
pub(crate) fn maintain_now(maintainer: &Maintainer<impl ShardAccess>, table: TableId) -> JobResult {
    maintainer.close_segment()?;
    let mut outcome = maintainer.expire(table);
    let unsealed = maintainer.unsealed()?;
    for ((_, owner), sealed) in unsealed.iter().zip(maintainer.seal_all(&unsealed)) {
        outcome = outcome.and(if *owner == table { sealed.map(drop) } else { Ok(()) });
    }
    outcome.and(maintainer.purge(table))
}

pub(crate) struct Bench {
    pub(crate) disk: SimulatedDisk,
    /// If the shard commits to one.
    pub(crate) bucket: Option<SimulatedBucket>,
    pub(crate) clock: Arc<SimulatedClock>,
    pub(crate) maintainer: Maintainer<StandaloneShard>,
}

pub(crate) fn batch(
    codec: Codec,
    sequence: Option<Sequence>,
    events: &[(&str, Option<&str>)],
) -> Vec<u8> {
    let mut builder = BatchBuilder::new(codec);
    builder.sequence = sequence;
    for ((key, value), offset) in events.iter().zip(0..) {
        let event = Event {
            offset: Offset(offset),
            timestamp_ms: offset,
            key: Some(key.as_bytes()),
            value: value.map(str::as_bytes),
        };
        builder.push(event, std::iter::empty());
    }
    builder.finish()
}

/// The one shard on a plain disk.
fn context(
    disk: &SimulatedDisk,
    clock: &Arc<SimulatedClock>,
    memory: MemoryPlan,
    catalog: &Catalog,
) -> ShardContext {
    let store = Store::new(
        Arc::new(disk.clone()),
        Path::new(DIRECTORY),
        catalog.layout,
        ShardId(0),
        memory.cache,
    );
    ShardContext::alone(store, clock.clone(), memory)
}

pub(crate) fn open(
    context: ShardContext,
    catalog: Arc<Catalog>,
    mode: Mode,
) -> Result<Maintainer<StandaloneShard>, StorageError> {
    let mut maintainer = StandaloneShard::maintained(open_shard(context, catalog, mode)?);
    // So that a few files make several pages.
    maintainer.page_files = 3;
    Ok(maintainer)
}

impl WholeEngine for Bench {
    fn snapshots(&self, table: &Arc<Table>) -> JobResult<Vec<Arc<Snapshot>>> {
        Ok(vec![Arc::new(self.shard().snapshot(table))])
    }

    fn evolve(&self, fields: NewFields) -> JobResult {
        let evolved = self.change(|catalog, _| Ok(catalog.evolve(&fields)));
        evolved.map(drop).map_err(|error| MaintenanceError::Refused(error.to_string()))
    }
}

impl Bench {
    pub(crate) fn new() -> Bench {
        Bench::on(SimulatedDisk::new(0), 1 << 20)
    }

    /// `segment_bytes` is also the memory for compaction's keys.
    pub(crate) fn on(disk: SimulatedDisk, segment_bytes: usize) -> Bench {
        Bench::adapted(disk, segment_bytes, |context| context)
    }

    /// The same, with a replay window of this size.
    pub(crate) fn with_window(
        disk: SimulatedDisk,
        segment_bytes: usize,
        replay_bytes: u64,
    ) -> Bench {
        Bench::adapted(disk, segment_bytes, |context| ShardContext { replay_bytes, ..context })
    }

    /// `adapt` may give the shard another disk or destination.
    pub(crate) fn adapted(
        disk: SimulatedDisk,
        segment_bytes: usize,
        adapt: impl FnOnce(ShardContext) -> ShardContext,
    ) -> Bench {
        let clock = Arc::new(SimulatedClock::default());
        let (catalog, memory) = (
            Catalog::new(1, &*clock),
            MemoryPlan { segment: segment_bytes, ..MemoryPlan::default() },
        );
        let maintainer = open(
            adapt(context(&disk, &clock, memory, &catalog)),
            Arc::new(catalog.clone()),
            Mode::Create,
        )
        .unwrap();
        catalog.store(&disk, Path::new(DIRECTORY)).unwrap();
        Bench { disk, bucket: None, clock, maintainer }
    }

    /// Starts on a disk that another bench has written.
    pub(crate) fn reopened(
        disk: SimulatedDisk,
        segment_bytes: usize,
    ) -> Result<Bench, StorageError> {
        let (clock, catalog) =
            (Arc::new(SimulatedClock::default()), Catalog::recover(&disk, Path::new(DIRECTORY))?);
        // The other's clock began alike, and its IDs must not come again.
        (0..100).for_each(|_| _ = clock.unique_id());
        let memory = MemoryPlan { segment: segment_bytes, ..MemoryPlan::default() };
        let maintainer =
            open(context(&disk, &clock, memory, &catalog), Arc::new(catalog), Mode::Recover)?;
        Ok(Bench { disk, bucket: None, clock, maintainer })
    }

    /// Whatever it reads comes from the disk.
    #[cfg(test)]
    pub(crate) fn without_cache() -> Bench {
        Bench::adapted(SimulatedDisk::new(0), 1 << 20, |context| {
            let old = &context.store;
            let store = Store::sharing(
                old.memory.clone(),
                old.disk.clone(),
                old.directory.clone(),
                old.shard,
                0,
            );
            ShardContext { store, ..context }
        })
    }

    /// A server with `--memory` of `total_bytes`.
    pub(crate) fn with_memory(total_bytes: usize) -> Bench {
        Bench::adapted(SimulatedDisk::new(0), 0, |context| {
            let (memory, old) = (MemoryPlan::new(total_bytes), &context.store);
            let shared = SharedMemory::new(total_bytes, 1);
            let store = Store::sharing(
                shared,
                old.disk.clone(),
                old.directory.clone(),
                old.shard,
                memory.cache,
            );
            ShardContext { store, memory, ..context }
        })
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.disk.has_failed() || self.bucket.as_ref().is_some_and(SimulatedBucket::has_failed)
    }

    pub(crate) fn shard(&self) -> RefMut<'_, Shard> {
        self.maintainer.shard.borrow_mut()
    }

    /// Opens the shard again from what the disk shows.
    pub(crate) fn restart(&mut self) -> Result<(), StorageError> {
        let directory = Path::new(DIRECTORY);
        let catalog = Catalog::recover(&self.disk, directory)?;
        let ShardContext { memory, replay_bytes, .. } = self.maintainer.context;
        let context =
            ShardContext { replay_bytes, ..context(&self.disk, &self.clock, memory, &catalog) };
        self.maintainer = open(context, Arc::new(catalog), Mode::Recover)?;
        self.shard().catalog().mend_files(&self.disk, directory);
        Ok(())
    }

    pub(crate) fn settle(&self) {
        self.shard().run_until_settled().unwrap();
    }

    pub(crate) fn advance(&self, by_ms: i64) {
        self.clock.advance(by_ms);
        self.shard().measure_space();
        self.shard().tick();
    }

    pub(crate) fn change<T>(
        &self,
        change: impl FnOnce(&mut Catalog, &dyn Clock) -> Result<T, CatalogError>,
    ) -> Result<T, CatalogError> {
        let mut next = self.shard().catalog().successor();
        let result = change(&mut next, &*self.clock)?;
        let before = self.shard().catalog().clone();
        next.commit(&before, &self.disk, Path::new(DIRECTORY)).inspect_err(|error| {
            if let CatalogError::InDoubt(error) = error {
                self.shard().fail(error.clone());
            }
        })?;
        self.shard().install(Arc::new(next));
        Ok(result)
    }

    pub(crate) fn create(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        self.change(|catalog, clock| {
            catalog.create_topic(
                VIEW,
                name,
                Some(partitions),
                &settings.iter().copied().collect(),
                clock,
            )
        })
        .unwrap();
    }

    pub(crate) fn find(&self, name: &TableName) -> Option<Arc<Table>> {
        self.shard().catalog().view(VIEW).unwrap().table(name).ok().cloned()
    }

    pub(crate) fn topic(&self, name: &str) -> Arc<Table> {
        self.find(&TableName::topic(name)).unwrap()
    }

    /// An ordinary table of the schema `public`.
    pub(crate) fn table(&self, name: &str) -> Arc<Table> {
        self.find(&TableName::new("public", name)).unwrap()
    }

    /// Expands a topic into a keyed table of the schema `public`.
    pub(crate) fn create_keyed(
        &self,
        (topic, into): (&str, &str),
        keying: Keying,
        columns: &[Declared],
    ) {
        let (into, mut options) = (TableName::new("public", into), ExpansionOptions::default());
        options.keying = Some(keying);
        let request = ExpansionRequest {
            into,
            columns: Vec::new(),
            delimiter: None,
            copy_source: false,
            backfill: true,
        };
        let columns = ColumnChoice::Given(columns.iter().cloned().map(Into::into).collect());
        self.change(|catalog, clock| {
            catalog.create_expansion_with(VIEW, topic, &request, (&columns, &options), clock)
        })
        .unwrap();
    }

    /// With the columns and the options that the table has.
    pub(crate) fn begin_rebuild(&self, topic: &str) -> Result<(), CatalogError> {
        self.change(|catalog, clock| {
            let options = catalog.expansion(VIEW, topic)?.1.filling().options.clone();
            catalog.begin_rebuild(VIEW, topic, (None, &options), clock).map(drop)
        })
    }

    pub(crate) fn append(
        &self,
        topic: &str,
        partition: i32,
        batch: &[u8],
    ) -> Result<i64, AppendError> {
        let (topic, shard) = (self.topic(topic), &mut *self.shard());
        let mut budget = shard.begin_request();
        Ok(shard
            .append(&topic, PartitionId(partition), &Batch::produced(batch)?, &mut budget)?
            .first
            .0)
    }

    /// The same, as a request that is too large for the shard's own thread.
    pub(crate) fn append_prepared(
        &self,
        topic: &str,
        partition: i32,
        batch: &[u8],
    ) -> Result<i64, AppendError> {
        let offer =
            Offered::new(self.topic(topic).at(PartitionId(partition)), batch.to_vec().into());
        let prepared = self.prepare(&[offer]);
        let outcome = self.shard().append_prepared(prepared, Acting::ForAnybody).unwrap().remove(0);
        outcome.map(|appended| appended.first.0)
    }

    pub(crate) fn prepare(&self, offered: &[Offered]) -> Prepared {
        let shard = self.shard();
        Prepared::new(offered, shard.catalog().clone(), shard.begin_request(), 16 << 20, true)
            .unwrap()
    }

    /// Appends to partition 0, and commits.
    pub(crate) fn produce(&self, topic: &str, events: &[(&str, Option<&str>)]) -> i64 {
        let first = self.append(topic, 0, &batch(Codec::None, None, events)).unwrap();
        self.settle();
        first
    }

    /// Takes the topic's rebuild to its next step if it is ready, as a server does. Returns whether it was.
    pub(crate) fn advance_rebuild(&self, topic: &str) -> JobResult<bool> {
        let topic = self.topic(topic);
        let is_ready = self
            .shard()
            .rebuild_progress(&topic)
            .is_some_and(|progress| progress.ends_step_of(&topic));
        if is_ready {
            self.maintainer.shard.settle()?;
            self.change(|catalog, _| catalog.advance_rebuild(&topic))
                .map_err(|error| MaintenanceError::Refused(error.to_string()))?;
        }
        Ok(is_ready)
    }

    /// Runs the topic's backfill or rebuild as far as it goes.
    pub(crate) fn catch_up(&self, topic: &str) -> JobResult {
        self.maintainer.shard.settle()?;
        while self.maintainer.backfill(self.topic(topic).id, self)?
            || self.advance_rebuild(topic)?
        {}
        Ok(self.maintainer.shard.settle()?)
    }

    pub(crate) fn maintain(&self, topic: &str) {
        maintain_now(&self.maintainer, self.topic(topic).id).unwrap();
    }

    /// Seals what the scheduler would, however urgent.
    #[cfg(test)]
    pub(crate) fn seal_due(&self) {
        let due = self.maintainer.due_for_sealing().unwrap();
        let files: Vec<_> = due.iter().map(|due| (due.origin, due.table)).collect();
        self.maintainer.seal_all(&files).into_iter().for_each(|sealed| _ = sealed.unwrap());
    }

    pub(crate) fn fetch(
        &self,
        topic: &str,
        partition: i32,
        from: i64,
        max_bytes: usize,
    ) -> Result<Vec<u8>, StorageError> {
        let topic = self.topic(topic);
        let mut reader = self
            .shard()
            .reader(&topic, PartitionId(partition), Offset(from), true, max_bytes)
            .unwrap();
        find_neighbours([&mut reader].into_iter());
        read_ahead([(&mut reader, max_bytes)].into_iter(), max_bytes);
        reader.fetch(FetchLimits { max_bytes, at_least_one: true, unreadable: None })
    }

    /// What a `read_committed` consumer gets, in fetches of `max_bytes`.
    pub(crate) fn consume_by(
        &self,
        topic: &str,
        partition: i32,
        max_bytes: usize,
    ) -> Result<Vec<Row>, StorageError> {
        let table = self.topic(topic);
        let bounds = self.shard().bounds(&table, PartitionId(partition)).unwrap();
        let (mut position, mut rows) = (bounds.start, Vec::new());
        while position < bounds.last_stable {
            let bytes = self.fetch(topic, partition, position.0, max_bytes)?;
            let mut rest = &bytes[..];
            assert!(!rest.is_empty(), "the consumer is stuck at {position}");
            while !rest.is_empty() {
                let batch = Batch::read(&mut rest).unwrap();
                for record in batch
                    .records(&mut Vec::new(), usize::MAX)
                    .unwrap()
                    .map(Result::unwrap)
                    .filter(|_| !batch.is_control())
                {
                    let (offset, text) =
                        (batch.base_offset() + record.offset_delta, |bytes: &[u8]| {
                            String::from_utf8_lossy(bytes).into_owned()
                        });
                    rows.extend((offset >= position).then(|| {
                        (offset.0, text(record.key.unwrap_or_default()), record.value.map(text))
                    }));
                }
                assert!(batch.end_offset() > position, "a batch must move the consumer on");
                position = batch.end_offset();
            }
        }
        Ok(rows)
    }

    /// The offsets that a consumer of partition 0 gets.
    pub(crate) fn offsets(&self, topic: &str) -> Vec<i64> {
        self.consume_by(topic, 0, 1 << 20).unwrap().into_iter().map(|(offset, ..)| offset).collect()
    }

    pub(crate) fn scan(&self, table: &Arc<Table>) -> Result<RecordBatch, StorageError> {
        let snapshot = Arc::new(self.shard().snapshot(table));
        let batches =
            Arc::new(Scan::new(std::slice::from_ref(&snapshot), table.schema().clone(), None))
                .batches();
        let rows =
            concat_batches(table.schema(), &batches.collect::<Result<Vec<_>, _>>()?).unwrap();
        assert!(
            snapshot.known_rows().is_none_or(|known| known == rows.num_rows() as u64),
            "the manifest's count is wrong"
        );
        Ok(rows)
    }

    pub(crate) fn files(&self, suffix: &str) -> Vec<std::path::PathBuf> {
        let in_use = |path: &std::path::PathBuf| {
            path.parent() == Some(&self.maintainer.context.store.directory)
        };
        self.disk
            .paths()
            .into_iter()
            .filter(|path| path.to_string_lossy().ends_with(suffix) && in_use(path))
            .collect()
    }
}
