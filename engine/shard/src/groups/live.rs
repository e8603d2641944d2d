//! A group that has members, or lately had, in either of the two protocols.

use crate::groups::classic::ClassicGroup;
use crate::groups::consumer::ConsumerGroup;
use crate::groups::stored::GroupChange;

#[derive(Debug)]
pub(crate) enum Live {
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
}

impl Live {
    pub(crate) fn is_empty(&self) -> bool {
        match self {
            Live::Classic(group) => group.is_empty(),
            Live::Consumer(group) => group.is_empty(),
        }
    }

    pub(crate) fn size_bytes(&self) -> usize {
        match self {
            Live::Classic(group) => group.size_bytes,
            Live::Consumer(group) => group.size_bytes,
        }
    }

    /// Nothing in the group expires before this.
    pub(super) fn wake_ms(&self) -> i64 {
        match self {
            Live::Classic(group) => group.wake_ms,
            Live::Consumer(group) => group.wake_ms,
        }
    }

    pub(super) fn take_changes(&mut self) -> Vec<GroupChange> {
        match self {
            Live::Classic(group) => {
                group.take_record().map(GroupChange::Classic).into_iter().collect()
            }
            Live::Consumer(group) => std::mem::take(&mut group.changes),
        }
    }
}
