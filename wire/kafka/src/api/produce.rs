//! Produce. It is read by hand, so that batches go from the socket's buffer to the segment's with
//! no copy between.

use std::ops::RangeInclusive;

use bytes::{BufMut, Bytes};
use kafka_protocol::ResponseError as Code;
use stoa_engine::access::{Operation::Write, Principal, Resource};
use stoa_engine::batch::{self, Codec};
use stoa_engine::catalog::Table;
use stoa_engine::ids::{PartitionId, TableId, TablePartition};
use stoa_engine::quota::Direction;
use stoa_engine::shard::{AppendError, Appended, Offered, Shard, Ticket};

use super::Header;
use crate::broker::Broker;
use crate::codec::{Fatal, Reader, Writer, malformed, set_size};
use crate::pace::Pace;
use crate::refusal::{Coded, Refusal};

/// librdkafka compresses only for a broker that lists version 0. Versions 0 to 2 carry message
/// formats that Stoa does not read, and close the connection.
pub(super) const VERSIONS: RangeInclusive<i16> = 0..=13;
pub(super) const SHAPE: &str = "s 2 4 [s@..12 16@13.. [4 b]]";
const FIRST_SERVED: i16 = 3;
/// So many of a request's batches have their bad records listed, and so many of each.
const MAX_SEARCHES: usize = 64;
const MAX_LISTED_RECORDS: usize = 20_000;

pub(super) struct Request<'a> {
    transactional_id: Option<&'a [u8]>,
    acks: i16,
    topics: Vec<Topic<'a>>,
    elements: usize,
}

struct Topic<'a> {
    /// From version 13, the ID.
    name: &'a [u8],
    batches: Vec<(PartitionId, &'a [u8])>,
}

/// An answer that must wait for its commit.
pub(crate) struct Produced {
    pub(crate) ticket: Ticket,
    frame: Vec<u8>,
    /// Where each accepted batch's error code is, with its base offset after it.
    accepted: Vec<usize>,
}

impl Produced {
    pub(crate) fn size_bytes(&self) -> usize {
        self.frame.len()
    }

    /// Returns whether the commit's fate is known, and makes the answer say it.
    pub(crate) fn settle(&mut self, shard: &Shard) -> bool {
        let outcome = shard.outcome(self.ticket);
        for at in self.accepted.iter().filter(|_| matches!(outcome, Some(Err(_)))) {
            let mut fields = &mut self.frame[*at..];
            fields.put_i16(Refusal::IN_DOUBT.code());
            fields.put_i64(-1);
        }
        outcome.is_some()
    }

    pub(crate) fn frame(&self) -> &[u8] {
        &self.frame
    }
}

/// Reads the whole request first, so that a malformed one stores nothing.
pub(super) fn parse<'a>(header: &Header<'_>, mut body: Reader<'a>) -> Result<Request<'a>, Fatal> {
    if header.version < FIRST_SERVED {
        return Err(Fatal::Unsupported { key: 0, version: header.version });
    }
    let (transactional_id, acks, _timeout_ms) = (body.string()?, body.i16()?, body.i32()?);
    let mut topics = Vec::new();
    for _ in 0..body.count()?.unwrap_or(0) {
        let name = if header.version >= 13 {
            body.take(16)?
        } else {
            body.string()?.ok_or_else(|| malformed("a topic is null"))?
        };
        let count = body.count()?.unwrap_or(0);
        let mut batches = Vec::with_capacity(count.min(256));
        for _ in 0..count {
            batches.push((PartitionId(body.i32()?), body.bytes()?.unwrap_or_default()));
            body.end_struct()?;
        }
        body.end_struct()?;
        topics.push(Topic { name, batches });
    }
    body.end_struct()?;
    Ok(Request { transactional_id, acks, topics, elements: body.elements })
}

