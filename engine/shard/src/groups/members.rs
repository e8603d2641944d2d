//! Routes members' requests to their groups, and stores what those change.

use stoa_format::ViewName;
use stoa_io::{MINUTE_MS, SECOND_MS};
use tokio::sync::oneshot;

use crate::groups::classic::messages::{JoinRequest, Joined, SyncRequest, Synced};
use crate::groups::classic::{self, Answer, ClassicGroup};
use crate::groups::consumer::{Beat, BeatRequest, ConsumerGroup};
use crate::groups::coordinator::GroupCoordinator;
use crate::groups::description::GroupState;
use crate::groups::live::Live;
use crate::groups::targets::Targets;
use crate::groups::{Caller, GroupError, MAX_NAME_BYTES};
use crate::status::ShardStatus;

const SESSION_TIMEOUTS_MS: std::ops::RangeInclusive<i64> = 6 * SECOND_MS..=30 * MINUTE_MS;
const MAX_PROTOCOLS: usize = 100;

/// Runs `work`, which answers through the waiter, unless it fails before it gets there.
fn answered<T>(
    work: impl FnOnce(&mut Option<classic::Waiter<T>>) -> Result<(), GroupError>,
) -> Answer<T> {
    let (waiter, answer) = oneshot::channel();
    let mut waiter = Some(waiter);
    if let Err(error) = work(&mut waiter) {
        classic::answer(waiter, Err(error));
    }
    answer
}

impl GroupCoordinator {
    pub(super) fn check_coordinator(
        &self,
        shard: &ShardStatus<'_>,
        group: &ViewName,
    ) -> Result<(), GroupError> {
        if !shard.coordinates(group) {
            return Err(GroupError::NotCoordinator);
        }
        if group.name.len() > MAX_NAME_BYTES {
            return Err(GroupError::InvalidName);
        }
        Ok(shard.availability?)
    }

    /// Members need a group with a name. Only offsets can be kept under an empty one.
    fn check_named(&self, shard: &ShardStatus<'_>, group: &ViewName) -> Result<(), GroupError> {
        if group.name.is_empty() {
            Err(GroupError::InvalidName)
        } else {
            self.check_coordinator(shard, group)
        }
    }

    /// Gives `work` the group and the time, and stores what it changes.
    pub(super) fn with_live<T>(
        &mut self,
        shard: &ShardStatus<'_>,
        group: &ViewName,
        work: impl FnOnce(&mut Live, i64) -> T,
    ) -> Option<T> {
        let live = self.live.get_mut(group)?;
        let before_bytes = live.size_bytes();
        let result = work(live, shard.steady_ms());
        self.member_bytes = self.member_bytes + live.size_bytes() - before_bytes;
        for change in live.take_changes() {
            self.change_group(group, change);
        }
        Some(result)
    }

    fn with_classic<T>(
        &mut self,
        shard: &ShardStatus<'_>,
        group: &ViewName,
        work: impl FnOnce(&mut ClassicGroup, i64) -> Result<T, GroupError>,
    ) -> Result<T, GroupError> {
        self.check_named(shard, group)?;
        let result = self.with_live(shard, group, |live, now_ms| match live {
            Live::Classic(group) => work(group, now_ms),
            Live::Consumer(_) => Err(GroupError::UnknownMember),
        });
        result.unwrap_or(Err(GroupError::UnknownMember))
    }

    /// Makes sure that the group exists and speaks the protocol of `fresh`, for a new member.
    fn open_for(
        &mut self,
        shard: &ShardStatus<'_>,
        group: &ViewName,
        fresh: Live,
    ) -> Result<(), GroupError> {
        match self.live.get(group) {
            Some(live) if std::mem::discriminant(live) == std::mem::discriminant(&fresh) => {
                return Ok(());
            }
            Some(live) if !live.is_empty() => return Err(GroupError::OtherProtocol),
            _ => self.ensure_group(shard, group)?,
        }
        self.forget_members(group);
        self.live.insert(group.clone(), fresh);
        Ok(())
    }

    /// Members that are in a group get more room than new ones, so that a full shard keeps working.
    fn check_room(
        &self,
        shard: &ShardStatus<'_>,
        added_bytes: usize,
        is_new: bool,
    ) -> Result<(), GroupError> {
        let limit_bytes = shard.context.memory.groups * if is_new { 1 } else { 2 };
        let fits = self.member_bytes + added_bytes <= limit_bytes;
        if fits || added_bytes == 0 && !is_new { Ok(()) } else { Err(GroupError::Full) }
    }

    fn fresh_member_id(&self, shard: &ShardStatus<'_>) -> String {
        uuid::Uuid::from_bytes(shard.context.clock.unique_id()).to_string()
    }

