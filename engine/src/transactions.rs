//! The transaction coordinator: a state machine in the shard that a transactional ID hashes to.
//!
//! ```text
//! Empty -> Ongoing -> PrepareCommit -> CompleteCommit -> Ongoing ...
//!                  -> PrepareAbort  -> CompleteAbort
//! ```
//!
//! Invariants, which [`crate::host`] keeps by waiting for tickets between the steps:
//!
//! 1. A shard is enlisted only after the coordinator's record of that is durable.
//! 2. Markers are sent only after the decision is durable, and again until all are durable.
//! 3. The next transaction's record commits after this one's completion.
//!
//! Between nodes, a message can arrive long after its sender gave up. Each carries its transaction's
//! serial number, so that it can neither end a later transaction nor open an ended one again.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::clock::DAY_MS;
use crate::groups::{GroupError, MAX_NAME_BYTES};
use crate::ids::{Producer, ProducerId, ShardId, TablePartition, ViewId, ViewName};
use crate::shard::{Change, Shard, Unavailable};

pub(crate) const MAX_TIMEOUT_MS: i64 = DAY_MS;
/// An ID that has not been used for this long is forgotten.
const ID_EXPIRY_MS: i64 = 7 * DAY_MS;
/// On one shard. Past it, the longest idle are forgotten early.
const MAX_IDS: usize = 100_000;
/// In one transaction.
const MAX_GROUPS: usize = 1000;
/// A shard remembers the last ended transaction of this many producers, and of up to as many more.
const REMEMBERED_ENDS: usize = 50_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TransactionError {
    #[error("another broker coordinates this transactional ID")]
    NotCoordinator,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error(transparent)]
    Group(#[from] GroupError),
    #[error("a transactional ID has 1 to {MAX_NAME_BYTES} bytes")]
    InvalidId,
    #[error("a transaction timeout is from 1 millisecond to 1 day")]
    InvalidTimeout,
    #[error("there is no such transactional ID")]
    NotFound,
    #[error("the producer ID is not this transactional ID's")]
    WrongProducer,
    #[error("a newer producer has this transactional ID")]
    Fenced,
    #[error("the transaction timed out and was aborted")]
    TimedOut,
    #[error("the transaction before is still ending; try again")]
    Concurrent,
    #[error("{0}")]
    InvalidState(&'static str),
}

/// The variants are spelt as Kafka reports them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TransactionState {
    Empty,
    Ongoing,
    PrepareCommit,
    PrepareAbort,
    CompleteCommit,
    CompleteAbort,
}

impl fmt::Display for TransactionState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transaction {
    pub producer: Producer,
    pub state: TransactionState,
    pub timeout_ms: i64,
    /// When the latest transaction began, or -1.
    pub started_ms: i64,
    pub partitions: BTreeSet<TablePartition>,
    /// The producer's former self, if it may take up the ID again: after a timeout, or a lost answer.
    former: Option<Producer>,
    groups: BTreeSet<String>,
    shards: BTreeSet<ShardId>,
    active_ms: i64,
    /// Counts the ID's transactions.
    serial: u64,
}

/// A decision whose markers may not all be durable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Decision {
    pub(crate) producer: Producer,
    pub(crate) serial: u64,
    pub(crate) commit: bool,
    pub(crate) shards: BTreeSet<ShardId>,
}

/// What a producer adds to its transaction.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Additions {
    pub partitions: Vec<TablePartition>,
    pub group: Option<ViewName>,
}

/// The serial number of each producer's last marker in this epoch, the newer ones first.
#[derive(Debug, Default)]
pub(crate) struct Ended([foldhash::HashMap<ProducerId, u64>; 2]);

impl Ended {
    fn covers(&self, producer: ProducerId, serial: u64) -> bool {
        self.0.iter().any(|ends| ends.get(&producer).is_some_and(|ended| *ended >= serial))
    }

    fn note(&mut self, producer: ProducerId, serial: u64) {
        if self.0[0].len() >= REMEMBERED_ENDS {
            self.0[1] = std::mem::take(&mut self.0[0]);
        }
        let ended = self.0[0].entry(producer).or_default();
        *ended = serial.max(*ended);
    }
}

