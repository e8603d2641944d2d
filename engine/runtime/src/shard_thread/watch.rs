//! Tells waiting consumers which of their partitions have moved.

use std::rc::Rc;

use foldhash::HashSet;
use stoa_format::TablePartition;

use crate::shard_thread::local::LocalShard;
use crate::shard_thread::watchers::Inbox;

pub struct Watch {
    shard: LocalShard,
    inbox: Rc<Inbox>,
    partitions: HashSet<TablePartition>,
}

impl Watch {
    pub fn new(shard: LocalShard) -> Watch {
        Watch { shard, inbox: Rc::default(), partitions: HashSet::default() }
    }

    pub fn add(&mut self, at: TablePartition) {
        if self.partitions.insert(at) {
            self.shard.watchers().borrow_mut().0.entry(at).or_default().push(self.inbox.clone());
        }
    }

    pub fn remove(&mut self, at: TablePartition) {
        self.partitions.remove(&at);
        let watchers = &mut self.shard.watchers().borrow_mut().0;
        let Some(inboxes) = watchers.get_mut(&at) else { return };
        inboxes.retain(|inbox| !Rc::ptr_eq(inbox, &self.inbox));
        if inboxes.is_empty() {
            watchers.remove(&at);
        }
    }

    /// The partitions that have moved since the last call.
    pub fn take_moved(&mut self) -> impl Iterator<Item = TablePartition> + use<> {
        self.inbox.moved.take().into_iter()
    }

    /// Waits until [`Watch::take_moved`] has something.
    pub async fn moved(&self) {
        while self.inbox.moved.borrow().is_empty() {
            self.inbox.signal.notified().await;
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        std::mem::take(&mut self.partitions).into_iter().for_each(|at| self.remove(at));
    }
}
