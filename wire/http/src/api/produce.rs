//! Producing events without a Kafka client.

use std::collections::BTreeMap;
use std::time::SystemTime;

use axum::Json;
use bytes::Bytes;
use serde::de::{Error as _, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use stoa_engine::access::Operation;
use stoa_engine::batch::{BatchBuilder, Event};
use stoa_engine::catalog::Table;
use stoa_engine::expansion::StrictCheck;
use stoa_engine::ids::{Offset, PartitionId};
use stoa_engine::quota::Direction;
use stoa_engine::shard::{AppendError, UnfitRecord};
use utoipa::ToSchema;

use super::encoding::Encoding;
use super::error::{Answer, ApiError};
use super::request::{RawBody, Scope};

/// In one request.
const MAX_EVENTS: usize = 100_000;
/// What a record's lengths and deltas take at most, and a batch's header.
const RECORD_BYTES: usize = 32;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Produce {
    #[serde(deserialize_with = "limited")]
    events: Vec<NewEvent>,
    #[serde(default)]
    encoding: Encoding,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewEvent {
    key: Option<String>,
    value: Option<String>,
    #[schema(value_type = Option<i32>)]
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

#[derive(Serialize, ToSchema)]
pub(super) struct Produced {
    produced: usize,
}

/// Produce events
///
/// Events without a key stay together, and so in order.
#[utoipa::path(post, path = "/topics/{name}/events", request_body = Produce, responses((status = 200, body = Produced)))]
pub(super) async fn produce(scope: Scope, body: RawBody) -> Answer<Produced> {
    let (topic, RawBody { bytes, _turn }) = (scope.table(Operation::Write)?, body);
    scope.refuse_flood()?;
    let (table, size_bytes) = (topic.clone(), bytes.len());
    let catalog = scope.engine().catalog();
    let mut check = catalog.table(topic.id).and_then(|topic| StrictCheck::new(&catalog, topic));
    let is_long = _turn.is_some() || check.is_some();
    let encode = move || {
        let body: Produce = RawBody::parse(&bytes)?;
        drop(bytes);
        Ok::<_, ApiError>((body.events.len(), batches_of(&table, body, &mut check)?, check))
    };
    let (produced, batches, check) = match is_long {
        true => scope.engine().offload_with_memory(3 * size_bytes, |_permit| encode()).await?,
        false => encode()?,
    };
    if let Some(check) = check {
        scope.engine().add_columns_for_as(&scope.principal, &topic, check).await?;
    }
    scope.engine().append_as(&scope.principal, &topic, batches).await??;
    drop(_turn);
    scope.throttle(Direction::Produce, size_bytes).await;
    Ok(Json(Produced { produced }))
}

fn batches_of(
    topic: &Table,
    body: Produce,
    check: &mut Option<StrictCheck>,
) -> Result<Vec<(PartitionId, Bytes)>, ApiError> {
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let mut batches = BTreeMap::<PartitionId, Vec<(BatchBuilder, Offset)>>::new();
    let mut unfit = Vec::new();
    for (index, event) in body.events.into_iter().enumerate() {
        let (key, value) = (body.encoding.decode(event.key)?, body.encoding.decode(event.value)?);
        let hash = key.as_deref().map_or(now.subsec_micros(), murmur2) & 0x7fff_ffff;
        let partition = event
            .partition
            .unwrap_or(PartitionId((hash as usize % topic.partition_count()) as i32));
        topic
            .shard_of(partition)
            .ok_or_else(|| ApiError::invalid(format!("the topic has no partition {partition}")))?;
        if topic.settings.compact && key.is_none() {
            return Err(AppendError::MissingKey { index: index as i32 }.into());
        }
        if let (Some(check), Some(value)) = (check.as_mut(), &value)
            && let Some(cause) = check.error_of(key.as_deref(), value, now.as_millis() as i64)
        {
            UnfitRecord::add_to(&mut unfit, index as i32, cause);
        }
        let size_bytes =
            RECORD_BYTES + key.as_ref().map_or(0, Vec::len) + value.as_ref().map_or(0, Vec::len);
        let own = batches.entry(partition).or_default();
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
    if !unfit.is_empty() {
        let cause = AppendError::Unfit(unfit.into());
        return Err(ApiError::invalid(format!(
            "{cause}. The request's events count from 0, and none was stored"
        )));
    }
    let finished = batches.into_iter().flat_map(|(partition, all)| {
        all.into_iter().map(move |(batch, _)| (partition, batch.finish().into()))
    });
    Ok(finished.collect())
}
