//! A group's life: made by a join or a commit, listed, and deleted by request or for inactivity.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::stored::Membership;
use super::{GroupChange, GroupDescription, GroupError, Live, Offsets, classic, consumer};
use crate::clock::DAY_MS;
use crate::ids::{ShardId, ViewId, ViewName};
use crate::shard::{Change, Shard};

/// How many groups each shard has of each view, because `max.groups` is the whole view's.
#[derive(Debug, Default)]
pub(crate) struct GroupCounts(Mutex<BTreeMap<(ViewId, ShardId), usize>>);

impl GroupCounts {
    fn with<T>(&self, work: impl FnOnce(&mut BTreeMap<(ViewId, ShardId), usize>) -> T) -> T {
        work(&mut self.0.lock().expect("no holder panics"))
    }
}

impl Shard {
    pub(super) fn change_group(&mut self, group: &ViewName, change: GroupChange) {
        self.change(Change::Group { group: group.clone(), change, now_ms: self.wall_ms() });
    }

    pub(super) fn ensure_group(&mut self, group: &ViewName) -> Result<(), GroupError> {
        if self.state.groups.contains_key(group) {
            return Ok(());
        }
        let limit = self.catalog.view(group.view).map_or(0, |view| view.settings.max_groups);
        self.context.group_counts.with(|counts| {
            let in_view = counts.iter().filter(|((view, _), _)| *view == group.view);
            if in_view.map(|(_, count)| count).sum::<usize>() >= limit {
                return Err(GroupError::TooManyGroups(limit));
            }
            *counts.entry((group.view, self.id())).or_default() += 1;
            Ok(())
        })?;
        self.change_group(group, GroupChange::Commit(Offsets::new()));
        Ok(())
    }

    pub(super) fn check_exists(&self, group: &ViewName) -> Result<(), GroupError> {
        self.check_coordinator(group)?;
        if self.state.groups.contains_key(group) {
            Ok(())
        } else {
            Err(GroupError::NotFound(group.name.clone()))
        }
    }

    pub(super) fn forget_members(&mut self, group: &ViewName) {
        self.groups.member_bytes -=
            self.groups.live.remove(group).map_or(0, |live| live.size_bytes());
    }

    fn is_in_use(&self, group: &ViewName) -> bool {
        self.groups.live.get(group).is_some_and(|live| !live.is_empty())
            || self.state.enlisted.values().any(|enlistment| enlistment.groups.contains_key(group))
    }

    pub fn delete_group(&mut self, group: &ViewName) -> Result<(), GroupError> {
        self.check_exists(group)?;
        if self.is_in_use(group) {
            return Err(GroupError::NotEmpty);
        }
        self.forget_members(group);
        self.change_group(group, GroupChange::Delete);
        self.context.group_counts.with(|counts| {
            counts
                .entry((group.view, self.id()))
                .and_modify(|count| *count = count.saturating_sub(1));
        });
        Ok(())
    }

    fn description(&self, group: &ViewName, with_members: bool) -> GroupDescription {
        let description = match self.groups.live.get(group) {
            Some(Live::Classic(live)) => live.describe(with_members),
            Some(Live::Consumer(live)) => live.describe(with_members),
            None => GroupDescription::default(),
        };
        GroupDescription { name: group.name.clone(), ..description }
    }

    pub fn describe_group(&self, group: &ViewName) -> Result<GroupDescription, GroupError> {
        self.check_exists(group).map(|()| self.description(group, true))
    }

    /// The view's groups that this shard coordinates.
    pub fn list_groups(&self, view: ViewId) -> Vec<GroupDescription> {
        self.state
            .groups
            .keys()
            .filter(|group| group.view == view)
            .map(|group| self.description(group, false))
            .collect()
    }

    /// After a recovery. Every member gets a whole session to be heard from again.
    pub(crate) fn load_groups(&mut self) {
        let now_ms = self.context.clock.steady_ms();
        for (name, stored) in &self.state.groups {
            let live = match stored.membership.clone() {
                Membership::None => continue,
                Membership::Classic(record) => {
                    Live::Classic(classic::Group::restore(record, now_ms))
                }
                Membership::Consumer { epoch, members } => {
                    Live::Consumer(consumer::Group::restore(epoch, members, now_ms))
                }
            };
            self.groups.member_bytes += live.size_bytes();
            self.groups.live.insert(name.clone(), live);
        }
        self.context.group_counts.with(|counts| {
            counts.retain(|(_, shard), _| *shard != self.id());
            self.state
                .groups
                .keys()
                .for_each(|group| *counts.entry((group.view, self.id())).or_default() += 1);
        });
        self.groups.swept_ms = now_ms;
    }

    pub(crate) fn tick_groups(&mut self, now_ms: i64) {
        let due = self.groups.live.iter().filter(|(_, live)| live.wake_ms() <= now_ms);
        for group in due.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.with_live(&group, |live, now_ms| match live {
                Live::Classic(group) => group.advance(now_ms),
                Live::Consumer(group) => group.advance(now_ms),
            });
        }
        if now_ms - self.groups.swept_ms >= self.catalog.maintenance_interval_ms() {
            self.groups.swept_ms = now_ms;
            self.sweep_groups();
        }
    }

    fn sweep_groups(&mut self) {
        let now_ms = self.wall_ms();
        let stale = self.state.groups.iter().filter_map(|(name, stored)| {
            let retention_ms =
                self.catalog.view(name.view).map_or(0, |view| view.settings.offsets_retention_ms);
            let idle_ms = now_ms - stored.active_ms;
            let stale = idle_ms >= retention_ms
                || idle_ms >= DAY_MS.min(retention_ms / 2) && self.groups.live.contains_key(name);
            (stale && !self.is_in_use(name)).then(|| (name.clone(), idle_ms >= retention_ms))
        });
        for (group, expired) in stale.collect::<Vec<_>>() {
            if !expired || self.delete_group(&group).is_err() {
                self.forget_members(&group);
                self.change_group(&group, GroupChange::DropMembership);
            }
        }
    }
}
