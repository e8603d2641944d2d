//! Committing, fetching and deleting a group's offsets.

use std::collections::BTreeSet;

use super::{Caller, GroupChange, GroupError, GroupState, Live, Offsets};
use crate::catalog::Table;
use crate::ids::{PartitionId, Producer, TablePartition, ViewName};
use crate::shard::{Change, Shard};
use crate::transactions::TransactionError;

#[derive(Debug, Default)]
pub struct FetchedOffsets<'a> {
    pub committed: Option<&'a Offsets>,
    /// Partitions for which an open transaction has an offset.
    pub unstable: BTreeSet<TablePartition>,
}

impl Shard {
    fn admit_committer(
        &mut self,
        group: &ViewName,
        caller: Caller<'_>,
        in_transaction: bool,
    ) -> Result<(), GroupError> {
        self.check_coordinator(group)?;
        let outsider = caller.generation < 0;
        // Old transactional producers do not say which member they work for.
        let unnamed = outsider
            && in_transaction
            && caller.member_id.is_empty()
            && caller.instance_id.is_none();
        let admitted = self.with_live(group, |live, now_ms| match live {
            _ if unnamed || outsider && live.is_empty() => Ok(()),
            Live::Classic(group) => match group.admit(caller, now_ms)? {
                GroupState::CompletingRebalance if !in_transaction => Err(GroupError::Rebalancing),
                _ => Ok(()),
            },
            Live::Consumer(group) => group.admit(caller),
        });
        match admitted {
            Some(result) => result,
            None if outsider => Ok(()),
            None if self.state.groups.contains_key(group) => Err(GroupError::UnknownMember),
            None => Err(GroupError::IllegalGeneration),
        }
    }

    /// A topic may have been deleted since the caller looked it up.
    fn of_live_topics(&self, mut offsets: Offsets) -> Offsets {
        offsets.retain(|at, _| self.catalog.table(at.table).is_some());
        offsets
    }

    pub fn commit_offsets(
        &mut self,
        group: &ViewName,
        caller: Caller<'_>,
        offsets: Offsets,
    ) -> Result<(), GroupError> {
        self.admit_committer(group, caller, false)?;
        if !offsets.is_empty() {
            self.ensure_group(group)?;
            self.change_group(group, GroupChange::Commit(self.of_live_topics(offsets)));
        }
        Ok(())
    }

    /// The offsets become the group's own if the producer's transaction commits.
    pub fn commit_offsets_in_transaction(
        &mut self,
        group: &ViewName,
        caller: Caller<'_>,
        producer: Producer,
        offsets: Offsets,
    ) -> Result<(), TransactionError> {
        // As in Kafka. A producer aborts on the one, and the other is fatal to it.
        self.admit_committer(group, caller, true).map_err(|error| match error {
            GroupError::StaleEpoch => GroupError::IllegalGeneration,
            error => error,
        })?;
        match self.state.enlisted.get(&producer.id) {
            Some(enlistment) if producer.epoch < enlistment.epoch => {
                return Err(TransactionError::Fenced);
            }
            Some(enlistment)
                if producer.epoch == enlistment.epoch && enlistment.groups.contains_key(group) => {}
            _ => {
                return Err(TransactionError::InvalidState(
                    "the group is not in the producer's open transaction",
                ));
            }
        }
        self.ensure_group(group)?;
        self.change(Change::PendingOffsets {
            producer: producer.id,
            group: group.clone(),
            offsets: self.of_live_topics(offsets),
        });
        Ok(())
    }

    pub fn fetch_offsets(
        &self,
        group: &ViewName,
        caller: Caller<'_>,
    ) -> Result<FetchedOffsets<'_>, GroupError> {
        self.check_coordinator(group)?;
        if let Some(Live::Consumer(live)) =
            self.groups.live.get(group).filter(|_| caller.generation >= 0)
        {
            live.admit(caller)?;
        }
        let pending =
            self.state.enlisted.values().filter_map(|enlistment| enlistment.groups.get(group));
        let unstable = pending.flat_map(Offsets::keys).copied().collect();
        Ok(FetchedOffsets {
            committed: self.state.groups.get(group).map(|stored| &stored.offsets),
            unstable,
        })
    }

    /// Fails with [`GroupError::Subscribed`] for the topic alone, and with any other error for the group.
    pub fn delete_offsets(
        &mut self,
        group: &ViewName,
        topic: Option<&Table>,
        partitions: &[PartitionId],
    ) -> Result<(), GroupError> {
        self.check_exists(group)?;
        let name = topic.map_or("", |topic| &topic.name.table);
        let read = match self.groups.live.get(group) {
            Some(Live::Classic(live)) => live.reads(name)?,
            Some(Live::Consumer(live)) => topic.is_some_and(|topic| live.reads(topic)),
            None => false,
        };
        match topic {
            Some(_) if read => return Err(GroupError::Subscribed),
            Some(topic) => self.change_group(
                group,
                GroupChange::DeleteOffsets(partitions.iter().map(|at| topic.at(*at)).collect()),
            ),
            None => {}
        }
        Ok(())
    }
}
