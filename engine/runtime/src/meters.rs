//! Counts what clients use of their quotas, over all of a server's shards.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Mutex, MutexGuard};

use stoa_format::ViewId;

/// A client that has been idle may use this much of its rate at once.
const BURST_US: i64 = 1_000_000;
/// Past this many, the clients that have no meter yet share one.
const MAX_METERS: usize = 100_000;
const SWEEP_EVERY_US: i64 = 10_000_000;

#[derive(Default)]
pub(crate) struct Meters {
    hasher: RandomState,
    accounts: Mutex<Accounts>,
}

#[derive(Default)]
struct Accounts {
    /// For each meter, when the bytes that it has counted will have been earned.
    earned_us: HashMap<u64, i64>,
    swept_us: i64,
    throttled_us: HashMap<ViewId, u64>,
}

impl Meters {
    fn accounts(&self) -> MutexGuard<'_, Accounts> {
        self.accounts.lock().expect("no holder panics")
    }

    /// Returns how long those who share the meter `key` must now wait.
    pub(crate) fn count(&self, key: impl Hash, rate: u64, bytes: usize, now_us: i64) -> i64 {
        let (key, accounts) = (self.hasher.hash_one((key, rate)), &mut *self.accounts());
        if now_us - accounts.swept_us >= SWEEP_EVERY_US {
            accounts.earned_us.retain(|_, earned_us| *earned_us > now_us - BURST_US);
            accounts.swept_us = now_us;
        }
        let has_room =
            accounts.earned_us.len() < MAX_METERS || accounts.earned_us.contains_key(&key);
        let earned_us =
            accounts.earned_us.entry(if has_room { key } else { rate }).or_insert(i64::MIN);
        let cost_us = (bytes as f64 * 1e6 / rate as f64).ceil() as i64;
        *earned_us = (*earned_us).max(now_us - BURST_US).saturating_add(cost_us);
        (*earned_us - now_us).max(0)
    }

    pub(crate) fn note_throttled(&self, view: ViewId, time_us: u64) {
        *self.accounts().throttled_us.entry(view).or_default() += time_us;
    }

    pub(crate) fn throttled_us(&self, view: ViewId) -> u64 {
        self.accounts().throttled_us.get(&view).copied().unwrap_or(0)
    }
}

#[test]
fn a_client_waits_for_what_it_takes_beyond_a_second_of_its_rate() {
    let meters = Meters::default();
    assert_eq!(meters.count("a", 1000, 1000, 0), 0);
    assert_eq!(meters.count("a", 1000, 500, 0), 500_000);
    assert_eq!(meters.count("b", 1000, 500, 0), 0);
    assert_eq!(meters.count("a", 1000, 0, 200_000), 300_000);
    // A long rest earns no more than a short one.
    assert_eq!(meters.count("a", 1000, 3000, 100_000_000), 2_000_000);
    // A new rate starts afresh.
    assert_eq!(meters.count("a", 2000, 100, 100_000_000), 0);
}
