//! Load for any broker that speaks Kafka, and the means to run and measure one.
//!
//! The `loadgen` binary points the load at a running broker. The `compare` binary starts Stoa and
//! Apache Kafka itself, and lets them take turns under it.

pub mod binary;
pub mod broker;
pub mod client;
pub mod json;
pub mod load;
pub mod machine;
mod wait;
pub mod workload;

use std::time::Duration;

/// Reads a flag that gives a time in seconds, such as `0.5`.
pub fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e6).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected seconds, from 0.001 to 1000000")
}
