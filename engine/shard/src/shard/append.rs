//! Accepts a producer's batch, or refuses it and leaves no trace.

use stoa_catalog::Table;
use stoa_format::{
    Batch, Codec, HEADER_BYTES, NO_TIMESTAMP, Offset, PartitionId, Run, Sequence, TableId,
    TablePartition,
};
use stoa_io::MIB;

use crate::error::{AppendError, PartitionError};
use crate::expansions::Expansions;
use crate::offered::{Acting, Appended, Offered};
use crate::prepare::Prepared;
use crate::shard::Shard;
use crate::validate::{Heading, RequestBudget, Totals};

/// A scratch buffer that has grown past this is not kept.
const KEPT_SCRATCH_BYTES: usize = 4 * MIB;
/// A larger batch is stored whole even if it is not compressed, because a block of columns is
/// always decoded whole.
const MAX_TRANSPOSED: (usize, u32) = (2 * MIB, 1 << 16);
/// The most work, in about nanoseconds, that one request does on the shard's own thread. It takes
/// no more bytes of memory than that.
const MAX_LIGHT_WORK: usize = 16 * MIB;

pub(super) enum Admission {
    New(Run),
    /// The batch has been stored before.
    Retry(Appended),
}

/// What has been found out about a batch's records before the shard is changed.
enum Inspected {
    /// Nothing. They are checked as they are turned into columns.
    Not,
    /// With the records, if they were compressed and are still to be expanded.
    Whole(Result<(Totals, Option<Vec<u8>>), AppendError>),
}

impl Shard {
    pub fn begin_request(&self) -> RequestBudget {
        RequestBudget::new(&self.context)
    }

    /// Appends one batch to the open commit. It is acknowledged once [`Shard::ticket`] is durable,
    /// also if it turns out to be a retry.
    ///
    /// All the work is done at once, however much it is. A server uses `Engine::produce_as`.
    /// It cannot change the catalog, so an expansion that evolves gets no new column by it.
    pub fn append(
        &mut self,
        topic: &Table,
        partition: PartitionId,
        batch: &Batch<'_>,
        request: &mut RequestBudget,
    ) -> Result<Appended, AppendError> {
        let topic = self.catalog.table(topic.id).ok_or(PartitionError::Unknown)?.clone();
        let (heading, mut work) = (Heading::of(batch, &topic.settings)?, usize::MAX);
        let Some(inspected) = self.inspect(&topic, batch, request, &mut work) else {
            let offered = [Offered::new(topic.at(partition), batch.bytes().to_vec().into())];
            let prepared = Prepared::new(
                &offered,
                self.catalog.clone(),
                request.clone(),
                usize::MAX / 2,
                true,
            );
            let outcomes =
                self.append_prepared(prepared.expect("it has all the memory"), Acting::ForAnybody);
            return outcomes.expect("the catalog is the same").remove(0);
        };
        self.store(&topic, partition, (batch, heading, inspected), request, Acting::ForAnybody)
    }

    /// Appends each batch of a request to the open commit, or refuses it. If that could keep the
    /// thread for long, it does nothing and returns `None`.
    pub fn append_if_light(
        &mut self,
        offered: &[Offered],
        acting: Acting,
    ) -> Option<Vec<Result<Appended, AppendError>>> {
        let (catalog, mut request) = (self.catalog.clone(), self.begin_request());
        let sizes = offered.iter().map(|offer| 1000 + 2 * offer.batch.len());
        let mut work =
            MAX_LIGHT_WORK.min(self.context.memory.decompressed / 4).checked_sub(sizes.sum())?;
        let mut all = Vec::with_capacity(offered.len());
        for Offered { at, batch, copied } in offered {
            if copied.is_some() {
                return None;
            }
            let read = || {
                let topic = catalog.table(at.table).ok_or(PartitionError::Unknown)?;
                let batch = Batch::produced(batch)?;
                Ok::<_, AppendError>((topic, batch, Heading::of(&batch, &topic.settings)?))
            };
            all.push(match read() {
                Ok((topic, batch, heading)) => Ok((
                    topic,
                    batch,
                    heading,
                    self.inspect(topic, &batch, &mut request, &mut work)?,
                )),
                Err(error) => Err(error),
            });
        }
        let mut outcomes = Vec::with_capacity(offered.len());
        for (read, offer) in all.into_iter().zip(offered) {
            let outcome = acting.may_follow(outcomes.last()).and(read).and_then(|read| {
                let (topic, batch, heading, inspected) = read;
                self.store(
                    topic,
                    offer.at.partition,
                    (&batch, heading, inspected),
                    &request,
                    acting,
                )
            });
            outcomes.push(outcome);
        }
        Some(outcomes)
    }

