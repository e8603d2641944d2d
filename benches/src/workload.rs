//! What is sent: the shape of a load, and its record batches, built before any clock starts.

use std::iter;
use std::time::{SystemTime, UNIX_EPOCH};

use stoa_engine::batch::{BatchBuilder, Codec, Event};
use stoa_engine::ids::Offset;

use crate::binary::Encoding;
use crate::json::JsonEvents;

/// Far more than any compressor remembers, so that reusing the batches earns the broker nothing.
const POOL_BYTES: usize = 64 << 20;
const POOL_BATCHES_MAX: usize = 1 << 16;

/// What an event's value holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Values {
    /// Bytes that do not compress.
    Random { bytes: usize },
    /// See [`JsonEvents`].
    Json,
    /// The same events, in about 115 bytes.
    Binary(Encoding),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Workload {
    pub values: Values,
    /// How many different keys there are. With 0, events have none.
    pub keys: u32,
    pub codec: Codec,
    /// The size of a batch after compression. A batch holds at least one event.
    pub batch_bytes: usize,
}

/// Distinct batches of one workload, each with the same number of events.
#[derive(Debug)]
pub struct Batches {
    pub workload: Workload,
    pub events_per_batch: u64,
    pub(crate) pool: Vec<Vec<u8>>,
    /// Whether they are sent in their order, to one partition after another. Otherwise each partition gets them all.
    pub(crate) is_dealt: bool,
}

impl Workload {
    /// Uncompressed batches of incompressible events without keys.
    pub const fn random(event_bytes: usize, batch_bytes: usize) -> Workload {
        Workload {
            values: Values::Random { bytes: event_bytes },
            keys: 0,
            codec: Codec::None,
            batch_bytes,
        }
    }

    pub fn event_bytes(&self) -> usize {
        match self.values {
            Values::Random { bytes } => bytes,
            Values::Json => JsonEvents::MEAN_BYTES,
            Values::Binary(_) => JsonEvents::MEAN_BYTES * 3 / 5,
        }
    }

    pub fn build(self) -> Batches {
        self.build_pool(POOL_BYTES)
    }

    pub(crate) fn build_pool(self, pool_bytes: usize) -> Batches {
        let mut source = Source {
            workload: self,
            random: fastrand::Rng::with_seed(1),
            json: JsonEvents::new(1),
        };
        // The size for each event depends on the count, through the header and the codec, but so
        // weakly that scaling the count a few times settles it.
        let mut events = 1;
        for _ in 0..6 {
            events = (events * self.batch_bytes / source.batch(events).len()).max(1);
        }
        let count = pool_bytes.div_ceil(events * self.event_bytes().max(1)).min(POOL_BATCHES_MAX);
        let pool = (0..count).map(|_| source.batch(events)).collect();
        Batches { workload: self, events_per_batch: events as u64, pool, is_dealt: false }
    }
}

impl Batches {
    /// How many events take about `size_bytes` as they are sent.
    pub fn events_in(&self, size_bytes: u64) -> u64 {
        size_bytes.div_ceil(self.pool[0].len() as u64) * self.events_per_batch
    }

    /// One event for each of the keys, in batches of 10,000.
    pub fn of_keys(keys: std::ops::Range<u64>) -> Batches {
        const EVENTS: u64 = 10_000;
        let batch = |first: u64| {
            let mut builder = BatchBuilder::default();
            for (number, offset) in (first..first + EVENTS).zip((0..).map(Offset)) {
                let key = format!("key-{number}");
                builder.push(
                    Event {
                        offset,
                        timestamp_ms: 0,
                        key: Some(key.as_bytes()),
                        value: Some(b"value"),
                    },
                    iter::empty(),
                );
            }
            builder.finish()
        };
        Batches {
            workload: Workload::random(5, 0),
            events_per_batch: EVENTS,
            pool: keys.step_by(EVENTS as usize).map(batch).collect(),
            is_dealt: false,
        }
    }

    /// `events` JSON events for a topic with `partitions` on one shard. `key` gets how many of them the partition
    /// has had, and gives the number of one of its keys. No two partitions have the same key.
    pub fn of_keyed_json(events: u64, partitions: u64, mut key: impl FnMut(u64) -> u64) -> Batches {
        const EVENTS: u64 = 50;
        let mut json = JsonEvents::new(1);
        let batch = |number: u64| {
            let mut builder = BatchBuilder::default();
            for (offset, value) in (0..EVENTS).zip(&mut json) {
                let key =
                    key(number / partitions * EVENTS + offset) * partitions + number % partitions;
                let (offset, key) = (Offset(offset as i64), format!("key-{key}"));
                builder.push(
                    Event {
                        offset,
                        timestamp_ms: 0,
                        key: Some(key.as_bytes()),
                        value: Some(&value),
                    },
                    iter::empty(),
                );
            }
            builder.finish()
        };
        let workload = Workload { values: Values::Json, ..Workload::random(0, 0) };
        Batches {
            workload,
            events_per_batch: EVENTS,
            pool: (0..events / EVENTS).map(batch).collect(),
            is_dealt: true,
        }
    }
}

/// A batch of events with these values.
pub fn batch_of(codec: Codec, values: &[Vec<u8>]) -> Vec<u8> {
    let mut builder = BatchBuilder::new(codec);
    for (value, offset) in values.iter().zip((0..).map(Offset)) {
        builder.push(Event { offset, value: Some(value), ..Event::default() }, iter::empty());
    }
    builder.finish()
}

struct Source {
    workload: Workload,
    random: fastrand::Rng,
    json: JsonEvents,
}

impl Source {
    fn batch(&mut self, events: usize) -> Vec<u8> {
        let Workload { values, keys, codec, .. } = self.workload;
        let timestamp_ms =
            SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        let mut builder = BatchBuilder::new(codec);
        let mut value = Vec::new();
        for offset in (0..events as i64).map(Offset) {
            match values {
                Values::Random { bytes } => {
                    value.resize(bytes, 0);
                    self.random.fill(&mut value);
                }
                Values::Json => {
                    value.clear();
                    self.json.write(&mut value);
                }
                Values::Binary(encoding) => {
                    value = encoding.encode(&self.json.next().expect("it is endless"))
                }
            }
            let key = (keys > 0).then(|| format!("key-{}", self.random.u32(..keys)));
            let key = key.as_ref().map(String::as_bytes);
            builder.push(Event { offset, timestamp_ms, key, value: Some(&value) }, iter::empty());
        }
        builder.finish()
    }
}

#[cfg(test)]
mod tests {
    use stoa_engine::batch::Batch;

    use super::*;

    #[test]
    fn batches_are_valid_and_near_the_size_asked_for() {
        let json =
            Workload { values: Values::Json, keys: 10, codec: Codec::Lz4, batch_bytes: 16_384 };
        for workload in [Workload::random(1024, 16_384), Workload::random(100, 16_384), json] {
            let batches = workload.build_pool(1 << 20);
            for bytes in &batches.pool {
                assert!((15_000..17_500).contains(&bytes.len()), "{workload:?}: {}", bytes.len());
                assert_eq!(
                    Batch::produced(bytes).unwrap().record_count() as u64,
                    batches.events_per_batch
                );
            }
        }
    }

    #[test]
    fn a_batch_holds_at_least_one_event() {
        assert_eq!(Workload::random(1024, 0).build_pool(4096).events_per_batch, 1);
    }
}
