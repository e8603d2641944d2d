//! What a server counts. None of it is stored, and a shard starts from zero at each recovery.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::time::Duration;

use foldhash::HashMap;
use hdrhistogram::Histogram;
use stoa_format::TableId;

/// Durations in microseconds, to two significant digits.
#[derive(Clone, Debug)]
pub struct Latencies {
    histogram: Histogram<u64>,
    pub total_us: u64,
}

impl Default for Latencies {
    fn default() -> Latencies {
        Latencies { histogram: Histogram::new(2).expect("2 is in range"), total_us: 0 }
    }
}

impl Latencies {
    pub fn record(&mut self, duration_us: u64) {
        self.histogram.record(duration_us).expect("the histogram grows as needed");
        self.total_us += duration_us;
    }

    pub fn count(&self) -> u64 {
        self.histogram.len()
    }

    pub fn count_up_to(&self, duration_us: u64) -> u64 {
        if duration_us >= self.histogram.max() {
            self.count()
        } else {
            self.histogram.count_between(0, duration_us)
        }
    }
}

impl AddAssign<&Latencies> for Latencies {
    fn add_assign(&mut self, other: &Latencies) {
        self.histogram += &other.histogram;
        self.total_us += other.total_us;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct TableMetrics {
    pub written_rows: u64,
    /// Keys, values and headers, uncompressed.
    pub written_bytes: u64,
    /// Of record batches, as Kafka consumers got them.
    pub fetched_bytes: u64,
    /// Of a topic: the events whose expanded row has an `_error`.
    pub expansion_errors: u64,
    pub sealed_bytes: u64,
    /// The events in segments, uncompressed.
    pub unsealed_bytes: u64,
}

impl AddAssign for TableMetrics {
    fn add_assign(&mut self, other: TableMetrics) {
        self.written_rows += other.written_rows;
        self.written_bytes += other.written_bytes;
        self.fetched_bytes += other.fetched_bytes;
        self.expansion_errors += other.expansion_errors;
        self.sealed_bytes += other.sealed_bytes;
        self.unsealed_bytes += other.unsealed_bytes;
    }
}

#[derive(Clone, Debug, Default)]
pub struct ShardMetrics {
    pub tables: HashMap<TableId, TableMetrics>,
    /// From the start of a commit until its flush has returned.
    pub commits: Latencies,
    /// Closed segments that wait to be sealed.
    pub unsealed_segments: usize,
    /// Live sealed files in which the scrub has found damage.
    pub damaged_files: usize,
    pub available: bool,
}

impl ShardMetrics {
    pub(crate) fn table(&mut self, table: TableId) -> &mut TableMetrics {
        self.tables.entry(table).or_default()
    }
}

/// What the ports of one protocol count.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    pub connections: usize,
    pub failed_logins: u64,
    /// By kind, from when a request has arrived until its answer is ready.
    pub requests: BTreeMap<String, Latencies>,
}

impl Traffic {
    pub fn record(&mut self, kind: &str, duration: Duration) {
        match self.requests.get_mut(kind) {
            Some(latencies) => latencies,
            None => self.requests.entry(kind.to_owned()).or_default(),
        }
        .record(duration.as_micros() as u64);
    }
}

impl AddAssign<&Traffic> for Traffic {
    fn add_assign(&mut self, other: &Traffic) {
        self.connections += other.connections;
        self.failed_logins += other.failed_logins;
        for (kind, latencies) in &other.requests {
            *self.requests.entry(kind.clone()).or_default() += latencies;
        }
    }
}

/// How far a shard's sealing is behind, and what its replay window does.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct SealingMetrics {
    /// The age of the oldest row in a closed segment that waits for nothing but the sealer.
    pub lag_ms: u64,
    /// What the replay window takes on the disk.
    pub window_bytes: u64,
    /// Of sealed events, as consumers got them: from the replay window, and built anew from Parquet.
    pub replayed_bytes: u64,
    pub rebuilt_bytes: u64,
}
