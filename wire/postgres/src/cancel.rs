//! What stops a statement early: a request to cancel it, which comes on a connection of its own, or its time limit.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::error::Error;

pub(crate) const MAX_CONNECTIONS: usize = 2048;

/// By process ID, with its secret.
#[derive(Default)]
pub(crate) struct Sessions(Mutex<HashMap<i32, (i32, Arc<Notify>)>>);

/// Keeps a connection among the sessions while it lives.
pub(crate) struct Interrupts {
    sessions: Arc<Sessions>,
    pub(crate) process_id: i32,
    pub(crate) secret: i32,
    cancelled: Arc<Notify>,
    deadline: Option<Instant>,
    pub(crate) has_timed_out: bool,
}

fn random() -> i32 {
    let bytes = ring::rand::generate(&ring::rand::SystemRandom::new());
    i32::from_be_bytes(bytes.expect("the kernel has randomness").expose())
}

impl Sessions {
    fn all(&self) -> MutexGuard<'_, HashMap<i32, (i32, Arc<Notify>)>> {
        self.0.lock().expect("no holder panics")
    }

    pub(crate) fn join(self: &Arc<Self>) -> Result<Interrupts, Error> {
        let mut all = self.all();
        if all.len() >= MAX_CONNECTIONS {
            return Err(Error::new(
                "53300",
                format!("this port has at most {MAX_CONNECTIONS} connections"),
            ));
        }
        let mut ids = std::iter::repeat_with(|| random() & i32::MAX);
        let process_id = ids.find(|id| *id > 0 && !all.contains_key(id)).expect("they never end");
        let (secret, cancelled) = (random(), Arc::new(Notify::new()));
        all.insert(process_id, (secret, cancelled.clone()));
        Ok(Interrupts {
            sessions: self.clone(),
            process_id,
            secret,
            cancelled,
            deadline: None,
            has_timed_out: false,
        })
    }

    pub(crate) fn cancel(&self, process_id: i32, secret: Option<i32>) {
        let all = self.all();
        all.get(&process_id)
            .filter(|(own, _)| Some(*own) == secret)
            .inspect(|(_, cancelled)| cancelled.notify_one());
    }
}

impl Interrupts {
    /// A request that came while the connection was idle cancels nothing.
    pub(crate) fn forget(&self) {
        tokio::task::unconstrained(self.cancelled.notified()).now_or_never();
    }

    pub(crate) fn begin_statement(&mut self, limit: Option<Duration>) {
        (self.deadline, self.has_timed_out) = (limit.map(|limit| Instant::now() + limit), false);
    }

    pub(crate) async fn wait(&mut self) {
        match self.deadline {
            None => self.cancelled.notified().await,
            Some(deadline) => {
                self.has_timed_out =
                    tokio::time::timeout_at(deadline, self.cancelled.notified()).await.is_err();
                self.deadline = None;
            }
        }
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        self.sessions.all().remove(&self.process_id);
    }
}
