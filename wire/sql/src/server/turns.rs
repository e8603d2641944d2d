//! Which statements run now, and which wait.
//!
//! Long statements could take every turn. So one that has to wait also gets a *trial*: a second in one
//! more worker. A short statement ends in it. Any other is given up before it has sent or committed
//! anything, and goes on waiting. The newest statement gets the next trial.

use std::time::Duration;

use tokio::sync::{Notify, Semaphore, SemaphorePermit};

const MAX_RUNNING: usize = 16;
pub(super) const MAX_WAITING: usize = 256;
pub(super) const TRIAL_TIME: Duration = Duration::from_secs(1);
/// What a running statement should have of the share for queries, at least.
const TURN_BYTES: usize = 16 << 20;

pub(super) struct Turns {
    pub(super) count: usize,
    running: Semaphore,
    trials: Semaphore,
    trial_ended: Notify,
}

pub(super) struct Trial<'a>(Option<SemaphorePermit<'a>>, &'a Notify);

impl Turns {
    pub(super) fn new(share_bytes: usize) -> Turns {
        let count = (share_bytes / TURN_BYTES).clamp(1, MAX_RUNNING);
        Turns {
            count,
            running: Semaphore::new(count),
            trials: Semaphore::new(1),
            trial_ended: Notify::new(),
        }
    }

    pub(super) async fn turn(&self) -> SemaphorePermit<'_> {
        self.running.acquire().await.expect("the semaphore is never closed")
    }

    /// What the workers may have beyond the share. Otherwise a trial could get a running statement stopped.
    pub(super) fn trial_bytes(&self) -> usize {
        if self.trials.available_permits() == 0 { TURN_BYTES } else { 0 }
    }

    pub(super) async fn trial(&self) -> Trial<'_> {
        loop {
            if let Ok(permit) = self.trials.try_acquire() {
                return Trial(Some(permit), &self.trial_ended);
            }
            self.trial_ended.notified().await;
        }
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        self.0 = None;
        self.1.notify_last();
    }
}
