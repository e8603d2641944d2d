//! The partitions that a consumer fetches. A fetch session keeps them between requests, so that
//! each request and each answer names only what changed.

use std::sync::Arc;
use stoa_engine::access::Principal;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::{FetchRequest, TopicName};
use stoa_engine::access::Operation;
use stoa_engine::catalog::Table;
use stoa_engine::host::Watch;
use stoa_engine::ids::{Epoch, Offset, PartitionId, TableId, TablePartition};
use stoa_engine::read::PartitionReader;
use stoa_engine::shard::{Bounds, Shard};

use crate::api::Call;
use crate::budget::BudgetPermit;
use crate::refusal::Refusal;

/// Longer than any topic's. A name is hashed once for each of its partitions.
const MAX_NAME_BYTES: usize = 512;
/// What a session keeps for each partition, here and in the shard's watchers.
const PARTITION_BYTES: usize = 320;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum TopicKey {
    Name(Arc<str>),
    Id(TableId),
}

pub(super) type Key = (TopicKey, PartitionId);

struct Entry {
    offset: Offset,
    leader_epoch: Epoch,
    max_bytes: usize,
    /// What the last answer said.
    told: Option<Bounds>,
    watched: Option<TablePartition>,
}

/// What a look at one partition found.
pub(super) struct Found {
    pub(super) key: Key,
    pub(super) max_bytes: usize,
    /// With a reader if there is something to read.
    pub(super) outcome: Result<(Bounds, Option<PartitionReader>), Refusal>,
}

/// A session belongs to its connection. A client that reconnects is told to begin another.
pub(crate) struct Session {
    /// 0 for the partitions of a single request.
    pub(super) id: i32,
    next_epoch: i32,
    /// Whether its topics are known by ID. Its answers are written in that form.
    by_id: bool,
    entries: HashMap<Key, Entry>,
    keys: HashMap<TablePartition, Key>,
    /// The partitions that may have something to tell, in the order of their turns.
    due: IndexSet<Key, RandomState>,
    pub(super) watch: Watch,
    budget_permit: Option<BudgetPermit>,
}

impl Session {
    /// Takes the request's session out of `kept`, or makes one, and applies the request to it.
    pub(super) async fn resume(
        call: &Call<'_>,
        kept: &mut Option<Session>,
        request: &FetchRequest,
    ) -> Result<Session, Code> {
        let mut names = request
            .topics
            .iter()
            .map(|topic| &topic.topic)
            .chain(request.forgotten_topics_data.iter().map(|topic| &topic.topic));
        if names.any(|name| name.len() > MAX_NAME_BYTES) {
            return Err(Code::InvalidRequest);
        }
        let same = kept.take_if(|session| session.id == request.session_id);
        let mut session = match (request.session_epoch, same) {
            (-1 | 0, _) => Session::new(call),
            (_, Some(session)) if session.by_id != (call.version >= 13) => {
                return Err(Code::FetchSessionTopicIdError);
            }
            (epoch, Some(session)) if epoch == session.next_epoch => session,
            (_, Some(session)) => {
                *kept = Some(session);
                return Err(Code::InvalidFetchSessionEpoch);
            }
            (_, None) => return Err(Code::FetchSessionIdNotFound),
        };
        session.update(call, request).await;
        session.next_epoch = session.next_epoch.checked_add(1).unwrap_or(1);
        session.budget_permit = None;
        if request.session_epoch >= 0 {
            session.budget_permit =
                call.budgets.connections.try_reserve(PARTITION_BYTES * session.entries.len());
        }
        match (session.id, &session.budget_permit) {
            (0, Some(_)) => {
                session.id = call.last_session_id.get() % i32::MAX + 1;
                call.last_session_id.set(session.id);
            }
            (1.., None) => return Err(Code::FetchSessionIdNotFound),
            _ => {}
        }
        Ok(session)
    }

    fn new(call: &Call<'_>) -> Session {
        let (entries, keys, due) = Default::default();
        Session {
            id: 0,
            next_epoch: 0,
            by_id: call.version >= 13,
            entries,
            keys,
            due,
            watch: Watch::new(call.shard.clone()),
            budget_permit: None,
        }
    }

