//! The statements that are running or waiting, so that they can be listed, watched and stopped.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use stoa_engine::access::Principal;
use tokio::sync::Notify;

use crate::error::SqlError;
use crate::server::process::WorkerHandle;

const LISTED_TEXT_BYTES: usize = 4096;
const SHORT_BYTES: usize = 16 << 10;

/// A statement as a listing shows it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunningQuery {
    pub id: u64,
    /// `None` for a client that has not logged in.
    pub user: Option<String>,
    /// Its first 4 KiB.
    pub text: String,
    /// Whether it has no worker yet.
    pub is_waiting: bool,
    pub elapsed: Duration,
    pub memory_bytes: usize,
    pub spill_bytes: u64,
    /// Those that it has added to a table so far, and not yet committed.
    pub written_rows: u64,
}

pub(super) struct Running {
    id: u64,
    pub(super) principal: Principal,
    text: String,
    began: Instant,
    /// With the time since which it has had it.
    worker: Mutex<Option<(WorkerHandle, Instant)>>,
    pub(super) spill_bytes: AtomicU64,
    pub(super) uploaded_bytes: AtomicU64,
    pub(super) written_rows: AtomicU64,
    /// Of its whole text and its parameters.
    size_bytes: usize,
    cause: Mutex<Option<SqlError>>,
    stopped: Notify,
}

impl Running {
    pub(super) fn worker(&self) -> Option<(WorkerHandle, Instant)> {
        self.worker.lock().expect("no holder panics").clone()
    }

    pub(super) fn set_worker(&self, worker: Option<WorkerHandle>) {
        *self.worker.lock().expect("no holder panics") =
            worker.map(|worker| (worker, Instant::now()));
        self.spill_bytes.store(0, Relaxed);
    }

    pub(super) fn stop(&self, cause: SqlError) {
        self.cause.lock().expect("no holder panics").get_or_insert(cause);
        self.stopped.notify_one();
    }

    pub(super) async fn stopped(&self) -> SqlError {
        self.stopped.notified().await;
        self.cause.lock().expect("no holder panics").take().unwrap_or(SqlError::Cancelled)
    }

    pub(super) fn disk_bytes(&self) -> u64 {
        self.spill_bytes.load(Relaxed) + self.uploaded_bytes.load(Relaxed)
    }

    pub(super) fn describe(&self) -> RunningQuery {
        let (worker, written_rows) = (self.worker(), self.written_rows.load(Relaxed));
        RunningQuery {
            id: self.id,
            user: self.principal.user().map(str::to_owned),
            text: self.text.clone(),
            is_waiting: worker.is_none() && written_rows == 0,
            elapsed: self.began.elapsed(),
            memory_bytes: worker.map_or(0, |(worker, _)| worker.memory_bytes()),
            spill_bytes: self.disk_bytes(),
            written_rows,
        }
    }
}

pub(super) struct Registry {
    max_count: usize,
    /// For all the statements' texts and parameters. A short statement is admitted all the same.
    max_bytes: usize,
    all: Mutex<BTreeMap<u64, Arc<Running>>>,
    last_id: AtomicU64,
}

/// Keeps a statement in the registry while it lives.
pub(super) struct Registered(Arc<Registry>, pub(super) Arc<Running>);

impl Registry {
    pub(super) fn new(max_count: usize, max_bytes: usize) -> Registry {
        Registry { max_count, max_bytes, all: Mutex::default(), last_id: 0.into() }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<u64, Arc<Running>>> {
        self.all.lock().expect("no holder panics")
    }

    pub(super) fn admit(
        self: &Arc<Self>,
        principal: &Principal,
        text: &str,
        size_bytes: usize,
    ) -> Result<Registered, SqlError> {
        let mut all = self.lock();
        let held_bytes: usize = all.values().map(|running| running.size_bytes).sum();
        let fits = size_bytes <= SHORT_BYTES || held_bytes + size_bytes <= self.max_bytes;
        if all.len() >= self.max_count || !fits {
            return Err(SqlError::Busy);
        }
        let running = Arc::new(Running {
            id: self.last_id.fetch_add(1, Relaxed) + 1,
            principal: principal.clone(),
            text: text[..text.floor_char_boundary(LISTED_TEXT_BYTES)].trim().to_owned(),
            began: Instant::now(),
            worker: Mutex::default(),
            spill_bytes: 0.into(),
            uploaded_bytes: 0.into(),
            written_rows: 0.into(),
            size_bytes,
            cause: Mutex::default(),
            stopped: Notify::new(),
        });
        all.insert(running.id, running.clone());
        Ok(Registered(self.clone(), running))
    }

    /// Oldest first.
    pub(super) fn all(&self) -> Vec<Arc<Running>> {
        self.lock().values().cloned().collect()
    }

    pub(super) fn find(&self, id: u64) -> Option<Arc<Running>> {
        self.lock().get(&id).cloned()
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1.id);
    }
}
