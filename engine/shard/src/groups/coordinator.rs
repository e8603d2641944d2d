//! The groups that one shard coordinates.
//!
//! Invariant: what is stored changes only in [`GroupCoordinator::apply`]. Every other call leaves
//! its changes to be taken, and the shard logs and applies them before it makes the next call.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stoa_format::ViewName;

use crate::committed::Offsets;
use crate::groups::live::Live;
use crate::groups::stored::{GroupChange, StoredGroup};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct GroupCoordinator {
    pub(super) stored: BTreeMap<ViewName, StoredGroup>,
    /// The groups that have members, or lately had.
    #[serde(skip)]
    pub(super) live: BTreeMap<ViewName, Live>,
    #[serde(skip)]
    pub(super) member_bytes: usize,
    #[serde(skip)]
    pub(super) swept_ms: i64,
    #[serde(skip)]
    pub(super) changes: Vec<(ViewName, GroupChange)>,
}

impl GroupCoordinator {
    pub(crate) fn take_changes(&mut self) -> Vec<(ViewName, GroupChange)> {
        std::mem::take(&mut self.changes)
    }

    pub(crate) fn apply(&mut self, group: ViewName, change: GroupChange, now_ms: i64) {
        change.apply(group, now_ms, &mut self.stored);
    }

    /// Every group, with the offsets that it has committed.
    pub fn offsets(&self) -> impl ExactSizeIterator<Item = (&ViewName, &Offsets)> {
        self.stored.iter().map(|(name, group)| (name, &group.offsets))
    }

    pub(crate) fn offsets_mut(&mut self) -> impl Iterator<Item = &mut Offsets> {
        self.stored.values_mut().map(|group| &mut group.offsets)
    }

    /// Copies the groups of `other` that are `wanted`, for a change of the shard count.
    pub fn copy_from(&mut self, other: &GroupCoordinator, wanted: impl Fn(&ViewName) -> bool) {
        let groups = other.stored.iter().filter(|(name, _)| wanted(name));
        self.stored.extend(groups.map(|(name, group)| (name.clone(), group.clone())));
    }
}
