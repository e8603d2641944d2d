//! Counts each view's groups over all the shards, for its `max.groups`.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use stoa_format::{ShardId, ViewId};

/// How many groups each shard has of each view, because `max.groups` is the whole view's.
#[derive(Debug, Default)]
pub struct GroupCounts(Mutex<BTreeMap<(ViewId, ShardId), usize>>);

impl GroupCounts {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<(ViewId, ShardId), usize>> {
        self.0.lock().expect("no holder panics")
    }

    /// Counts one more group, unless the view has `limit` of them.
    pub fn try_add(&self, view: ViewId, shard: ShardId, limit: usize) -> bool {
        let mut counts = self.lock();
        let in_view = counts.iter().filter(|((of, _), _)| *of == view);
        let has_room = in_view.map(|(_, count)| count).sum::<usize>() < limit;
        *counts.entry((view, shard)).or_default() += usize::from(has_room);
        has_room
    }

    pub fn remove(&self, view: ViewId, shard: ShardId) {
        self.lock().entry((view, shard)).and_modify(|count| *count = count.saturating_sub(1));
    }

    /// `groups` has the view of each group that the shard has.
    pub fn reset(&self, shard: ShardId, groups: impl Iterator<Item = ViewId>) {
        let mut counts = self.lock();
        counts.retain(|(_, of), _| *of != shard);
        groups.for_each(|view| *counts.entry((view, shard)).or_default() += 1);
    }
}
