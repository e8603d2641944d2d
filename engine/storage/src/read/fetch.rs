//! Turns a partition's rows into the record batches that a consumer gets.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use stoa_format::{
    BatchBuilder, Codec, Event, Footer, HEADER_BYTES, Offset, RowsBlock, RunEntry, SealedExtent,
    Stamp, codec_of, restamp,
};
use stoa_io::StorageError;

use crate::read::files::{RowRange, Step, large};
use crate::read::partition::{PartitionReader, RecentRun};
use crate::read::read_limit::ReadLimit;
use crate::read::records::FetchedRecords;

/// The size of a rebuilt batch, before compression.
const BATCH_BYTES: usize = 128 << 10;
/// Room for an answer is made once, because growing it would copy it.
const MAX_RESERVED_BYTES: usize = 2 << 20;
/// A smaller stored batch is copied, which is cheaper than a part of its own.
const MIN_UNCOPIED_BYTES: usize = 4 << 10;
/// A record's lengths and deltas take no more than this in a batch.
const RECORD_OVERHEAD_BYTES: usize = 32;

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

/// Where some rows are read from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Unsealed,
    ReplayWindow,
    Parquet,
}

struct Fetch<'a> {
    reader: &'a PartitionReader,
    /// The working memory that it may use, and what it has found that it needs instead.
    permitted_bytes: usize,
    needs: Option<NeedsMemory>,
    limits: FetchLimits,
    builder: BatchBuilder,
    /// All but what the builder has.
    records: FetchedRecords,
    stored_bytes: usize,
    last_block: *const RowsBlock,
    read_limit: ReadLimit<'a>,
    /// The codec that the topic names, or `None` for the producer's.
    codec: Option<Codec>,
    /// Whether it has met rows of the replay window.
    has_replayed: bool,
    /// That of the latest rows, and how large the answer was before them.
    source: (Source, usize),
    /// Where the open batch must end: at a new epoch, or at another time of the broker's.
    epoch_end: Offset,
    timestamp_ms: i64,
}

