//! Offsets that a mirror brings from its source. They never take the place of what a group has done here.

use std::collections::BTreeMap;

use stoa_format::{Offset, TablePartition, ViewName};

use crate::committed::{Committed, Offsets};
use crate::groups::GroupError;
use crate::groups::coordinator::GroupCoordinator;
use crate::groups::stored::GroupChange;
use crate::status::ShardStatus;

impl GroupCoordinator {
    /// Returns whether the group took them all.
    pub(crate) fn mirror_offsets(
        &mut self,
        shard: &ShardStatus<'_>,
        group: &ViewName,
        mut offsets: Offsets,
    ) -> Result<bool, GroupError> {
        self.check_coordinator(shard, group)?;
        if self.is_in_use(shard, group) {
            return Ok(false);
        }
        offsets.retain(|at, _| {
            shard.catalog.table(at.table).is_some_and(|topic| topic.takes_copies())
        });
        let count = offsets.len();
        let mut takes_all = true;
        if let Some(stored) = self.stored.get(group) {
            offsets
                .retain(|at, _| stored.mirrored.contains(at) || !stored.offsets.contains_key(at));
            takes_all = offsets.len() == count;
            offsets.retain(|at, offset| stored.offsets.get(at) != Some(offset));
        }
        if !offsets.is_empty() {
            self.ensure_group(shard, group)?;
            self.change_group(group, GroupChange::Mirror(offsets));
        }
        Ok(takes_all)
    }

    pub(crate) fn limit_mirrored_offsets(&mut self, ends: &BTreeMap<TablePartition, Offset>) {
        for (group, stored) in &self.stored {
            let limited = stored.mirrored.iter().filter_map(|at| {
                let (own, end) = (stored.offsets.get(at)?, *ends.get(at)?);
                (own.offset > end).then(|| (*at, Committed { offset: end, ..own.clone() }))
            });
            let limited = Offsets::from_iter(limited);
            if !limited.is_empty() {
                self.changes.push((group.clone(), GroupChange::Mirror(limited)));
            }
        }
    }
}
