//! Starts a shard's background jobs on the shared threads, and hands their results back.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use stoa_storage::{JobResult, Maintainer, MaintenanceError, Urgency};

use crate::shard_thread::handle::ShardHandle;
use crate::tasks::job_threads::JobThreads;

pub(super) type ShardMaintainer = Maintainer<ShardHandle>;

/// Jobs of one kind, each of which ends with a `T`. Their owner bounds how many run.
pub(super) struct Jobs<T> {
    pub(super) maintainer: Arc<ShardMaintainer>,
    pub(super) threads: Arc<JobThreads>,
    results: (Sender<T>, Receiver<T>),
}

impl<T: Send + 'static> Jobs<T> {
    pub(super) fn new(maintainer: &Arc<ShardMaintainer>, threads: &Arc<JobThreads>) -> Jobs<T> {
        Jobs { maintainer: maintainer.clone(), threads: threads.clone(), results: channel() }
    }

    /// The scheduler is woken when it ends.
    pub(super) fn start(
        &self,
        urgency: Urgency,
        job: impl FnOnce(&ShardMaintainer) -> T + Send + 'static,
    ) {
        let (maintainer, results) = (self.maintainer.clone(), self.results.0.clone());
        self.threads.spawn(urgency, move || {
            let _ = results.send(job(&maintainer));
            maintainer.shard.signals.wake_maintenance();
        });
    }

    pub(super) fn next_result(&self) -> Option<T> {
        self.results.1.try_recv().ok()
    }
}

/// Logs a failure, unless it only means that the table or the shard has moved on.
pub(super) fn noted<T>(outcome: JobResult<T>) -> JobResult<T> {
    if let Err(error @ (MaintenanceError::Storage(_) | MaintenanceError::Refused(_))) = &outcome {
        tracing::error!(%error, "maintenance failed, and will be tried again");
    }
    outcome
}
