//! What a shard stores of a group, and the changes to that.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{classic, consumer};
use crate::ids::{Epoch, Offset, TablePartition, ViewName};

pub type Offsets = BTreeMap<TablePartition, Committed>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Committed {
    pub offset: Offset,
    pub epoch: Epoch,
    pub metadata: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct StoredGroup {
    pub(crate) offsets: Offsets,
    /// The last commit or change of membership.
    pub(super) active_ms: i64,
    pub(super) membership: Membership,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) enum Membership {
    #[default]
    None,
    Classic(classic::Record),
    Consumer {
        epoch: i32,
        members: BTreeMap<String, consumer::MemberRecord>,
    },
}

/// Stored by variant number: new variants go at the end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum GroupChange {
    /// Makes the group if there is none.
    Commit(Offsets),
    DeleteOffsets(Vec<TablePartition>),
    Classic(classic::Record),
    /// `None` removes the member.
    Member {
        group_epoch: i32,
        id: String,
        member: Option<consumer::MemberRecord>,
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
            GroupChange::Commit(offsets) => group.offsets.extend(offsets),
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
