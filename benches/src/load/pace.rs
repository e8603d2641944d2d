//! When a request is due.
//!
//! At a fixed rate the schedule is set at the start and never slips. Latency counts from when a
//! request was due, not from when it was sent, so a broker that stalls is charged for every request
//! that had to wait.

use std::time::{Duration, Instant};

/// Tokio's timers fire up to two milliseconds late, which is more than the latencies we measure.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// The times at which one of `connections` sends, if together they send a request every `gap`.
pub(super) fn schedule(
    start: Instant,
    gap: Duration,
    connection: usize,
    connections: usize,
) -> impl Iterator<Item = Instant> {
    (connection..).step_by(connections).map(move |turn| start + gap.mul_f64(turn as f64))
}

/// Sleeps most of the way and spins the rest, serving the other connections meanwhile.
pub(super) async fn wait_until(due: Instant) {
    if due > Instant::now() + TIMER_SLACK {
        tokio::time::sleep_until((due - TIMER_SLACK).into()).await;
    }
    while Instant::now() < due {
        tokio::task::yield_now().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_take_turns_at_even_gaps() {
        let (start, gap) = (Instant::now(), Duration::from_millis(250));
        let mut times: Vec<_> =
            (0..3).flat_map(|connection| schedule(start, gap, connection, 3).take(4)).collect();
        times.sort();
        assert_eq!(times, (0..12).map(|turn| start + gap * turn).collect::<Vec<_>>());
    }
}
