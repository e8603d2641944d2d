//! What every handler is given, and the few things that several of them do alike.
//!
//! A handler gets a topic, a group or a transactional ID only by saying what it will do with it.

use std::hash::Hash;
use std::ops::Deref;
use std::sync::Arc;

use foldhash::HashSet;
use kafka_protocol::messages::TopicName;
use stoa_engine::access::{CLUSTER_NAME, Denied, Operation, Principal, Resource};
use stoa_engine::catalog::{CatalogEditor, Table};
use stoa_engine::clock::Clock;
use stoa_engine::groups::{Answer, Client, GroupError};
use stoa_engine::ids::{Epoch, PartitionId, Producer, ProducerId, TableId, TablePartition};
use stoa_engine::shard::{Shard, Unavailable};

use super::acls::operation_bits;
use crate::broker::Broker;
use crate::codec::text;
use crate::pace::{MAX_NARROW, Pace};
use crate::refusal::Refusal;

pub(super) struct Call<'a> {
    pub(super) broker: &'a Broker,
    pub(super) version: i16,
    pub(super) client_id: &'a [u8],
    pub(super) principal: &'a Principal,
    pub(super) pace: &'a Pace<'a>,
}

impl Deref for Call<'_> {
    type Target = Broker;

    fn deref(&self) -> &Broker {
        self.broker
    }
}

impl Call<'_> {
    pub(super) fn check(
        &self,
        operation: Operation,
        resource: Resource,
        name: &str,
    ) -> Result<(), Refusal> {
        Ok(self.view().rights(self.principal).check(operation, resource, name)?)
    }

    pub(super) fn check_cluster(&self, operation: Operation) -> Result<(), Refusal> {
        self.check(operation, Resource::Cluster, CLUSTER_NAME)
    }

    pub(super) fn sees(&self, topic: &Table) -> bool {
        self.view().rights(self.principal).sees(topic)
    }

    pub(super) fn topic(&self, operation: Operation, name: &str) -> Result<Arc<Table>, Refusal> {
        self.permitted_topic(&self.catalog(), self.principal, operation, name).cloned()
    }

    /// What the client may do with a resource, if it `asked`.
    pub(super) fn operations(&self, asked: bool, resource: Resource, name: &str) -> i32 {
        if !asked {
            return i32::MIN;
        }
        let view = self.view();
        operation_bits(resource, |operation| {
            view.rights(self.principal).may(operation, resource, name)
        })
    }

    pub(super) fn client(&self) -> Client {
        let id =
            String::from_utf8_lossy(&self.client_id[..self.client_id.len().min(1024)]).into_owned();
        Client { id, host: format!("/{}", self.principal.address()) }
    }

    /// A field's value, or its default in a version that cannot carry it.
    pub(super) fn since<T: Default>(&self, version: i16, value: T) -> T {
        if self.version >= version { value } else { T::default() }
    }

    /// Waits until all that was done in several turns is durable. The first was in `epoch`.
    pub(super) async fn commit_since(&self, epoch: Epoch) -> Result<(), Unavailable> {
        let is_same_life = self.shard.commit(|shard| shard.epoch() == epoch).await?;
        is_same_life.then_some(()).ok_or(Unavailable(self.id))
    }

    /// Runs an operation that may wait for the group's other members, and then for what it did to be
    /// durable.
    pub(super) async fn with_members<T>(
        &self,
        work: impl FnOnce(&mut Shard) -> Result<Answer<T>, Denied>,
    ) -> Result<Result<T, GroupError>, Denied> {
        let waiting = self.shard.with(work)?;
        self.pace.give_room_back();
        // A recovery drops the waiting requests, and their clients try again.
        let Ok(answer) = waiting.await else {
            return Ok(Err(Unavailable(self.id).into()));
        };
        Ok(self.shard.commit(|_| answer).await.unwrap_or_else(|error| Err(error.into())))
    }

    /// Tries each item that `permit` lets through on the catalog, and stores those that succeed as
    /// one change.
    pub(super) async fn change_each<Item: Clone + Send + 'static, T: Send + 'static>(
        &self,
        items: Vec<Item>,
        validate_only: bool,
        permit: impl Fn(&Item) -> Result<(), Refusal>,
        change: impl Fn(&mut CatalogEditor<'_>, &dyn Clock, &Item) -> Result<T, Refusal>
        + Clone
        + Send
        + 'static,
    ) -> Vec<Result<T, Refusal>> {
        let (count, engine, principal) = (items.len(), self.engine.clone(), self.principal.clone());
        let items =
            self.pace.collect(items.into_iter().map(|item| permit(&item).map(|()| item))).await;
        let each = move |catalog: &mut CatalogEditor<'_>, clock: &dyn Clock| {
            Ok(items.into_iter().map(|item| change(catalog, clock, &item?)).collect())
        };
        let outcomes = match validate_only {
            true => self.engine.offload(move || engine.rehearse_as(&principal, each)).await,
            false => engine.change_catalog_as(&principal, each).await,
        };
        match outcomes.map_err(Refusal::from) {
            Ok(each) => each,
            Err(refusal) => self.pace.collect((0..count).map(|_| Err(refusal.clone()))).await,
        }
    }

    /// As [`Call::change_each`], with one outcome for each topic that is named. It refuses one that is named twice.
    pub(super) async fn change_topics<Item, Name, T>(
        &self,
        items: Vec<Item>,
        name: fn(&Item) -> Name,
        validate_only: bool,
        permit: impl Fn(&Item) -> Result<(), Refusal>,
        change: impl Fn(&mut CatalogEditor<'_>, &dyn Clock, &Item) -> Result<T, Refusal>
        + Clone
        + Send
        + 'static,
    ) -> impl Iterator<Item = (Name, Result<T, Refusal>)>
    where
        Item: Clone + Send + 'static,
        Name: Eq + Hash + Clone + Send + 'static,
        T: Send + 'static,
    {
        let twice = self.repeated(items.iter().map(name)).await;
        let items = self.pace.collect(distinct(items, name)).await;
        let names = self.pace.collect(items.iter().map(name)).await;
        let outcomes =
            self.change_each(items, validate_only, permit, move |catalog, clock, item| match twice
                .contains(&name(item))
            {
                true => Err(Refusal::invalid("the topic is named twice")),
                false => change(catalog, clock, item),
            });
        names.into_iter().zip(outcomes.await)
    }

    /// For a listing of what the shard has, which must not come back empty from a node that lacks it.
    pub(super) fn list<T>(&self, list: impl FnOnce(&Shard) -> T) -> Result<T, Refusal> {
        let listed = self.shard.with(|shard| shard.is_served().then(|| list(shard)));
        listed.ok_or_else(|| Refusal::not_yet(Unavailable(self.id)))
    }

    /// Converts each item, away from the shard's thread if they are many.
    pub(super) async fn convert<Item: Send + 'static, T: Send + 'static>(
        &self,
        items: Vec<Item>,
        each: fn(Item) -> T,
    ) -> Vec<T> {
        let is_wide = items.len() > MAX_NARROW;
        let convert = move || items.into_iter().map(each).collect();
        if is_wide { self.engine.compute(convert).await } else { convert() }
    }

    /// The keys that occur more than once.
    pub(super) async fn repeated<K: Eq + Hash + Clone>(
        &self,
        keys: impl Iterator<Item = K>,
    ) -> HashSet<K> {
        let mut seen = HashSet::with_capacity_and_hasher(keys.size_hint().0, Default::default());
        let mut twice = HashSet::default();
        for key in keys {
            twice.extend(seen.replace(key));
            self.pace.step().await;
        }
        twice
    }

    /// Waits while answers that nobody has read use up their share of memory.
    pub(super) async fn room_for_a_large_answer(&self) {
        drop(self.budgets.responses.reserve(0).await);
    }
}