    /// Takes from `work` all that the batch can cost. `None` if there is not enough.
    fn inspect(
        &mut self,
        topic: &Table,
        batch: &Batch<'_>,
        request: &mut RequestBudget,
        work: &mut usize,
    ) -> Option<Inspected> {
        if !Expansions::are_simple(&self.catalog, topic) {
            return None;
        }
        let (rows, mut size_bytes) = (batch.record_count() as u32, batch.bytes().len());
        let (is_compressed, mut inspected) = (batch.codec() != Codec::None, Inspected::Not);
        *work = work.checked_sub(16 * rows as usize)?;
        if is_compressed || size_bytes > MAX_TRANSPOSED.0 || rows > MAX_TRANSPOSED.1 {
            let (mut scratch, room_bytes) = (std::mem::take(&mut self.scratch), *work / 2);
            let found = request.inspect(batch, &topic.settings, &mut scratch, room_bytes)?;
            size_bytes = found.as_ref().map_or(room_bytes, |(_, records)| records.size_bytes());
            let keeps = is_compressed && topic.expansion.is_some();
            inspected = Inspected::Whole(
                found.map(|(totals, records)| (totals, keeps.then(|| records.bytes().to_vec()))),
            );
            *work -= if is_compressed { 2 * size_bytes } else { 0 };
            if scratch.capacity() <= KEPT_SCRATCH_BYTES {
                self.scratch = scratch;
            }
        }
        let records = match &inspected {
            Inspected::Whole(Err(_)) => return Some(inspected),
            Inspected::Whole(Ok((_, Some(decompressed)))) => decompressed,
            _ => &batch.bytes()[HEADER_BYTES..],
        };
        let expanding = self.expansions.most_work(
            &self.catalog,
            topic,
            rows as usize,
            batch.records_in(records),
        )?;
        *work = work.checked_sub(expanding)?;
        Some(inspected)
    }

