//! One shard on a simulated disk and clock, a plain model of it, and what tests and fuzzers do to both.

#![cfg_attr(not(test), allow(dead_code, reason = "the fuzzers use only part of the bench"))]

mod bench;
#[cfg(test)]
mod catalog;
mod clock;
#[cfg(test)]
mod cluster;
#[cfg(test)]
mod crashes;
#[cfg(test)]
mod flipped_bits;
#[cfg_attr(test, allow(unreachable_pub))]
pub mod fuzz;
#[cfg(test)]
mod large;
#[cfg(test)]
mod membership;
mod model;
#[cfg(test)]
mod recovery;
#[cfg(test)]
mod replica;
#[cfg(test)]
mod reshard;
#[cfg(test)]
mod storage;
#[cfg(test)]
mod transactions;
mod workload;

pub(crate) use bench::{Bench, VIEW};
pub(crate) use clock::SimulatedClock;

fn seeds(default: u64) -> std::ops::Range<u64> {
    let number =
        |name| std::env::var(name).ok().map(|text: String| text.parse::<u64>().expect("a number"));
    number("STOA_SEED").map_or(0..number("STOA_SEEDS").unwrap_or(default), |seed| seed..seed + 1)
}
