//! Makes the batches that a shard stores out of what a fetch has brought of one partition.
//!
//! A shard's batch has no gaps. Most of the source's have none either, and go on as they are. One that
//! compaction has thinned becomes a batch for each run of offsets. Markers and aborted events are left out.

use std::collections::HashSet;
use std::hash::Hasher;

use bytes::Bytes;
use kafka_protocol::messages::fetch_response::AbortedTransaction;
use stoa_engine::batch::{Batch, BatchBuilder, BatchError, Codec, Event, Record};
use stoa_engine::ids::{Epoch, Offset, ProducerId};
use stoa_engine::mirror::{Copied, LegacyMessage, schema_keys};
use stoa_engine::registry::SchemaKey;
use twox_hash::XxHash64;

use crate::client::source::MAX_OFFSET;

/// The offset and the length, which every format begins with.
const PREFIX_BYTES: usize = 12;
const FORMAT_POSITION: usize = 16;
/// The key of a marker that aborts: a version and a type.
const ABORT: [u8; 4] = [0; 4];
const REBUILT_BYTES: usize = 512 << 10;
/// Compressing less gains nothing.
const MIN_COMPRESSED_BYTES: usize = 1 << 10;
/// What a batch costs a shard, besides its bytes.
const BATCH_BYTES: usize = 1 << 10;
const OUT_OF_ORDER: BatchError = BatchError::Invalid("its offsets are out of order");

/// For all the partitions of one fetch.
pub(crate) struct Reader {
    /// Once the batches have taken this much, the rest are left for the next fetch.
    pub(crate) room_bytes: usize,
    /// Of one batch, after decompression.
    pub(crate) limit_bytes: usize,
    /// The schemas that events name, if anybody wants to know.
    pub(crate) schemas: Option<HashSet<SchemaKey>>,
    pub(crate) scratch: Vec<u8>,
}

/// What a fetch has brought of one partition.
pub(crate) struct Fetched {
    pub(crate) records: Bytes,
    pub(crate) aborted: Vec<AbortedTransaction>,
    /// Events before this are not wanted.
    pub(crate) from: Offset,
    /// Whether the topic's consumers get the broker's times.
    pub(crate) has_append_times: bool,
}

#[derive(Default)]
pub(crate) struct Read {
    pub(crate) batches: Vec<(Copied, Bytes)>,
    /// Where the next fetch begins.
    pub(crate) next: Offset,
    /// That of the leader who wrote the last batch.
    pub(crate) epoch: Option<Epoch>,
    /// The batch that is being rebuilt, with the offset at which it would go on.
    open: Option<(Copied, Offset, BatchBuilder)>,
    size_bytes: usize,
}

impl Read {
    fn add(&mut self, copied: Copied, batch: Bytes) {
        self.size_bytes += batch.len() + BATCH_BYTES;
        self.batches.push((copied, batch));
    }

    fn close(&mut self) {
        if let Some((copied, _, mut builder)) = self.open.take() {
            if builder.size_bytes() < MIN_COMPRESSED_BYTES {
                builder.codec = Codec::None;
            }
            self.add(copied, builder.finish().into());
        }
    }

    fn rebuild<'a>(
        &mut self,
        event: Event<'_>,
        headers: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + Clone,
        codec: Codec,
        appended_ms: Option<i64>,
    ) -> Result<(), BatchError> {
        if !(self.next..MAX_OFFSET).contains(&event.offset) {
            return Err(OUT_OF_ORDER);
        }
        let goes_on = |(copied, next, builder): &(Copied, Offset, BatchBuilder)| {
            (*next, builder.codec, copied.appended_ms) == (event.offset, codec, appended_ms)
                && builder.size_bytes() < REBUILT_BYTES
        };
        if !self.open.as_ref().is_some_and(goes_on) {
            self.close();
        }
        let (_, next, builder) = self.open.get_or_insert_with(|| {
            (Copied { first: event.offset, appended_ms }, event.offset, BatchBuilder::new(codec))
        });
        builder.push(event, headers);
        (*next, self.next) = (event.offset + 1, event.offset + 1);
        Ok(())
    }
}

impl Reader {
    /// What comes before a bad batch is returned. The next fetch meets that first, and then it is an error.
    pub(crate) fn read(&mut self, mut fetched: Fetched) -> Result<Read, BatchError> {
        let (mut read, mut aborting) =
            (Read { next: fetched.from, ..Read::default() }, HashSet::new());
        fetched.aborted.sort_by_key(|transaction| std::cmp::Reverse(transaction.first_offset));
        while read.size_bytes < self.room_bytes
            && let Some(bytes) = next_batch(&mut fetched.records)
        {
            let outcome = match bytes.get(FORMAT_POSITION) {
                Some(0 | 1) => self.read_message(&bytes, fetched.from, &mut read),
                _ => self.read_batch(&bytes, &mut fetched, &mut aborting, &mut read),
            };
            match outcome {
                Err(error) if read.next == fetched.from => return Err(error),
                Err(_) => break,
                Ok(()) => {}
            }
        }
        read.close();
        self.room_bytes = self.room_bytes.saturating_sub(read.size_bytes);
        if let Some(schemas) = &mut self.schemas {
            for (_, batch) in &read.batches {
                let records =
                    Batch::read(&mut &batch[..])?.records(&mut self.scratch, self.limit_bytes);
                // The shard refuses that batch, after it has taken those before.
                let Ok(records) = records else { break };
                schemas.extend(records.flatten().flat_map(|record| schema_keys(&record)));
            }
        }
        Ok(read)
    }