    fn store(
        &mut self,
        topic: &Table,
        partition: PartitionId,
        (batch, heading, inspected): (&Batch<'_>, Heading, Inspected),
        request: &RequestBudget,
        acting: Acting,
    ) -> Result<Appended, AppendError> {
        let run = match self.admit(topic, partition, heading, request.now_ms, acting)? {
            Admission::New(run) => run,
            Admission::Retry(earlier) => return Ok(earlier),
        };
        let inspected = match inspected {
            Inspected::Whole(found) => Some(found?),
            Inspected::Not => None,
        };
        let decompressed = inspected.as_ref().and_then(|(_, records)| records.as_deref());
        let records = batch.records_in(decompressed.unwrap_or(&batch.bytes()[HEADER_BYTES..]));
        let rows_bytes =
            topic.expansion.as_ref().map_or(0, |_| records.size_bytes() + 64 * run.rows as usize);
        self.spare_space.claim(heading.size_bytes + rows_bytes)?;

        let appender = &mut self.writer.appender;
        let run = match &inspected {
            Some((totals, _)) => {
                appender.batch(topic.id, totals.of(run), batch.bytes());
                totals.of(run)
            }
            None => appender.events(topic.id, heading.size_bytes, |sink| {
                let totals =
                    request.validate(records.clone(), &topic.settings, |record| sink.push(record));
                totals.map(|totals| totals.of(run))
            })?,
        };
        self.accept(topic.id, &run);
        self.expand(topic, &run, records);
        Ok(self.appended(topic.at(partition), run.first, run.broker_ms))
    }

    /// Decides whether a batch is the partition's next, and changes nothing.
    pub(super) fn admit(
        &self,
        topic: &Table,
        partition: PartitionId,
        Heading { rows, sequence, copied_at, .. }: Heading,
        now_ms: i64,
        acting: Acting,
    ) -> Result<Admission, AppendError> {
        let at = self.check_owner(topic, partition)?;
        self.check_available()?;
        match copied_at {
            None if topic.is_mirrored() => return Err(AppendError::Mirrored),
            Some(first) if !topic.takes_copies() || first < self.mirror_position(at).next => {
                return Err(AppendError::StaleCopy);
            }
            _ => {}
        }
        if let Some(sequence) = sequence {
            self.check_acting(sequence, acting)?;
            let state = self.state.partition(at);
            if let Some(earlier) =
                state.map_or(Ok(None), |state| state.producers.check(sequence, rows))?
            {
                return Ok(Admission::Retry(self.appended(at, earlier.first, earlier.broker_ms)));
            }
            self.check_transaction(at, sequence)?;
        }
        Ok(Admission::New(Run { sequence, ..self.next_run(at, rows, now_ms) }))
    }

    pub(super) fn appended(&self, at: TablePartition, first: Offset, broker_ms: i64) -> Appended {
        let log_start = self.state.partition(at).map_or(Offset(0), |state| state.start);
        Appended { first, broker_ms, log_start }
    }

    /// Whoever could write under a transactional producer's ID could join its transaction, use up
    /// its sequence numbers or fence it.
    fn check_acting(&self, sequence: Sequence, acting: Acting) -> Result<(), AppendError> {
        let id = sequence.producer.id;
        if !matches!(acting, Acting::For(owner) if owner != Some(id)) {
            return Ok(());
        }
        match (sequence.transactional, self.state.enlisted.contains_key(&id)) {
            (true, true) => Err(AppendError::WrongProducer),
            (false, true) => Err(AppendError::OutsideTransaction),
            (false, false) if id.is_transactional() => Err(AppendError::WrongProducer),
            // Without a transaction here, a transactional batch is refused in any case.
            (_, false) => Ok(()),
        }
    }

    /// Where and when the partition's next rows would go.
    pub(super) fn next_run(&self, at: TablePartition, rows: u32, now_ms: i64) -> Run {
        let (first, last_ms) =
            self.state.partition(at).map_or((Offset(0), 0), |state| (state.next, state.broker_ms));
        let broker_ms = now_ms.max(last_ms);
        Run {
            partition: at.partition,
            first,
            rows,
            broker_ms,
            max_producer_ms: NO_TIMESTAMP,
            ..Run::default()
        }
    }

    fn check_transaction(&self, at: TablePartition, sequence: Sequence) -> Result<(), AppendError> {
        let enlistment = self.state.enlisted.get(&sequence.producer.id);
        match (
            enlistment.filter(|enlistment| enlistment.partitions.contains(&at)),
            sequence.transactional,
        ) {
            (None, false) => Ok(()),
            (Some(_), false) => Err(AppendError::OutsideTransaction),
            (Some(enlistment), true) if sequence.producer.epoch == enlistment.epoch => Ok(()),
            (Some(enlistment), true) if sequence.producer.epoch < enlistment.epoch => {
                Err(AppendError::OldProducerEpoch)
            }
            (_, true) => Err(AppendError::NotInTransaction),
        }
    }

    /// Applies a run that is in the open commit.
    pub(super) fn accept(&mut self, table: TableId, run: &Run) {
        self.state.append(table, run);
        let metrics = self.metrics.table(table);
        metrics.written_rows += u64::from(run.rows);
        metrics.written_bytes += u64::from(run.event_bytes);
        self.commits
            .open
            .advanced
            .push((TablePartition { table, partition: run.partition }, run.end()));
        self.commits.unsettled = true;
    }
}
