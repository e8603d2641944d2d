//! The transactional IDs that one shard coordinates.
//!
//! Invariant: the records change only in [`TransactionCoordinator::apply`]. Every other call leaves
//! its changes to be taken, and the shard logs and applies them before it makes the next call.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use stoa_format::{Producer, ProducerId, ShardId, ViewId, ViewName};
use stoa_io::{DAY_MS, MINUTE_MS};

use crate::groups::MAX_NAME_BYTES;
use crate::status::ShardStatus;
use crate::transactions::error::TransactionError;
use crate::transactions::record::TransactionState::{
    CompleteAbort, CompleteCommit, Empty, Ongoing, PrepareAbort, PrepareCommit,
};
use crate::transactions::record::{Additions, Decision, Transaction};

/// Begins the transactional ID of an insert that takes several commits. The rest is random, and no
/// listing has it, so no client can fence it.
pub const INSERT_ID_PREFIX: &str = "\0insert-";
/// The same for a `DELETE` or an `UPDATE`. It takes in every shard, and has a lock on each. So that nobody waits for
/// that after a crash, it ends with its coordinator's epoch.
/// It begins with the one above, whose rules hold for it too.
pub const DELETE_ID_PREFIX: &str = "\0insert-or-delete-";
/// Such an ID is used once, and remembered for this long in case an answer is lost.
const OWN_ID_EXPIRY_MS: i64 = 2 * MINUTE_MS;
pub(crate) const MAX_TIMEOUT_MS: i64 = DAY_MS;
/// An ID that has not been used for this long is forgotten.
const ID_EXPIRY_MS: i64 = 7 * DAY_MS;
/// On one shard. Past it, the longest idle are forgotten early.
const MAX_IDS: usize = 100_000;
/// In one transaction.
const MAX_GROUPS: usize = 1000;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TransactionCoordinator {
    records: BTreeMap<ViewName, Transaction>,
    #[serde(skip)]
    changes: Vec<(ViewName, Option<Transaction>)>,
}

impl TransactionCoordinator {
    pub(crate) fn take_changes(&mut self) -> Vec<(ViewName, Option<Transaction>)> {
        std::mem::take(&mut self.changes)
    }

    /// `None` forgets the ID.
    pub(crate) fn apply(&mut self, id: ViewName, record: Option<Transaction>) {
        match record {
            Some(record) => self.records.insert(id, record),
            None => self.records.remove(&id),
        };
    }

    pub fn records(&self) -> &BTreeMap<ViewName, Transaction> {
        &self.records
    }

    /// Copies the records of `other` that are `wanted`, for a change of the shard count.
    pub fn copy_from(
        &mut self,
        other: &TransactionCoordinator,
        wanted: impl Fn(&ViewName) -> bool,
    ) {
        let records = other.records.iter().filter(|(id, _)| wanted(id));
        self.records.extend(records.map(|(id, record)| (id.clone(), record.clone())));
    }

    fn store_transaction(&mut self, shard: &ShardStatus<'_>, id: &ViewName, record: Transaction) {
        self.changes.push((id.clone(), Some(Transaction { active_ms: shard.wall_ms(), ..record })));
    }

    pub(crate) fn transaction(
        &self,
        shard: &ShardStatus<'_>,
        id: &ViewName,
    ) -> Result<&Transaction, TransactionError> {
        if id.name.is_empty() || id.name.len() > MAX_NAME_BYTES {
            return Err(TransactionError::InvalidId);
        }
        if !shard.coordinates(id) {
            return Err(TransactionError::NotCoordinator);
        }
        shard.availability?;
        self.records.get(id).ok_or(TransactionError::NotFound)
    }

    /// The view's transactional IDs that this shard coordinates, each with its age if it is open.
    pub(crate) fn transactions(
        &self,
        view: ViewId,
        now_ms: i64,
    ) -> impl Iterator<Item = (&str, &Transaction, Option<i64>)> {
        let all = self
            .records
            .iter()
            .filter(move |(id, _)| id.view == view && !id.name.starts_with(INSERT_ID_PREFIX));
        all.map(move |(id, record)| {
            (id.name.as_str(), record, record.is_open().then_some(now_ms - record.started_ms))
        })
    }

