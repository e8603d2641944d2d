//! Carries out a running shard's operations without blocking its thread: through io_uring where
//! there is one, and on a helper thread otherwise.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::io::unix::AsyncFd;
use tokio::sync::mpsc;

use super::{Completion, Disk, Operation, Ring};

/// `tokio-uring` submits only when the thread goes idle. Past this many waiting removals the
/// helper takes over, so that a core that is never idle still frees space.
const MAX_LAZY_REMOVALS: usize = 4;

/// Its channels need no bound of their own: the shard limits what it has in flight.
pub(crate) struct Queue {
    ring: Option<AsyncFd<Ring>>,
    helper: std::sync::mpsc::Sender<Operation>,
    finish: mpsc::UnboundedSender<Completion>,
    finished: mpsc::UnboundedReceiver<Completion>,
    removals: usize,
    in_flight: usize,
}

impl Queue {
    /// With a ring, the caller must be on a `tokio-uring` runtime.
    pub(crate) fn new(disk: Arc<dyn Disk>, ring: Option<Ring>) -> io::Result<Queue> {
        let (helper, operations) = std::sync::mpsc::channel::<Operation>();
        let (finish, finished) = mpsc::unbounded_channel();
        let report = finish.clone();
        std::thread::Builder::new().name("stoa-disk".into()).spawn(move || {
            operations.iter().try_for_each(|operation| report.send(operation.run(&*disk)).ok())
        })?;
        let ring = ring.map(Ring::register).transpose()?;
        Ok(Queue { ring, helper, finish, finished, removals: 0, in_flight: 0 })
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.in_flight == 0
    }

    pub(crate) fn push(&mut self, operation: Operation) {
        self.in_flight += 1;
        self.removals += usize::from(matches!(operation, Operation::Remove { .. }));
        let refused = match (&mut self.ring, operation) {
            (Some(_), Operation::Remove { path }) if self.removals <= MAX_LAZY_REMOVALS => {
                let finish = self.finish.clone();
                tokio_uring::spawn(async move {
                    let result = tokio_uring::fs::remove_file(&path).await.map(|()| None);
                    finish.send(Completion { operation: Operation::Remove { path }, result }).ok()
                });
                Ok(())
            }
            (Some(ring), operation) => ring.get_mut().push(operation),
            (None, operation) => Err(operation),
        };
        if let Err(operation) = refused {
            self.helper.send(operation).expect("the helper runs until the queue is dropped");
        }
    }

    /// Starts what was pushed.
    pub(crate) fn submit(&mut self) {
        if let Some(Err(error)) = self.ring.as_mut().map(|ring| ring.get_mut().submit()) {
            tracing::warn!(%error, "io_uring took no work, and will be asked again");
        }
    }

    /// Takes a completion if one is there, with no system call.
    pub(crate) fn reap(&mut self) -> Option<Completion> {
        let from_ring = self.ring.as_mut().and_then(|ring| ring.get_mut().reap());
        let completion = from_ring.or_else(|| self.finished.try_recv().ok())?;
        Some(self.count(completion))
    }

    pub(crate) fn poll_completion(&mut self, context: &mut Context<'_>) -> Poll<Completion> {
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
        self.removals -= usize::from(matches!(completion.operation, Operation::Remove { .. }));
        completion
    }
}
