//! Fetch. Its answer is written by hand, so that records go to the socket with no further copy.

mod session;

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::FetchRequest;
use stoa_engine::batch::Codec;
use stoa_engine::error::StorageError;
use stoa_engine::ids::TableId;
use stoa_engine::memory::Permit;
use stoa_engine::quota::Direction;
use stoa_engine::read::{
    FetchLimits, FetchedRecords, NeedsMemory, PartitionReader, find_neighbours, read_ahead,
};
use stoa_engine::shard::{Bounds, Shard};
use tokio::time::{Instant, sleep_until, timeout_at};

pub(crate) use session::Session;
use session::{Found, Key, TopicKey};

use super::Call;
use crate::codec::{Response, Writer, set_size};
use crate::refusal::{Coded, Refusal};

pub(super) const VERSIONS: RangeInclusive<i16> = 4..=17;
pub(super) const SHAPE: &str =
    "4@..14 13 8@7.. [s@..12 16@13.. [4 4@9.. 8 4@12.. 8@5.. 4]] [s@..12 16@13.. {4}]@7.. s@11..";

/// Of the records in one answer, unless its first event is larger.
const MAX_ANSWER_BYTES: usize = 8 << 20;
/// A larger answer is built off the shard's thread, where it would delay commits.
const MAX_INLINE_BYTES: usize = 512 << 10;
/// Smaller records are copied into the frame, which is cheaper than a part of their own.
const MIN_PART_BYTES: usize = 4 << 10;
const LARGE_PART_BYTES: usize = 256 << 10;
/// A request that names very many partitions holds memory that others may wait for.
const MAX_WIDE_WAIT: Duration = Duration::from_secs(1);

/// The first partition with anything to read, if that needs working memory.
struct Large {
    at: usize,
    reader: PartitionReader,
    limits: FetchLimits,
    needs: NeedsMemory,
}

/// Which answer it is, its topic, and its records.
type Fetched = (usize, TableId, Result<FetchedRecords, StorageError>);

struct Answer {
    key: Key,
    outcome: Result<(Bounds, FetchedRecords), Refusal>,
}

pub(super) async fn handle(
    call: &Call<'_>,
    kept: &mut Option<Session>,
    request: FetchRequest,
    response: Writer,
) -> Response {
    let mut session = match Session::resume(call, kept, &request).await {
        Ok(session) => session,
        Err(code) => return encode(response, call.version, (code.code(), 0, 0), false, Vec::new()),
    };
    let read_committed = request.isolation_level == 1;
    let max_bytes = (request.max_bytes.max(0) as usize)
        .min(MAX_ANSWER_BYTES)
        .min(call.budgets.responses.limit_bytes() / 4)
        .min(bytes_in_a_second(call));
    let min_bytes = (request.min_bytes.max(0) as usize).min(max_bytes.max(1));
    let mut wait = Duration::from_millis(request.max_wait_ms.max(0) as u64);
    if call.pace.is_wide() {
        wait = wait.min(MAX_WIDE_WAIT);
        call.engine.compute(|| drop(request)).await;
    }
    let deadline = Instant::now() + wait;
    let (found, ready_bytes) = loop {
        call.shard.with(Shard::expect_fetches);
        let found = session.look(call, read_committed, max_bytes).await;
        let sizes = found.iter().filter_map(|found| Some(reader(found)?.size_hint()));
        let ready_bytes = sizes.fold(0, usize::saturating_add);
        let (found, known_bytes) = match ready_bytes {
            usize::MAX if min_bytes > 1 => {
                call.engine.offload(move || measure(found, min_bytes)).await
            }
            _ => (found, ready_bytes),
        };
        if known_bytes >= min_bytes
            || found.iter().any(|found| found.outcome.is_err())
            || Instant::now() >= deadline
        {
            break (found, ready_bytes);
        }
        // Readers pin files, and must not wait.
        drop(found);
        let _ = timeout_at(deadline, session.watch.moved()).await;
    };

    let budget_permit = call.budgets.responses.reserve(ready_bytes.min(max_bytes)).await;
    let (answers, damaged, permit) =
        read(call, found, max_bytes, ready_bytes, session.id != 0).await;
    let got_records = |answer: &Answer| {
        answer.outcome.as_ref().is_ok_and(|(_, records)| records.size_bytes() > 0)
    };
    if damaged && !answers.iter().any(got_records) {
        drop(budget_permit);
        // The client will ask again at once, and each failure is logged.
        sleep_until(deadline).await;
    }
    let id = session.id;
    if id != 0 {
        let bounds = |answer: &Answer| answer.outcome.as_ref().ok().map(|(bounds, _)| *bounds);
        session
            .told(answers.iter().map(|answer| (&answer.key, bounds(answer), got_records(answer))));
        *kept = Some(session);
    } else if call.pace.is_wide() {
        session.close(call).await;
    }
    let mut records = answers.iter().flat_map(|answer| &answer.outcome);
    call.pace.holds_blocks.set(records.any(|(_, records)| records.block_bytes() > 0));
    let size_bytes = answers
        .iter()
        .flat_map(|answer| &answer.outcome)
        .map(|(_, records)| records.size_bytes())
        .sum();
    let (version, throttle_ms) = (
        call.version,
        call.pace.count(call.principal, call.client_id, Direction::Fetch, size_bytes),
    );
    let encode = move || encode(response, version, (0, id, throttle_ms), read_committed, answers);
    call.pace.permit.set(permit);
    if call.pace.is_wide() { call.engine.compute(encode).await } else { encode() }
}