    pub(crate) fn join_group(
        &mut self,
        shard: &ShardStatus<'_>,
        group: &ViewName,
        request: JoinRequest,
    ) -> Answer<Joined> {
        answered(|waiter| {
            self.check_named(shard, group)?;
            if !SESSION_TIMEOUTS_MS.contains(&request.session_timeout_ms) {
                return Err(GroupError::InvalidSessionTimeout);
            }
            if request.protocols.len() > MAX_PROTOCOLS
                || request.instance_id.as_ref().is_some_and(|id| id.len() > MAX_NAME_BYTES)
            {
                return Err(GroupError::InvalidRequest(
                    "a member has at most 100 protocols, and an instance ID 4096 bytes",
                ));
            }
            self.check_room(
                shard,
                request.protocols.iter().map(|protocol| protocol.metadata.len()).sum(),
                request.member_id.is_empty(),
            )?;
            if request.member_id.is_empty() {
                if request.protocols.is_empty() || request.protocol_type.is_empty() {
                    return Err(GroupError::InconsistentProtocol);
                }
                self.open_for(shard, group, Live::Classic(ClassicGroup::default()))?;
            }
            let prefix: String = request
                .instance_id
                .as_ref()
                .unwrap_or(&request.client.id)
                .chars()
                .take(255)
                .collect();
            let fresh_id = format!("{prefix}-{}", self.fresh_member_id(shard));
            let delay_ms = shard
                .catalog
                .view(group.view)
                .map_or(0, |view| view.settings.initial_rebalance_delay_ms);
            self.with_classic(shard, group, |group, now_ms| {
                group.join(
                    request,
                    fresh_id,
                    delay_ms,
                    waiter.take().expect("not answered yet"),
                    now_ms,
                );
                Ok(())
            })
        })
    }

    pub(crate) fn sync_group(
        &mut self,
        shard: &ShardStatus<'_>,
        group: &ViewName,
        caller: Caller<'_>,
        request: SyncRequest,
    ) -> Answer<Synced> {
        answered(|waiter| {
            self.check_room(
                shard,
                request.assignments.iter().map(|(_, assignment)| assignment.len()).sum(),
                false,
            )?;
            self.with_classic(shard, group, |group, now_ms| {
                group.sync(caller, request, waiter.take().expect("not answered yet"), now_ms);
                Ok(())
            })
        })
    }

    pub(crate) fn heartbeat(
        &mut self,
        shard: &ShardStatus<'_>,
        group: &ViewName,
        caller: Caller<'_>,
    ) -> Result<(), GroupError> {
        match self.with_classic(shard, group, |group, now_ms| group.admit(caller, now_ms))? {
            GroupState::PreparingRebalance => Err(GroupError::Rebalancing),
            _ => Ok(()),
        }
    }

    /// Each member is given by its ID and its instance ID, and gets a result of its own.
    pub(crate) fn leave_group(
        &mut self,
        shard: &ShardStatus<'_>,
        group: &ViewName,
        members: &[(&str, Option<&str>)],
    ) -> Result<Vec<Result<(), GroupError>>, GroupError> {
        self.check_named(shard, group)?;
        let results = members.iter().map(|(member_id, instance_id)| {
            let result = self.with_live(shard, group, |live, now_ms| match live {
                Live::Classic(group) => group.leave(member_id, *instance_id, now_ms),
                Live::Consumer(group) => {
                    let id = instance_id
                        .and_then(|instance| group.with_instance(instance))
                        .ok_or(GroupError::UnknownMember)?;
                    group.remove(&id);
                    group.advance(now_ms);
                    Ok(())
                }
            });
            result.unwrap_or(Err(GroupError::UnknownMember))
        });
        Ok(results.collect())
    }

    pub(crate) fn take_targets(&mut self, group: &ViewName, targets: Targets) {
        if let Some(Live::Consumer(group)) = self.live.get_mut(group) {
            group.take_targets(targets);
        }
    }

    /// `pattern` is the verdict on the request's. `assign` works the members' partitions out, or
    /// returns `None` and has them brought to [`GroupCoordinator::take_targets`] later.
    pub(crate) fn beat(
        &mut self,
        shard: &ShardStatus<'_>,
        group: &ViewName,
        mut request: BeatRequest,
        pattern: Result<(), GroupError>,
        assign: impl FnOnce(Targets) -> Option<Targets>,
    ) -> Result<Beat, GroupError> {
        if group.name.is_empty()
            || request.member_id.len().max(request.instance_id.as_ref().map_or(0, String::len))
                > MAX_NAME_BYTES
        {
            return Err(GroupError::InvalidRequest(
                "the group needs a name, and IDs have at most 4096 bytes",
            ));
        }
        self.check_coordinator(shard, group)?;
        pattern.and(request.check())?;
        let subscribed = request.topics.iter().flatten().chain(&request.pattern);
        let added_bytes = subscribed.map(|name| 48 + name.len()).sum();
        self.check_room(shard, added_bytes, request.epoch == 0)?;
        if request.epoch == 0 {
            self.open_for(shard, group, Live::Consumer(ConsumerGroup::default()))?;
            if request.member_id.is_empty() {
                request.member_id = self.fresh_member_id(shard);
            }
        }
        let catalog = shard.catalog;
        let view = catalog.view(group.view).map_err(|_| GroupError::NotCoordinator)?;
        let result = self.with_live(shard, group, |live, now_ms| match live {
            Live::Consumer(group) => group.beat(request, (view, catalog.version), assign, now_ms),
            Live::Classic(_) => Err(GroupError::UnknownMember),
        });
        result.unwrap_or(Err(GroupError::UnknownMember))
    }
}
