//! A keyed table beside append-only ones. Whatever is compared takes turns.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use stoa_benches::broker::{Broker, Stoa};
use stoa_benches::client::Topic;
use stoa_benches::json::JsonEvents;
use stoa_benches::load::{Produce, produce};
use stoa_benches::workload::Batches;
use stoa_engine::catalog::{DEFAULT_VIEW, TableName};
use stoa_engine::disk::OsDisk;
use stoa_engine::offline::DataDirectory;

const KEYS: u64 = 10_000_000;
const PARTITIONS: u64 = 16;
/// Each has as many events as there are keys. The first has every key, and the others have random ones.
const ROUNDS: usize = 5;
const UPDATES_PER_SECOND: f64 = 20_000.0;
const UPDATING: Duration = Duration::from_secs(120);
const LOOKUPS: usize = 200;

fn median(mut all: Vec<Duration>) -> Duration {
    all.sort();
    all[all.len() / 2]
}

fn timed(stoa: &Stoa, query: &str) -> Result<(Duration, String)> {
    let began = Instant::now();
    stoa.query(query).map(|rows| (began.elapsed(), rows))
}

/// Of the keyed table and of the append-only one with its rows, for as long as `goes_on` with the count so far.
fn group_by(stoa: &Stoa, when: &str, goes_on: impl Fn(usize) -> bool) -> Result<()> {
    let mut times = [Vec::new(), Vec::new()];
    while goes_on(times[0].len()) {
        for (table, own) in ["keyed", "live"].into_iter().zip(&mut times) {
            let query =
                format!("SELECT country, action, count(*), sum(amount) FROM {table} GROUP BY 1, 2");
            own.push(timed(stoa, &query)?.0);
        }
    }
    let (count, [keyed, live]) = (times[0].len(), times.map(median));
    let ratio = keyed.div_duration_f64(live);
    println!(
        "A group-by {when}: {keyed:.0?}, which is {ratio:.2} times {live:.0?} (middle of {count})"
    );
    Ok(())
}

fn look_up(stoa: &Stoa, when: &str) -> Result<()> {
    let (mut random, mut times) = (fastrand::Rng::with_seed(2), Vec::new());
    for _ in 0..LOOKUPS {
        let (time, rows) =
            timed(stoa, &format!("SELECT * FROM keyed WHERE _key = 'key-{}'", random.u64(..KEYS)))?;
        ensure!(rows.lines().count() == 1, "a lookup gave {rows}");
        times.push(time);
    }
    println!("A lookup by key {when}: {:.1?} (middle of {LOOKUPS})", median(times));
    Ok(())
}

fn random_updates(seed: u64) -> Arc<Batches> {
    let mut random = fastrand::Rng::with_seed(seed);
    Batches::of_keyed_json(KEYS, PARTITIONS, |_| random.u64(..KEYS / PARTITIONS)).into()
}

/// Returns the keyed table's topic.
fn fill(broker: &mut Broker, stoa: &Stoa) -> Result<Topic> {
    let mut topics = Vec::new();
    for options in [&["--into", "appended"][..], &["--into", "keyed", "--upsert"]] {
        let (topic, _) =
            topics.push_mut((broker.create_topic(PARTITIONS as i32, &[])?, Duration::ZERO));
        stoa.run(
            &[&["expansion", "create", &topic.name, "--columns", JsonEvents::COLUMNS], options]
                .concat(),
        )?;
    }
    for round in 0..ROUNDS {
        let batches = match round {
            0 => Batches::of_keyed_json(KEYS, PARTITIONS, |count| count).into(),
            _ => random_updates(round as u64),
        };
        for turn in 0..2 {
            let (topic, elapsed) = &mut topics[(round + turn) % 2];
            *elapsed += crate::send(topic, &batches, KEYS)?.elapsed;
        }
    }
    let [appended, keyed] =
        [0, 1].map(|at| (ROUNDS as u64 * KEYS) as f64 / topics[at].1.as_secs_f64());
    println!(
        "Producing to a keyed table: {keyed:.0} events a second, which is {:.0}% of {appended:.0}",
        100.0 * keyed / appended
    );
    stoa.run(&["topic", "delete", &topics[0].0.name])?;
    stoa.query("DROP TABLE appended")?;
    Ok(topics.swap_remove(1).0)
}

pub(crate) fn measure(broker: &mut Broker, stoa: &Stoa) -> Result<()> {
    let (topic, began) = (fill(broker, stoa)?, Instant::now());
    stoa.maintain(&topic)?;
    ensure!(stoa.count("keyed")? == KEYS, "the table has not one row for each key");
    let directory = DataDirectory::open(Arc::new(OsDisk::CACHED), &broker.data())?;
    let table =
        directory.catalog().view_named(DEFAULT_VIEW)?.table(&TableName::new("public", "keyed"))?;
    let stored = directory.snapshots(table)?[0].summary().context("it has no rows")?.rows;
    println!(
        "Maintenance took {:.0?}, and left {:.2} stored rows for each live one",
        began.elapsed(),
        stored as f64 / KEYS as f64
    );

    stoa.query("CREATE TABLE live AS SELECT * EXCLUDE (_key) FROM keyed")?;
    stoa.run(&["table", "maintain", "live"])?;
    group_by(stoa, "at rest", |count| count < 15)?;
    look_up(stoa, "at rest")?;

    let (updates, pace) = (
        random_updates(0),
        Produce {
            connections: 1,
            events_per_second: Some(UPDATES_PER_SECOND),
            ..Produce::flat_out(UPDATING)
        },
    );
    std::thread::scope(|scope| {
        let updating = scope.spawn(|| produce(&topic, &updates, pace));
        let (began, when) = (Instant::now(), format!("with {UPDATES_PER_SECOND} updates a second"));
        group_by(stoa, &when, |_| began.elapsed() < UPDATING * 9 / 10)?;
        look_up(stoa, &when)?;
        updating.join().expect("it does not panic").map(drop)
    })?;
    ensure!(stoa.count("keyed")? == KEYS, "the table no longer has one row for each key");
    println!("The server had at most {:.0} MiB resident", broker.process.peak_mib()?);
    Ok(())
}
