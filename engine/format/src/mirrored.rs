//! The broker's times of events that a mirror has copied.
//!
//! Each is the event's timestamp at the source, raised where it would decrease. One that is missing or
//! absurd takes its neighbour's. A run stores only its first and its last, and the rest follow from the events.

use stoa_io::DAY_MS;

/// A time in 1970 is a count of seconds, or no time at all.
const EARLIEST_MS: i64 = 365 * DAY_MS;

/// A timestamp as a broker's time, unless it is missing or absurd.
pub fn plausible_ms(timestamp_ms: i64, now_ms: i64) -> Option<i64> {
    (EARLIEST_MS..=now_ms.saturating_add(DAY_MS))
        .contains(&timestamp_ms)
        .then(|| timestamp_ms.min(now_ms))
}

/// The time of the event that follows one of `before_ms`, in a run that ends at `last_ms`.
pub(crate) fn next_ms(before_ms: i64, timestamp_ms: i64, last_ms: i64) -> i64 {
    plausible_ms(timestamp_ms, last_ms).map_or(before_ms, |own_ms| own_ms.max(before_ms))
}
