//! Reads the answer to a fetch, and moves each partition past what it brings. It takes a core for a while.

use std::collections::{HashMap, HashSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchResponse;
use kafka_protocol::messages::fetch_request::FetchTopic;
use kafka_protocol::messages::fetch_response::PartitionData;
use stoa_engine::ids::{Offset, TablePartition};
use stoa_engine::mirror::PartitionCopy;

use crate::batches::{Fetched, Reader};
use crate::client::source::{MAX_OFFSET, check};
use crate::copier::partition::Partition;
use crate::history::{self, Check};

#[derive(Default)]
pub(super) struct Outcome {
    pub(super) copies: Vec<PartitionCopy>,
    pub(super) out_of_range: HashSet<TablePartition>,
    /// Whether the source's metadata has changed.
    pub(super) is_outdated: bool,
    /// Whether no partition has got anywhere.
    pub(super) is_fruitless: bool,
}

pub(super) fn read(
    partitions: &mut [Partition],
    asked: &[FetchTopic],
    answer: FetchResponse,
    reader: &mut Reader,
) -> Outcome {
    let by_id = asked.iter().any(|topic| topic.topic.is_empty());
    let asked = asked.iter().flat_map(|topic| {
        topic.partitions.iter().map(|own| (topic.topic.to_string(), topic.topic_id, own.partition))
    });
    let (asked, mut answers) = (HashSet::<_>::from_iter(asked), HashMap::new());
    for topic in answer.responses {
        let each = topic
            .partitions
            .into_iter()
            .map(|own| ((topic.topic.to_string(), topic.topic_id, own.partition_index), own));
        answers.extend(each.filter(|(key, _)| asked.contains(key)));
    }
    let mut outcome = Outcome { is_fruitless: true, ..Outcome::default() };
    for own in partitions {
        let (name, id) = if by_id {
            (String::new(), own.source_id())
        } else {
            (own.name().to_owned(), uuid::Uuid::nil())
        };
        let Some(answer) = answers.remove(&(name, id, own.at().partition.0)) else { continue };
        let before = (own.check, own.position);
        if answer.error_code == ResponseError::OffsetOutOfRange.code() {
            outcome.out_of_range.insert(own.at());
        } else if let Err(error) = check(answer.error_code, || "give its events".into()) {
            own.fail(error);
            outcome.is_outdated = true;
        } else {
            outcome.copies.extend(read_partition(own, answer, reader));
            outcome.is_fruitless &= own.position == before.1
                && (own.check != Check::Passed || before.0 == Check::Passed);
        }
    }
    outcome
}

fn read_partition(
    own: &mut Partition,
    answer: PartitionData,
    reader: &mut Reader,
) -> Option<PartitionCopy> {
    let (before, topic) = (own.position?, own.assigned.topic.clone());
    let [start, end] = [answer.log_start_offset, answer.high_watermark]
        .map(|offset| Offset(offset).clamp(Offset(0), MAX_OFFSET));
    let (records, aborted) =
        (answer.records.unwrap_or_default(), answer.aborted_transactions.unwrap_or_default());
    let fetched = |from| Fetched {
        records: records.clone(),
        aborted: aborted.clone(),
        from,
        has_append_times: topic.settings.log_append_time,
    };
    match own.check {
        Check::Passed => {}
        Check::Event => {
            let first = reader.read_first(fetched(own.check.fetch_from(&before)));
            let first = first.inspect_err(|error| own.refuse(&error.to_string())).ok()?;
            match history::judge_event(&topic, &before, &first, end, reader) {
                Ok(next) => own.check = next,
                Err(cause) => own.stop(cause),
            }
        }
        Check::Epoch | Check::Range => own.check = Check::after_epoch(&before),
    }
    if own.check != Check::Passed {
        own.succeed();
        return None;
    }
    let read = reader
        .read(fetched(before.next))
        .inspect_err(|error| own.refuse(&error.to_string()))
        .ok()?;
    own.succeed();
    let mut position = before;
    (position.start, position.next) = (start.min(read.next).max(before.start), read.next);
    position.mark.end = end.max(read.next);
    position.mark.event =
        read.batches.last().map_or(before.mark.event, |last| reader.digest(last, true));
    position.mark.epoch = read.epoch.map(|epoch| (epoch, read.next)).or(before.mark.epoch);
    own.position = Some(position);
    (position != before).then_some(PartitionCopy { batches: read.batches, position })
}
