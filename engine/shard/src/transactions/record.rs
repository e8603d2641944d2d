//! What is stored of a transactional ID, and what its coordinator tells other shards.

use std::collections::BTreeSet;
use std::fmt;

use TransactionState::{Ongoing, PrepareAbort, PrepareCommit};
use serde::{Deserialize, Serialize};
use stoa_format::{Producer, ShardId, TablePartition, ViewName};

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
    pub(crate) former: Option<Producer>,
    pub(crate) groups: BTreeSet<String>,
    pub(super) shards: BTreeSet<ShardId>,
    pub(super) active_ms: i64,
    /// Counts the ID's transactions.
    pub(crate) serial: u64,
}

/// A decision whose markers may not all be durable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    pub producer: Producer,
    pub serial: u64,
    pub commit: bool,
    pub shards: BTreeSet<ShardId>,
}

/// What a producer adds to its transaction.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Additions {
    pub partitions: Vec<TablePartition>,
    pub group: Option<ViewName>,
}

impl Transaction {
    pub fn decision(&self) -> Option<Decision> {
        let (producer, commit) = (self.producer, self.state == PrepareCommit);
        matches!(self.state, PrepareCommit | PrepareAbort).then(|| Decision {
            producer,
            serial: self.serial,
            commit,
            shards: self.shards.clone(),
        })
    }

    pub(crate) fn is_open(&self) -> bool {
        matches!(self.state, Ongoing | PrepareCommit | PrepareAbort)
    }

    /// Aborts with a new epoch, so that the producer can add nothing more.
    pub(crate) fn fence(mut self) -> Transaction {
        self.producer.epoch = self.producer.epoch.saturating_add(1);
        Transaction { state: PrepareAbort, ..self }
    }
}
