//! Routes members' requests to their groups, and stores what those change.

use tokio::sync::oneshot;

use super::classic::{self, Answer, JoinRequest, Joined, SyncRequest, Synced};
use super::{Beat, BeatRequest, Caller, GroupError, GroupState, Live, MAX_NAME_BYTES, consumer};
use super::{Targets, compile};
use crate::clock::{MINUTE_MS, SECOND_MS};
use crate::ids::ViewName;
use crate::shard::Shard;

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

impl Shard {
    pub(super) fn check_coordinator(&self, group: &ViewName) -> Result<(), GroupError> {
        if group.shard(self.catalog.shards) != self.id() || !self.is_served() {
            return Err(GroupError::NotCoordinator);
        }
        if group.name.len() > MAX_NAME_BYTES {
            return Err(GroupError::InvalidName);
        }
        Ok(self.check_available()?)
    }

    /// Members need a group with a name. Only offsets can be kept under an empty one.
    fn check_named(&self, group: &ViewName) -> Result<(), GroupError> {
        if group.name.is_empty() {
            Err(GroupError::InvalidName)
        } else {
            self.check_coordinator(group)
        }
    }

    /// Gives `work` the group and the time, and stores what it changes.
    pub(super) fn with_live<T>(
        &mut self,
        group: &ViewName,
        work: impl FnOnce(&mut Live, i64) -> T,
    ) -> Option<T> {
        let live = self.groups.live.get_mut(group)?;
        let before_bytes = live.size_bytes();
        let result = work(live, self.context.clock.steady_ms());
        self.groups.member_bytes = self.groups.member_bytes + live.size_bytes() - before_bytes;
        for change in live.take_changes() {
            self.change_group(group, change);
        }
        Some(result)
    }

    fn with_classic<T>(
        &mut self,
        group: &ViewName,
        work: impl FnOnce(&mut classic::Group, i64) -> Result<T, GroupError>,
    ) -> Result<T, GroupError> {
        self.check_named(group)?;
        let result = self.with_live(group, |live, now_ms| match live {
            Live::Classic(group) => work(group, now_ms),
            Live::Consumer(_) => Err(GroupError::UnknownMember),
        });
        result.unwrap_or(Err(GroupError::UnknownMember))
    }

    /// Makes sure that the group exists and speaks the protocol of `fresh`, for a new member.
    fn open_for(&mut self, group: &ViewName, fresh: Live) -> Result<(), GroupError> {
        match self.groups.live.get(group) {
            Some(live) if std::mem::discriminant(live) == std::mem::discriminant(&fresh) => {
                return Ok(());
            }
            Some(live) if !live.is_empty() => return Err(GroupError::OtherProtocol),
            _ => self.ensure_group(group)?,
        }
        self.forget_members(group);
        self.groups.live.insert(group.clone(), fresh);
        Ok(())
    }

    /// Members that are in a group get more room than new ones, so that a full shard keeps working.
    fn check_room(&self, added_bytes: usize, is_new: bool) -> Result<(), GroupError> {
        let limit_bytes = self.context.memory.groups * if is_new { 1 } else { 2 };
        let fits = self.groups.member_bytes + added_bytes <= limit_bytes;
        if fits || added_bytes == 0 && !is_new { Ok(()) } else { Err(GroupError::Full) }
    }

    fn fresh_member_id(&self) -> String {
        uuid::Uuid::from_bytes(self.context.clock.unique_id()).to_string()
    }

