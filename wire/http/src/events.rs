//! Producing and reading events without a Kafka client.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use axum::Json;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::de::{Error as _, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use stoa_engine::batch::{Batch, BatchBuilder, Event};
use stoa_engine::catalog::Table;
use stoa_engine::ids::{Offset, PartitionId, ShardId};
use stoa_engine::read::{Events, PartitionReader};
use stoa_engine::shard::{AppendError, PartitionError, Shard};

use crate::error::{Answer, ApiError};
use crate::request::{Body, Scope};

/// Of the events in one answer, unless the first is larger.
const MAX_READ_BYTES: usize = 4 << 20;
/// In one request to produce.
const MAX_EVENTS: usize = 100_000;
const MAX_WAIT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(25);
/// What a record's lengths and deltas take at most, and a batch's header.
const RECORD_BYTES: usize = 32;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Encoding {
    #[default]
    Text,
    Base64,
}

impl Encoding {
    fn decode(self, text: Option<String>) -> Result<Option<Vec<u8>>, ApiError> {
        let decode = |text: String| match self {
            Encoding::Text => Ok(text.into_bytes()),
            Encoding::Base64 => BASE64_STANDARD.decode(text).map_err(|error| {
                ApiError::invalid(format!("a key or value is not Base64: {error}"))
            }),
        };
        text.map(decode).transpose()
    }

