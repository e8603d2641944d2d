//! Ten minutes of more than Stoa can seal, into a topic with `retention.bytes`. Beside it is a quiet
//! topic that keeps everything, whose few rows are in every segment.
//!
//! The rate, the memory and the disk must stay flat, and fetches and queries must go on.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use stoa_benches::broker::Broker;
use stoa_benches::client::Topic;
use stoa_benches::load::{self, Fetch, Produce};
use stoa_benches::workload::Batches;

use crate::bench::{Bench, Topics};
use crate::table::Target::{AtLeast, AtMost};
use crate::turns::Side;
use crate::workloads::{ONE_EVENT, Shape};

/// Of the whole topic.
const RETAINED_BYTES: i64 = 4 << 30;
const PAUSE: Duration = Duration::from_secs(1);

/// One half of the time.
#[derive(Default)]
struct Half {
    events_per_second: f64,
    peak_mib: f64,
    peak_disk_bytes: u64,
    slowest_read: Duration,
}

pub(super) fn take(bench: &mut Bench) -> Result<()> {
    let (batches, event) = (Shape::Headline.batches(), Arc::new(ONE_EVENT.build()));
    let turns = bench.rounds(&[Side::Stoa], Topics::Delete, |site, broker| {
        let partitions = Shape::Headline.partitions();
        let limit = (RETAINED_BYTES / i64::from(partitions)).to_string();
        let busy = broker.create_topic(partitions, &[("retention.bytes", &limit)])?;
        let quiet = broker.create_topic(1, &[("retention.ms", "-1")])?;
        let mut quiet_events = 0;
        let mut half = || {
            broker.process.reset_peak()?;
            thread::scope(|scope| {
                let load = scope
                    .spawn(|| load::produce(&busy, &batches, Produce::flat_out(site.overload / 2)));
                let mut half = Half::default();
                while !load.is_finished() {
                    thread::sleep(PAUSE);
                    quiet_events += 1;
                    half.slowest_read = half.slowest_read.max(use_quiet_topic(
                        broker,
                        &quiet,
                        &event,
                        quiet_events,
                    )?);
                    half.peak_disk_bytes = half.peak_disk_bytes.max(broker.disk_bytes());
                }
                let events_per_second =
                    load.join().expect("a load does not panic")?.events_per_second();
                anyhow::Ok(Half { events_per_second, peak_mib: broker.process.peak_mib()?, ..half })
            })
        };
        Ok([half()?, half()?])
    })?;
    let label =
        format!("{} s of overload with 4 GiB retained: events/s", bench.site.overload.as_secs());
    let mut compare = |label: &str, figure: fn(&Half) -> f64, target| {
        let first = turns.row(format!("{label}, first half"), |[first, _]| figure(first));
        let second = turns.row("… second half", |[_, second]| figure(second));
        let second = second.against_figure("the first", first.stoa(), target);
        bench.show(first);
        bench.show(second);
    };
    compare(&label, |half| half.events_per_second, AtLeast(0.9));
    compare("… peak memory in MiB", |half| half.peak_mib, AtMost(1.1));
    compare("… peak disk in GB", |half| half.peak_disk_bytes as f64 / 1e9, AtMost(1.1));
    bench.show(
        turns.row("… slowest fetch and query of the quiet topic, ms", |[first, second]| {
            first.slowest_read.max(second.slowest_read).as_secs_f64() * 1e3
        }),
    );
    Ok(())
}

/// Adds an event, after which there are `events`. Returns how long it takes to fetch and to count them all.
fn use_quiet_topic(
    broker: &Broker,
    topic: &Topic,
    event: &Arc<Batches>,
    events: u64,
) -> Result<Duration> {
    let duration = Duration::from_secs(60);
    load::produce(topic, event, Produce { events_max: 1, ..Produce::one_at_a_time(duration) })?;
    let began = Instant::now();
    let fetched = load::fetch(topic, Fetch { connections: 1, decode: true, duration })?.events;
    let stoa = broker.stoa.as_ref().context("only Stoa answers queries")?;
    let counted = stoa.count(&format!("kafka_topics.{}", topic.name.as_str()))?;
    ensure!(
        [fetched, counted] == [events; 2],
        "of {events} events, {fetched} were fetched and {counted} counted"
    );
    Ok(began.elapsed())
}
