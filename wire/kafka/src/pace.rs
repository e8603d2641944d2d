//! Keeps one request from holding its shard's thread, however many elements it has.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::Instant;

/// How long a task goes on before the thread's other tasks get a turn.
pub(crate) const TURN: Duration = Duration::from_millis(2);
/// The clock is read once for this many elements.
const ELEMENTS_IN_A_STEP: usize = 32;
/// A request or an answer with more elements is wide.
const MAX_NARROW: usize = 4096;

/// One request's use of the thread.
pub(crate) struct Pace {
    elements: Cell<usize>,
    turn_began: Cell<Instant>,
    /// A wide answer takes many times its size while it is built, so a shard builds one at a time.
    builder: Arc<Mutex<()>>,
    building: RefCell<Option<OwnedMutexGuard<()>>>,
}

impl Pace {
    pub(crate) fn new(builder: Arc<Mutex<()>>, began: Instant) -> Pace {
        Pace {
            elements: Cell::new(0),
            turn_began: Cell::new(began),
            builder,
            building: RefCell::default(),
        }
    }

    pub(crate) fn is_wide(&self) -> bool {
        self.elements.get() > MAX_NARROW
    }

    /// Counts one element, and lets other tasks run if this one's turn is over.
    pub(crate) async fn step(&self) {
        self.elements.update(|count| count + 1);
        if self.elements.get().is_multiple_of(ELEMENTS_IN_A_STEP) {
            self.pause().await;
        }
    }

    /// Lets other tasks run if this one's turn is over.
    pub(crate) async fn pause(&self) {
        if self.turn_began.get().elapsed() >= TURN {
            tokio::task::yield_now().await;
            self.turn_began.set(Instant::now());
        }
    }

    /// Waits until no other request builds a wide answer.
    pub(crate) async fn begin_building(&self) {
        if self.building.borrow().is_none() {
            let guard = self.builder.clone().lock_owned().await;
            self.building.replace(Some(guard));
        }
    }

    /// For a request that may now wait for as long as its client likes.
    pub(crate) fn end_building(&self) {
        self.building.take();
    }

    /// Collects the parts of an answer, with a step for each.
    pub(crate) async fn collect<T>(&self, items: impl Iterator<Item = T>) -> Vec<T> {
        let mut all = Vec::with_capacity(items.size_hint().0);
        for item in items {
            all.push(item);
            self.step().await;
            if self.is_wide() {
                self.begin_building().await;
            }
        }
        self.step().await;
        all
    }
}
