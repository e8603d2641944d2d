//! What a load achieved.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde_json::{Map, Value, json};

const QUANTILES: [(&str, f64); 5] =
    [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p99.9", 0.999), ("max", 1.0)];

const TICK: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub struct Report {
    pub events: u64,
    /// Of record batches as they travel: with their headers, and compressed if they are.
    pub bytes: u64,
    pub elapsed: Duration,
    latency_us: Histogram<u64>,
    /// The events that were acknowledged in each tick since the start.
    timeline: Vec<u64>,
}

impl Default for Report {
    fn default() -> Report {
        let latency_us = Histogram::new(3).expect("three digits are a valid precision");
        Report { events: 0, bytes: 0, elapsed: Duration::ZERO, latency_us, timeline: Vec::new() }
    }
}

impl Report {
    pub(super) fn record(&mut self, latency: Duration) {
        self.latency_us.record(latency.as_micros() as u64).expect("the histogram grows to fit");
    }

    /// Counts events that were acknowledged this long after the start.
    pub(super) fn acknowledge(&mut self, events: u64, since_start: Duration) {
        self.events += events;
        self.add_to_tick(since_start.div_duration_f64(TICK) as usize, events);
    }

    fn add_to_tick(&mut self, tick: usize, events: u64) {
        self.timeline.resize(self.timeline.len().max(tick + 1), 0);
        self.timeline[tick] += events;
    }

    pub(super) fn forget_latencies(&mut self) {
        self.latency_us.reset();
    }

    /// The rate of one load's acknowledgements in the last quarter of its time.
    pub fn steady_events_per_second(&self) -> f64 {
        let first = (0.75 * self.elapsed.div_duration_f64(TICK)) as u32;
        let events: u64 = self.timeline.iter().skip(first as usize).sum();
        events as f64 / (self.elapsed - TICK * first).as_secs_f64()
    }

    /// Of record batches as they travel.
    pub fn bytes_per_event(&self) -> f64 {
        self.bytes as f64 / self.events as f64
    }

    /// Adds what `other` counted. The times add up too, as those of consecutive loads do.
    pub fn absorb(&mut self, other: &Report) {
        self.events += other.events;
        self.bytes += other.bytes;
        self.elapsed += other.elapsed;
        other
            .timeline
            .iter()
            .enumerate()
            .for_each(|(tick, events)| self.add_to_tick(tick, *events));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fast_start_is_no_part_of_the_steady_rate() {
        let mut report = Report { elapsed: Duration::from_secs(8), ..Report::default() };
        for tick in 0..80 {
            report.acknowledge(if tick < 60 { 1000 } else { 10 }, TICK * tick + TICK / 2);
        }
        assert_eq!(report.steady_events_per_second().round(), 100.0);
    }
}
