//! What a shard stores of a group, and the changes to that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoa_catalog::Principal;
use stoa_format::{TablePartition, ViewName};

use crate::committed::Offsets;
use crate::groups::Client;
use crate::groups::assignors::Assignment;
use crate::groups::classic::StoredClassicGroup;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct StoredGroup {
    pub(crate) offsets: Offsets,
    /// The partitions whose offsets a mirror has brought, and that the group has not committed since.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) mirrored: BTreeSet<TablePartition>,
    /// The last commit or change of membership.
    pub(super) active_ms: i64,
    pub(super) membership: Membership,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) enum Membership {
    #[default]
    None,
    Classic(StoredClassicGroup),
    Consumer {
        epoch: i32,
        members: BTreeMap<String, StoredConsumerMember>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum GroupChange {
    /// Makes the group if there is none.
    Commit(Offsets),
    /// The same, for offsets that a mirror brings.
    Mirror(Offsets),
    DeleteOffsets(Vec<TablePartition>),
    Classic(StoredClassicGroup),
    /// `None` removes the member.
    Member {
        group_epoch: i32,
        id: String,
        member: Option<StoredConsumerMember>,
    },
    DropMembership,
    Delete,
}

impl GroupChange {
    pub(crate) fn apply(
        self,
        name: ViewName,
        now_ms: i64,
        groups: &mut BTreeMap<ViewName, StoredGroup>,
    ) {
        if matches!(self, GroupChange::Delete) {
            groups.remove(&name);
            return;
        }
        let group = groups.entry(name).or_default();
        if !matches!(self, GroupChange::DropMembership | GroupChange::DeleteOffsets(_)) {
            group.active_ms = now_ms;
        }
        match self {
            GroupChange::Commit(offsets) => {
                offsets.keys().for_each(|at| _ = group.mirrored.remove(at));
                group.offsets.extend(offsets);
            }
            GroupChange::Mirror(offsets) => {
                group.mirrored.retain(|at| group.offsets.contains_key(at));
                group.mirrored.extend(offsets.keys());
                group.offsets.extend(offsets);
            }
            GroupChange::DeleteOffsets(partitions) => {
                partitions.iter().for_each(|at| drop(group.offsets.remove(at)))
            }
            GroupChange::Classic(record) => group.membership = Membership::Classic(record),
            GroupChange::Member { group_epoch, id, member } => {
                let mut members = match std::mem::take(&mut group.membership) {
                    Membership::Consumer { members, .. } => members,
                    _ => BTreeMap::new(),
                };
                match member {
                    Some(member) => members.insert(id, member),
                    None => members.remove(&id),
                };
                group.membership = Membership::Consumer { epoch: group_epoch, members };
            }
            GroupChange::DropMembership | GroupChange::Delete => {
                group.membership = Membership::None
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredConsumerMember {
    pub(crate) instance_id: Option<String>,
    pub(crate) client: Client,
    pub(crate) principal: Principal,
    pub(crate) epoch: i32,
    pub(crate) previous_epoch: i32,
    pub(crate) rebalance_timeout_ms: i64,
    pub(crate) topics: Arc<BTreeSet<String>>,
    /// Empty for none.
    pub(crate) pattern: Arc<str>,
    pub(crate) prefers_range: bool,
    pub(crate) assigned: Assignment,
    pub(crate) revoking: Assignment,
}
