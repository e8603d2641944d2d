//! Holds a coordinator's markers back while a query takes its snapshots.
//!
//! A query sees all of a transaction or none of it, without stopping any shard:
//!
//! 1. It takes a hold on every coordinator, and learns which transactions are decided to commit.
//! 2. It takes its snapshots, and counts those transactions' rows even where no marker has come.
//! 3. It releases the holds, and starts again if one has not lasted.
//!
//! A transaction that was decided before step 1 has all its rows in the snapshots. One that was
//! decided later has no marker in any. A hold never waits, and markers wait only for earlier holds.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

/// A hold ends by itself, because its query's node may die.
const MAX_HOLD: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Holds {
    /// When each ends at the latest.
    open: RefCell<BTreeMap<u64, Instant>>,
    next: Cell<u64>,
    released: Notify,
}

impl Holds {
    /// Forgets those that have run out, and returns the oldest of the rest.
    fn oldest(&self) -> Option<(u64, Instant)> {
        let (open, now) = (&mut *self.open.borrow_mut(), Instant::now());
        while open.first_key_value().is_some_and(|(_, end)| *end <= now) {
            open.pop_first();
        }
        open.first_key_value().map(|(hold, end)| (*hold, *end))
    }

    pub(crate) fn take(&self) -> u64 {
        self.oldest();
        let hold = self.next.replace(self.next.get() + 1);
        self.open.borrow_mut().insert(hold, Instant::now() + MAX_HOLD);
        hold
    }

    /// Returns whether it had lasted.
    pub(crate) fn release(&self, hold: u64) -> bool {
        self.released.notify_waiters();
        self.open.borrow_mut().remove(&hold).is_some()
    }

    /// Waits for the holds that there are now.
    pub(crate) async fn pass(&self) {
        let later = self.next.get();
        while let Some((_, end)) = self.oldest().filter(|(hold, _)| *hold < later) {
            let _ = timeout_at(end, self.released.notified()).await;
        }
    }
}