use TransactionState::{
    CompleteAbort, CompleteCommit, Empty, Ongoing, PrepareAbort, PrepareCommit,
};

impl Transaction {
    pub(crate) fn decision(&self) -> Option<Decision> {
        let (producer, commit) = (self.producer, self.state == PrepareCommit);
        matches!(self.state, PrepareCommit | PrepareAbort).then(|| Decision {
            producer,
            serial: self.serial,
            commit,
            shards: self.shards.clone(),
        })
    }

    fn is_open(&self) -> bool {
        matches!(self.state, Ongoing | PrepareCommit | PrepareAbort)
    }

    /// Aborts with a new epoch, so that the producer can add nothing more.
    fn fence(mut self) -> Transaction {
        self.producer.epoch = self.producer.epoch.saturating_add(1);
        Transaction { state: PrepareAbort, ..self }
    }
}

impl Shard {
    fn store_transaction(&mut self, id: &ViewName, record: Transaction) {
        self.change(Change::Transaction {
            id: id.clone(),
            record: Some(Transaction { active_ms: self.wall_ms(), ..record }),
        });
    }

    fn new_transactional_producer(&mut self) -> Producer {
        Producer { id: ProducerId(self.new_producer_id().0 | ProducerId::TRANSACTIONAL), epoch: 0 }
    }

    pub fn transaction(&self, id: &ViewName) -> Result<&Transaction, TransactionError> {
        if id.name.is_empty() || id.name.len() > MAX_NAME_BYTES {
            return Err(TransactionError::InvalidId);
        }
        if id.shard(self.catalog.shards) != self.id() || !self.is_served() {
            return Err(TransactionError::NotCoordinator);
        }
        self.check_available()?;
        self.state.transactions.get(id).ok_or(TransactionError::NotFound)
    }

    /// The view's transactional IDs that this shard coordinates, each with its age if it is open.
    pub fn transactions(
        &self,
        view: ViewId,
    ) -> impl Iterator<Item = (&str, &Transaction, Option<i64>)> {
        let (all, now_ms) =
            (self.state.transactions.iter().filter(move |(id, _)| id.view == view), self.wall_ms());
        all.map(move |(id, record)| {
            (id.name.as_str(), record, record.is_open().then_some(now_ms - record.started_ms))
        })
    }

    fn owned_by(
        &self,
        id: &ViewName,
        producer: Producer,
    ) -> Result<&Transaction, TransactionError> {
        match self.transaction(id) {
            Ok(record) if record.producer == producer => Ok(record),
            Ok(record) if record.former == Some(producer) => Err(TransactionError::TimedOut),
            Ok(record) if record.producer.id == producer.id => Err(TransactionError::Fenced),
            Ok(_) | Err(TransactionError::NotFound) => Err(TransactionError::WrongProducer),
            Err(error) => Err(error),
        }
    }

    /// Gives the ID to a new producer, or a new epoch to the one that `claims` it. `None` means
    /// that an open transaction must be finished first.
    pub(crate) fn init_transactional(
        &mut self,
        id: &ViewName,
        timeout_ms: i64,
        claims: Option<Producer>,
    ) -> Result<Option<Producer>, TransactionError> {
        let current = match self.transaction(id) {
            Err(TransactionError::NotFound) => None,
            found => Some(found?.clone()),
        };
        if !(1..=MAX_TIMEOUT_MS).contains(&timeout_ms) {
            return Err(TransactionError::InvalidTimeout);
        }
        let serial = current.as_ref().map_or(0, |record| record.serial);
        let producer = match current {
            Some(record)
                if claims.is_some_and(|claims| claims != record.producer)
                    && claims != record.former =>
            {
                return Err(TransactionError::Fenced);
            }
            Some(record) if record.state == Ongoing => {
                self.store_transaction(id, Transaction { former: claims, ..record.fence() });
                return Ok(None);
            }
            Some(record) if record.is_open() => return Ok(None),
            Some(record)
                if claims.is_some() && claims == record.former && record.state == Empty =>
            {
                record.producer
            }
            // The last epoch is kept for fencing. An ID from the first release lacks its mark.
            Some(Transaction { producer, .. })
                if producer.epoch < i16::MAX - 1 && producer.id.is_transactional() =>
            {
                Producer { epoch: producer.epoch + 1, ..producer }
            }
            _ => self.new_transactional_producer(),
        };
        let (partitions, groups, shards) = Default::default();
        let record = Transaction {
            producer,
            state: Empty,
            timeout_ms,
            started_ms: -1,
            partitions,
            former: claims,
            groups,
            shards,
            active_ms: 0,
            serial,
        };
        self.store_transaction(id, record);
        Ok(Some(producer))
    }