pub(super) fn producer(id: kafka_protocol::messages::ProducerId, epoch: i16) -> Producer {
    Producer { id: ProducerId(id.0), epoch }
}

pub(super) fn topic_name(table: &Table) -> TopicName {
    TopicName(text(&*table.name.table))
}

pub(super) fn uuid(table: TableId) -> uuid::Uuid {
    uuid::Uuid::from_bytes(table.0)
}

pub(super) fn existing(
    topic: &Result<Arc<Table>, Refusal>,
    partition: i32,
) -> Result<TablePartition, Refusal> {
    let (topic, partition) = (topic.as_ref().map_err(Clone::clone)?, PartitionId(partition));
    topic.shard_of(partition).map(|_| topic.at(partition)).ok_or_else(Refusal::unknown_partition)
}

/// Drops repeats, so that a small request cannot ask for a large answer many times over.
pub(super) fn distinct<T, K: Eq + Hash>(
    items: Vec<T>,
    key: impl Fn(&T) -> K,
) -> impl Iterator<Item = T> {
    let mut seen = HashSet::with_capacity_and_hasher(items.len(), Default::default());
    items.into_iter().filter(move |item| seen.insert(key(item)))
}

/// Groups partitions that are in order by their table.
pub(super) fn partition_numbers<'a>(
    partitions: impl IntoIterator<Item = &'a TablePartition>,
) -> impl Iterator<Item = (TableId, Vec<i32>)> {
    let mut tables: Vec<(TableId, Vec<_>)> = Vec::new();
    for at in partitions {
        match tables.last_mut() {
            Some((table, numbers)) if *table == at.table => numbers.push(at.partition.0),
            _ => tables.push((at.table, vec![at.partition.0])),
        }
    }
    tables.into_iter()
}
