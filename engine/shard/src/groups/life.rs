//! A group's life: made by a join or a commit, listed, and deleted by request or for inactivity.

use stoa_format::{ViewId, ViewName};
use stoa_io::DAY_MS;

use crate::committed::Offsets;
use crate::groups::GroupError;
use crate::groups::classic::ClassicGroup;
use crate::groups::consumer::ConsumerGroup;
use crate::groups::coordinator::GroupCoordinator;
use crate::groups::description::GroupDescription;
use crate::groups::live::Live;
use crate::groups::stored::{GroupChange, Membership};
use crate::status::ShardStatus;

impl GroupCoordinator {
    pub(super) fn change_group(&mut self, group: &ViewName, change: GroupChange) {
        self.changes.push((group.clone(), change));
    }

    pub(super) fn ensure_group(
        &mut self,
        shard: &ShardStatus<'_>,
        group: &ViewName,
    ) -> Result<(), GroupError> {
        if self.stored.contains_key(group) {
            return Ok(());
        }
        let limit = shard.catalog.view(group.view).map_or(0, |view| view.settings.max_groups);
        if !shard.context.group_counts.try_add(group.view, shard.id, limit) {
            return Err(GroupError::TooManyGroups(limit));
        }
        self.change_group(group, GroupChange::Commit(Offsets::new()));
        Ok(())
    }

    pub(super) fn check_exists(
        &self,
        shard: &ShardStatus<'_>,
        group: &ViewName,
    ) -> Result<(), GroupError> {
        self.check_coordinator(shard, group)?;
        if self.stored.contains_key(group) {
            Ok(())
        } else {
            Err(GroupError::NotFound(group.name.clone()))
        }
    }

    pub(super) fn forget_members(&mut self, group: &ViewName) {
        self.member_bytes -= self.live.remove(group).map_or(0, |live| live.size_bytes());
    }

    pub(super) fn is_in_use(&self, shard: &ShardStatus<'_>, group: &ViewName) -> bool {
        self.live.get(group).is_some_and(|live| !live.is_empty())
            || shard.enlisted.values().any(|enlistment| enlistment.groups.contains_key(group))
    }

    pub(crate) fn delete_group(
        &mut self,
        shard: &ShardStatus<'_>,
        group: &ViewName,
    ) -> Result<(), GroupError> {
        self.check_exists(shard, group)?;
        if self.is_in_use(shard, group) {
            return Err(GroupError::NotEmpty);
        }
        self.forget_members(group);
        self.change_group(group, GroupChange::Delete);
        shard.context.group_counts.remove(group.view, shard.id);
        Ok(())
    }

    fn description(&self, group: &ViewName, with_members: bool) -> GroupDescription {
        let description = match self.live.get(group) {
            Some(Live::Classic(live)) => live.describe(with_members),
            Some(Live::Consumer(live)) => live.describe(with_members),
            None => GroupDescription::default(),
        };
        GroupDescription { name: group.name.clone(), ..description }
    }

    pub(crate) fn describe_group(
        &self,
        shard: &ShardStatus<'_>,
        group: &ViewName,
    ) -> Result<GroupDescription, GroupError> {
        self.check_exists(shard, group).map(|()| self.description(group, true))
    }

    /// The view's groups that this shard coordinates.
    pub(crate) fn list_groups(&self, view: ViewId) -> Vec<GroupDescription> {
        self.stored
            .keys()
            .filter(|group| group.view == view)
            .map(|group| self.description(group, false))
            .collect()
    }

    /// After a recovery. Every member gets a whole session to be heard from again.
    pub(crate) fn restore_members(&mut self, shard: &ShardStatus<'_>) {
        let now_ms = shard.steady_ms();
        for (name, stored) in &self.stored {
            let live = match stored.membership.clone() {
                Membership::None => continue,
                Membership::Classic(record) => Live::Classic(ClassicGroup::restore(record, now_ms)),
                Membership::Consumer { epoch, members } => {
                    Live::Consumer(ConsumerGroup::restore(epoch, members, now_ms))
                }
            };
            self.member_bytes += live.size_bytes();
            self.live.insert(name.clone(), live);
        }
        shard.context.group_counts.reset(shard.id, self.stored.keys().map(|group| group.view));
        self.swept_ms = now_ms;
    }

    pub(crate) fn expire_members(&mut self, shard: &ShardStatus<'_>) {
        let now_ms = shard.steady_ms();
        let due = self.live.iter().filter(|(_, live)| live.wake_ms() <= now_ms);
        for group in due.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.with_live(shard, &group, |live, now_ms| match live {
                Live::Classic(group) => group.advance(now_ms),
                Live::Consumer(group) => group.advance(now_ms),
            });
        }
    }

    /// Now and then, deletes the groups that have been idle for too long. The changes of
    /// [`GroupCoordinator::expire_members`] must have been applied, because they end idleness.
    pub(crate) fn sweep(&mut self, shard: &ShardStatus<'_>) {
        if shard.steady_ms() - self.swept_ms < shard.catalog.maintenance_interval_ms() {
            return;
        }
        self.swept_ms = shard.steady_ms();
        let now_ms = shard.wall_ms();
        let stale = self.stored.iter().filter_map(|(name, stored)| {
            let retention_ms =
                shard.catalog.view(name.view).map_or(0, |view| view.settings.offsets_retention_ms);
            let idle_ms = now_ms - stored.active_ms;
            let stale = idle_ms >= retention_ms
                || idle_ms >= DAY_MS.min(retention_ms / 2) && self.live.contains_key(name);
            (stale && !self.is_in_use(shard, name)).then(|| (name.clone(), idle_ms >= retention_ms))
        });
        for (group, expired) in stale.collect::<Vec<_>>() {
            if !expired || self.delete_group(shard, &group).is_err() {
                self.forget_members(&group);
                self.change_group(&group, GroupChange::DropMembership);
            }
        }
    }
}
