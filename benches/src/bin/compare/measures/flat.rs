//! The highest rate that Stoa can take for ever without retention: the one at which sealing keeps up.
//!
//! Each try sends at a fixed rate and watches `sealing_lag_seconds`. The search halves a range around
//! the settled rate.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use stoa_benches::broker::Broker;
use stoa_benches::load::{self, Produce};
use stoa_benches::workload::Batches;

use super::settled::Settled;
use crate::bench::{Bench, Topics};
use crate::turns::Side;
use crate::workloads::Shape;

const TRIES: usize = 4;
const DURATION: Duration = Duration::from_secs(15);
const SAMPLES: u32 = 150;
/// The lag rises and falls with each segment, so its peaks may differ by this much.
const SLACK_SECONDS: f64 = 0.25;

pub(super) fn take(bench: &mut Bench) -> Result<()> {
    for shape in bench.site.main_shapes() {
        let batches = shape.batches();
        let turns = bench.rounds(&[Side::Stoa], Topics::Delete, |site, broker| {
            let topic = broker.create_topic(shape.partitions(), &[])?;
            let guess =
                Settled::of(broker, &topic, &batches, site.short_load(&batches))?.events_per_second;
            let (mut low, mut high, mut found) = (guess / 2.0, guess * 1.5, None);
            for _ in 0..TRIES {
                let rate = f64::midpoint(low, high);
                match flat_lag_seconds(broker, shape, &batches, rate)? {
                    Some(lag_seconds) => (low, found) = (rate, Some((rate, lag_seconds))),
                    None => high = rate,
                }
            }
            found.context("the sealing lag rose at every rate that was tried")
        })?;
        bench.show(turns.row(
            format!("{shape}: highest rate with a flat sealing lag, events/s"),
            |(rate, _)| *rate,
        ));
        bench.show(turns.row("… that lag at its peaks, s", |(_, lag_seconds)| *lag_seconds));
    }
    Ok(())
}

/// `None` if the lag rose.
fn flat_lag_seconds(
    broker: &mut Broker,
    shape: Shape,
    batches: &Arc<Batches>,
    rate: f64,
) -> Result<Option<f64>> {
    broker.delete_topics()?;
    broker.process.settle()?;
    let topic = broker.create_topic(shape.partitions(), &[])?;
    let stoa = broker.stoa.as_ref().context("only Stoa seals")?;
    let options = Produce { events_per_second: Some(rate), ..Produce::flat_out(DURATION) };
    let lags = thread::scope(|scope| {
        let load = scope.spawn(|| load::produce(&topic, batches, options));
        let sample = |_| {
            thread::sleep(DURATION / SAMPLES);
            stoa.metric("sealing_lag_seconds")
        };
        let lags: Result<Vec<_>> =
            (0..SAMPLES).take_while(|_| !load.is_finished()).map(sample).collect();
        load.join().expect("a load does not panic").and(lags)
    })?;
    let peak = |lags: &[f64]| lags.iter().copied().fold(0.0, f64::max);
    let (early, late) = lags.split_at(lags.len() / 2);
    Ok((peak(late) <= peak(early) + SLACK_SECONDS).then(|| peak(&lags)))
}
