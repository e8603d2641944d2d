//! Turns a partition's rows into the record batches that a consumer gets.

use std::ops::ControlFlow;

use stoa_format::{
    BatchBuilder, Codec, Event, Events, HEADER_BYTES, Offset, RunEntry, Stamp, codec_of, restamp,
};
use stoa_io::StorageError;

use crate::read::files::{RowRange, Step, large};
use crate::read::partition::{PartitionReader, RecentRun};

/// The size of a rebuilt batch, before compression.
const BATCH_BYTES: usize = 128 << 10;
/// Room for an answer is made once, because growing it would copy it.
const MAX_RESERVED_BYTES: usize = 2 << 20;
/// A record's lengths and deltas take no more than this in a batch.
const RECORD_OVERHEAD_BYTES: usize = 32;
/// An unsealed block mixes partitions. A fetch that has something stops after reading this much
/// of them, so that the blocks are still cached when the next partition wants them.
const MAX_BLOCK_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug)]
pub struct FetchLimits {
    pub max_bytes: usize,
    /// Whether to return the first event even if it is larger than `max_bytes`.
    pub at_least_one: bool,
    /// A codec that the consumer cannot read. It gets such batches uncompressed.
    pub unreadable: Option<Codec>,
}

/// The next event cannot be read without this much working memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NeedsMemory {
    pub bytes: usize,
}

struct Fetch<'a> {
    reader: &'a PartitionReader,
    /// The working memory that it may use, and what it has found that it needs instead.
    permitted_bytes: usize,
    needs: Option<NeedsMemory>,
    limits: FetchLimits,
    builder: BatchBuilder,
    block_bytes: u64,
    last_block: u64,
    /// Where the open batch must end: at a new epoch, or at another time of the broker's.
    epoch_end: Offset,
    timestamp_ms: i64,
}

impl PartitionReader {
    /// Whether a fetch needs neither the disk nor a compressor, and so can run on the shard.
    pub fn is_quick(&self) -> bool {
        let in_memory = self.all_recent && self.recent.iter().all(|run| run.block.is_some());
        // A compressed run is decompressed if its first events have been deleted, for example.
        let is_small = |run: &RecentRun| {
            large(run.entry.event_bytes as usize + 32 * run.entry.rows as usize) == 0
        };
        self.from >= self.until
            || in_memory && self.table.settings.codec.is_none() && self.recent.iter().all(is_small)
    }

    /// Roughly the bytes that a fetch could return. It is 0 only if there is nothing to read.
    pub fn size_hint(&self) -> usize {
        match self.all_recent {
            _ if self.from >= self.until => 0,
            true => self
                .recent
                .iter()
                .map(|run| run.entry.event_bytes as usize + HEADER_BYTES)
                .sum::<usize>()
                .max(1),
            false => usize::MAX,
        }
    }

    pub fn fetch(&self, limits: FetchLimits) -> Result<Vec<u8>, StorageError> {
        let mut permitted_bytes = 0;
        loop {
            let _permit = (permitted_bytes > 0)
                .then(|| self.files.store.memory.work.acquire_blocking(permitted_bytes));
            match self.fetch_within(limits, permitted_bytes)? {
                Ok(records) => return Ok(records),
                Err(needs) => permitted_bytes = needs.bytes,
            }
        }
    }

    /// The same, for a caller that has a permit for `permitted_bytes` and must not wait for more.
    pub fn fetch_within(
        &self,
        limits: FetchLimits,
        permitted_bytes: usize,
    ) -> Result<Result<Vec<u8>, NeedsMemory>, StorageError> {
        if self.from >= self.until {
            return Ok(Ok(Vec::new()));
        }
        let codec = self.table.settings.codec.filter(|codec| Some(*codec) != limits.unreadable);
        let mut builder = BatchBuilder::new(codec.unwrap_or_default());
        builder.reserve(
            limits.max_bytes.min(self.size_hint().saturating_mul(2)).min(MAX_RESERVED_BYTES),
        );
        builder.log_append_time = self.table.settings.log_append_time;
        let mut fetch = Fetch {
            reader: self,
            permitted_bytes,
            needs: None,
            limits,
            builder,
            block_bytes: 0,
            last_block: 0,
            epoch_end: Offset(0),
            timestamp_ms: 0,
        };
        let outcome = fetch.reader.walk(|range| fetch.add(range));
        if let Some(needs) = fetch.needs.filter(|_| fetch.builder.size_bytes() == 0) {
            return Ok(Err(needs));
        }
        // What came before an error is served. The next fetch meets the error first.
        if fetch.builder.size_bytes() == 0 && outcome? && fetch.fits(0) {
            // Markers, aborted rows or removed ones end the log. The consumer must get past them.
            fetch.builder.epoch = self.visibility.epoch_at(self.until + -1).0;
            // librdkafka takes an answer without records for one that did not fit, and fails after
            // ten. That is harmless once, and not after every transaction.
            match self.visibility.has_markers {
                true => fetch.builder.push_marker(self.until + -1),
                false => fetch.builder.push_gap(self.from, self.until),
            }
        }
        let mut records = fetch.builder.finish();
        if records.len() < records.capacity() / 4 {
            records.shrink_to_fit();
        }
        Ok(Ok(records))
    }
}

