//! Accepts a producer's batch, or refuses it and leaves no trace.

use serde::{Deserialize, Serialize};

use super::{PartitionError, Shard, Unavailable};
use crate::batch::{Batch, BatchError, Codec, NO_TIMESTAMP, Record, Records, Sequence};
use crate::catalog::{Table, TopicSettings};
use crate::ids::{Offset, PartitionId, TableId, TablePartition};
use crate::segment::Run;

/// A scratch buffer that has grown past this is not kept.
const KEPT_SCRATCH_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[serde(from = "Report", into = "Report")]
pub enum AppendError {
    #[error(transparent)]
    Partition(#[from] PartitionError),
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error("the batch has {size_bytes} bytes, and the topic's max.message.bytes is {limit_bytes}")]
    TooLarge { size_bytes: usize, limit_bytes: usize },
    #[error("record {index} has no key, and the topic is compacted")]
    MissingKey { index: i32 },
    #[error(
        "the timestamp of record {index} is further from the broker's clock than {setting} allows"
    )]
    TimestampOutOfRange {
        index: i32,
        #[serde(skip)]
        setting: &'static str,
    },
    #[error("a producer cannot mark a batch as LogAppendTime")]
    ClaimsLogAppendTime,
    #[error("the next sequence number is {expected}, not {received}")]
    OutOfSequence { expected: i32, received: i32 },
    #[error("a newer epoch of this producer has written to the partition")]
    OldProducerEpoch,
    #[error("the partition is not in the producer's open transaction")]
    NotInTransaction,
    #[error("the producer has an open transaction, and the batch is not transactional")]
    OutsideTransaction,
    #[error("the disk is nearly full; delete a topic, shorten a retention or add space")]
    DiskFull,
    /// Another node's refusal.
    #[error("{0}")]
    Reported(String),
}

/// An [`AppendError`] on its way to another node.
#[derive(Serialize, Deserialize)]
enum Report {
    DiskFull,
    Other(String),
}

impl From<AppendError> for Report {
    fn from(error: AppendError) -> Report {
        if error == AppendError::DiskFull {
            Report::DiskFull
        } else {
            Report::Other(error.to_string())
        }
    }
}