    fn owned_by(
        &self,
        shard: &ShardStatus<'_>,
        id: &ViewName,
        producer: Producer,
    ) -> Result<&Transaction, TransactionError> {
        match self.transaction(shard, id) {
            Ok(record) if record.producer == producer => Ok(record),
            Ok(record) if record.former == Some(producer) => Err(TransactionError::TimedOut),
            Ok(record) if record.producer.id == producer.id => Err(TransactionError::Fenced),
            Ok(_) | Err(TransactionError::NotFound) => Err(TransactionError::WrongProducer),
            Err(error) => Err(error),
        }
    }

    /// Gives the ID to a new producer, or a new epoch to the one that `claims` it. `None` means
    /// that an open transaction must be finished first. `unused` is one that nobody has had.
    pub(crate) fn init_transactional(
        &mut self,
        shard: &ShardStatus<'_>,
        id: &ViewName,
        timeout_ms: i64,
        claims: Option<Producer>,
        unused: Producer,
    ) -> Result<Option<Producer>, TransactionError> {
        let current = match self.transaction(shard, id) {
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
                self.store_transaction(shard, id, Transaction { former: claims, ..record.fence() });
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
            _ => unused,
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
        self.store_transaction(shard, id, record);
        Ok(Some(producer))
    }

    /// Returns the transaction's serial number, and the shards that must enlist.
    pub(crate) fn add_to_transaction(
        &mut self,
        shard: &ShardStatus<'_>,
        id: &ViewName,
        producer: Producer,
        added: &Additions,
    ) -> Result<(u64, BTreeSet<ShardId>), TransactionError> {
        let mut record = self.owned_by(shard, id, producer)?.clone();
        match record.state {
            PrepareCommit | PrepareAbort => return Err(TransactionError::Concurrent),
            Ongoing => {}
            Empty | CompleteCommit | CompleteAbort => {
                (record.state, record.started_ms, record.former) = (Ongoing, shard.wall_ms(), None);
                record.serial += 1;
            }
        }
        if added.group.as_ref().is_some_and(|group| {
            group.name.len() > MAX_NAME_BYTES
                || record.groups.len() >= MAX_GROUPS && !record.groups.contains(&group.name)
        }) {
            return Err(TransactionError::InvalidState(
                "a transaction has at most 1000 groups, with names of 4096 bytes",
            ));
        }
        let owners = added
            .partitions
            .iter()
            .filter_map(|at| shard.catalog.table(at.table)?.shard_of(at.partition));
        let shards: BTreeSet<_> = owners
            .chain(added.group.iter().map(|group| group.shard(shard.catalog.shards)))
            .collect();
        record.partitions.extend(&added.partitions);
        record.groups.extend(added.group.iter().map(|group| group.name.clone()));
        record.shards.extend(&shards);
        record
            .shards
            .extend(shard.catalog.shard_ids().filter(|_| id.name.starts_with(DELETE_ID_PREFIX)));
        let serial = record.serial;
        self.store_transaction(shard, id, record);
        Ok((serial, shards))
    }

    /// Starts an open transaction's timeout anew.
    pub(crate) fn renew(&mut self, shard: &ShardStatus<'_>, id: &ViewName) {
        if let Some(record) =
            self.transaction(shard, id).ok().filter(|record| record.state == Ongoing)
        {
            self.store_transaction(
                shard,
                id,
                Transaction { started_ms: shard.wall_ms(), ..record.clone() },
            );
        }
    }

    pub(crate) fn decide(
        &mut self,
        shard: &ShardStatus<'_>,
        id: &ViewName,
        producer: Producer,
        commit: bool,
    ) -> Result<(), TransactionError> {
        let record = self.owned_by(shard, id, producer)?.clone();
        match (record.state, commit) {
            (Ongoing, _) => self.store_transaction(
                shard,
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

    pub fn decision(&self, id: &ViewName) -> Option<Decision> {
        self.records.get(id)?.decision()
    }

    /// The producer and serial number of each transaction that is decided to commit, and not complete.
    pub fn committing(&self) -> Vec<(ProducerId, u64)> {
        let all = self.records.values().filter(|record| record.state == PrepareCommit);
        all.map(|record| (record.producer.id, record.serial)).collect()
    }

    /// Once every marker of `marked` is durable. The shard may have been away and back since, and
    /// have a later decision.
    pub(crate) fn complete_transaction(
        &mut self,
        shard: &ShardStatus<'_>,
        id: &ViewName,
        marked: &Decision,
    ) {
        if let Some(decision) =
            self.decision(id).filter(|decision| decision.serial == marked.serial)
        {
            let (state, (partitions, groups, shards)) =
                (if decision.commit { CompleteCommit } else { CompleteAbort }, Default::default());
            self.store_transaction(
                shard,
                id,
                Transaction { state, partitions, groups, shards, ..self.records[id].clone() },
            );
        }
    }

    /// Aborts the transactions that have timed out by `now_ms`. Returns every one that is decided and
    /// not complete.
    pub(crate) fn unfinished_transactions_at(
        &mut self,
        shard: &ShardStatus<'_>,
        now_ms: i64,
    ) -> Vec<ViewName> {
        let overdue = |id: &ViewName, record: &Transaction| {
            record.state == Ongoing
                && (now_ms.saturating_sub(record.started_ms) > record.timeout_ms
                    || id.name.starts_with(DELETE_ID_PREFIX)
                        && !record.producer.id.is_of(shard.epoch)
                    || shard.catalog.view(id.view).is_err())
        };
        let all = self.records.iter().filter(|(id, record)| {
            overdue(id, record) || matches!(record.state, PrepareCommit | PrepareAbort)
        });
        let unfinished: Vec<_> = all.map(|(id, record)| (id.clone(), record.clone())).collect();
        for (id, record) in unfinished.iter().filter(|(_, record)| record.state == Ongoing) {
            self.store_transaction(
                shard,
                id,
                Transaction { former: Some(record.producer), ..record.clone().fence() },
            );
        }
        unfinished.into_iter().map(|(id, _)| id).collect()
    }

    /// For a history that has lost its end, and has no transaction open. A producer may be in the
    /// middle of a lost transaction, at any later epoch, and must not commit the rest of it.
    /// `unused` has a producer for each record.
    pub(crate) fn fence_transactional_producers(
        &mut self,
        shard: &ShardStatus<'_>,
        unused: Vec<Producer>,
    ) {
        let all = self.records.iter().map(|(id, record)| (id.clone(), record.clone()));
        for ((id, record), producer) in all.collect::<Vec<_>>().into_iter().zip(unused) {
            let timed_out = record.former.filter(|_| record.state == CompleteAbort);
            let former = timed_out.or(Some(record.producer));

            self.store_transaction(
                shard,
                &id,
                Transaction { producer, former, state: Empty, ..record },
            );
        }
    }

    pub(crate) fn expire_ids(&mut self, shard: &ShardStatus<'_>) {
        let all = &self.records;
        let mut idle: Vec<_> = all
            .iter()
            .filter(|(_, record)| !record.is_open())
            // Those of a deleted view go first.
            .map(|(id, record)| {
                let sooner_ms = if id.name.starts_with(INSERT_ID_PREFIX) {
                    ID_EXPIRY_MS - OWN_ID_EXPIRY_MS
                } else {
                    0
                };
                (shard.catalog.view(id.view).map_or(i64::MIN, |_| record.active_ms - sooner_ms), id)
            })
            .collect();
        idle.sort_unstable_by_key(|(active_ms, _)| *active_ms);
        let cutoff_ms = shard.wall_ms() - ID_EXPIRY_MS;
        let count = idle
            .partition_point(|(active_ms, _)| *active_ms < cutoff_ms)
            .max(all.len().saturating_sub(MAX_IDS));
        for id in idle.into_iter().take(count).map(|(_, id)| id.clone()).collect::<Vec<_>>() {
            self.changes.push((id, None));
        }
    }
}