impl Fetch<'_> {
    fn fits(&self, bytes: usize) -> bool {
        let used = self.builder.size_bytes();
        used + bytes + HEADER_BYTES <= self.limits.max_bytes
            || used == 0 && self.limits.at_least_one
    }

    fn add(&mut self, range: RowRange<'_>) -> Step {
        let (reader, store) = (self.reader, &self.reader.files.store);
        if !self.fits(0) {
            return Ok(ControlFlow::Break(()));
        }
        if let RowRange::Run { entry, block, alone, .. } = range {
            // The block, and the copy of a batch that is forwarded.
            if !self.is_permitted(2 * large(entry.location.length as usize)) {
                return Ok(ControlFlow::Break(()));
            }
            if block.is_none()
                && alone.is_none()
                && std::mem::replace(&mut self.last_block, entry.location.position)
                    != entry.location.position
            {
                self.block_bytes += entry.location.length;
            }
            if self.block_bytes > MAX_BLOCK_BYTES && self.builder.size_bytes() > 0 {
                return Ok(ControlFlow::Break(()));
            }
            let block = range.block(store)?.expect("a run has a block");
            let whole = entry.run_in(&block).and_then(|run| block.batch(run));
            if let Some(whole) = whole.filter(|whole| self.can_forward(whole, entry)) {
                return Ok(self.forward(whole, entry));
            }
        }
        if !self.is_permitted(range.working_bytes(store)) {
            return Ok(ControlFlow::Break(()));
        }
        range.each_event(store, reader.from..reader.until, |events, row| self.rebuild(events, row))
    }

    fn is_permitted(&mut self, bytes: usize) -> bool {
        self.needs = (bytes > self.permitted_bytes).then_some(NeedsMemory { bytes });
        self.needs.is_none()
    }

    fn can_forward(&self, whole: &[u8], entry: &RunEntry) -> bool {
        let codec = codec_of(whole);
        let allowed = self.reader.table.settings.codec.is_none_or(|named| Some(named) == codec);
        // An uncompressed batch costs no more when it is rebuilt, and then keeps to the limits.
        let allowed = allowed && codec != Some(Codec::None);
        // Events before the start have been deleted, and must not come back inside their batch.
        allowed && codec != self.limits.unreadable && entry.first >= self.reader.bounds().start
    }

    fn forward(&mut self, whole: &[u8], entry: &RunEntry) -> ControlFlow<()> {
        if !self.fits(whole.len() - HEADER_BYTES) {
            return ControlFlow::Break(());
        }
        let log_append_time = self.builder.log_append_time;
        let stamp = Stamp {
            base_offset: entry.first,
            epoch: self.reader.visibility.epoch_at(entry.first).0,
            max_timestamp_ms: if log_append_time { entry.broker_ms } else { entry.max_producer_ms },
            log_append_time,
        };
        restamp(self.builder.push_whole(whole), &stamp);
        ControlFlow::Continue(())
    }

    #[inline(always)]
    fn rebuild(&mut self, events: &Events<'_>, row: usize) -> ControlFlow<()> {
        if !self.fits(events.size_bytes(row) as usize + RECORD_OVERHEAD_BYTES) {
            return ControlFlow::Break(());
        }
        let (offset, timestamp_ms) = (events.offset(row), self.reader.timestamp_ms(events, row));
        let other_time = self.builder.log_append_time && timestamp_ms != self.timestamp_ms;
        if offset >= self.epoch_end || other_time || self.builder.is_full(offset, BATCH_BYTES) {
            self.builder.close();
            (self.builder.epoch, self.epoch_end) = self.reader.visibility.epoch_at(offset);
            self.timestamp_ms = timestamp_ms;
        }
        self.builder.push(
            Event { offset, timestamp_ms, key: events.key(row), value: events.value(row) },
            events.headers(row),
        );
        ControlFlow::Continue(())
    }
}
