//! Committing, fetching and deleting a group's offsets.

use std::collections::BTreeSet;

use stoa_catalog::Table;
use stoa_format::{PartitionId, TablePartition, ViewName};

use crate::committed::Offsets;
use crate::groups::coordinator::GroupCoordinator;
use crate::groups::description::GroupState;
use crate::groups::live::Live;
use crate::groups::stored::GroupChange;
use crate::groups::{Caller, GroupError};
use crate::status::ShardStatus;

#[derive(Debug, Default)]
pub struct FetchedOffsets<'a> {
    pub committed: Option<&'a Offsets>,
    /// Partitions for which an open transaction has an offset.
    pub unstable: BTreeSet<TablePartition>,
}

impl GroupCoordinator {
    fn admit_committer(
        &mut self,
        shard: &ShardStatus<'_>,
        group: &ViewName,
        caller: Caller<'_>,
        in_transaction: bool,
    ) -> Result<(), GroupError> {
        self.check_coordinator(shard, group)?;
        let outsider = caller.generation < 0;
        // Old transactional producers do not say which member they work for.
        let unnamed = outsider
            && in_transaction
            && caller.member_id.is_empty()
            && caller.instance_id.is_none();
        let admitted = self.with_live(shard, group, |live, now_ms| match live {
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
            None if self.stored.contains_key(group) => Err(GroupError::UnknownMember),
            None => Err(GroupError::IllegalGeneration),
        }
    }

    /// A topic may have been deleted since the caller looked it up.
    fn of_live_topics(&self, shard: &ShardStatus<'_>, mut offsets: Offsets) -> Offsets {
        offsets.retain(|at, _| shard.catalog.table(at.table).is_some());
        offsets
    }

    pub(crate) fn commit_offsets(
        &mut self,
        shard: &ShardStatus<'_>,
        group: &ViewName,
        caller: Caller<'_>,
        offsets: Offsets,
    ) -> Result<(), GroupError> {
        self.admit_committer(shard, group, caller, false)?;
        if !offsets.is_empty() {
            self.ensure_group(shard, group)?;
            self.change_group(group, GroupChange::Commit(self.of_live_topics(shard, offsets)));
        }
        Ok(())
    }

    /// Checks offsets that a transaction is to commit, and returns those that it should hold.
    pub(crate) fn admit_pending_offsets<E: From<GroupError>>(
        &mut self,
        shard: &ShardStatus<'_>,
        group: &ViewName,
        caller: Caller<'_>,
        enlistment: Result<(), E>,
        offsets: Offsets,
    ) -> Result<Offsets, E> {
        // As in Kafka. A producer aborts on the one, and the other is fatal to it.
        self.admit_committer(shard, group, caller, true).map_err(|error| match error {
            GroupError::StaleEpoch => GroupError::IllegalGeneration,
            error => error,
        })?;
        enlistment?;
        self.ensure_group(shard, group)?;
        Ok(self.of_live_topics(shard, offsets))
    }

    pub(crate) fn fetch_offsets(
        &self,
        shard: &ShardStatus<'_>,
        group: &ViewName,
        caller: Caller<'_>,
    ) -> Result<FetchedOffsets<'_>, GroupError> {
        self.check_coordinator(shard, group)?;
        if let Some(Live::Consumer(live)) = self.live.get(group).filter(|_| caller.generation >= 0)
        {
            live.admit(caller)?;
        }
        let pending = shard.enlisted.values().filter_map(|enlistment| enlistment.groups.get(group));
        let unstable = pending.flat_map(Offsets::keys).copied().collect();
        Ok(FetchedOffsets {
            committed: self.stored.get(group).map(|stored| &stored.offsets),
            unstable,
        })
    }

    /// Fails with [`GroupError::Subscribed`] for the topic alone, and with any other error for the group.
    pub(crate) fn delete_offsets(
        &mut self,
        shard: &ShardStatus<'_>,
        group: &ViewName,
        topic: Option<&Table>,
        partitions: &[PartitionId],
    ) -> Result<(), GroupError> {
        self.check_exists(shard, group)?;
        let name = topic.map_or("", |topic| &topic.name.table);
        let read = match self.live.get(group) {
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
