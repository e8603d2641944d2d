//! A shard's part in open transactions, wherever they are coordinated.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use stoa_format::{ProducerId, TableId, TablePartition, ViewName};
use stoa_storage::Deleted;

use crate::committed::Offsets;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Enlistment {
    pub epoch: i16,
    /// Which of the producer's transactions it is.
    pub serial: u64,
    pub(crate) partitions: BTreeSet<TablePartition>,
    /// Offsets that become the groups' own if the transaction commits.
    pub groups: BTreeMap<ViewName, Offsets>,
    /// For a `DELETE` or an `UPDATE`: the table that it has locked, and what it takes from that if it commits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) deletion: Option<(TableId, Deleted)>,
}

/// A shard remembers the last ended transaction of this many producers, and of up to as many more.
const REMEMBERED_ENDS: usize = 50_000;

/// The serial number of each producer's last marker in this epoch, the newer ones first.
#[derive(Debug, Default)]
pub(crate) struct Ended([foldhash::HashMap<ProducerId, u64>; 2]);

impl Ended {
    pub(crate) fn covers(&self, producer: ProducerId, serial: u64) -> bool {
        self.0.iter().any(|ends| ends.get(&producer).is_some_and(|ended| *ended >= serial))
    }

    pub(crate) fn note(&mut self, producer: ProducerId, serial: u64) {
        if self.0[0].len() >= REMEMBERED_ENDS {
            self.0[1] = std::mem::take(&mut self.0[0]);
        }
        let ended = self.0[0].entry(producer).or_default();
        *ended = serial.max(*ended);
    }
}
