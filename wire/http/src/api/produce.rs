//! Producing events without a Kafka client.

use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::time::SystemTime;

use axum::Json;
use axum::http::StatusCode;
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

use super::encoding::{Encoding, Header};
use super::error::{Answer, ApiError};
use super::request::{RawBody, Scope};

/// In one request.
const MAX_EVENTS: usize = 100_000;
const MAX_HEADERS: usize = 300_000;
/// What a record's lengths and deltas take at most, and a batch's header.
const RECORD_BYTES: usize = 32;
/// What a header's two lengths take at most.
const HEADER_BYTES: usize = 10;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Produce {
    #[serde(deserialize_with = "events")]
    events: Vec<NewEvent>,
    #[serde(default)]
    encoding: Encoding,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewEvent {
    key: Option<String>,
    value: Option<String>,
    #[serde(default, deserialize_with = "headers")]
    headers: Vec<Header>,
    #[schema(value_type = Option<i32>)]
    partition: Option<PartitionId>,
}

fn events<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<NewEvent>, D::Error> {
    let mut headers = 0;
    let fits = |count, event: &NewEvent| {
        headers += event.headers.len();
        count <= MAX_EVENTS && headers <= MAX_HEADERS
    };
    input.deserialize_seq(Limited(fits, PhantomData))
}

fn headers<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Header>, D::Error> {
    input.deserialize_seq(Limited(|count, _: &Header| count <= MAX_HEADERS, PhantomData))
}

/// An empty event takes three bytes of JSON and far more memory, so a list is counted as it is read.
/// The function gets the count so far, and the newest item.
struct Limited<F, T>(F, PhantomData<T>);

impl<'de, F: FnMut(usize, &T) -> bool, T: Deserialize<'de>> Visitor<'de> for Limited<F, T> {
    type Value = Vec<T>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Vec<T>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            if !self.0(items.len() + 1, &item) {
                return Err(A::Error::custom(format_args!(
                    "a request may have at most {MAX_EVENTS} events, and {MAX_HEADERS} headers"
                )));
            }
            items.push(item);
        }
        Ok(items)
    }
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
    let shards =
        BTreeSet::from_iter(batches.iter().map(|(partition, _)| topic.shard_of(*partition)));
    match scope.engine().append_as(&scope.principal, &topic, batches).await? {
        Err(error @ AppendError::DiskFull) if shards.len() > 1 => {
            let cause = format!("{error}. The events of some partitions may have been stored");
            return Err(ApiError::new(StatusCode::INSUFFICIENT_STORAGE, cause));
        }
        appended => appended?,
    }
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
        let (names, values): (Vec<_>, Vec<_>) =
            event.headers.into_iter().map(|header| (header.key, header.value)).unzip();
        let values = values.into_iter().map(|value| body.encoding.decode(value));
        let values = values.collect::<Result<Vec<_>, _>>()?;
        let headers = Vec::from_iter(
            names.iter().map(String::as_bytes).zip(values.iter().map(Option::as_deref)),
        );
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
            && let Some(cause) =
                check.error_of(key.as_deref(), value, &headers, now.as_millis() as i64)
        {
            UnfitRecord::add_to(&mut unfit, index as i32, cause);
        }
        let parts = [&key, &value].into_iter().chain(&values).flatten().map(Vec::len);
        let size_bytes = RECORD_BYTES
            + parts.chain(names.iter().map(|name| HEADER_BYTES + name.len())).sum::<usize>();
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
            headers.iter().copied(),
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
