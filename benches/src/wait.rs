//! Waiting for another process to get somewhere.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// Long enough for Kafka to create or delete 10,000 partitions on one core.
pub(crate) const PATIENCE: Duration = Duration::from_secs(300);

/// Polls until `poll` gives a value. Each pause is a fiftieth of the wait so far, so a wait that
/// is being timed comes out at most that much too long.
pub(crate) fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(value) = poll()? {
            return Ok(value);
        }
        ensure!(start.elapsed() < PATIENCE, "waited {PATIENCE:?} for {what}");
        thread::sleep((start.elapsed() / 50).max(Duration::from_micros(500)));
    }
}