    pub fn join_group(&mut self, group: &ViewName, request: JoinRequest) -> Answer<Joined> {
        answered(|waiter| {
            self.check_named(group)?;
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
                request.protocols.iter().map(|protocol| protocol.metadata.len()).sum(),
                request.member_id.is_empty(),
            )?;
            if request.member_id.is_empty() {
                if request.protocols.is_empty() || request.protocol_type.is_empty() {
                    return Err(GroupError::InconsistentProtocol);
                }
                self.open_for(group, Live::Classic(classic::Group::default()))?;
            }
            let prefix: String = request
                .instance_id
                .as_ref()
                .unwrap_or(&request.client.id)
                .chars()
                .take(255)
                .collect();
            let fresh_id = format!("{prefix}-{}", self.fresh_member_id());
            let delay_ms = self
                .catalog
                .view(group.view)
                .map_or(0, |view| view.settings.initial_rebalance_delay_ms);
            self.with_classic(group, |group, now_ms| {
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

    pub fn sync_group(
        &mut self,
        group: &ViewName,
        caller: Caller<'_>,
        request: SyncRequest,
    ) -> Answer<Synced> {
        answered(|waiter| {
            self.check_room(
                request.assignments.iter().map(|(_, assignment)| assignment.len()).sum(),
                false,
            )?;
            self.with_classic(group, |group, now_ms| {
                group.sync(caller, request, waiter.take().expect("not answered yet"), now_ms);
                Ok(())
            })
        })
    }

    pub fn heartbeat(&mut self, group: &ViewName, caller: Caller<'_>) -> Result<(), GroupError> {
        match self.with_classic(group, |group, now_ms| group.admit(caller, now_ms))? {
            GroupState::PreparingRebalance => Err(GroupError::Rebalancing),
            _ => Ok(()),
        }
    }

    /// Each member is given by its ID and its instance ID, and gets a result of its own.
    pub fn leave_group(
        &mut self,
        group: &ViewName,
        members: &[(&str, Option<&str>)],
    ) -> Result<Vec<Result<(), GroupError>>, GroupError> {
        self.check_named(group)?;
        let results = members.iter().map(|(member_id, instance_id)| {
            let result = self.with_live(group, |live, now_ms| match live {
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

    /// All the work is done at once, however much it is. A server uses
    /// [`crate::host::Engine::consumer_heartbeat`].
    pub fn consumer_heartbeat(
        &mut self,
        group: &ViewName,
        request: BeatRequest,
    ) -> Result<Beat, GroupError> {
        let pattern = request.pattern.as_deref().map_or(Ok(()), |text| compile(text).map(drop));
        self.beat(group, request, pattern, |mut targets| {
            targets.assign();
            Some(targets)
        })
    }

    /// The same, with `pattern` as the verdict on the request's. Targets that take long to work out
    /// are left in `slow`, for [`Shard::take_targets`].
    pub(crate) fn quick_consumer_heartbeat(
        &mut self,
        group: &ViewName,
        request: BeatRequest,
        pattern: Result<(), GroupError>,
        slow: &mut Option<Targets>,
    ) -> Result<Beat, GroupError> {
        self.beat(group, request, pattern, |mut targets| {
            if !targets.is_quick() {
                *slow = Some(targets);
                return None;
            }
            targets.assign();
            Some(targets)
        })
    }

    pub(crate) fn take_targets(&mut self, group: &ViewName, targets: Targets) {
        if let Some(Live::Consumer(group)) = self.groups.live.get_mut(group) {
            group.take_targets(targets);
        }
    }

    fn beat(
        &mut self,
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
        self.check_coordinator(group)?;
        pattern.and(request.check())?;
        self.check_room(
            request.topics.iter().flatten().map(|topic| 48 + topic.len()).sum(),
            request.epoch == 0,
        )?;
        if request.epoch == 0 {
            self.open_for(group, Live::Consumer(consumer::Group::default()))?;
            if request.member_id.is_empty() {
                request.member_id = self.fresh_member_id();
            }
        }
        let catalog = self.catalog.clone();
        let view = catalog.view(group.view).map_err(|_| GroupError::NotCoordinator)?;
        let result = self.with_live(group, |live, now_ms| match live {
            Live::Consumer(group) => group.beat(request, (view, catalog.version), assign, now_ms),
            Live::Classic(_) => Err(GroupError::UnknownMember),
        });
        result.unwrap_or(Err(GroupError::UnknownMember))
    }
}
