//! Checks a batch's records against its topic's rules. It needs nothing of the shard, so any thread
//! can do it.

use std::ops::RangeInclusive;

use stoa_catalog::TopicSettings;
use stoa_format::{
    Batch, BatchError, Codec, NO_TIMESTAMP, Offset, Record, Records, Run, Sequence,
    max_records_bytes,
};
use stoa_storage::ShardContext;

use crate::error::{AppendError, MAX_HEADERS, UnfitRecord};

/// What one request may still decompress and expand.
#[derive(Clone, Debug)]
pub struct RequestBudget {
    bytes: usize,
    batch_bytes: usize,
    event_bytes: usize,
    pub(crate) now_ms: i64,
}

/// What a batch's header says.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Heading {
    pub(crate) size_bytes: usize,
    pub(crate) rows: u32,
    pub(crate) sequence: Option<Sequence>,
    /// The first offset, of a batch that a mirror has copied.
    pub(crate) copied_at: Option<Offset>,
}

impl Heading {
    pub(crate) fn of(batch: &Batch<'_>, settings: &TopicSettings) -> Result<Heading, AppendError> {
        let (size_bytes, limit_bytes) = (batch.bytes().len(), settings.max_message_bytes);
        if size_bytes > limit_bytes {
            return Err(AppendError::TooLarge { size_bytes, limit_bytes });
        }
        if batch.log_append_time_ms().is_some() {
            return Err(AppendError::ClaimsLogAppendTime);
        }
        Ok(Heading {
            size_bytes,
            rows: batch.record_count() as u32,
            sequence: batch.sequence(),
            copied_at: None,
        })
    }
}

/// What a batch's records add up to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Totals {
    event_bytes: u32,
    max_producer_ms: i64,
}

impl Totals {
    pub(crate) fn of(self, run: Run) -> Run {
        Run { event_bytes: self.event_bytes, max_producer_ms: self.max_producer_ms, ..run }
    }
}

/// What a topic asks of each record.
struct RecordRules {
    needs_key: bool,
    times_ms: RangeInclusive<i64>,
}

impl RecordRules {
    #[inline(always)]
    fn new(settings: &TopicSettings, now_ms: i64) -> RecordRules {
        let limit =
            |ms: i64| if settings.log_append_time || ms == i64::MAX { None } else { Some(ms) };
        let earliest_ms = limit(settings.timestamp_before_max_ms)
            .map_or(i64::MIN, |ms| now_ms.saturating_sub(ms));
        let latest_ms =
            limit(settings.timestamp_after_max_ms).map_or(i64::MAX, |ms| now_ms.saturating_add(ms));
        RecordRules { needs_key: settings.compact, times_ms: earliest_ms..=latest_ms }
    }

    #[inline(always)]
    fn check(&self, record: &Record<'_>, index: i32) -> Result<(), AppendError> {
        if self.needs_key && record.key.is_none() {
            return Err(AppendError::MissingKey { index });
        }
        if !self.times_ms.contains(&record.timestamp_ms) && record.timestamp_ms != NO_TIMESTAMP {
            let setting = match record.timestamp_ms < *self.times_ms.start() {
                true => "message.timestamp.before.max.ms",
                false => "message.timestamp.after.max.ms",
            };
            return Err(AppendError::TimestampOutOfRange { index, setting });
        }
        Ok(())
    }
}

impl RequestBudget {
    /// The first `most` records that lack a key or have a timestamp out of bounds, of a batch that has been
    /// refused for one. It decompresses the batch again.
    pub fn bad_records(
        &self,
        mut batch: &[u8],
        settings: &TopicSettings,
        most: usize,
    ) -> Vec<UnfitRecord> {
        let (rules, mut scratch, mut bad) =
            (RecordRules::new(settings, self.now_ms), Vec::new(), Vec::new());
        let records = Batch::read(&mut batch)
            .and_then(|batch| batch.records(&mut scratch, self.limit_bytes(settings)));
        let each = records.into_iter().flatten().flatten().zip(0..);
        for (index, error) in each
            .filter_map(|(record, index)| Some((index, rules.check(&record, index).err()?)))
            .take(most)
        {
            UnfitRecord::add_to(&mut bad, index, error.to_string());
        }
        bad
    }

