//! Tells waiting consumers which of their partitions have moved. An idle partition costs nothing.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use tokio::sync::Notify;

use super::LocalShard;
use crate::ids::TablePartition;

#[derive(Default)]
struct Inbox {
    moved: RefCell<HashSet<TablePartition>>,
    signal: Notify,
}

#[derive(Default)]
pub(super) struct Watchers(HashMap<TablePartition, Vec<Rc<Inbox>>>);

impl Watchers {
    pub(super) fn signal(&mut self, moved: impl Iterator<Item = TablePartition>) {
        for at in moved {
            for inbox in self.0.get(&at).into_iter().flatten() {
                let mut moved = inbox.moved.borrow_mut();
                if moved.insert(at) && moved.len() == 1 {
                    inbox.signal.notify_one();
                }
            }
        }
    }

    /// For a new catalog or a new epoch, which can change any partition's answer.
    pub(super) fn signal_all(&mut self) {
        self.signal(self.0.keys().copied().collect::<Vec<_>>().into_iter());
    }
}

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
