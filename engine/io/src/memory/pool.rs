//! Memory that threads take turns with, in the order in which they asked.
//!
//! Invariant: whoever holds a permit waits for no other, and for no thread that may be waiting for
//! one. Whoever waits for a client gives up at [`Permit::overdue`]. So every permit comes back.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const UNIT_BYTES: usize = 4 << 10;
/// An answer may keep others waiting for this long, and a second more for each of these bytes.
const SENDING_GRACE: Duration = Duration::from_secs(3);
const SLOWEST_BYTES_PER_SECOND: usize = 2 << 20;

/// A cache that lives in the memory which no permit covers.
pub trait Shrinkable: std::fmt::Debug + Send + Sync {
    /// Holds no more than `bytes` from now on.
    fn keep_within(&self, bytes: usize);
}

#[derive(Debug)]
pub struct Pool {
    units: Arc<Semaphore>,
    limit_bytes: usize,
    pub(super) waiters: AtomicUsize,
    /// What all permits cover together. A waiter takes units before it has enough, and those are not counted.
    pub(super) granted_bytes: AtomicUsize,
    /// They share what no permit covers.
    caches: Mutex<Vec<Weak<dyn Shrinkable>>>,
}

/// The right to use some memory, until it is dropped.
#[derive(Debug)]
pub struct Permit {
    units: OwnedSemaphorePermit,
    pool: Arc<Pool>,
}

/// Counts as a waiter while it lives.
struct Waiting<'a>(&'a Pool);

impl Waiting<'_> {
    fn for_units_of(pool: &Pool) -> Waiting<'_> {
        pool.waiters.fetch_add(1, Relaxed);
        Waiting(pool)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiters.fetch_sub(1, Relaxed);
    }
}

impl Pool {
    pub fn new(limit_bytes: usize) -> Arc<Pool> {
        let units = (limit_bytes / UNIT_BYTES).min(u32::MAX as usize);
        let (limit_bytes, units) = (units * UNIT_BYTES, Arc::new(Semaphore::new(units)));
        Arc::new(Pool {
            units,
            limit_bytes,
            waiters: 0.into(),
            granted_bytes: 0.into(),
            caches: Mutex::default(),
        })
    }

    pub fn limit_bytes(&self) -> usize {
        self.limit_bytes
    }

    pub fn lend_to(&self, cache: &Arc<impl Shrinkable + 'static>) {
        self.caches.lock().expect("no holder panics").push(Arc::downgrade(cache) as _);
        self.fit_caches();
    }

    /// Whoever asks for more than there is gets all of it.
    pub async fn acquire(self: &Arc<Self>, bytes: usize) -> Permit {
        let count = bytes.min(self.limit_bytes).div_ceil(UNIT_BYTES) as u32;
        let waiting = Waiting::for_units_of(self);
        let units = self.units.clone().acquire_many_owned(count).await;
        drop(waiting);
        self.grant(units.expect("the semaphore is never closed"))
    }

    fn grant(self: &Arc<Self>, units: OwnedSemaphorePermit) -> Permit {
        self.granted_bytes.fetch_add(units.num_permits() * UNIT_BYTES, Relaxed);
        self.fit_caches();
        Permit { units, pool: self.clone() }
    }

    /// For work that can as well be left undone. It overtakes nobody who waits.
    pub fn try_acquire(self: &Arc<Self>, bytes: usize) -> Option<Permit> {
        let count = u32::try_from(bytes.div_ceil(UNIT_BYTES)).ok()?;
        let units = self.units.clone().try_acquire_many_owned(count).ok()?;
        Some(self.grant(units))
    }

    pub fn free_bytes(&self) -> usize {
        self.units.available_permits() * UNIT_BYTES
    }

    pub fn acquire_blocking(self: &Arc<Self>, bytes: usize) -> Permit {
        futures::executor::block_on(tokio::task::unconstrained(self.acquire(bytes)))
    }

    fn fit_caches(&self) {
        let caches = self.caches.lock().expect("no holder panics");
        let each_bytes = self.free_bytes() / caches.len().max(1);
        caches.iter().filter_map(Weak::upgrade).for_each(|cache| cache.keep_within(each_bytes));
    }
}

impl Permit {
    pub(super) fn bytes(&self) -> usize {
        self.units.num_permits() * UNIT_BYTES
    }

    /// Gives back what is beyond `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        let count = self.units.num_permits().saturating_sub(bytes.div_ceil(UNIT_BYTES));
        self.pool.granted_bytes.fetch_sub(count * UNIT_BYTES, Relaxed);
        drop(self.units.split(count));
        self.pool.fit_caches();
    }

    /// For a permit that covers an answer. It returns once the client has had time to read that
    /// much, and others have waited for memory for a second.
    pub async fn overdue(&self) {
        let seconds = self.units.num_permits() * UNIT_BYTES / SLOWEST_BYTES_PER_SECOND;
        tokio::time::sleep(SENDING_GRACE + Duration::from_secs(seconds as u64)).await;
        let mut was_wanted = false;
        loop {
            let is_wanted = self.pool.waiters.load(Relaxed) > 0;
            if std::mem::replace(&mut was_wanted, is_wanted) && is_wanted {
                return;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Waker};

    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn a_large_permit_is_not_overtaken_by_smaller_ones() {
        let (pool, context) = (Pool::new(10 * MIB), &mut Context::from_waker(Waker::noop()));
        let mut first = pool.acquire_blocking(6 * MIB);
        let (mut large, mut small) = (pin!(pool.acquire(9 * MIB)), pin!(pool.acquire(MIB)));
        assert!(large.as_mut().poll(context).is_pending());
        assert!(small.as_mut().poll(context).is_pending());
        first.shrink_to(MIB);
        assert!(small.as_mut().poll(context).is_pending());
        assert!(large.poll(context).is_ready());
        assert!(small.poll(context).is_ready());
    }
}
