//! Time and randomness, passed in so that tests can jump over days and replay a seed.

use std::fmt::Debug;
use std::time::{Instant, SystemTime};

pub const SECOND_MS: i64 = 1000;
pub const MINUTE_MS: i64 = 60 * SECOND_MS;
pub const HOUR_MS: i64 = 60 * MINUTE_MS;
pub const DAY_MS: i64 = 24 * HOUR_MS;

pub trait Clock: Debug + Send + Sync {
    /// Milliseconds since 1970, for what is stored. It can step in either direction.
    fn wall_ms(&self) -> i64;
    /// Microseconds since an arbitrary moment. It never steps.
    fn steady_us(&self) -> i64;
    /// The same in milliseconds, for timeouts.
    fn steady_ms(&self) -> i64 {
        self.steady_us() / 1000
    }
    /// Sixteen bytes that no other call returns.
    fn unique_id(&self) -> [u8; 16];
}

#[derive(Debug)]
pub struct SystemClock {
    started: Instant,
}

#[expect(clippy::disallowed_methods, reason = "the engine's one door to the real clock")]
impl Default for SystemClock {
    fn default() -> SystemClock {
        SystemClock { started: Instant::now() }
    }
}

#[expect(clippy::disallowed_methods, reason = "the engine's one door to the real clock")]
impl Clock for SystemClock {
    fn wall_ms(&self) -> i64 {
        let since_1970 = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH);
        since_1970.map_or(0, |time| time.as_millis() as i64)
    }

    fn steady_us(&self) -> i64 {
        self.started.elapsed().as_micros() as i64
    }

    fn unique_id(&self) -> [u8; 16] {
        uuid::Uuid::new_v4().into_bytes()
    }
}
