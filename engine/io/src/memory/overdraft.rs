//! Permits for memory that is in use already, by somebody who cannot wait for them.
//!
//! They are taken in turn like any others, so the caches shrink and later work waits. They may be held
//! for long, so they give way to work that could otherwise never begin.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::FutureExt;
use futures::future::BoxFuture;

use crate::memory::pool::{Permit, Pool};

pub struct Overdraft {
    pool: Arc<Pool>,
    permits: Vec<Permit>,
    wanted: Option<BoxFuture<'static, Permit>>,
}

impl Overdraft {
    pub fn new(pool: Arc<Pool>) -> Overdraft {
        Overdraft { pool, permits: Vec::new(), wanted: None }
    }

    /// Call it often, with what is in use now. It never waits.
    pub fn cover(&mut self, bytes: usize) {
        if let Some(permit) = self.wanted.as_mut().and_then(FutureExt::now_or_never) {
            self.permits.push(permit);
            self.wanted = None;
        }
        let mut left_bytes = bytes;
        self.permits.retain_mut(|permit| {
            if permit.bytes() > left_bytes {
                permit.shrink_to(left_bytes);
            }
            left_bytes = left_bytes.saturating_sub(permit.bytes());
            permit.bytes() > 0
        });
        let others_wait = self.pool.waiters.load(Relaxed) > usize::from(self.wanted.is_some());
        let is_alone =
            self.pool.granted_bytes.load(Relaxed) == self.permits.iter().map(Permit::bytes).sum();
        if others_wait && is_alone {
            (self.permits, self.wanted) = (Vec::new(), None);
        } else if left_bytes == 0 {
            self.wanted = None;
        } else if self.wanted.is_none() {
            let pool = self.pool.clone();
            let mut wanted =
                tokio::task::unconstrained(async move { pool.acquire(left_bytes).await }).boxed();
            match (&mut wanted).now_or_never() {
                Some(permit) => self.permits.push(permit),
                None => self.wanted = Some(wanted),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use super::*;
    use crate::memory::MIB;

    #[test]
    fn work_waits_for_an_overdraft_unless_it_could_never_begin() {
        let pool = Pool::new(10 * MIB);
        let mut overdraft = Overdraft::new(pool.clone());
        overdraft.cover(4 * MIB);
        let first = pool.acquire_blocking(5 * MIB);
        let mut second = pin!(pool.acquire(5 * MIB));
        assert!(second.as_mut().now_or_never().is_none());
        overdraft.cover(4 * MIB);
        assert!(second.as_mut().now_or_never().is_none());
        drop(first);
        assert!(second.now_or_never().is_some());

        let mut large = pin!(pool.acquire(9 * MIB));
        assert!(large.as_mut().now_or_never().is_none());
        overdraft.cover(4 * MIB);
        assert!(large.now_or_never().is_some());
        overdraft.cover(0);
        assert_eq!(pool.free_bytes(), 10 * MIB);
    }
}
