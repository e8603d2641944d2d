//! Reading events without a Kafka client.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt};
use serde::{Deserialize, Serialize};
use stoa_engine::access::Operation;
use stoa_engine::catalog::Table;
use stoa_engine::host::Engine;
use stoa_engine::ids::{Offset, PartitionId};
use stoa_engine::quota::Direction;
use stoa_engine::read::{Events, PartitionReader};
use stoa_engine::registry::{Decoder, KEY_SCHEMA_HEADER, ReadableSchemas, VALUE_SCHEMA_HEADER};
use stoa_engine::shard::PartitionError;
use utoipa::ToSchema;

use super::encoding::{Encoding, Header};
use super::error::ApiError;
use super::request::{Body, Scope};

/// Of the events in one answer, unless the first is larger.
const MAX_READ_BYTES: usize = 4 << 20;
/// What an event costs in an answer, beside its own bytes.
const EVENT_BYTES: usize = 256;
const PIECE_BYTES: usize = 64 << 10;
const MAX_WAIT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(25);

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Read {
    /// Where to read each partition. Without it, every partition from its start.
    #[schema(value_type = Option<BTreeMap<String, i64>>)]
    from: Option<BTreeMap<PartitionId, Offset>>,
    wait_ms: u64,
    /// The most events to give.
    #[schema(value_type = Option<u32>)]
    limit: Option<NonZeroUsize>,
    encoding: Encoding,
    /// Whether a key or a value that names a registered schema comes as JSON. By default it does as text,
    /// and does not in Base64.
    decode: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Page {
    events: Vec<StoredEvent>,
    /// The `from` of the next request.
    #[schema(value_type = BTreeMap<String, i64>)]
    next: BTreeMap<PartitionId, Offset>,
    /// Whether no committed event came after these when they were read.
    at_end: bool,
}

#[derive(Serialize, ToSchema)]
struct StoredEvent {
    partition: i32,
    offset: i64,
    /// When the broker received it.
    timestamp_ms: i64,
    key: Option<String>,
    value: Option<String>,
    headers: Vec<Header>,
    /// Why the key or the value is not JSON, though it names a registered schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// Read committed events
///
/// An offset outside a partition stands for its nearest end.
#[utoipa::path(post, path = "/topics/{name}/read", request_body = Read, responses((status = 200, body = Page)))]
pub(super) async fn read(mut scope: Scope, Body(body): Body<Read>) -> Result<Response, ApiError> {
    let topic = scope.table(Operation::Read)?;
    let mut next = body.from.unwrap_or_else(|| {
        topic.partitions().map(|(partition, _)| (partition, Offset(0))).collect()
    });
    if let Some(partition) = next.keys().find(|partition| topic.shard_of(**partition).is_none()) {
        return Err(ApiError::invalid(format!("the topic has no partition {partition}")));
    }
    // It waits for what earlier pages have cost, while it holds nothing.
    scope.throttle(Direction::Fetch, 0).await;
    let deadline = Instant::now() + Duration::from_millis(body.wait_ms).min(MAX_WAIT);
    let mut readers = loop {
        let readers = open(&scope, &topic, &mut next).await?;
        if !readers.is_empty() || Instant::now() >= deadline {
            break readers;
        }
        tokio::time::sleep(POLL).await;
    };
    scope.refresh();
    scope.table_name(Operation::Read)?;
    // A client that follows the topic may never get to the end of a busy partition, so they take turns.
    if body.wait_ms > 0 && !readers.is_empty() {
        let first = RandomState::new().hash_one(()) as usize % readers.len();
        readers.rotate_left(first);
    }
    let (readers, encoding) = (Arc::new(readers), body.encoding);
    let limit = body.limit.map_or(usize::MAX, usize::from);
    let decodes = body.decode.unwrap_or(matches!(encoding, Encoding::Text))
        && scope.view().registry().has_schemas();
    let mut turns = u32::from(!readers.is_empty());
    loop {
        let turn = scope.server.pages_of_events.clone().acquire_many_owned(turns).await;
        let all_turns = pages_at_a_time(scope.engine()) as u32;
        let largest_bytes = if turns >= all_turns { usize::MAX } else { MAX_READ_BYTES };
        let (readers, next) = (readers.clone(), next.clone());
        let decoder = decodes.then(|| {
            Decoder::new(Arc::new(ReadableSchemas::new(
                scope.view().clone(),
                scope.principal.clone(),
            )))
        });
        let making = move || {
            (make_page(&readers, next, Showing { encoding, decoder, limit }, largest_bytes), turn)
        };
        let (page, _turn) = scope.engine().offload(making).await;
        match page? {
            Some(json) => {
                scope.engine().throttle(
                    scope.view(),
                    &scope.principal,
                    None,
                    Direction::Fetch,
                    json.len(),
                );
                return Ok(send(scope.engine(), json).await);
            }
            None => turns = all_turns,
        }
    }
}

/// JSON can take six times the bytes of the events. A page with a larger event than
/// [`MAX_READ_BYTES`] is made alone.
pub(crate) fn pages_at_a_time(engine: &Engine) -> usize {
    (engine.memory_bytes() / (64 * MAX_READ_BYTES)).max(1)
}

/// `None` if the first event has more than `largest_bytes`.
fn make_page(
    readers: &[PartitionReader],
    mut next: BTreeMap<PartitionId, Offset>,
    mut showing: Showing,
    largest_bytes: usize,
) -> Result<Option<Bytes>, ApiError> {
    let (mut events, mut size_bytes, mut at_end) = (Vec::new(), 0, true);
    for reader in readers {
        let mut stopped_at = None;
        reader.read(|all, row| {
            let event_bytes = all.size_bytes(row) as usize;
            if size_bytes >= MAX_READ_BYTES
                || events.len() == showing.limit
                || event_bytes > largest_bytes
            {
                stopped_at = Some(all.offset(row));
                return ControlFlow::Break(());
            }
            let event = events.push_mut(showing.describe(all, row));
            let shown_bytes =
                event.key.iter().chain(&event.value).chain(&event.error).map(String::len).sum();
            size_bytes += EVENT_BYTES
                + if showing.decoder.is_some() {
                    event_bytes.max(shown_bytes)
                } else {
                    event_bytes
                };
            ControlFlow::Continue(())
        })?;
        let end = stopped_at.unwrap_or(reader.end());
        next.insert(reader.partition(), end);
        at_end &= end >= reader.bounds().last_stable;
        match stopped_at {
            Some(_) if events.is_empty() => return Ok(None),
            Some(_) => break,
            None => {}
        }
    }
    let json = serde_json::to_vec(&Page { events, next, at_end }).expect("a page is plain data");
    Ok(Some(json.into()))
}

/// A large page counts as working memory until the client has read it. If that keeps others waiting
/// for long, the answer is broken off.
async fn send(engine: &Engine, json: Bytes) -> Response {
    let headers = [
        (header::CONTENT_TYPE, "application/json".to_owned()),
        (header::CONTENT_LENGTH, json.len().to_string()),
    ];
    if json.len() <= PIECE_BYTES {
        return (headers, json).into_response();
    }
    let permit = engine.offload_with_memory(json.len(), |permit| permit).await;
    let (mut pieces, body) = mpsc::channel(0);
    tokio::spawn(async move {
        let sending = async {
            for piece in json.chunks(PIECE_BYTES) {
                // A copy, because a piece that the connection holds would keep the whole page.
                pieces.send(Bytes::copy_from_slice(piece)).await?;
            }
            Ok::<_, mpsc::SendError>(())
        };
        tokio::select! {
            _ = sending => {}
            () = permit.overdue() => {}
        }
    });
    (headers, axum::body::Body::from_stream(body.map(Ok::<_, Infallible>))).into_response()
}

/// Readers for the partitions that have something after `next`, which is brought into their range.
async fn open(
    scope: &Scope,
    topic: &Arc<Table>,
    next: &mut BTreeMap<PartitionId, Offset>,
) -> Result<Vec<PartitionReader>, ApiError> {
    let from = next.iter().map(|(partition, offset)| (*partition, *offset)).collect();
    let mut readers =
        scope.engine().readers_as(&scope.principal, topic, from, true, MAX_READ_BYTES).await??;
    if readers.len() < next.len() {
        return Err(PartitionError::Unknown.into());
    }
    next.extend(readers.iter().map(|reader| (reader.partition(), reader.start())));
    readers.retain(|reader| reader.start() < reader.bounds().last_stable);
    Ok(readers)
}

struct Showing {
    encoding: Encoding,
    decoder: Option<Decoder>,
    limit: usize,
}

impl Showing {
    fn describe(&mut self, events: &Events<'_>, row: usize) -> StoredEvent {
        let (encoding, mut error) = (self.encoding, None);
        let headers = events.headers(row).map(|(key, value)| Header {
            key: String::from_utf8_lossy(key).into_owned(),
            value: encoding.encode(value),
        });
        let mut show = |what: &str, bytes: Option<&[u8]>, name: &str| {
            let header = events
                .headers(row)
                .filter(|(key, _)| *key == name.as_bytes())
                .last()
                .and_then(|(_, value)| value);
            let decoded = self
                .decoder
                .as_mut()
                .zip(bytes)
                .map_or(Ok(None), |(decoder, bytes)| decoder.to_json(bytes, header));
            let json = decoded
                .map_err(|cause| error = Some(format!("the {what}: {cause}")))
                .unwrap_or_default();
            encoding.encode(json.as_ref().map(String::as_bytes).or(bytes))
        };
        StoredEvent {
            partition: events.partition(row).0,
            offset: events.offset(row).0,
            timestamp_ms: events.broker_ms(row),
            key: show("key", events.key(row), KEY_SCHEMA_HEADER),
            value: show("value", events.value(row), VALUE_SCHEMA_HEADER),
            headers: headers.collect(),
            error,
        }
    }
}
