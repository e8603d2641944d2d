//! The loads that the brokers are compared under.

use std::fmt;
use std::sync::Arc;

use clap::ValueEnum;
use stoa_benches::workload::{Batches, Values, Workload};
use stoa_engine::batch::Codec;

/// The default of Kafka's producer.
const BATCH_BYTES: usize = 16_384;

pub(crate) const ONE_EVENT: Workload = Workload::random(1024, 0);
pub(crate) const JSON: Workload =
    Workload { values: Values::Json, keys: 0, codec: Codec::Lz4, batch_bytes: BATCH_BYTES };

/// A workload and the number of partitions that it goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Shape {
    /// 1 KiB, 128 partitions, 16 KB batches
    Headline,
    /// 100 bytes, 16 partitions, 16 KB batches
    Small,
    /// 200-byte JSON, 16 partitions, 16 KB LZ4 batches
    Json,
    /// 1 KiB, 8 partitions, 1 MB batches
    Large,
    /// 1 KiB, 10,000 partitions, 16 KB batches
    Wide,
}

impl Shape {
    pub(crate) fn partitions(self) -> i32 {
        match self {
            Shape::Headline => 128,
            Shape::Small | Shape::Json => 16,
            Shape::Large => 8,
            Shape::Wide => 10_000,
        }
    }

    pub(crate) fn workload(self) -> Workload {
        match self {
            Shape::Headline | Shape::Wide => Workload::random(1024, BATCH_BYTES),
            Shape::Small => Workload::random(100, BATCH_BYTES),
            Shape::Json => JSON,
            Shape::Large => Workload::random(1024, 1_000_000),
        }
    }

    pub(crate) fn batches(self) -> Arc<Batches> {
        Arc::new(self.workload().build())
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.to_possible_value().ok_or(fmt::Error)?;
        value.get_help().ok_or(fmt::Error)?.fmt(formatter)
    }
}