/// `None` if the client wants no answer.
pub(crate) async fn handle(
    broker: &Broker,
    principal: &Principal,
    pace: &Pace<'_>,
    whole: Bytes,
) -> Result<Option<Produced>, Fatal> {
    let (header, body) = Header::read(&whole)?;
    let (request, version) = (parse(&header, body)?, header.version);
    pace.admit(request.elements, 0).await?;
    let (catalog, client_id) = (broker.catalog(), String::from_utf8_lossy(header.client_id));
    if broker.engine.is_flooding(broker.view_in(&catalog), principal, Some(&client_id)) {
        return Err(Fatal::Flooding(client_id.chars().take(100).collect()));
    }
    let throttle_ms = pace.count(principal, header.client_id, Direction::Produce, whole.len());
    let id = request.transactional_id.map(String::from_utf8_lossy);
    let name = id.as_deref().unwrap_or_default();
    let may_transact =
        broker.view_in(&catalog).rights(principal).may(Write, Resource::TransactionalId, name);

    // For each batch its topic, and whether that has LogAppendTime, unless it is refused here.
    let mut verdicts = Vec::with_capacity(request.elements);
    let mut offered = Vec::with_capacity(request.elements);
    for Topic { name, batches } in &request.topics {
        let topic = match request.acks {
            -1..=1 if version >= 13 => {
                let id = TableId((*name).try_into().expect("16 bytes were read"));
                broker.permitted_topic_with_id(&catalog, principal, Write, id)
            }
            -1..=1 => {
                broker.permitted_topic(&catalog, principal, Write, &String::from_utf8_lossy(name))
            }
            _ => Err(Refusal::new(Code::InvalidRequiredAcks, "acks is 0, 1 or -1")),
        };
        for (partition, bytes) in batches {
            verdicts.push(topic.clone().and_then(|topic| {
                check(topic, *partition, bytes, version, may_transact)?;
                offered.push(Offered::new(topic.at(*partition), whole.slice_ref(bytes)));
                Ok((topic.id, topic.settings.log_append_time))
            }));
            pace.step().await;
        }
        pace.step().await;
    }
    let (outcomes, ticket) =
        match broker.engine.produce_as(principal, &broker.shard, id.as_deref(), offered).await {
            Ok(produced) => produced,
            // A right has been taken away just now. The client's next try is told which.
            Err(_) => return Err(Fatal::Unchecked),
        };

    // A partition takes any sequence number from a new producer, so it would take the next request's.
    if outcomes.iter().any(|outcome| matches!(outcome, Err(AppendError::Unavailable(_))))
        && !matches!(broker.shard.with(|shard| shard.outcome(ticket)), Some(Err(_)))
    {
        return Err(Fatal::Unchecked);
    }

    let mut outcomes = outcomes.into_iter();
    let mut outcomes = verdicts.into_iter().map(|verdict| {
        verdict.map(|topic| (topic, outcomes.next().expect("each that was offered has one")))
    });
    if request.acks == 0 {
        let refused = outcomes
            .find_map(|outcome| outcome.map_or_else(Some, |(_, own)| own.err().map(Refusal::from)));
        return refused.map_or(Ok(None), |refusal| Err(Fatal::Unacknowledged(refusal.message)));
    }
    let (mut response, mut accepted, mut searches) = (header.begin_response(), Vec::new(), 0);
    response.count(Some(request.topics.len()));
    for Topic { name, batches } in &request.topics {
        if version >= 13 {
            response.bytes.put_slice(name)
        } else {
            response.string(Some(name))
        }
        response.count(Some(batches.len()));
        for ((partition, bytes), outcome) in batches.iter().zip(&mut outcomes) {
            let outcome = match outcome {
                Ok((
                    (table, _),
                    Err(
                        error @ (AppendError::MissingKey { .. }
                        | AppendError::TimestampOutOfRange { .. }),
                    ),
                )) if version >= 8 && searches < MAX_SEARCHES => {
                    searches += 1;
                    let refused = Offered::new(
                        TablePartition { table, partition: *partition },
                        whole.slice_ref(bytes),
                    );
                    let records = Box::pin(broker.engine.bad_records(
                        &broker.shard,
                        refused,
                        MAX_LISTED_RECORDS,
                    ))
                    .await;
                    Err(Refusal { records: Some(records.into()), ..error.into() })
                }
                outcome => {
                    outcome.and_then(|((_, log_append_time), own)| Ok((own?, log_append_time)))
                }
            };
            response.bytes.put_i32(partition.0);
            accepted.extend(outcome.is_ok().then_some(response.bytes.len()));
            write_outcome(&mut response, version, &outcome);
            pace.step().await;
        }
        response.end_struct();
    }
    response.bytes.put_i32(throttle_ms);
    response.end_struct();
    set_size(&mut response.bytes, 0);
    Ok(Some(Produced { ticket, frame: response.bytes, accepted }))
}

/// What only the protocol can object to. The engine checks the rest.
fn check(
    topic: &Table,
    partition: PartitionId,
    bytes: &[u8],
    version: i16,
    may_transact: bool,
) -> Result<(), Refusal> {
    topic.shard_of(partition).ok_or_else(Refusal::unknown_partition)?;
    match batch::claims_of(bytes) {
        Some((Codec::Zstd, _)) if version < 7 => Err(Refusal::new(
            Code::UnsupportedCompressionType,
            "zstd needs Produce version 7 or later",
        )),
        Some((_, Some(sequence))) if sequence.transactional && !may_transact => Err(Refusal::new(
            Code::TransactionalIdAuthorizationFailed,
            "the user is not allowed to write with this transactional ID",
        )),
        _ => Ok(()),
    }
}

fn write_outcome(response: &mut Writer, version: i16, outcome: &Result<(Appended, bool), Refusal>) {
    let appended = outcome.as_ref().ok().map(|(appended, _)| appended);
    let log_append_time = matches!(outcome, Ok((_, true)));
    response.bytes.put_i16(outcome.code());
    response.bytes.put_i64(appended.map_or(-1, |appended| appended.first.0));
    response
        .bytes
        .put_i64(appended.filter(|_| log_append_time).map_or(-1, |appended| appended.broker_ms));
    if version >= 5 {
        response.bytes.put_i64(appended.map_or(-1, |appended| appended.log_start.0));
    }
    if version >= 8 {
        let records = outcome
            .as_ref()
            .err()
            .and_then(|refusal| refusal.records.as_deref())
            .unwrap_or_default();
        response.count(Some(records.len()));
        for record in records {
            response.bytes.put_i32(record.index);
            response.string(
                record
                    .cause
                    .as_ref()
                    .map(|cause| &cause.as_bytes()[..cause.floor_char_boundary(2000)]),
            );
            response.end_struct();
        }
        response.string(outcome.as_ref().err().map(|refusal| refusal.message.as_bytes()));
    }
    response.end_struct();
}