impl PartitionReader {
    /// Whether a fetch needs neither the disk nor a compressor, and so can run on the shard.
    pub fn is_quick(&self) -> bool {
        let in_memory =
            self.all_recent
                && self.recent.iter().all(|run| run.block.is_some())
                && !self.files.vector().zip(self.recent.first()).is_some_and(|(vector, run)| {
                    vector.has_stored(self.partition, run.entry.first)
                });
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

    /// The same as [`PartitionReader::size_hint`], up to `at_most_bytes`, and also for rows that are not
    /// recent. It blocks.
    pub fn measure(&self, at_most_bytes: usize) -> usize {
        let mut size_bytes = 0;
        let walked = self.walk(|range| {
            let extent = range.extent();
            size_bytes += extent.bytes_from(self.from, extent.event_bytes) + HEADER_BYTES;
            Ok(if size_bytes < at_most_bytes {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        });
        // An error is an answer too.
        walked.map_or(usize::MAX, |_| size_bytes.max(1))
    }

    pub fn fetch(&self, limits: FetchLimits) -> Result<Vec<u8>, StorageError> {
        let mut permitted_bytes = 0;
        loop {
            let _permit = (permitted_bytes > 0)
                .then(|| self.files.store.memory.work.acquire_blocking(permitted_bytes));
            match self.fetch_within(limits, permitted_bytes)? {
                Ok(records) => return Ok(records.into_vec()),
                Err(needs) => permitted_bytes = needs.bytes,
            }
        }
    }

    /// The same, for a caller that has a permit for `permitted_bytes` and must not wait for more.
    pub fn fetch_within(
        &self,
        limits: FetchLimits,
        permitted_bytes: usize,
    ) -> Result<Result<FetchedRecords, NeedsMemory>, StorageError> {
        if self.from >= self.until {
            return Ok(Ok(FetchedRecords::default()));
        }
        self.fetch_from(limits, permitted_bytes, true)
    }

    fn fetch_from(
        &self,
        limits: FetchLimits,
        permitted_bytes: usize,
        replays: bool,
    ) -> Result<Result<FetchedRecords, NeedsMemory>, StorageError> {
        let mut builder = BatchBuilder::default();
        let expected_bytes = self.expected_bytes.unwrap_or_else(|| self.size_hint());
        builder.reserve(
            limits.max_bytes.min(expected_bytes.saturating_mul(2)).min(MAX_RESERVED_BYTES),
        );
        builder.log_append_time = self.table.settings.log_append_time;
        let mut fetch = Fetch {
            reader: self,
            permitted_bytes,
            needs: None,
            limits,
            builder,
            records: FetchedRecords { end: self.from, ..FetchedRecords::default() },
            stored_bytes: 0,
            last_block: std::ptr::null(),
            read_limit: ReadLimit::new(self, limits.max_bytes),
            codec: self.table.settings.codec,
            has_replayed: false,
            source: (Source::Unsealed, 0),
            epoch_end: Offset(0),
            timestamp_ms: 0,
        };
        let outcome =
            self.walk_from(i64::MIN, replays, |range, is_replayed| fetch.add(range, is_replayed));
        fetch.switch_to(Source::Unsealed);
        if let Some(error) =
            outcome.as_ref().err().filter(|_| fetch.has_replayed && fetch.size_bytes() == 0)
        {
            if !self.files.store.counts.has_window_failed.swap(true, Relaxed) {
                tracing::warn!(
                    error = error.cause(),
                    "a segment of the replay window cannot be read. Its events are served from Parquet, as are those of any other such segment"
                );
            }
            return self.fetch_from(limits, permitted_bytes, false);
        }
        if let Some(needs) = fetch.needs.filter(|_| fetch.size_bytes() == 0) {
            return Ok(Err(needs));
        }
        // What came before an error is served. The next fetch meets the error first.
        if fetch.size_bytes() == 0 && outcome? && fetch.fits(0) {
            // Markers, aborted rows or removed ones end the log. The consumer must get past them.
            fetch.builder.epoch = self.visibility.epoch_at(self.until + -1).0;
            // librdkafka takes an answer without records for one that did not fit, and fails after
            // ten. That is harmless once, and not after every transaction.
            match self.visibility.has_markers {
                true => fetch.builder.push_marker(self.until + -1),
                false => fetch.builder.push_gap(self.from, self.until),
            }
        }
        let mut built = fetch.builder.finish();
        if built.len() < built.capacity() / 4 {
            built.shrink_to_fit();
        }
        Ok(Ok(FetchedRecords { built, ..fetch.records }))
    }
}

impl Fetch<'_> {
    #[inline(always)]
    fn size_bytes(&self) -> usize {
        self.builder.size_bytes() + self.stored_bytes
    }

    fn fits(&self, bytes: usize) -> bool {
        let used = self.size_bytes();
        used + bytes + HEADER_BYTES <= self.limits.max_bytes
            || used == 0 && self.limits.at_least_one
    }

    fn add(&mut self, range: RowRange<'_>, is_replayed: bool) -> Step {
        let before_bytes = self.size_bytes();
        if !self.fits(0) || !self.read_limit.allows(&range, before_bytes) {
            return Ok(ControlFlow::Break(()));
        }
        self.has_replayed |= is_replayed;
        match range {
            RowRange::Run { entry, .. } => {
                self.switch_to(if is_replayed { Source::ReplayWindow } else { Source::Unsealed });
                self.add_run(range, entry)
            }
            RowRange::Sealed(footer, sealed) => {
                self.switch_to(Source::Parquet);
                self.add_sealed(range, footer, sealed)
            }
        }
    }

    /// Counts what has come from the source before, as it will be sent.
    fn switch_to(&mut self, next: Source) {
        let ((source, start), counts) = (self.source, &self.reader.files.store.counts);
        if source == next {
            return;
        }
        self.builder.close();
        self.source = (next, self.size_bytes());
        let count = match source {
            Source::Unsealed => return,
            Source::ReplayWindow => &counts.replayed_bytes,
            Source::Parquet => &counts.rebuilt_bytes,
        };
        count.fetch_add((self.size_bytes() - start) as u64, Relaxed);
    }

    fn add_run(&mut self, range: RowRange<'_>, entry: &RunEntry) -> Step {
        let (reader, store) = (self.reader, &self.reader.files.store);
        // The block, and the copy of a batch that is forwarded.
        if !self.is_permitted(2 * large(entry.location.length as usize)) {
            return Ok(ControlFlow::Break(()));
        }
        let block = range.block(store)?.expect("a run has a block");
        let run = entry.run_in(&block).expect("the block was checked for it");
        let whole = block.batch(run);
        if whole.is_some_and(|whole| self.can_forward(whole, entry))
            && reader.deleted_in(&range.extent())?.is_empty()
        {
            return Ok(self.forward(&block, block.batch_bytes(run), entry));
        }
        if !self.is_permitted(range.working_bytes(store)) {
            return Ok(ControlFlow::Break(()));
        }
        self.came_in(whole.and_then(codec_of).unwrap_or_default());
        reader.each_event_in(&range.with_block(&block), |events, row| {
            let (offset, timestamp_ms) = (events.offset(row), reader.timestamp_ms(events, row));
            self.rebuild(
                Event { offset, timestamp_ms, key: events.key(row), value: events.value(row) },
                events.headers(row),
            )
        })
    }

    fn add_sealed(
        &mut self,
        range: RowRange<'_>,
        footer: &Arc<Footer>,
        sealed: &SealedExtent,
    ) -> Step {
        let (reader, store) = (self.reader, &self.reader.files.store);
        if !self.is_permitted(range.working_bytes(store)) {
            return Ok(ControlFlow::Break(()));
        }
        let slab = store.fetched_slab(footer, sealed.slab, self.builder.log_append_time)?;
        self.came_in(sealed.codec);
        let (events, deleted) = (slab.events(sealed), reader.deleted_in(&sealed.extent)?);
        let is_live = |row: &usize| {
            deleted.is_empty() || !deleted.contains(reader.partition, events.event(*row).offset)
        };
        Ok(events
            .within(reader.from..reader.until)
            .filter(is_live)
            .try_for_each(|row| self.rebuild(events.event(row), events.headers.of(row))))
    }

    /// Says what the producer of the next events compressed them with.
    fn came_in(&mut self, codec: Codec) {
        let codec = Some(self.codec.unwrap_or(codec))
            .filter(|codec| Some(*codec) != self.limits.unreadable)
            .unwrap_or_default();
        if codec != self.builder.codec {
            self.builder.close();
            self.builder.codec = codec;
        }
    }

    fn is_permitted(&mut self, bytes: usize) -> bool {
        self.needs = (bytes > self.permitted_bytes).then_some(NeedsMemory { bytes });
        self.needs.is_none()
    }

    fn can_forward(&self, whole: &[u8], entry: &RunEntry) -> bool {
        let codec = codec_of(whole);
        let allowed = self.reader.table.settings.codec.is_none_or(|named| Some(named) == codec);
        // An uncompressed batch costs little more when it is rebuilt, and then keeps to the limits.
        let allowed = allowed && codec != Some(Codec::None);
        // A batch has only one time of the broker's.
        let has_one_time = entry.mirrored_ms.is_none_or(|first_ms| first_ms == entry.broker_ms);
        let allowed = allowed && (has_one_time || !self.builder.log_append_time);
        // Events before the start have been deleted, and must not come back inside their batch.
        allowed && codec != self.limits.unreadable && entry.first >= self.reader.bounds().start
    }

    fn forward(&mut self, block: &RowsBlock, whole: Bytes, entry: &RunEntry) -> ControlFlow<()> {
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
        // What a permit covers must not outlast it.
        let is_copied = whole.len() < MIN_UNCOPIED_BYTES
            || self.permitted_bytes > 0
            || stamp.changes_checksum(&whole);
        let copied_bytes = if is_copied { whole.len() } else { HEADER_BYTES };
        restamp(self.builder.push_whole(&whole[..copied_bytes]), &stamp);
        if !is_copied {
            self.records.stored.push((self.builder.size_bytes(), whole.slice(copied_bytes..)));
            self.stored_bytes += whole.len() - copied_bytes;
            if !std::ptr::eq(std::mem::replace(&mut self.last_block, block), block) {
                self.records.block_bytes += block.size_bytes();
            }
        }
        self.records.end = entry.end();
        ControlFlow::Continue(())
    }

    #[inline(always)]
    fn rebuild<'e>(
        &mut self,
        event: Event<'_>,
        headers: impl Iterator<Item = (&'e [u8], Option<&'e [u8]>)> + Clone,
    ) -> ControlFlow<()> {
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let headers_bytes: usize =
            headers.clone().map(|(key, value)| key.len() + length(value)).sum();
        if !self
            .fits(length(event.key) + length(event.value) + headers_bytes + RECORD_OVERHEAD_BYTES)
        {
            return ControlFlow::Break(());
        }
        let Event { offset, timestamp_ms, .. } = event;
        let other_time = self.builder.log_append_time && timestamp_ms != self.timestamp_ms;
        if offset >= self.epoch_end || other_time || self.builder.is_full(offset, BATCH_BYTES) {
            self.builder.close();
            (self.builder.epoch, self.epoch_end) = self.reader.visibility.epoch_at(offset);
            self.timestamp_ms = timestamp_ms;
        }
        self.builder.push(event, headers);
        self.records.end = offset + 1;
        ControlFlow::Continue(())
    }
}