    async fn update(&mut self, call: &Call<'_>, request: &FetchRequest) {
        let topic_key = |name: &TopicName, id: uuid::Uuid| match call.version {
            13.. => TopicKey::Id(TableId(id.into_bytes())),
            _ => TopicKey::Name(name.as_str().into()),
        };
        // Growing would move all the entries in one step.
        let count: usize = request.topics.iter().map(|topic| topic.partitions.len()).sum();
        self.entries.reserve(count.saturating_sub(self.entries.len()));
        self.due.reserve(count);
        for topic in &request.topics {
            let topic_key = topic_key(&topic.topic, topic.topic_id);
            for wanted in &topic.partitions {
                let key = (topic_key.clone(), PartitionId(wanted.partition));
                let (told, watched) = self
                    .entries
                    .get(&key)
                    .map_or((None, None), |entry| (entry.told, entry.watched));
                let (offset, leader_epoch) =
                    (Offset(wanted.fetch_offset), Epoch(wanted.current_leader_epoch));
                let max_bytes = wanted.partition_max_bytes.max(0) as usize;
                self.entries
                    .insert(key.clone(), Entry { offset, leader_epoch, max_bytes, told, watched });
                self.due.insert(key);
                call.pace.step().await;
            }
            call.pace.step().await;
        }
        for topic in &request.forgotten_topics_data {
            let topic_key = topic_key(&topic.topic, topic.topic_id);
            for partition in &topic.partitions {
                let entry = self.entries.remove(&(topic_key.clone(), PartitionId(*partition)));
                if let Some(at) = entry.and_then(|entry| entry.watched) {
                    self.watch.remove(at);
                    self.keys.remove(&at);
                }
                call.pace.step().await;
            }
        }
    }

    /// Looks at every partition that is due, and returns those with something to tell.
    pub(super) async fn look(
        &mut self,
        call: &Call<'_>,
        read_committed: bool,
        limit_bytes: usize,
    ) -> Vec<Found> {
        self.due.extend(self.watch.take_moved().filter_map(|at| self.keys.get(&at).cloned()));
        let mut found = Vec::with_capacity(self.due.len());
        let room = IndexSet::with_capacity_and_hasher(self.due.len(), Default::default());
        for key in std::mem::replace(&mut self.due, room) {
            let news = call
                .shard
                .with(|shard| self.look_at(&key, call, shard, read_committed, limit_bytes));
            self.due.extend(news.is_some().then_some(key));
            found.extend(news);
            call.pace.step().await;
        }
        found
    }

    fn look_at(
        &mut self,
        key: &Key,
        call: &Call<'_>,
        shard: &Shard,
        read_committed: bool,
        limit_bytes: usize,
    ) -> Option<Found> {
        let (catalog, entry) = (shard.catalog(), self.entries.get_mut(key)?);
        let topic = match &key.0 {
            TopicKey::Name(name) => {
                call.permitted_topic(catalog, call.principal, Operation::Read, name)
            }
            TopicKey::Id(id) => {
                call.permitted_topic_with_id(catalog, call.principal, Operation::Read, *id)
            }
        };
        let max_bytes = entry.max_bytes.min(limit_bytes);
        let outcome = topic.clone().and_then(|topic| {
            entry.look(shard, call.principal, topic, key.1, read_committed, max_bytes)
        });
        let quiet =
            self.id != 0 && matches!(&outcome, Ok((bounds, None)) if Some(*bounds) == entry.told);
        // A topic of the same name may have taken the place of the one that is watched.
        if let Some(at) = topic
            .ok()
            .map(|topic| topic.at(key.1))
            .filter(|at| outcome.is_ok() && Some(*at) != entry.watched)
        {
            if let Some(before) = entry.watched.replace(at) {
                self.watch.remove(before);
                self.keys.remove(&before);
            }
            self.watch.add(at);
            self.keys.insert(at, key.clone());
        }
        (!quiet).then(|| Found { key: key.clone(), max_bytes, outcome })
    }

    /// Frees the partitions of a wide request away from the shard's thread.
    pub(super) async fn close(self, call: &Call<'_>) {
        let Session { entries, keys, due, .. } = self;
        call.engine.compute(|| drop((entries, keys, due))).await;
    }

    /// Notes what an answer says. Partitions that got records wait behind the others next time.
    pub(super) fn told<'a>(
        &mut self,
        answers: impl Iterator<Item = (&'a Key, Option<Bounds>, bool)>,
    ) {
        let (mut waiting, mut served) = (Vec::new(), Vec::new());
        for (key, bounds, got_records) in answers {
            self.entries.entry(key.clone()).and_modify(|entry| entry.told = bounds);
            if got_records { served.push(key.clone()) } else { waiting.push(key.clone()) }
        }
        self.due = waiting.into_iter().chain(served).collect();
    }
}

impl Entry {
    fn look(
        &self,
        shard: &Shard,
        principal: &Principal,
        topic: &Arc<Table>,
        partition: PartitionId,
        read_committed: bool,
        max_bytes: usize,
    ) -> Result<(Bounds, Option<PartitionReader>), Refusal> {
        let bounds = shard.bounds(topic, partition)?;
        shard.check_epoch(self.leader_epoch)?;
        // A group that has moved here may be further than the mirror, and then waits for it.
        let furthest = if topic.takes_copies() { Offset(i64::MAX) } else { bounds.high_watermark };
        if (bounds.end(read_committed)..=furthest).contains(&self.offset) {
            return Ok((bounds, None));
        }
        Ok((
            bounds,
            Some(shard.reader_as(
                principal,
                topic,
                partition,
                self.offset,
                read_committed,
                max_bytes,
            )??),
        ))
    }
}
