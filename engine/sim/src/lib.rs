//! A disk, a clock and a bucket that fail on demand, a plain model of a shard, and the workloads that
//! compare the two. Its own tests use all of that. Other crates get only the disk and the fuzz targets.

#![cfg_attr(not(test), allow(dead_code, reason = "the fuzzers use only part of the test rig"))]

mod bench;
mod bucket;
mod clock;
mod disk;
mod fuzz;
mod model;
mod released;
mod statements;
#[cfg(test)]
mod tests;
mod workload;

pub use disk::SimulatedDisk;
pub use fuzz::damage::{sealed_file, segment};
pub use fuzz::decoders::{avro, protobuf};
pub use fuzz::expansion::expansion;
pub use fuzz::operations;