    /// Returns the transaction's serial number, and the shards that must enlist.
    pub(crate) fn add_to_transaction(
        &mut self,
        id: &ViewName,
        producer: Producer,
        added: &Additions,
    ) -> Result<(u64, BTreeSet<ShardId>), TransactionError> {
        let mut record = self.owned_by(id, producer)?.clone();
        match record.state {
            PrepareCommit | PrepareAbort => return Err(TransactionError::Concurrent),
            Ongoing => {}
            Empty | CompleteCommit | CompleteAbort => {
                (record.state, record.started_ms, record.former) = (Ongoing, self.wall_ms(), None);
                record.serial += 1;
            }
        }
        if added.group.as_ref().is_some_and(|group| {
            group.name.len() > MAX_NAME_BYTES || record.groups.len() >= MAX_GROUPS
        }) {
            return Err(TransactionError::InvalidState(
                "a transaction has at most 1000 groups, with names of 4096 bytes",
            ));
        }
        let owners = added
            .partitions
            .iter()
            .filter_map(|at| self.catalog.table(at.table)?.shard_of(at.partition));
        let shards: BTreeSet<_> = owners
            .chain(added.group.iter().map(|group| group.shard(self.catalog.shards)))
            .collect();
        record.partitions.extend(&added.partitions);
        record.groups.extend(added.group.iter().map(|group| group.name.clone()));
        record.shards.extend(&shards);
        let serial = record.serial;
        self.store_transaction(id, record);
        Ok((serial, shards))
    }

    /// Lets this shard's part of `added` take the producer's rows or offsets.
    pub(crate) fn enlist(&mut self, producer: Producer, serial: u64, added: &Additions) {
        let is_overtaken =
            self.state.enlisted.get(&producer.id).is_some_and(|open| open.serial > serial);
        if is_overtaken || self.ended.covers(producer.id, serial) {
            return;
        }
        let own = |at: &TablePartition| {
            self.catalog.table(at.table).and_then(|table| table.shard_of(at.partition))
                == Some(self.id())
        };
        let partitions = added.partitions.iter().copied().filter(own).collect();
        let groups = added
            .group
            .iter()
            .filter(|group| group.shard(self.catalog.shards) == self.id())
            .cloned()
            .collect();
        self.change(Change::Enlist { producer, serial, partitions, groups });
    }

