//! Carries out a running shard's operations without blocking its thread: through io_uring where
//! there is one, and on a helper thread otherwise.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};

use stoa_format::{Manifest, SegmentNumber};
use stoa_io::{Ring, Submission};
use tokio::io::unix::AsyncFd;
use tokio::sync::mpsc;

use crate::operation::{Completion, LogOperation};
use crate::store::Store;

/// `tokio-uring` submits only when the thread goes idle. Past this many waiting removals the
/// helper takes over, so that a core that is never idle still frees space.
const MAX_LAZY_REMOVALS: usize = 4;

/// What an operation holds besides what the ring needs.
#[derive(Clone, Copy)]
enum Purpose {
    Write { commit: u64 },
    Commit(SegmentNumber, Manifest),
}

/// Gives back an operation that the ring cannot do.
fn submission_of(operation: LogOperation) -> Result<Submission<Purpose>, LogOperation> {
    match operation {
        LogOperation::Write { file, position, buffer, commit } => {
            Ok(Submission { file, write: Some((position, buffer)), tag: Purpose::Write { commit } })
        }
        LogOperation::Commit { segment, file, manifest } => {
            Ok(Submission { file, write: None, tag: Purpose::Commit(segment, manifest) })
        }
        other => Err(other),
    }
}

fn operation_of(Submission { file, write, tag }: Submission<Purpose>) -> LogOperation {
    match tag {
        Purpose::Commit(segment, manifest) => LogOperation::Commit { segment, file, manifest },
        Purpose::Write { commit } => {
            let (position, buffer) = write.expect("a write has its bytes");
            LogOperation::Write { file, position, buffer, commit }
        }
    }
}

/// Its channels need no bound of their own: the shard limits what it has in flight.
pub struct Queue {
    store: Arc<Store>,
    ring: Option<AsyncFd<Ring<Purpose>>>,
    helper: std::sync::mpsc::Sender<LogOperation>,
    finish: mpsc::UnboundedSender<Completion>,
    finished: mpsc::UnboundedReceiver<Completion>,
    removals: usize,
    in_flight: usize,
}

impl Queue {
    /// With `uring`, the caller must be on a `tokio-uring` runtime.
    pub fn new(store: Arc<Store>, uring: bool) -> io::Result<Queue> {
        let uring = uring && store.log.rules().is_flush;
        let (helper, operations) = std::sync::mpsc::channel::<LogOperation>();
        let (finish, finished) = mpsc::unbounded_channel();
        let (report, own) = (finish.clone(), store.clone());
        std::thread::Builder::new().name("stoa-disk".into()).spawn(move || {
            operations.iter().try_for_each(|operation| report.send(operation.run(&own)).ok())
        })?;
        let ring = uring.then(|| Ring::new()?.register()).transpose()?;
        Ok(Queue { store, ring, helper, finish, finished, removals: 0, in_flight: 0 })
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight == 0
    }

    pub fn push(&mut self, operation: LogOperation) {
        self.in_flight += 1;
        self.removals += usize::from(matches!(operation, LogOperation::Remove { .. }));
        let refused = match (&mut self.ring, operation) {
            (Some(_), LogOperation::Remove { path }) if self.removals <= MAX_LAZY_REMOVALS => {
                let (finish, mark) = (self.finish.clone(), self.store.mark_beside(&path));
                tokio_uring::spawn(async move {
                    let result = tokio_uring::fs::remove_file(&path).await.map(|()| None);
                    if let Some(mark) = mark.filter(|_| result.is_ok()) {
                        let _ = tokio_uring::fs::remove_file(mark).await;
                    }
                    finish
                        .send(Completion { operation: LogOperation::Remove { path }, result })
                        .ok()
                });
                Ok(())
            }
            (Some(ring), operation) => submission_of(operation)
                .and_then(|submission| ring.get_mut().push(submission).map_err(operation_of)),
            (None, operation) => Err(operation),
        };
        if let Err(operation) = refused {
            self.helper.send(operation).expect("the helper runs until the queue is dropped");
        }
    }

    /// Starts what was pushed.
    pub fn submit(&mut self) {
        if let Some(Err(error)) = self.ring.as_mut().map(|ring| ring.get_mut().submit()) {
            tracing::warn!(%error, "io_uring took no work, and will be asked again");
        }
    }

    /// Takes a completion if one is there, with no system call.
    pub fn reap(&mut self) -> Option<Completion> {
        let from_ring = self.ring.as_mut().and_then(|ring| ring.get_mut().reap());
        let from_ring = from_ring.map(|(submission, result)| Completion {
            operation: operation_of(submission),
            result: result.map(|()| None),
        });
        let completion = from_ring.or_else(|| self.finished.try_recv().ok())?;
        Some(self.count(completion))
    }

    pub fn poll_completion(&mut self, context: &mut Context<'_>) -> Poll<Completion> {
        loop {
            if let Some(completion) = self.reap() {
                return Poll::Ready(completion);
            }
            // Reaping may have queued the rest of a short write.
            self.submit();
            match self.ring.as_ref().map(|ring| ring.poll_read_ready(context)) {
                Some(Poll::Ready(Ok(mut ready))) => ready.clear_ready(),
                _ => break,
            }
        }
        let completion = std::task::ready!(self.finished.poll_recv(context));
        Poll::Ready(self.count(completion.expect("the queue holds a sender")))
    }

    fn count(&mut self, completion: Completion) -> Completion {
        self.in_flight -= 1;
        self.removals -= usize::from(matches!(completion.operation, LogOperation::Remove { .. }));
        completion
    }
}