/// By the client's quotas. A larger answer would be followed by a long silence.
fn bytes_in_a_second(call: &Call<'_>) -> usize {
    let view = call.view();
    if view.quotas().is_empty() {
        return usize::MAX;
    }
    let rates = view.quotas().applying(
        call.principal,
        Some(&String::from_utf8_lossy(call.client_id)),
        Direction::Fetch,
    );
    rates.iter().map(|(_, rate)| *rate as usize).min().unwrap_or(usize::MAX)
}

fn reader(found: &Found) -> Option<&PartitionReader> {
    found.outcome.as_ref().ok()?.1.as_ref()
}

/// Roughly how much there is to read, up to `at_most_bytes`. It blocks.
fn measure(found: Vec<Found>, at_most_bytes: usize) -> (Vec<Found>, usize) {
    let add = |sum: usize, reader: &PartitionReader| match at_most_bytes.checked_sub(sum) {
        Some(left_bytes @ 1..) => sum.saturating_add(reader.measure(left_bytes)),
        _ => sum,
    };
    let size_bytes = found.iter().filter_map(reader).fold(0, add);
    (found, size_bytes)
}

/// Returns the answers, whether a file could not be read, and the memory of a large answer. In a
/// session, partitions take turns: those that get records now come last in the next request.
async fn read(
    call: &Call<'_>,
    found: Vec<Found>,
    total_bytes: usize,
    ready_bytes: usize,
    takes_turns: bool,
) -> (Vec<Answer>, bool, Option<Permit>) {
    let inline = ready_bytes.min(total_bytes) <= MAX_INLINE_BYTES
        && found.iter().filter_map(reader).all(PartitionReader::is_quick);
    let (mut answers, mut readers) = (Vec::with_capacity(found.len()), Vec::new());
    for Found { key, max_bytes, outcome } in found {
        let outcome = outcome.map(|(bounds, reader)| {
            readers.extend(reader.map(|reader| (answers.len(), max_bytes, reader)));
            (bounds, FetchedRecords::default())
        });
        answers.push(Answer { key, outcome });
        call.pace.step().await;
    }
    let limits = FetchLimits {
        max_bytes: total_bytes,
        at_least_one: true,
        unreadable: (call.version < 10).then_some(Codec::Zstd),
    };
    let (mut fetched, large) = if inline {
        fetch_each(&mut readers, limits)
    } else {
        let (engine, read_aheads) = (call.engine.clone(), call.read_aheads.clone());
        call.engine
            .offload(move || {
                find_neighbours(readers.iter_mut().map(|(.., reader)| reader));
                load(&mut readers, total_bytes);
                let (fetched, large) = fetch_each(&mut readers, limits);
                // The disk works on the next request while this answer is on its way.
                readers.rotate_left(if takes_turns { fetched.len() } else { 0 });
                readers.retain(|(.., reader)| reader.start() < reader.end());
                if !readers.is_empty()
                    && let Ok(turn) = read_aheads.try_acquire_owned()
                {
                    // A request for few partitions is read further ahead, so that several reads are in flight.
                    let asked_bytes: usize =
                        readers.iter().map(|(_, max_bytes, _)| max_bytes).sum();
                    let times = (total_bytes / asked_bytes.max(1)).clamp(1, 8);
                    readers.iter_mut().for_each(|(_, max_bytes, _)| *max_bytes *= times);
                    drop(engine.offload(move || {
                        load(&mut readers, total_bytes);
                        drop(turn);
                    }));
                }
                (fetched, large)
            })
            .await
    };
    let (mut damaged, mut permit) = (false, None);
    if let Some(large) = large {
        let (one, memory) = read_large(call, large).await;
        fetched.push(one);
        permit = Some(memory);
    }
    for (at, topic, records) in fetched {
        damaged |= records.is_err();
        call.shard.with(|shard| {
            shard.count_fetched(topic, records.as_ref().map_or(0, FetchedRecords::size_bytes))
        });
        answers[at].outcome =
            answers[at].outcome.clone().and_then(|(bounds, _)| Ok((bounds, records?)));
    }
    (answers, damaged, permit)
}

/// Each with its answer's position and its own limit.
type Readers = Vec<(usize, usize, PartitionReader)>;

fn load(readers: &mut Readers, total_bytes: usize) {
    read_ahead(readers.iter_mut().map(|(_, max_bytes, reader)| (reader, *max_bytes)), total_bytes);
}