    pub(crate) fn new(context: &ShardContext) -> RequestBudget {
        let (batch_bytes, event_bytes) =
            (context.memory.decompressed, context.store.memory.event_bytes);
        RequestBudget {
            bytes: 2 * batch_bytes,
            batch_bytes,
            event_bytes,
            now_ms: context.clock.wall_ms(),
        }
    }

    pub(crate) fn spend(&mut self, bytes: usize) -> Result<(), BatchError> {
        let rest = self.bytes.checked_sub(bytes);
        self.bytes = rest.unwrap_or(0);
        rest.map(drop).ok_or(BatchError::ExpandsTooFar { limit_bytes: 2 * self.batch_bytes })
    }

    /// The most that the next batch may decompress to.
    pub(crate) fn limit_bytes(&self, settings: &TopicSettings) -> usize {
        settings.max_decompressed_bytes.min(self.batch_bytes).min(self.bytes)
    }

    /// Decompresses and checks a batch. `None` if that would take more than `room_bytes`, and may
    /// succeed with more.
    pub(crate) fn inspect<'a>(
        &mut self,
        batch: &Batch<'a>,
        settings: &TopicSettings,
        scratch: &'a mut Vec<u8>,
        room_bytes: usize,
    ) -> Option<Result<(Totals, Records<'a>), AppendError>> {
        let limit_bytes = self.limit_bytes(settings);
        let records = match batch.records(scratch, limit_bytes.min(room_bytes)) {
            Err(BatchError::ExpandsTooFar { .. }) if room_bytes < limit_bytes => return None,
            records => records,
        };
        // A batch that cannot be decompressed may have taken any amount of work to find that out.
        let spent_bytes = records.as_ref().map_or(limit_bytes, Records::size_bytes);
        self.bytes = self.bytes.saturating_sub(spent_bytes);
        Some(records.map_err(AppendError::from).and_then(|records| {
            let totals = self.validate(records.clone(), settings, |_| {})?;
            let most_bytes =
                max_records_bytes(totals.event_bytes.into(), batch.record_count() as u32);
            if batch.codec() != Codec::None && records.size_bytes() > most_bytes {
                return Err(BatchError::Invalid("it is mostly headers without names").into());
            }
            Ok((totals, records))
        }))
    }

    /// Checks every record, and hands it to `store`.
    #[inline(always)]
    pub(crate) fn validate(
        &self,
        records: Records<'_>,
        settings: &TopicSettings,
        mut store: impl FnMut(&Record<'_>),
    ) -> Result<Totals, AppendError> {
        let rules = RecordRules::new(settings, self.now_ms);
        let (mut event_bytes, mut max_producer_ms) = (0, NO_TIMESTAMP);
        let mut index = 0;
        #[expect(clippy::explicit_counter_loop, reason = "`zip` passes each record through memory")]
        for record in records {
            let record = record?;
            if record.offset_delta != i64::from(index) {
                return Err(BatchError::Invalid("its offset deltas do not count up from 0").into());
            }
            rules.check(&record, index)?;
            let mut size_bytes =
                record.key.map_or(0, <[u8]>::len) + record.value.map_or(0, <[u8]>::len);
            if !record.headers.is_empty() {
                for ((key, value), count) in record.headers.zip(1..) {
                    size_bytes += key.len() + value.map_or(0, <[u8]>::len);
                    if count > MAX_HEADERS {
                        return Err(AppendError::TooManyHeaders { index });
                    }
                }
            }
            if size_bytes > self.event_bytes {
                return Err(AppendError::EventTooLarge {
                    size_bytes,
                    limit_bytes: self.event_bytes,
                });
            }
            event_bytes += size_bytes;
            max_producer_ms = max_producer_ms.max(record.timestamp_ms);
            store(&record);
            index += 1;
        }
        Ok(Totals { event_bytes: event_bytes as u32, max_producer_ms })
    }
}
