//! One view's listener on one shard.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::{Arc, MutexGuard};

use foldhash::HashMap;
use kafka_protocol::messages::BrokerId;
use kafka_protocol::protocol::StrBytes;
use stoa_engine::access::{Operation, Principal, Resource};
use stoa_engine::catalog::{Catalog, Table, View};
use stoa_engine::cluster::Address;
use stoa_engine::host::{Engine, LocalShard, ShardAddress};
use stoa_engine::ids::{Epoch, ShardId, TableId, ViewId};
use stoa_engine::metrics::Traffic;

use crate::Kafka;
use crate::budget::{Budget, BudgetPermit};
use crate::codec::text;
use crate::frames::SMALL_BYTES;
use crate::refusal::Refusal;

/// At a time, for one port of a shard.
const MAX_READ_AHEADS: usize = 8;
/// What an idle connection costs: its buffer, its task and its queue.
const CONNECTION_BYTES: usize = SMALL_BYTES + (6 << 10);
/// What TLS adds to that.
const TLS_BYTES: usize = 24 << 10;

/// A broker's ID is its node's number times this, plus its shard's. Clients follow a partition to
/// another broker at once, but keep using a broker's old address for as long as that answers.
const IDS_OF_A_NODE: i32 = 1000;
/// After this many joins, the IDs begin again.
const NODE_NUMBERS: u64 = 1_000_000;

/// A shard as clients are told of it.
pub(crate) struct Leader {
    pub(crate) id: BrokerId,
    pub(crate) epoch: Epoch,
    pub(crate) host: StrBytes,
    pub(crate) port: i32,
}

/// A shard's memory for clients, which all its listeners borrow from.
pub(crate) struct Budgets {
    pub(crate) requests: Budget,
    pub(crate) responses: Budget,
    /// Connections and their fetch sessions.
    pub(crate) connections: Budget,
    /// See [`crate::pace::Pace`].
    pub(crate) elements: Budget,
}

thread_local! {
    static BUDGETS: RefCell<HashMap<ShardId, Weak<Budgets>>> = RefCell::default();
}

pub(crate) struct Broker {
    pub(crate) kafka: Kafka,
    pub(crate) engine: Engine,
    pub(crate) id: ShardId,
    pub(crate) shard: LocalShard,
    pub(crate) view: ViewId,
    /// Stands in for the view between its deletion and the closing of its ports.
    emptied: Arc<View>,
    listener: String,
    /// Of every shard, on this server.
    addresses: Arc<[Address]>,
    pub(crate) budgets: Rc<Budgets>,
    pub(crate) last_session_id: Cell<i32>,
    /// Reads for requests that have not come yet. Without a permit there is none.
    pub(crate) read_aheads: Arc<tokio::sync::Semaphore>,
}

/// One connection's place at a broker.
pub(crate) struct Admission {
    pub(crate) broker: Rc<Broker>,
    _permit: BudgetPermit,
}

impl Broker {
    pub(crate) fn new(
        kafka: Kafka,
        shard: LocalShard,
        emptied: Arc<View>,
        listener: String,
        addresses: Arc<[Address]>,
    ) -> Rc<Broker> {
        let (id, engine) = (shard.with(|shard| shard.id()), kafka.engine.clone());
        let budgets = BUDGETS.with_borrow_mut(|all| {
            let memory = engine.memory();
            let [requests, responses, connections, elements] =
                [memory.requests, memory.responses, memory.connections, memory.responses]
                    .map(Budget::new);
            let shared = all.get(&id).and_then(Weak::upgrade);
            let budgets = shared
                .unwrap_or_else(|| Rc::new(Budgets { requests, responses, connections, elements }));
            all.insert(id, Rc::downgrade(&budgets));
            budgets
        });
        Rc::new(Broker {
            kafka,
            engine,
            id,
            shard,
            view: emptied.id,
            emptied,
            listener,
            addresses,
            budgets,
            last_session_id: Cell::new(0),
            read_aheads: Arc::new(tokio::sync::Semaphore::new(MAX_READ_AHEADS)),
        })
    }

    /// `None` if there is no room for another connection.
    pub(crate) fn admit(self: &Rc<Self>) -> Option<Admission> {
        let bytes = CONNECTION_BYTES + self.kafka.tls.as_ref().map_or(0, |_| TLS_BYTES);
        let budget_permit = self.budgets.connections.try_reserve(bytes)?;
        self.traffic().connections += 1;
        Some(Admission { broker: self.clone(), _permit: budget_permit })
    }

    /// The broker of each shard, in order.
    pub(crate) fn brokers(&self) -> Vec<Leader> {
        let all = self.engine.shard_addresses(self.view, &self.listener, &self.addresses);
        let leader = |(ShardAddress { node, epoch, address }, shard): (ShardAddress, i32)| Leader {
            id: BrokerId((node % NODE_NUMBERS) as i32 * IDS_OF_A_NODE + shard),
            epoch,
            host: text(address.host),
            port: address.port.into(),
        };
        all.into_iter().zip(0..).map(leader).collect()
    }

    /// Any broker takes admin requests. One that is here is known to be alive.
    pub(crate) fn controller(&self, brokers: &[Leader]) -> BrokerId {
        let is_here = |(leader, own): &(&Leader, &Address)| {
            (&*leader.host, leader.port) == (&*own.host, own.port.into())
        };
        brokers
            .iter()
            .zip(&*self.addresses)
            .find(is_here)
            .map_or(brokers[0].id, |(leader, _)| leader.id)
    }

    pub(crate) fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.kafka.traffic_of(self.id)
    }

    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        self.shard.with(|shard| shard.catalog().clone())
    }

    pub(crate) fn view(&self) -> Arc<View> {
        self.view_in(&self.catalog()).clone()
    }

    /// A refusal does not tell whether the topic exists, nor quote its name for each partition.
    pub(crate) fn permitted_topic<'a>(
        &'a self,
        catalog: &'a Catalog,
        principal: &Principal,
        operation: Operation,
        name: &str,
    ) -> Result<&'a Arc<Table>, Refusal> {
        let view = self.view_in(catalog);
        if !view.rights(principal).may(operation, Resource::Topic, name) {
            return Err(Refusal::topic_denied());
        }
        view.topic(name).map_err(|_| Refusal::unknown_partition())
    }

    pub(crate) fn permitted_topic_with_id<'a>(
        &'a self,
        catalog: &'a Catalog,
        principal: &Principal,
        operation: Operation,
        id: TableId,
    ) -> Result<&'a Arc<Table>, Refusal> {
        let topic = catalog.topic_with_id(self.view, id).ok_or_else(Refusal::unknown_topic_id)?;
        self.permitted_topic(catalog, principal, operation, &topic.name.table)
    }

    pub(crate) fn view_in<'a>(&'a self, catalog: &'a Catalog) -> &'a Arc<View> {
        catalog.view(self.view).unwrap_or(&self.emptied)
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.broker.traffic().connections -= 1;
    }
}