    /// Only the first batch that has an event. It takes none of the room.
    pub(crate) fn read_first(&mut self, fetched: Fetched) -> Result<Read, BatchError> {
        let room_bytes = std::mem::replace(&mut self.room_bytes, 1);
        let read = self.read(fetched);
        self.room_bytes = room_bytes;
        read
    }

    fn read_message(
        &mut self,
        mut bytes: &[u8],
        from: Offset,
        read: &mut Read,
    ) -> Result<(), BatchError> {
        let message = LegacyMessage::read(&mut bytes)?;
        let events = message.events(&mut self.scratch, self.limit_bytes)?.into_iter();
        events
            .filter(|event| event.offset >= from)
            .try_for_each(|event| read.rebuild(event, std::iter::empty(), message.codec, None))
    }

    fn read_batch(
        &mut self,
        bytes: &Bytes,
        fetched: &mut Fetched,
        aborting: &mut HashSet<ProducerId>,
        read: &mut Read,
    ) -> Result<(), BatchError> {
        let batch = Batch::read(&mut &bytes[..])?;
        let first = Some(batch.base_offset())
            .filter(|first| (Offset(0)..MAX_OFFSET).contains(first))
            .ok_or(OUT_OF_ORDER)?;
        let (end, appended_ms) = (batch.end_offset(), batch.log_append_time_ms());
        while let Some(begun) =
            fetched.aborted.pop_if(|transaction| transaction.first_offset < end.0)
        {
            aborting.insert(ProducerId(begun.producer_id.0));
        }
        let transaction = batch
            .sequence()
            .filter(|sequence| sequence.transactional)
            .map(|sequence| sequence.producer.id);
        let is_aborted = transaction.is_some_and(|producer| aborting.contains(&producer));
        // Where the topic has changed its kind of timestamp since, consumers must still get the broker's.
        let stamped_ms = appended_ms.filter(|_| !fetched.has_append_times);
        if batch.is_control() {
            if batch
                .records(&mut self.scratch, self.limit_bytes)?
                .flatten()
                .any(|marker| marker.key == Some(&ABORT))
            {
                aborting.retain(|producer| Some(*producer) != transaction);
            }
        } else if is_aborted || end <= read.next {
            // Nothing of it is wanted.
        } else if first >= read.next
            && end - first == i64::from(batch.record_count())
            && stamped_ms.is_none()
        {
            read.close();
            read.add(
                Copied { first, appended_ms },
                batch.without_log_state().map_or_else(|| bytes.clone(), Bytes::from),
            );
        } else {
            for record in batch.records(&mut self.scratch, self.limit_bytes)? {
                let Record { offset_delta, timestamp_ms, key, value, headers } = record?;
                let offset = (0..end - first)
                    .contains(&offset_delta)
                    .then(|| first + offset_delta)
                    .ok_or(OUT_OF_ORDER)?;
                if offset >= fetched.from {
                    let event = Event {
                        offset,
                        timestamp_ms: stamped_ms.unwrap_or(timestamp_ms),
                        key,
                        value,
                    };
                    read.rebuild(event, headers, batch.codec(), appended_ms)?;
                }
            }
        }
        if end >= read.next && end > fetched.from {
            (read.next, read.epoch) =
                (end, Some(batch.leader_epoch()).filter(|epoch| epoch.0 >= 0));
        }
        Ok(())
    }

    /// The offset and the digest of a batch's first event, or of its last. Digests are stored, so they never change.
    pub(crate) fn digest(
        &mut self,
        (copied, batch): &(Copied, Bytes),
        of_last: bool,
    ) -> Option<(Offset, u64)> {
        let mut records =
            Batch::read(&mut &batch[..]).ok()?.records(&mut self.scratch, self.limit_bytes).ok()?;
        let record = if of_last { records.last() } else { records.next() }?.ok()?;
        let mut hasher = XxHash64::with_seed(0);
        hasher.write(&copied.appended_ms.unwrap_or(record.timestamp_ms).to_le_bytes());
        for part in [record.key, record.value]
            .into_iter()
            .chain(record.headers.flat_map(|(name, value)| [Some(name), value]))
        {
            hasher.write(&part.map_or(-1, |bytes| bytes.len() as i64).to_le_bytes());
            hasher.write(part.unwrap_or_default());
        }
        Some((Offset(copied.first.0.checked_add(record.offset_delta)?), hasher.finish()))
    }
}

/// An answer may end in the middle of one.
fn next_batch(records: &mut Bytes) -> Option<Bytes> {
    let length = u32::from_be_bytes(*records.get(8..PREFIX_BYTES)?.first_chunk()?) as usize;
    (PREFIX_BYTES + length <= records.len()).then(|| records.split_to(PREFIX_BYTES + length))
}
