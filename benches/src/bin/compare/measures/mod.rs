//! The measures, one file for each. Each file states Stoa's targets beside the figures that they judge.

mod busy;
mod fetch;
mod java;
mod latency;
mod produce;
mod shards;
mod startup;

use anyhow::Result;
use clap::ValueEnum;

use crate::bench::Bench;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Measure {
    /// Start to first acknowledgement, and idle memory
    Startup,
    /// Acknowledgement and end-to-end latency
    Latency,
    /// Reading sealed data from the disk
    Fetch,
    /// Stoa's acknowledgement latency while it seals, compacts and scans
    Busy,
    /// Kafka's own ProducerPerformance and ConsumerPerformance
    Java,
    /// Stoa's CPU for each GB with two shards and with one
    Shards,
    // Last, so that the aftermath of 10,000 partitions on Kafka's heap slows no other measure.
    /// Burst and held rates, CPU for each GB, peak memory, and the disk's limit
    Produce,
}

impl Measure {
    pub(crate) fn take(self, bench: &mut Bench) -> Result<()> {
        match self {
            Measure::Startup => startup::take(bench),
            Measure::Latency => latency::take(bench),
            Measure::Fetch => fetch::take(bench),
            Measure::Busy => busy::take(bench),
            Measure::Java => java::take(bench),
            Measure::Shards => shards::take(bench),
            Measure::Produce => produce::take(bench),
        }
    }
}