    pub(crate) fn decide(
        &mut self,
        id: &ViewName,
        producer: Producer,
        commit: bool,
    ) -> Result<(), TransactionError> {
        let record = self.owned_by(id, producer)?.clone();
        match (record.state, commit) {
            (Ongoing, _) => self.store_transaction(
                id,
                Transaction { state: if commit { PrepareCommit } else { PrepareAbort }, ..record },
            ),
            (PrepareCommit | CompleteCommit, true) | (PrepareAbort | CompleteAbort, false) => {}
            (Empty, _) => {
                return Err(TransactionError::InvalidState("the producer has no open transaction"));
            }
            _ => {
                return Err(TransactionError::InvalidState(
                    "the transaction has ended the other way",
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn decision(&self, id: &ViewName) -> Option<Decision> {
        self.state.transactions.get(id)?.decision()
    }

    /// The producer and serial number of each transaction that is decided to commit, and not complete.
    pub(crate) fn committing(&self) -> Vec<(ProducerId, u64)> {
        let all = self.state.transactions.values().filter(|record| record.state == PrepareCommit);
        all.map(|record| (record.producer.id, record.serial)).collect()
    }

    /// Ends this shard's part of the transaction. A second marker does nothing.
    pub(crate) fn mark(&mut self, decision: &Decision) {
        self.ended.note(decision.producer.id, decision.serial);
        if self
            .state
            .enlisted
            .get(&decision.producer.id)
            .is_some_and(|open| open.serial <= decision.serial)
        {
            self.change(Change::Marker {
                producer: decision.producer,
                commit: decision.commit,
                now_ms: self.wall_ms(),
            });
        }
    }

    /// Once every marker of `marked` is durable. The shard may have been away and back since, and
    /// have a later decision.
    pub(crate) fn complete_transaction(&mut self, id: &ViewName, marked: &Decision) {
        if let Some(decision) =
            self.decision(id).filter(|decision| decision.serial == marked.serial)
        {
            let (state, (partitions, groups, shards)) =
                (if decision.commit { CompleteCommit } else { CompleteAbort }, Default::default());
            self.store_transaction(
                id,
                Transaction {
                    state,
                    partitions,
                    groups,
                    shards,
                    ..self.state.transactions[id].clone()
                },
            );
        }
    }

    /// Aborts the transactions that have timed out. Returns every one that is decided and not complete.
    pub(crate) fn unfinished_transactions(&mut self) -> Vec<ViewName> {
        self.unfinished_transactions_at(self.wall_ms())
    }

    /// The same, as if it were `now_ms`.
    pub(crate) fn unfinished_transactions_at(&mut self, now_ms: i64) -> Vec<ViewName> {
        let overdue = |id: &ViewName, record: &Transaction| {
            record.state == Ongoing
                && (now_ms.saturating_sub(record.started_ms) > record.timeout_ms
                    || self.catalog.view(id.view).is_err())
        };
        let all = self.state.transactions.iter().filter(|(id, record)| {
            overdue(id, record) || matches!(record.state, PrepareCommit | PrepareAbort)
        });
        let unfinished: Vec<_> = all.map(|(id, record)| (id.clone(), record.clone())).collect();
        for (id, record) in unfinished.iter().filter(|(_, record)| record.state == Ongoing) {
            self.store_transaction(
                id,
                Transaction { former: Some(record.producer), ..record.clone().fence() },
            );
        }
        unfinished.into_iter().map(|(id, _)| id).collect()
    }

    /// For a history that has lost its end, and has no transaction open. A producer may be in the
    /// middle of a lost transaction, at any later epoch, and must not commit the rest of it.
    pub(crate) fn fence_transactional_producers(&mut self) {
        let all = self.state.transactions.iter().map(|(id, record)| (id.clone(), record.clone()));
        for (id, record) in all.collect::<Vec<_>>() {
            let timed_out = record.former.filter(|_| record.state == CompleteAbort);
            let former = timed_out.or(Some(record.producer));
            let producer = self.new_transactional_producer();
            self.store_transaction(&id, Transaction { producer, former, state: Empty, ..record });
        }
    }

    pub(crate) fn expire_transactional_ids(&mut self) {
        let all = &self.state.transactions;
        let mut idle: Vec<_> = all
            .iter()
            .filter(|(_, record)| !record.is_open())
            // Those of a deleted view go first.
            .map(|(id, record)| {
                (self.catalog.view(id.view).map_or(i64::MIN, |_| record.active_ms), id)
            })
            .collect();
        idle.sort_unstable_by_key(|(active_ms, _)| *active_ms);
        let cutoff_ms = self.wall_ms() - ID_EXPIRY_MS;
        let count = idle
            .partition_point(|(active_ms, _)| *active_ms < cutoff_ms)
            .max(all.len().saturating_sub(MAX_IDS));
        for id in idle.into_iter().take(count).map(|(_, id)| id.clone()).collect::<Vec<_>>() {
            self.change(Change::Transaction { id, record: None });
        }
    }
}