    fn encode(self, bytes: Option<&[u8]>) -> Option<String> {
        bytes.map(|bytes| match self {
            Encoding::Text => String::from_utf8_lossy(bytes).into_owned(),
            Encoding::Base64 => BASE64_STANDARD.encode(bytes),
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Produce {
    #[serde(deserialize_with = "limited")]
    events: Vec<NewEvent>,
    #[serde(default)]
    encoding: Encoding,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewEvent {
    key: Option<String>,
    value: Option<String>,
    partition: Option<PartitionId>,
}

/// An empty event takes three bytes of JSON and far more memory, so they are counted as they are read.
fn limited<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<NewEvent>, D::Error> {
    struct Limited;
    impl<'de> Visitor<'de> for Limited {
        type Value = Vec<NewEvent>;

        fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            write!(formatter, "a list of at most {MAX_EVENTS} events")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<NewEvent>, A::Error> {
            let events: Vec<_> = std::iter::from_fn(|| list.next_element().transpose())
                .take(MAX_EVENTS + 1)
                .collect::<Result<_, _>>()?;
            if events.len() > MAX_EVENTS {
                Err(A::Error::invalid_length(events.len(), &self))
            } else {
                Ok(events)
            }
        }
    }
    input.deserialize_seq(Limited)
}

/// The hash of Kafka's Java client, so that a key goes to the same partition either way.
fn murmur2(key: &[u8]) -> u32 {
    const FACTOR: u32 = 0x5bd1_e995;
    let (words, rest) = key.as_chunks::<4>();
    let mut hash = words.iter().fold(0x9747_b28c ^ key.len() as u32, |hash, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(FACTOR);
        hash.wrapping_mul(FACTOR) ^ (word ^ word >> 24).wrapping_mul(FACTOR)
    });
    if !rest.is_empty() {
        hash = (hash ^ rest.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte)))
            .wrapping_mul(FACTOR);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(FACTOR);
    hash ^ hash >> 15
}

/// Events without a key stay together, and so in order.
pub(crate) async fn produce(scope: Scope, Body(body): Body<Produce>) -> Answer {
    let (topic, count) = (scope.table()?, body.events.len());
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let mut batches = BTreeMap::<(ShardId, PartitionId), Vec<(BatchBuilder, Offset)>>::new();
    for (index, event) in body.events.into_iter().enumerate() {
        let (key, value) = (body.encoding.decode(event.key)?, body.encoding.decode(event.value)?);
        let hash = key.as_deref().map_or(now.subsec_micros(), murmur2) & 0x7fff_ffff;
        let partition = event
            .partition
            .unwrap_or(PartitionId((hash as usize % topic.partition_count()) as i32));
        let shard = topic
            .shard_of(partition)
            .ok_or_else(|| ApiError::invalid(format!("the topic has no partition {partition}")))?;
        if topic.settings.compact && key.is_none() {
            return Err(AppendError::MissingKey { index: index as i32 }.into());
        }
        let size_bytes =
            RECORD_BYTES + key.as_ref().map_or(0, Vec::len) + value.as_ref().map_or(0, Vec::len);
        let own = batches.entry((shard, partition)).or_default();
        if own.last().is_none_or(|(batch, _)| {
            batch.size_bytes() + size_bytes > topic.settings.max_message_bytes
        }) {
            own.push(Default::default());
        }
        let (batch, offset) = own.last_mut().expect("there is one now");
        batch.push(
            Event {
                offset: *offset,
                timestamp_ms: now.as_millis() as i64,
                key: key.as_deref(),
                value: value.as_deref(),
            },
            std::iter::empty(),
        );
        *offset = *offset + 1;
        // Checked here as well, so that one large event does not leave the others half stored.
        if batch.size_bytes() > topic.settings.max_message_bytes {
            return Err(AppendError::TooLarge {
                size_bytes: batch.size_bytes(),
                limit_bytes: topic.settings.max_message_bytes,
            }
            .into());
        }
    }
    for shard in scope.engine.shards() {
        let own = batches.extract_if(.., |(owner, _), _| *owner == shard.id());
        let own: Vec<_> = own
            .flat_map(|((_, partition), all)| {
                all.into_iter().map(move |(batch, _)| (partition, batch.finish()))
            })
            .collect();
        let topic = topic.clone();
        let stored = shard.run(|shard| async move {
            shard.uncongested().await;
            shard.commit(|shard| append(shard, &topic, &own)).await
        });
        stored.await???;
    }
    Ok(Json(json!({ "produced": count })))
}

fn append(
    shard: &mut Shard,
    topic: &Table,
    batches: &[(PartitionId, Vec<u8>)],
) -> Result<(), AppendError> {
    let topic = shard.catalog().table(topic.id).ok_or(PartitionError::Unknown)?.clone();
    let mut budget = shard.begin_request();
    batches.iter().try_for_each(|(partition, bytes)| {
        shard.append(&topic, *partition, &Batch::produced(bytes)?, &mut budget).map(drop)
    })
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Read {
    /// Where to read each partition. Without it, every partition from its start.
    from: Option<BTreeMap<PartitionId, Offset>>,
    wait_ms: u64,
    encoding: Encoding,
}

/// Reads committed events. An offset outside a partition stands for its nearest end.
pub(crate) async fn read(scope: Scope, Body(body): Body<Read>) -> Answer {
    let topic = scope.table()?;
    let mut next = body.from.unwrap_or_else(|| {
        topic.partitions().map(|(partition, _)| (partition, Offset(0))).collect()
    });
    if let Some(partition) = next.keys().find(|partition| topic.shard_of(**partition).is_none()) {
        return Err(ApiError::invalid(format!("the topic has no partition {partition}")));
    }
    let deadline = Instant::now() + Duration::from_millis(body.wait_ms).min(MAX_WAIT);
    let mut readers = loop {
        let readers = open(&scope, &topic, &mut next).await?;
        if !readers.is_empty() || Instant::now() >= deadline {
            break readers;
        }
        tokio::time::sleep(POLL).await;
    };
    // A client that follows the topic may never get to the end of a busy partition, so they take turns.
    if body.wait_ms > 0 && !readers.is_empty() {
        let first = RandomState::new().hash_one(()) as usize % readers.len();
        readers.rotate_left(first);
    }
    let answer = scope.engine.offload(move || {
        let (mut events, mut size_bytes, more) = (Vec::new(), 0, !readers.is_empty());
        for (partition, reader) in readers {
            let mut stopped_at = None;
            reader.read(|all, row| {
                if size_bytes >= MAX_READ_BYTES {
                    stopped_at = Some(all.offset(row));
                    return ControlFlow::Break(());
                }
                size_bytes += 8 * RECORD_BYTES + all.size_bytes(row) as usize;
                events.push(describe(all, row, body.encoding));
                ControlFlow::Continue(())
            })?;
            next.insert(partition, stopped_at.unwrap_or(reader.end()));
            if stopped_at.is_some() {
                break;
            }
        }
        Ok(Json(json!({ "events": events, "next": next, "at_end": !more })))
    });
    answer.await
}

/// Readers for the partitions that have something after `next`, which is brought into their range.
async fn open(
    scope: &Scope,
    topic: &Arc<Table>,
    next: &mut BTreeMap<PartitionId, Offset>,
) -> Result<Vec<(PartitionId, PartitionReader)>, ApiError> {
    let mut readers = Vec::new();
    for shard in scope.engine.shards() {
        let own: Vec<_> = topic
            .partitions_on(shard.id())
            .filter_map(|partition| Some((partition, *next.get(&partition)?)))
            .collect();
        let topic = topic.clone();
        let opened = shard.call(move |shard| {
            shard.expect_fetches();
            let opened = own.into_iter().map(|(partition, from)| {
                let bounds = shard.bounds(&topic, partition)?;
                let from = from.clamp(bounds.start, bounds.high_watermark);
                Ok((
                    partition,
                    from,
                    (from < bounds.last_stable)
                        .then(|| shard.reader(&topic, partition, from, true, MAX_READ_BYTES))
                        .transpose()?,
                ))
            });
            opened.collect::<Result<Vec<_>, PartitionError>>()
        });
        for (partition, from, reader) in opened.await?? {
            next.insert(partition, from);
            readers.extend(reader.map(|reader| (partition, reader)));
        }
    }
    readers.sort_by_key(|(partition, _)| *partition);
    Ok(readers)
}

fn describe(events: &Events<'_>, row: usize, encoding: Encoding) -> Value {
    let headers = events.headers(row).map(|(key, value)| json!({ "key": String::from_utf8_lossy(key), "value": encoding.encode(value) }));
    json!({
        "partition": events.partition(row),
        "offset": events.offset(row),
        "timestamp_ms": events.broker_ms(row),
        "key": encoding.encode(events.key(row)),
        "value": encoding.encode(events.value(row)),
        "headers": headers.collect::<Value>(),
    })
}
