//! The workers that have no statement. From the first statement on, there is always a spare one.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::error::SqlError;
use crate::messages::Setup;
use crate::server::process::{Launch, Worker};

/// After this long without a statement, a worker ends, unless it is the only small one.
const KEPT_FOR: Duration = Duration::from_secs(5);
/// That one is replaced too in the end, because what it has read may have been deleted.
const SPARE_FOR: Duration = Duration::from_secs(3600);
const SMALL_BYTES: usize = 24 << 20;

pub(super) struct Pool {
    launch: Option<Launch>,
    pub(super) setup: Setup,
    /// The one that was used last is last.
    idle: Mutex<Vec<(Worker, Instant)>>,
}

impl Pool {
    pub(super) fn new(launch: Option<Launch>, setup: Setup) -> Pool {
        Pool { launch, setup, idle: Mutex::default() }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Worker, Instant)>> {
        self.idle.lock().expect("no holder panics")
    }

    pub(super) async fn take(&self) -> Result<Worker, SqlError> {
        let alive = std::iter::from_fn(|| self.idle().pop())
            .find_map(|(mut worker, _)| worker.is_alive().then_some(worker));
        let started = alive.map_or_else(|| Worker::start(self.launch, &self.setup), Ok);
        let mut worker = started
            .map_err(|error| SqlError::Internal(format!("cannot start a worker: {error}")))?;
        match worker.ready().await {
            Ok(()) => Ok(worker),
            Err(_) => Err(worker.cause_of_death().await),
        }
    }

    pub(super) fn give_back(&self, worker: Worker) {
        if !worker.handle.is_demoted() {
            self.idle().push((worker, Instant::now()));
        }
    }

    /// Ends the workers that are not needed, or that do not fit in `room_bytes`, and starts a spare one.
    /// Returns the memory of those that are left.
    pub(super) fn tidy(&self, room_bytes: usize) -> usize {
        let (mut idle, mut kept, mut kept_bytes, mut has_spare) =
            (self.idle(), Vec::new(), 0, false);
        while let Some((mut worker, since)) = idle.pop() {
            let (bytes, is_alive) = (worker.handle.memory_bytes(), worker.is_alive());
            let is_spare = is_alive
                && bytes <= SMALL_BYTES
                && since.elapsed() < SPARE_FOR
                && !std::mem::replace(&mut has_spare, true);
            if is_spare
                || is_alive && since.elapsed() < KEPT_FOR && kept_bytes + bytes <= room_bytes
            {
                kept_bytes += bytes;
                kept.insert(0, (worker, since));
            }
        }
        *idle = kept;
        if idle.is_empty() {
            // If that fails, the next statement tries again, and reports it.
            idle.extend(
                Worker::start(self.launch, &self.setup).map(|worker| (worker, Instant::now())),
            );
        }
        kept_bytes
    }
}
