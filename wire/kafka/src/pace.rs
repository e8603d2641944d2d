//! Keeps one request from holding its shard's thread, or its memory, however many elements it has.
//!
//! An element takes many times its size while it is answered. A request with few takes no notice of
//! that. One with more borrows from its shard's budget, and the widest run one at a time in the whole
//! server. A request waits for the budget only while it holds nothing, so there is no deadlock.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use stoa_engine::access::Principal;
use stoa_engine::memory::Permit;
use stoa_engine::quota::Direction;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use crate::broker::Broker;
use crate::budget::BudgetPermit;
use crate::codec::Fatal;
use crate::throttle::Throttle;

/// How long a task goes on before the thread's other tasks get a turn.
pub(crate) const TURN: Duration = Duration::from_millis(2);
/// The clock is read once for this many elements, unless the request is wide. Then each may touch a fresh
/// huge page, which can take milliseconds in a virtual machine.
const ELEMENTS_IN_A_STEP: usize = 32;
/// A request or an answer with more elements is wide.
pub(crate) const MAX_NARROW: usize = 4096;
/// What an element takes in the decoded request, in the handler and in the answer.
const ELEMENT_BYTES: usize = 512;

/// Held by the one request whose elements no shard's budget covers.
pub(crate) type WidestTurn = Arc<tokio::sync::Mutex<()>>;

enum Room {
    /// For so many elements.
    Borrowed(usize, #[expect(dead_code, reason = "it is held")] BudgetPermit),
    Widest(#[expect(dead_code, reason = "it is held")] OwnedMutexGuard<()>),
}

/// One request's use of the thread.
pub(crate) struct Pace<'a> {
    broker: &'a Broker,
    steps: Cell<usize>,
    /// Of the answer, so far.
    elements: Cell<usize>,
    turn_began: Cell<Instant>,
    room: RefCell<Option<Room>>,
    /// Covers a large answer until it has been sent.
    pub(crate) permit: Cell<Option<Permit>>,
    /// Whether the answer lies in stored blocks, which it must not keep while it waits for the client.
    pub(crate) holds_blocks: Cell<bool>,
    /// Set if the client is over a quota.
    throttle: Cell<Option<Throttle>>,
}

impl<'a> Pace<'a> {
    pub(crate) fn new(broker: &'a Broker, began: Instant) -> Pace<'a> {
        let (steps, elements, room, permit, holds_blocks, throttle) = Default::default();
        Pace {
            broker,
            steps,
            elements,
            turn_began: Cell::new(began),
            room,
            permit,
            holds_blocks,
            throttle,
        }
    }

    /// Counts bytes against the client's quotas. Returns how many milliseconds it must wait.
    pub(crate) fn count(
        &self,
        principal: &Principal,
        client_id: &[u8],
        direction: Direction,
        bytes: usize,
    ) -> i32 {
        let throttle = Throttle::after(self.broker, principal, client_id, direction, bytes);
        let time_ms = throttle.as_ref().map_or(0, Throttle::time_ms);
        self.throttle.set(throttle);
        time_ms
    }

    pub(crate) fn take_throttle(&self) -> Option<Throttle> {
        self.throttle.take()
    }

    pub(crate) fn is_wide(&self) -> bool {
        self.room.borrow().is_some()
    }

    /// Counts one element, and lets other tasks run if this one's turn is over.
    pub(crate) async fn step(&self) {
        self.steps.update(|count| count + 1);
        if self.is_wide() || self.steps.get().is_multiple_of(ELEMENTS_IN_A_STEP) {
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

    /// Waits for room for a request with so many elements, and copies of so many bytes.
    pub(crate) async fn admit(&self, elements: usize, bytes: usize) -> Result<(), Fatal> {
        let limit = self.broker.engine.memory_bytes() / ELEMENT_BYTES;
        if elements > limit {
            return Err(Fatal::TooWide { limit });
        }
        self.make_room(elements + bytes / ELEMENT_BYTES).await;
        Ok(())
    }

    /// Waits until the request may have so many elements in all.
    pub(crate) async fn make_room(&self, elements: usize) {
        let (budget, bytes) = (&self.broker.budgets.elements, elements * ELEMENT_BYTES);
        let may_borrow = match &*self.room.borrow() {
            _ if elements <= MAX_NARROW => return,
            Some(Room::Widest(_)) => return,
            // An answer is made in several passes, which share the elements.
            Some(Room::Borrowed(covered, _)) if elements <= 3 * covered => return,
            Some(Room::Borrowed(..)) => false,
            None => bytes <= budget.limit_bytes() / 2,
        };
        let room = match may_borrow {
            true => Room::Borrowed(elements, budget.reserve(bytes).await),
            false => Room::Widest(self.broker.kafka.widest.clone().lock_owned().await),
        };
        self.room.replace(Some(room));
    }

    /// For a request that may now wait for as long as its client likes.
    pub(crate) fn give_room_back(&self) {
        self.room.take();
    }

    /// Collects the parts of an answer, with a step for each.
    pub(crate) async fn collect<T>(&self, items: impl Iterator<Item = T>) -> Vec<T> {
        let (least, most) = items.size_hint();
        self.elements.update(|count| count + 1 + most.unwrap_or(least));
        self.make_room(self.elements.get()).await;
        let mut all = Vec::with_capacity(least);
        for item in items {
            all.push(item);
            self.step().await;
        }
        self.step().await;
        all
    }
}
