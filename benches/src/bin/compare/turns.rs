//! Taking turns, and what a turn costs.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};
use clap::ValueEnum;
use stoa_benches::broker::Broker;
use stoa_benches::machine::CoreTime;

use crate::site::Site;
use crate::table::{Row, Samples};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Side {
    Stoa,
    /// Kafka as it ships: it acknowledges without a flush
    Kafka,
    /// Kafka with log.flush.interval.messages=1, which is as durable as Stoa
    Flushing,
}

impl Side {
    pub(crate) const ALL: [Side; 3] = [Side::Stoa, Side::Kafka, Side::Flushing];
    pub(crate) const AS_THEY_SHIP: [Side; 2] = [Side::Stoa, Side::Kafka];
}

impl fmt::Display for Side {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(["Stoa", "Kafka", "flushing Kafka"][*self as usize])
    }
}

/// The results of every round of one measure.
pub(crate) struct Turns<T> {
    results: BTreeMap<Side, Vec<T>>,
    /// The most that either core lost to other tenants in any turn.
    stolen_percent: f64,
}

impl<T> Turns<T> {
    /// Gives each of `sides` that is in this run a turn in every round. They rotate in going first.
    pub(crate) fn take(
        site: &Site,
        sides: &[Side],
        mut turn: impl FnMut(Side) -> Result<T>,
    ) -> Result<Turns<T>> {
        let sides: Vec<_> = sides.iter().filter(|side| site.sides.contains(side)).collect();
        let times =
            || anyhow::Ok([CoreTime::now(site.broker_core)?, CoreTime::now(site.generator_core)?]);
        let mut turns = Turns { results: BTreeMap::new(), stolen_percent: 0.0 };
        for round in 0..site.rounds {
            for &&side in sides.iter().cycle().skip(round).take(sides.len()) {
                site.check_interrupt()?;
                let before = times()?;
                turns.results.entry(side).or_default().push(turn(side).context(side)?);
                for (after, before) in times()?.into_iter().zip(before) {
                    turns.stolen_percent =
                        turns.stolen_percent.max(after.stolen_percent_since(before));
                }
            }
        }
        Ok(turns)
    }

    /// One figure from each turn that has it.
    pub(crate) fn row<F: Into<Option<f64>>>(
        &self,
        label: impl Into<String>,
        figure: impl Fn(&T) -> F,
    ) -> Row {
        let samples = self.results.iter().filter_map(|(&side, results)| {
            Some((side, Samples::new(results.iter().filter_map(|result| figure(result).into()))?))
        });
        Row {
            label: label.into(),
            samples: samples.collect(),
            goals: Vec::new(),
            stolen_percent: self.stolen_percent,
        }
    }
}

/// What a piece of work used.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    pub(crate) broker_cpu_seconds: f64,
    /// Near 100, the figure is the client's limit and not the broker's.
    pub(crate) generator_busy_percent: f64,
}

impl Cost {
    pub(crate) fn of<T>(
        site: &Site,
        broker: &Broker,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<(T, Cost)> {
        let (cpu_seconds, generator) =
            (broker.process.cpu_seconds()?, CoreTime::now(site.generator_core)?);
        let result = work()?;
        let cost = Cost {
            broker_cpu_seconds: broker.process.cpu_seconds()? - cpu_seconds,
            generator_busy_percent: CoreTime::now(site.generator_core)?
                .busy_percent_since(generator),
        };
        Ok((result, cost))
    }
}

/// Gigabytes count events' values before compression, so they are the same for every broker.
pub(crate) fn per_gigabyte(amount: f64, events: u64, event_bytes: usize) -> f64 {
    amount / (events as f64 * event_bytes as f64 / 1e9)
}
