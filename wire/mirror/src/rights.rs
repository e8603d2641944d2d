//! Finds out, before a mirror is made, what the source will not let its user see.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};

use crate::client::source::{Cluster, FETCHES_BY_ID, MAX_OFFSET, Source, topic_name};
use crate::error::Result;
use crate::report::{Findings, Problem};
use crate::{acls, groups};

/// Also returns how many groups it sees.
pub(crate) async fn probe(
    source: &mut Source,
    cluster: &Cluster,
    topics: &[&str],
) -> Result<(Findings, usize)> {
    let (mut findings, mut groups) = (Findings::default(), 0);
    for broker in cluster.brokers.values() {
        groups += groups::list(source, broker).await?.len();
    }
    findings.notes.extend((groups == 0).then(|| groups::NONE_SEEN.to_owned()));
    acls::list(source, &mut findings).await?;
    let Some(broker) = cluster.brokers.values().next() else { return Ok((findings, groups)) };
    // Any broker checks the right before it looks for the partition or the offset.
    let beyond = FetchPartition::default().with_fetch_offset(MAX_OFFSET.0);
    let wanted = topics.iter().map(|name| {
        FetchTopic::default().with_topic(topic_name(name)).with_partitions(vec![beyond.clone()])
    });
    source.limit_version::<FetchRequest>(broker, FETCHES_BY_ID - 1);
    let answer =
        source.call(broker, &FetchRequest::default().with_topics(wanted.collect())).await?;
    for topic in answer.responses {
        if topic
            .partitions
            .iter()
            .any(|own| own.error_code == ResponseError::TopicAuthorizationFailed.code())
        {
            findings
                .problems
                .push(Problem::of_topic(&topic.topic, "the mirror's user may not read it"));
        }
    }
    Ok((findings, groups))
}
