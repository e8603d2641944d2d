//! Holds clients to their quotas, for every protocol.

use std::time::Duration;

use stoa_catalog::{Direction, Principal, View};

use crate::engine::Engine;

/// Clients give up a request sooner than this. One that owes more is not waiting, but connecting anew.
const MAX_OWED: Duration = Duration::from_secs(60);

impl Engine {
    /// Whether a client is so far over its quota that its events must be refused.
    pub fn is_flooding(&self, view: &View, principal: &Principal, client_id: Option<&str>) -> bool {
        self.throttle(view, principal, client_id, Direction::Produce, 0) > MAX_OWED
    }

    /// Counts bytes that a client has produced or fetched. Returns how long it must wait before its next request.
    pub fn throttle(
        &self,
        view: &View,
        principal: &Principal,
        client_id: Option<&str>,
        direction: Direction,
        bytes: usize,
    ) -> Duration {
        if view.quotas().is_empty() {
            return Duration::ZERO;
        }
        let (meters, now_us) = (&self.0.meters, self.0.clock.steady_us());
        let rates = view.quotas().applying(principal, client_id, direction).into_iter();
        let waits = rates.map(|(sharers, rate)| {
            meters.count((view.id, direction, sharers), rate, bytes, now_us)
        });
        let wait_us = waits.max().unwrap_or(0) as u64;
        if wait_us > 0 && bytes > 0 {
            meters.note_throttled(view.id, wait_us);
        }
        Duration::from_micros(wait_us)
    }

    /// How long the view's clients have been told to wait in all, since the server started.
    pub fn throttled_time(&self, view: &View) -> Duration {
        Duration::from_micros(self.0.meters.throttled_us(view.id))
    }
}
