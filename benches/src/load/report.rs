//! What a load achieved.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde_json::{Map, Value, json};

const QUANTILES: [(&str, f64); 5] =
    [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p99.9", 0.999), ("max", 1.0)];

#[derive(Clone, Debug)]
pub struct Report {
    pub events: u64,
    /// Of record batches as they travel: with their headers, and compressed if they are.
    pub bytes: u64,
    pub elapsed: Duration,
    latency_us: Histogram<u64>,
}

impl Default for Report {
    fn default() -> Report {
        let latency_us = Histogram::new(3).expect("three digits are a valid precision");
        Report { events: 0, bytes: 0, elapsed: Duration::ZERO, latency_us }
    }
}

impl Report {
    pub(super) fn record(&mut self, latency: Duration) {
        self.latency_us.record(latency.as_micros() as u64).expect("the histogram grows to fit");
    }

    /// Adds what `other` counted. The times add up too, as those of consecutive loads do.
    pub fn absorb(&mut self, other: &Report) {
        self.events += other.events;
        self.bytes += other.bytes;
        self.elapsed += other.elapsed;
        self.latency_us.add(&other.latency_us).expect("the histogram grows to fit");
    }

    pub fn events_per_second(&self) -> f64 {
        self.events as f64 / self.elapsed.as_secs_f64()
    }

    pub fn megabytes_per_second(&self) -> f64 {
        self.bytes as f64 / 1e6 / self.elapsed.as_secs_f64()
    }

    pub fn latency_us(&self, quantile: f64) -> u64 {
        self.latency_us.value_at_quantile(quantile)
    }

    pub fn to_json(&self) -> Value {
        let latency: Map<_, _> = QUANTILES
            .iter()
            .map(|&(name, quantile)| (name.into(), self.latency_us(quantile).into()))
            .collect();
        json!({
            "events": self.events,
            "bytes": self.bytes,
            "seconds": self.elapsed.as_secs_f64(),
            "events_per_second": self.events_per_second(),
            "megabytes_per_second": self.megabytes_per_second(),
            "latency_samples": self.latency_us.len(),
            "latency_us": latency,
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "events    {:>12}", self.events)?;
        writeln!(formatter, "seconds   {:>12.2}", self.elapsed.as_secs_f64())?;
        writeln!(formatter, "events/s  {:>12.0}", self.events_per_second())?;
        write!(formatter, "MB/s      {:>12.1}", self.megabytes_per_second())?;
        for (name, quantile) in QUANTILES {
            write!(formatter, "\n{name:<10}{:>12} µs", self.latency_us(quantile))?;
        }
        Ok(())
    }
}
