//! Which consumers wait for which partitions. An idle partition costs nothing.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use stoa_format::TablePartition;
use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct Inbox {
    pub(crate) moved: RefCell<HashSet<TablePartition>>,
    pub(super) signal: Notify,
}

#[derive(Default)]
pub(crate) struct Watchers(pub(crate) HashMap<TablePartition, Vec<Rc<Inbox>>>);

impl Watchers {
    pub(crate) fn signal(&mut self, moved: impl Iterator<Item = TablePartition>) {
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
    pub(crate) fn signal_all(&mut self) {
        self.signal(self.0.keys().copied().collect::<Vec<_>>().into_iter());
    }
}
