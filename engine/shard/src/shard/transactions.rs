//! Brings calls to the shard's transaction coordinator, and takes part in the transactions of any.

use std::collections::BTreeSet;

use stoa_format::{Producer, ProducerId, ShardId, TablePartition, ViewId, ViewName};

use crate::shard::Shard;
use crate::state::Change;
use crate::status::ShardStatus;
use crate::transactions::coordinator::TransactionCoordinator;
use crate::transactions::error::TransactionError;
use crate::transactions::record::{Additions, Decision, Transaction};

impl Shard {
    /// Logs and applies the changes that `work` makes the coordinator return.
    pub(super) fn with_transactions<T>(
        &mut self,
        work: impl FnOnce(&mut TransactionCoordinator, &ShardStatus<'_>) -> T,
    ) -> T {
        let mut coordinator = std::mem::take(&mut self.state.transactions);
        let result = work(&mut coordinator, &self.status_for_coordinators());
        self.state.transactions = coordinator;
        for (id, record) in self.state.transactions.take_changes() {
            self.change(Change::Transaction { id, record });
        }
        result
    }

    fn new_transactional_producer(&mut self) -> Producer {
        Producer { id: ProducerId(self.new_producer_id().0 | ProducerId::TRANSACTIONAL), epoch: 0 }
    }

    pub fn transaction(&self, id: &ViewName) -> Result<&Transaction, TransactionError> {
        self.state.transactions.transaction(&self.status_for_coordinators(), id)
    }

    /// Returns the transaction's serial number, and the shards that must enlist.
    pub fn add_to_transaction(
        &mut self,
        id: &ViewName,
        producer: Producer,
        added: &Additions,
    ) -> Result<(u64, BTreeSet<ShardId>), TransactionError> {
        self.with_transactions(|transactions, shard| {
            transactions.add_to_transaction(shard, id, producer, added)
        })
    }

    pub fn renew_transaction(&mut self, id: &ViewName) {
        self.with_transactions(|transactions, shard| transactions.renew(shard, id))
    }

    pub fn decide(
        &mut self,
        id: &ViewName,
        producer: Producer,
        commit: bool,
    ) -> Result<(), TransactionError> {
        self.with_transactions(|transactions, shard| {
            transactions.decide(shard, id, producer, commit)
        })
    }

    /// For when every marker of `marked` is durable.
    pub fn complete_transaction(&mut self, id: &ViewName, marked: &Decision) {
        self.with_transactions(|transactions, shard| {
            transactions.complete_transaction(shard, id, marked)
        })
    }

    /// Aborts the transactions that have timed out by `now_ms`. Returns every one that is decided and
    /// not complete.
    pub fn unfinished_transactions_at(&mut self, now_ms: i64) -> Vec<ViewName> {
        self.with_transactions(|transactions, shard| {
            transactions.unfinished_transactions_at(shard, now_ms)
        })
    }

    /// The same, by the shard's clock.
    pub fn unfinished_transactions(&mut self) -> Vec<ViewName> {
        self.unfinished_transactions_at(self.wall_ms())
    }

    /// The view's transactional IDs that this shard coordinates, each with its age if it is open.
    pub fn transactions(
        &self,
        view: ViewId,
    ) -> impl Iterator<Item = (&str, &Transaction, Option<i64>)> {
        self.state.transactions.transactions(view, self.wall_ms())
    }

    /// Gives the ID to a new producer, or a new epoch to the one that `claims` it. `None` means
    /// that an open transaction must be finished first.
    pub fn init_transactional(
        &mut self,
        id: &ViewName,
        timeout_ms: i64,
        claims: Option<Producer>,
    ) -> Result<Option<Producer>, TransactionError> {
        let unused = self.new_transactional_producer();
        self.with_transactions(|transactions, shard| {
            transactions.init_transactional(shard, id, timeout_ms, claims, unused)
        })
    }

    /// Gives every transactional ID a new producer, for a history that has lost its end.
    pub fn fence_transactional_producers(&mut self) {
        let count = self.state.transactions.records().len();
        let unused = (0..count).map(|_| self.new_transactional_producer()).collect();
        self.with_transactions(|transactions, shard| {
            transactions.fence_transactional_producers(shard, unused)
        });
    }

    /// Lets this shard's part of `added` take the producer's rows or offsets.
    pub fn enlist(&mut self, producer: Producer, serial: u64, added: &Additions) {
        let is_overtaken =
            self.state.enlisted.get(&producer.id).is_some_and(|open| open.serial > serial);
        if is_overtaken || self.ended.covers(producer.id, serial) {
            return;
        }
        let own = |at: &TablePartition| {
            // A marker would take an offset that belongs to the source.
            let table = self.catalog.table(at.table).filter(|table| !table.is_mirrored());
            table.and_then(|table| table.shard_of(at.partition)) == Some(self.id())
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

    /// Ends this shard's part of the transaction. A second marker does nothing.
    pub fn mark(&mut self, decision: &Decision) {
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
}