/// `all` are the limits of the whole answer. Each reader is left where its records end.
fn fetch_each(readers: &mut Readers, mut all: FetchLimits) -> (Vec<Fetched>, Option<Large>) {
    // A small batch may keep a large block in memory.
    let (mut fetched, mut block_bytes, most_block_bytes) = (Vec::new(), 0, 2 * all.max_bytes);
    for (position, (at, max_bytes, reader)) in readers.iter_mut().enumerate() {
        if !all.at_least_one && all.max_bytes == 0 {
            break;
        }
        let limits = FetchLimits { max_bytes: all.max_bytes.min(*max_bytes), ..all };
        let mut records = match reader.fetch_within(limits, 0) {
            Ok(Err(needs)) if all.at_least_one => {
                let (at, _, reader) = readers.remove(position);
                return (fetched, Some(Large { at, reader, limits, needs }));
            }
            // Its turn comes, because partitions that got records go to the back.
            Ok(Err(_)) => continue,
            records => records.map(Result::unwrap_or_default),
        };
        let size_bytes = records.as_ref().map_or(0, FetchedRecords::size_bytes);
        if let Ok(records) = &mut records {
            reader.pass_over(records);
            if block_bytes >= most_block_bytes {
                records.release_blocks();
            }
            block_bytes += records.block_bytes();
        }
        // An answer that is too full for this partition is not worth reading the others for. Nor is
        // one that has room for only a part of the next, whose rest would be read again.
        let left_bytes = all.max_bytes.saturating_sub(size_bytes);
        let is_full = records.is_ok() && size_bytes == 0 && limits.max_bytes == all.max_bytes
            || size_bytes >= LARGE_PART_BYTES && left_bytes < size_bytes;
        all.max_bytes = if is_full { 0 } else { left_bytes };
        all.at_least_one &= size_bytes == 0;
        fetched.push((*at, reader.topic(), records));
    }
    (fetched, None)
}

async fn read_large(call: &Call<'_>, mut large: Large) -> (Fetched, Permit) {
    loop {
        let reading = call.engine.offload_with_memory(large.needs.bytes, move |mut permit| {
            let records = match large.reader.fetch_within(large.limits, large.needs.bytes) {
                Ok(Err(needs)) => return Err(Box::new(Large { needs, ..large })),
                records => records.map(Result::unwrap_or_default),
            };
            permit.shrink_to(records.as_ref().map_or(0, FetchedRecords::size_bytes));
            Ok(((large.at, large.reader.topic(), records), permit))
        });
        match reading.await {
            Ok(read) => return read,
            Err(again) => large = *again,
        }
    }
}

fn encode(
    mut frame: Writer,
    version: i16,
    (code, session_id, throttle_ms): (i16, i32, i32),
    read_committed: bool,
    mut answers: Vec<Answer>,
) -> Response {
    let mut parts = Vec::<Bytes>::new();
    frame.bytes.put_i32(throttle_ms);
    if version >= 7 {
        frame.bytes.put_i16(code);
        frame.bytes.put_i32(session_id);
    }
    let same_topic = |one: &Answer, next: &Answer| one.key.0 == next.key.0;
    frame.count(Some(answers.chunk_by(same_topic).count()));
    for topic in answers.chunk_by_mut(same_topic) {
        match &topic[0].key.0 {
            TopicKey::Name(name) => frame.string(Some(name.as_bytes())),
            TopicKey::Id(id) => frame.bytes.put_slice(&id.0),
        }
        frame.count(Some(topic.len()));
        for Answer { key, outcome } in topic {
            frame.bytes.put_i32(key.1.0);
            frame.bytes.put_i16(outcome.code());
            let offsets = outcome.as_ref().map_or([-1; 3], |(bounds, _)| {
                [bounds.high_watermark.0, bounds.last_stable.0, bounds.start.0]
            });
            offsets[..if version >= 5 { 3 } else { 2 }]
                .iter()
                .for_each(|offset| frame.bytes.put_i64(*offset));
            // Aborted rows are never sent, so no transaction needs to be listed.
            frame.count(read_committed.then_some(0));
            if version >= 11 {
                frame.bytes.put_i32(-1);
            }
            let records =
                outcome.as_mut().map(|(_, records)| std::mem::take(records)).unwrap_or_default();
            frame.count(Some(records.size_bytes()));
            if records.size_bytes() < MIN_PART_BYTES {
                frame.bytes.put_slice(&records.into_vec());
            } else {
                parts.push(std::mem::take(&mut frame.bytes).into());
                parts.extend(records.into_parts());
            }
            frame.end_struct();
        }
        frame.end_struct();
    }
    frame.end_struct();
    parts.push(frame.bytes.into());
    let mut first = Vec::from(std::mem::take(&mut parts[0]));
    set_size(&mut first, parts.iter().map(Bytes::len).sum());
    parts[0] = first.into();
    parts
}
