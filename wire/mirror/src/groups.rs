//! Follows the offsets that the source's groups have committed.

use std::collections::HashMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{ListGroupsRequest, OffsetFetchRequest};
use stoa_engine::catalog::Table;
use stoa_engine::groups::{Committed, MAX_METADATA_BYTES, Offsets};
use stoa_engine::ids::{Epoch, Offset, PartitionId, ViewName};

use crate::client::source::{Address, Cluster, MAX_OFFSET, Source, check};
use crate::error::Result;
use crate::link::Link;
use crate::report::{Findings, Problem};

/// A broker leaves out the groups that a user may not describe, and does not say so.
pub(crate) const NONE_SEEN: &str = "No group's offsets are copied. If the source has groups, the mirror's user needs `describe` on them";

pub(crate) async fn list(source: &mut Source, broker: &Address) -> Result<Vec<ListedGroup>> {
    let listed = source.call(broker, &ListGroupsRequest::default()).await?;
    check(listed.error_code, || "list its groups".into())?;
    Ok(listed.groups)
}

/// A broker that fails does not keep the others' groups from being copied.
pub(crate) async fn follow(
    link: &Link,
    source: &mut Source,
    cluster: &Cluster,
) -> Result<Findings> {
    let (topics, mut findings) = (link.topics()?, Findings::default());
    // The offsets in a topic that has been made again are of another history.
    let is_same = |topic: &&Table| {
        let (found, known) =
            (cluster.topics.get(&topic.name.table), topic.mirrored().and_then(|own| own.source.id));
        found.is_some_and(|found| found.id.zip(known).is_none_or(|(found, known)| found == known))
    };
    let topics = HashMap::from_iter(
        topics
            .iter()
            .map(|topic| &**topic)
            .filter(is_same)
            .map(|topic| (&*topic.name.table, topic)),
    );
    let mut seen = 0;
    for broker in cluster.brokers.values() {
        findings.add(Findings::of(follow_broker(link, source, broker, &topics, &mut seen).await));
    }
    findings
        .notes
        .extend((seen == 0 && findings.problems.is_empty()).then(|| NONE_SEEN.to_owned()));
    Ok(findings)
}

async fn follow_broker(
    link: &Link,
    source: &mut Source,
    broker: &Address,
    topics: &HashMap<&str, &Table>,
    seen: &mut usize,
) -> Result<Findings> {
    let (mut groups, mut findings) = (Vec::new(), Findings::default());
    let listed = list(source, broker).await?;
    *seen += listed.len();
    for group in listed {
        let (name, request) = (
            group.group_id.to_string(),
            OffsetFetchRequest::default().with_group_id(group.group_id).with_topics(None),
        );
        let (found, mut offsets) = (source.call(broker, &request).await?, Offsets::new());
        // It has just been deleted, or is a kind of group that commits no offsets.
        if found.error_code == ResponseError::GroupIdNotFound.code() {
            continue;
        }
        let mut code = found.error_code;
        for (own, topic) in
            found.topics.iter().filter_map(|own| Some((own, *topics.get(own.name.as_str())?)))
        {
            for one in &own.partitions {
                let (partition, offset) =
                    (PartitionId(one.partition_index), Offset(one.committed_offset));
                let metadata = one
                    .metadata
                    .as_deref()
                    .filter(|text| text.len() <= MAX_METADATA_BYTES)
                    .unwrap_or_default();
                code = if code == 0 { one.error_code } else { code };
                if one.error_code == 0
                    && (Offset(0)..=MAX_OFFSET).contains(&offset)
                    && topic.shard_of(partition).is_some()
                {
                    // The source's leader epochs mean nothing here.
                    offsets.insert(
                        topic.at(partition),
                        Committed { offset, epoch: Epoch(-1), metadata: metadata.to_owned() },
                    );
                }
            }
        }
        findings.problems.extend(
            check(code, || format!("list the offsets of group {name:?}")).err().map(Problem::from),
        );
        groups.extend((!offsets.is_empty()).then(|| (ViewName::new(link.view, &name), offsets)));
    }
    for (ViewName { name, .. }, outcome) in link.engine.mirror_offsets(groups).await? {
        match outcome {
            Ok(true) => {}
            Ok(false) => findings.notes.push(format!(
                "Group {name:?} is in use here, and keeps the offsets that it has here"
            )),
            Err(error) => findings
                .problems
                .push(Problem::general(format!("Group {name:?} cannot be copied: {error}"))),
        }
    }
    Ok(findings)
}
