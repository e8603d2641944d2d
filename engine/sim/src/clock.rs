//! A clock that moves only when it is told to.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use stoa_io::Clock;

#[derive(Debug, Default)]
pub(crate) struct SimulatedClock {
    elapsed_ms: AtomicI64,
    ids: AtomicU64,
}

impl SimulatedClock {
    const START_MS: i64 = 1_800_000_000_000;

    pub(crate) fn advance(&self, by_ms: i64) {
        self.elapsed_ms.fetch_add(by_ms, Ordering::Relaxed);
    }
}

impl Clock for SimulatedClock {
    fn wall_ms(&self) -> i64 {
        Self::START_MS + self.steady_ms()
    }

    fn steady_us(&self) -> i64 {
        1000 * self.elapsed_ms.load(Ordering::Relaxed)
    }

    fn unique_id(&self) -> [u8; 16] {
        // A cluster ID keeps only the front.
        (1 << 127 | u128::from(self.ids.fetch_add(1, Ordering::Relaxed)) << 64).to_be_bytes()
    }
}
