//! Brings calls to the shard's group coordinator, and its changes to the log.

use stoa_catalog::Table;
use stoa_format::{PartitionId, Producer, ViewId, ViewName};

use crate::committed::Offsets;
use crate::groups::classic::Answer;
use crate::groups::classic::messages::{JoinRequest, Joined, SyncRequest, Synced};
use crate::groups::consumer::{Beat, BeatRequest};
use crate::groups::coordinator::GroupCoordinator;
use crate::groups::description::GroupDescription;
use crate::groups::offsets::FetchedOffsets;
use crate::groups::targets::{Targets, compile};
use crate::groups::{Caller, GroupError};
use crate::shard::Shard;
use crate::state::Change;
use crate::status::ShardStatus;
use crate::transactions::error::TransactionError;

impl Shard {
    /// Logs and applies the changes that `work` makes the coordinator return.
    pub(super) fn with_groups<T>(
        &mut self,
        work: impl FnOnce(&mut GroupCoordinator, &ShardStatus<'_>) -> T,
    ) -> T {
        let mut coordinator = std::mem::take(&mut self.state.groups);
        let result = work(&mut coordinator, &self.status_for_coordinators());
        self.state.groups = coordinator;
        for (group, change) in self.state.groups.take_changes() {
            self.change(Change::Group { group, change, now_ms: self.wall_ms() });
        }
        result
    }

    pub fn join_group(&mut self, group: &ViewName, request: JoinRequest) -> Answer<Joined> {
        self.with_groups(|groups, shard| groups.join_group(shard, group, request))
    }

    pub fn sync_group(
        &mut self,
        group: &ViewName,
        caller: Caller<'_>,
        request: SyncRequest,
    ) -> Answer<Synced> {
        self.with_groups(|groups, shard| groups.sync_group(shard, group, caller, request))
    }

    pub fn heartbeat(&mut self, group: &ViewName, caller: Caller<'_>) -> Result<(), GroupError> {
        self.with_groups(|groups, shard| groups.heartbeat(shard, group, caller))
    }

    /// Each member is given by its ID and its instance ID, and gets a result of its own.
    pub fn leave_group(
        &mut self,
        group: &ViewName,
        members: &[(&str, Option<&str>)],
    ) -> Result<Vec<Result<(), GroupError>>, GroupError> {
        self.with_groups(|groups, shard| groups.leave_group(shard, group, members))
    }

    pub fn delete_group(&mut self, group: &ViewName) -> Result<(), GroupError> {
        self.with_groups(|groups, shard| groups.delete_group(shard, group))
    }

    pub fn describe_group(&self, group: &ViewName) -> Result<GroupDescription, GroupError> {
        self.state.groups.describe_group(&self.status_for_coordinators(), group)
    }

    pub fn commit_offsets(
        &mut self,
        group: &ViewName,
        caller: Caller<'_>,
        offsets: Offsets,
    ) -> Result<(), GroupError> {
        self.with_groups(|groups, shard| groups.commit_offsets(shard, group, caller, offsets))
    }

    pub fn fetch_offsets(
        &self,
        group: &ViewName,
        caller: Caller<'_>,
    ) -> Result<FetchedOffsets<'_>, GroupError> {
        self.state.groups.fetch_offsets(&self.status_for_coordinators(), group, caller)
    }

    /// Fails with [`GroupError::Subscribed`] for the topic alone, and with any other error for the group.
    pub fn delete_offsets(
        &mut self,
        group: &ViewName,
        topic: Option<&Table>,
        partitions: &[PartitionId],
    ) -> Result<(), GroupError> {
        self.with_groups(|groups, shard| groups.delete_offsets(shard, group, topic, partitions))
    }

    /// The view's groups that this shard coordinates.
    pub fn list_groups(&self, view: ViewId) -> Vec<GroupDescription> {
        self.state.groups.list_groups(view)
    }

    /// The offsets become the group's own if the producer's transaction commits.
    pub fn commit_offsets_in_transaction(
        &mut self,
        group: &ViewName,
        caller: Caller<'_>,
        producer: Producer,
        offsets: Offsets,
    ) -> Result<(), TransactionError> {
        let enlistment = match self.state.enlisted.get(&producer.id) {
            Some(open) if producer.epoch < open.epoch => Err(TransactionError::Fenced),
            Some(open) if producer.epoch == open.epoch && open.groups.contains_key(group) => Ok(()),
            _ => Err(TransactionError::InvalidState(
                "the group is not in the producer's open transaction",
            )),
        };
        let offsets = self.with_groups(|groups, shard| {
            groups.admit_pending_offsets(shard, group, caller, enlistment, offsets)
        })?;
        self.change(Change::PendingOffsets {
            producer: producer.id,
            group: group.clone(),
            offsets,
        });
        Ok(())
    }

    /// All the work is done at once, however much it is.
    pub fn consumer_heartbeat(
        &mut self,
        group: &ViewName,
        request: BeatRequest,
    ) -> Result<Beat, GroupError> {
        let pattern = request.pattern.as_deref().map_or(Ok(()), |text| compile(text).map(drop));
        let assign = |mut targets: Targets| {
            targets.assign();
            Some(targets)
        };
        self.with_groups(|groups, shard| groups.beat(shard, group, request, pattern, assign))
    }

    /// The same, with `pattern` as the verdict on the request's. Targets that take long to work out
    /// are left in `slow`, for [`Shard::take_targets`].
    pub fn quick_consumer_heartbeat(
        &mut self,
        group: &ViewName,
        request: BeatRequest,
        pattern: Result<(), GroupError>,
        slow: &mut Option<Targets>,
    ) -> Result<Beat, GroupError> {
        let assign = |mut targets: Targets| {
            if !targets.is_quick() {
                *slow = Some(targets);
                return None;
            }
            targets.assign();
            Some(targets)
        };
        self.with_groups(|groups, shard| groups.beat(shard, group, request, pattern, assign))
    }

    pub fn take_targets(&mut self, group: &ViewName, targets: Targets) {
        self.state.groups.take_targets(group, targets);
    }
}
