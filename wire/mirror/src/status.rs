//! How far a mirror has got.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use stoa_engine::catalog::{Table, View};
use stoa_engine::host::Engine;
use stoa_engine::ids::{Offset, PartitionId};
use stoa_engine::mirror::{Mirror, MirrorPosition};
use utoipa::ToSchema;

use crate::client::source::{Bound, Offsets};
use crate::error::{MirrorError, Result};
use crate::link::Link;
use crate::report::{Findings, Problem};

/// Then the ends that the mirror saw last are shown.
const ASKING_TIME: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum State {
    Copying,
    /// Something keeps it, or a part of it, from being copied. It is tried again.
    Stalled,
    /// Of a topic: nothing more is copied, because the source's history has changed.
    Stopped,
    Promoted,
}

/// It has none of the source's settings, which may be secret.
#[derive(Debug, Serialize, ToSchema)]
pub struct MirrorStatus {
    pub name: String,
    from: String,
    pattern: Option<String>,
    registry: Option<String>,
    state: State,
    /// The offsets that are still to be copied, and those that have been.
    lag: i64,
    copied: i64,
    pub topics: Vec<TopicStatus>,
    pub problems: Vec<Problem>,
    notes: Vec<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct TopicStatus {
    pub name: String,
    state: State,
    pub lag: i64,
    copied: i64,
    partitions: Vec<PartitionStatus>,
}

#[derive(Debug, Serialize, ToSchema)]
struct PartitionStatus {
    partition: i32,
    start: i64,
    /// Where the copy ends.
    end: i64,
    source_end: i64,
}

impl TopicStatus {
    pub fn is_stopped(&self) -> bool {
        self.state == State::Stopped
    }
}

/// If it `asks_source`, the lag is measured now. Otherwise it is that of the mirror's last fetch.
pub async fn status(
    engine: &Engine,
    view: &View,
    mirror: &Arc<Mirror>,
    asks_source: bool,
) -> Result<MirrorStatus> {
    let promoted = mirror.promoted.iter().flatten().map(|name| TopicStatus {
        name: name.clone(),
        state: State::Promoted,
        lag: 0,
        copied: 0,
        partitions: Vec::new(),
    });
    let mut status = MirrorStatus {
        name: mirror.name.clone(),
        from: mirror.source.from.clone(),
        pattern: mirror.source.topics.clone(),
        registry: mirror.source.registry.clone(),
        state: State::Promoted,
        lag: 0,
        copied: 0,
        topics: promoted.collect(),
        problems: Vec::new(),
        notes: Vec::new(),
    };
    if mirror.promoted.is_some() {
        return Ok(status);
    }
    let topics = Vec::from_iter(view.topics_of(mirror));
    let asking = async {
        let mut source = Link::new(engine, view.id, mirror)?.source();
        let (cluster, names) = (
            source.cluster().await?,
            Vec::from_iter(topics.iter().map(|topic| &*topic.name.table)),
        );
        Ok((
            source.offsets(&cluster, &names, Bound::Start).await?,
            source.offsets(&cluster, &names, Bound::End).await?,
        ))
    };
    let slow = |_| {
        MirrorError::Source(
            "the source is slow to answer, so the lag is that of the last fetch".into(),
        )
    };
    let asked = if asks_source {
        tokio::time::timeout(ASKING_TIME, asking).await.map_err(slow).flatten()
    } else {
        Ok(Default::default())
    };
    let positions = engine.mirror_positions(topics.iter().map(|topic| topic.id).collect()).await?;
    Findings { problems: status.problems, notes: status.notes } =
        Findings::last(engine, mirror).await?;
    status
        .problems
        .extend(asked.clone().err().map(Problem::from).filter(|_| status.problems.is_empty()));
    let bounds = asked.unwrap_or_default();
    for topic in topics.iter().copied() {
        let own = positions
            .range(topic.at(PartitionId(0))..=topic.at(PartitionId(i32::MAX)))
            .map(|(_, position)| position);
        let mut own = topic_status(topic, own, &bounds);
        if let Some(cause) = topic.mirrored().and_then(|own| own.stopped.as_ref()) {
            let advice = "Delete the topic here to have it copied afresh, or keep it as it is with `promote --force`";
            status.problems.retain(|problem| problem.topic.as_ref() != Some(&own.name));
            status.problems.push(Problem::of_topic(&own.name, format!("{cause}. {advice}")));
        } else if status.problems.iter().any(|problem| problem.topic.as_ref() == Some(&own.name)) {
            own.state = State::Stalled;
        }
        (status.lag, status.copied) =
            (status.lag.saturating_add(own.lag), status.copied.saturating_add(own.copied));
        status.topics.push(own);
    }
    status.state = if status.problems.is_empty() { State::Copying } else { State::Stalled };
    Ok(status)
}

fn topic_status<'a>(
    topic: &Table,
    positions: impl Iterator<Item = &'a MirrorPosition>,
    (starts, ends): &(Offsets, Offsets),
) -> TopicStatus {
    let state = if topic.takes_copies() { State::Copying } else { State::Stopped };
    let mut status = TopicStatus {
        name: topic.name.table.clone(),
        state,
        lag: 0,
        copied: 0,
        partitions: Vec::new(),
    };
    for MirrorPosition { at, start, next, mark } in positions {
        let asked = |bounds: &Offsets| {
            bounds
                .get(&(status.name.clone(), at.partition))
                .copied()
                .filter(|_| topic.takes_copies())
        };
        let (source_start, source_end) =
            (asked(starts).unwrap_or(Offset(0)), asked(ends).unwrap_or(mark.end));
        status.lag = status.lag.saturating_add((source_end - source_start.max(*next)).max(0));
        status.copied = status.copied.saturating_add(*next - *start);
        status.partitions.push(PartitionStatus {
            partition: at.partition.0,
            start: start.0,
            end: next.0,
            source_end: source_end.0,
        });
    }
    status
}