impl From<Report> for AppendError {
    fn from(report: Report) -> AppendError {
        match report {
            Report::DiskFull => AppendError::DiskFull,
            Report::Other(message) => AppendError::Reported(message),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    pub first: Offset,
    pub broker_ms: i64,
    pub log_start: Offset,
}

/// What one request may still decompress and expand, so that it cannot hold its shard for long.
#[derive(Debug)]
pub struct RequestBudget {
    bytes: usize,
    now_ms: i64,
}

impl Shard {
    pub fn begin_request(&self) -> RequestBudget {
        RequestBudget { bytes: 2 * self.context.memory.decompressed, now_ms: self.wall_ms() }
    }

    /// Appends one batch to the open commit. It is acknowledged once [`Shard::ticket`] is durable,
    /// also if it turns out to be a retry.
    pub fn append(
        &mut self,
        topic: &Table,
        partition: PartitionId,
        batch: &Batch<'_>,
        request: &mut RequestBudget,
    ) -> Result<Appended, AppendError> {
        let at = self.check_owner(topic, partition)?;
        self.check_available()?;
        let (size_bytes, limit_bytes) = (batch.bytes().len(), topic.settings.max_message_bytes);
        if size_bytes > limit_bytes {
            return Err(AppendError::TooLarge { size_bytes, limit_bytes });
        }
        if batch.log_append_time_ms().is_some() {
            return Err(AppendError::ClaimsLogAppendTime);
        }

        let mut run = self.next_run(at, batch.record_count() as u32, request.now_ms);
        run.sequence = batch.sequence();
        let state = self.state.partition(at);
        let log_start = state.map_or(Offset(0), |state| state.start);
        if let Some(sequence) = run.sequence {
            if let Some(earlier) =
                state.map_or(Ok(None), |state| state.producers.check(sequence, run.rows))?
            {
                return Ok(Appended {
                    first: earlier.first,
                    broker_ms: earlier.broker_ms,
                    log_start,
                });
            }
            self.check_transaction(at, sequence)?;
        }
        // A row takes room in every column, however little its event holds.
        let row_bytes = topic.expansion.as_ref().map_or(0, |rule| 32 + 8 * rule.mappings.len());
        let rows_bytes = row_bytes.saturating_mul(run.rows as usize);
        let limit_bytes = request.bytes;
        request.bytes =
            limit_bytes.checked_sub(rows_bytes).ok_or(BatchError::ExpandsTooFar { limit_bytes })?;
        self.upkeep.claim_space(size_bytes + rows_bytes)?;

        let mut scratch = std::mem::take(&mut self.scratch);
        let result = self.store_batch(topic, run, batch, &mut scratch, request);
        if scratch.capacity() <= KEPT_SCRATCH_BYTES {
            self.scratch = scratch;
        }
        result.map(|()| Appended { first: run.first, broker_ms: run.broker_ms, log_start })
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

    fn store_batch(
        &mut self,
        topic: &Table,
        run: Run,
        batch: &Batch<'_>,
        scratch: &mut Vec<u8>,
        request: &mut RequestBudget,
    ) -> Result<(), AppendError> {
        let limit_bytes =
            topic.settings.max_decompressed_bytes.min(self.context.memory.decompressed);
        let records = batch.records(scratch, limit_bytes.min(request.bytes));
        let spent_bytes = match &records {
            Ok(records) => records.size_bytes(),
            Err(_) => limit_bytes,
        };
        request.bytes = request.bytes.saturating_sub(spent_bytes);
        let records = records?;

        let (settings, appender) = (&topic.settings, &mut self.writer.appender);
        let run = if batch.codec() == Codec::None {
            appender.events(topic.id, batch.bytes().len(), |sink| {
                validate(records.clone(), run, settings, request.now_ms, |record| sink.push(record))
            })?
        } else {
            let run = validate(records.clone(), run, settings, request.now_ms, |_| {})?;
            appender.packed(topic.id, run, batch.bytes());
            run
        };
        self.accept(topic.id, &run);
        if topic.expansion.is_some() {
            self.expand(topic, &run, records);
        }
        Ok(())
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

/// Checks every record, hands it to `store`, and completes `run` with what it found.
#[inline(always)]
fn validate(
    records: Records<'_>,
    mut run: Run,
    settings: &TopicSettings,
    now_ms: i64,
    mut store: impl FnMut(&Record<'_>),
) -> Result<Run, AppendError> {
    let limit = |ms: i64| if settings.log_append_time || ms == i64::MAX { None } else { Some(ms) };
    let earliest_ms =
        limit(settings.timestamp_before_max_ms).map_or(i64::MIN, |ms| now_ms.saturating_sub(ms));
    let latest_ms =
        limit(settings.timestamp_after_max_ms).map_or(i64::MAX, |ms| now_ms.saturating_add(ms));
    let mut event_bytes = 0;
    for (record, index) in records.zip(0..) {
        let record = record?;
        if record.offset_delta != i64::from(index) {
            return Err(BatchError::Invalid("its offset deltas do not count up from 0").into());
        }
        if settings.compact && record.key.is_none() {
            return Err(AppendError::MissingKey { index });
        }
        if !(earliest_ms..=latest_ms).contains(&record.timestamp_ms)
            && record.timestamp_ms != NO_TIMESTAMP
        {
            let early = record.timestamp_ms < earliest_ms;
            let setting = if early {
                "message.timestamp.before.max.ms"
            } else {
                "message.timestamp.after.max.ms"
            };
            return Err(AppendError::TimestampOutOfRange { index, setting });
        }
        run.max_producer_ms = run.max_producer_ms.max(record.timestamp_ms);
        event_bytes += record.key.map_or(0, <[u8]>::len) + record.value.map_or(0, <[u8]>::len);
        if !record.headers.is_empty() {
            event_bytes += record
                .headers
                .map(|(key, value)| key.len() + value.map_or(0, <[u8]>::len))
                .sum::<usize>();
        }
        store(&record);
    }
    Ok(Run { event_bytes: event_bytes as u32, ..run })
}
