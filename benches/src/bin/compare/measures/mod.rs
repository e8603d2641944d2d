//! The measures, one file for each. Each file states Stoa's targets beside the figures that they judge.

mod busy;
mod flat;
mod java;
mod latency;
mod overload;
mod pipeline;
mod settled;
mod shards;
mod startup;
mod steady;

use anyhow::Result;
use clap::ValueEnum;

use crate::bench::Bench;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Measure {
    /// Start to first acknowledgement, and idle memory
    Startup,
    /// Acknowledgement and end-to-end latency
    Latency,
    /// A load until it is sealed or synced, and then a consumer that catches up on it
    Settled,
    /// The highest rate at which Stoa's sealing lag stays flat
    Flat,
    /// Stoa's acknowledgement latency beside sealing, compaction, scans and a catch-up
    Busy,
    /// Kafka's own ProducerPerformance and ConsumerPerformance
    Java,
    /// Stoa on two cores: with one shard, and with two
    Shards,
    /// JSON into typed Parquet: Stoa with an expansion, and Kafka with Spark
    Pipeline,
    /// Stoa under lasting overload, with retention by size
    Overload,
    /// The steady rate with consumers at the tail
    Tail,
    // Last, so that the aftermath of 10,000 partitions on Kafka's heap slows no other measure.
    /// The rate in the last quarter of a long load, with its backlog and the disk's limit
    Steady,
}

impl Measure {
    pub(crate) fn take(self, bench: &mut Bench) -> Result<()> {
        match self {
            Measure::Startup => startup::take(bench),
            Measure::Latency => latency::take(bench),
            Measure::Settled => settled::take(bench),
            Measure::Flat => flat::take(bench),
            Measure::Busy => busy::take(bench),
            Measure::Java => java::take(bench),
            Measure::Shards => shards::take(bench),
            Measure::Pipeline => pipeline::take(bench),
            Measure::Overload => overload::take(bench),
            Measure::Tail => steady::take_with_tail(bench),
            Measure::Steady => steady::take(bench),
        }
    }
}
