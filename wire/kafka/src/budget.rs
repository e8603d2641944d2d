//! A share of memory that the tasks of one thread borrow from.

use std::cell::Cell;
use std::rc::Rc;

use tokio::sync::{Mutex, Notify};

/// A permit up to this size need not wait behind larger ones.
const TRIFLE_BYTES: usize = 4 << 10;

#[derive(Clone)]
pub(crate) struct Budget(Rc<Account>);

struct Account {
    limit_bytes: usize,
    used_bytes: Cell<usize>,
    returned: Notify,
    /// Held by the first of those that wait, so that small permits do not starve a large one.
    queue: Mutex<()>,
}

/// Gives its bytes back when it is dropped.
pub(crate) struct BudgetPermit {
    budget: Budget,
    bytes: usize,
}

impl Budget {
    pub(crate) fn new(limit_bytes: usize) -> Budget {
        Budget(Rc::new(Account {
            limit_bytes,
            used_bytes: Cell::new(0),
            returned: Notify::new(),
            queue: Mutex::new(()),
        }))
    }

    pub(crate) fn limit_bytes(&self) -> usize {
        self.0.limit_bytes
    }

    pub(crate) fn is_wanted(&self) -> bool {
        self.0.queue.try_lock().is_err()
    }

    /// Whether half would still be free after lending `bytes`.
    pub(crate) fn has_plenty(&self, bytes: usize) -> bool {
        self.0.used_bytes.get() + bytes <= self.0.limit_bytes / 2
    }

    /// Accounts for memory that is in use already, even past the limit.
    pub(crate) fn charge(&self, bytes: usize) -> BudgetPermit {
        self.0.used_bytes.update(|used| used + bytes);
        BudgetPermit { budget: self.clone(), bytes }
    }

    pub(crate) fn try_reserve(&self, bytes: usize) -> Option<BudgetPermit> {
        (self.0.used_bytes.get() + bytes <= self.0.limit_bytes).then(|| self.charge(bytes))
    }

    /// `bytes` must be within the limit.
    pub(crate) async fn reserve(&self, bytes: usize) -> BudgetPermit {
        if (bytes <= TRIFLE_BYTES || !self.is_wanted())
            && let Some(budget_permit) = self.try_reserve(bytes)
        {
            return budget_permit;
        }
        let _first = self.0.queue.lock().await;
        loop {
            match self.try_reserve(bytes) {
                Some(budget_permit) => return budget_permit,
                None => self.0.returned.notified().await,
            }
        }
    }
}

impl Drop for BudgetPermit {
    fn drop(&mut self) {
        self.budget.0.used_bytes.update(|used| used - self.bytes);
        self.budget.0.returned.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Waker};

    use super::*;

    #[test]
    fn a_large_permit_is_not_overtaken_by_smaller_ones() {
        let (budget, context) = (Budget::new(100 << 10), &mut Context::from_waker(Waker::noop()));
        let first = budget.try_reserve(50 << 10);
        let (mut large, mut smaller) =
            (pin!(budget.reserve(90 << 10)), pin!(budget.reserve(20 << 10)));
        assert!(large.as_mut().poll(context).is_pending());
        assert!(smaller.as_mut().poll(context).is_pending());
        assert!(pin!(budget.reserve(TRIFLE_BYTES)).poll(context).is_ready());

        drop(first);
        assert!(smaller.as_mut().poll(context).is_pending());
        assert!(large.poll(context).is_ready());
        assert!(smaller.poll(context).is_ready());
    }
}
