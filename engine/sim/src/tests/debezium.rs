//! A made-up database, whose changes reach a keyed table as Debezium sends them.

use std::collections::BTreeMap;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int64Type;
use serde_json::{Value, json};
use stoa_catalog::Keying;
use stoa_format::{Codec, ColumnType, Declared};
use stoa_storage::Effort;

use crate::bench::{Bench, batch, maintain_now};
use crate::disk::SimulatedDisk;
use crate::tests::seeds;

const UNAVAILABLE: &str = "__debezium_unavailable_value";

/// A number, and a large value.
type Row = (i64, Option<String>);
/// A partition, a key and a value.
type Event = (i32, Option<String>, Option<String>);

struct Source {
    random: fastrand::Rng,
    partitions: i32,
    rows: BTreeMap<i64, Row>,
    position: i64,
    sent: Vec<Event>,
}

impl Source {
    fn new(random: fastrand::Rng, partitions: i32) -> Source {
        Source { random, partitions, rows: BTreeMap::new(), position: 0, sent: Vec::new() }
    }

    fn event(&self, op: &str, id: i64, after: Value) -> Event {
        let source = json!({"lsn": self.position, "ts_ms": self.position / 3});
        let value = json!({"op": op, "after": after, "source": source}).to_string();
        (
            id as i32 % self.partitions,
            (op != "t").then(|| format!(r#"{{"id": {id}}}"#)),
            Some(value),
        )
    }

    /// The events of one change.
    fn change(&mut self) -> Vec<Event> {
        self.position += 1;
        let (id, other, n) =
            (self.random.i64(..).rem_euclid(40), self.random.i64(0..40), self.position);
        let large = (self.random.u8(..5) > 0).then(|| format!("large {n}"));
        let delete = self.event("d", id, Value::Null);
        let tombstone = (delete.0, delete.1.clone(), None);
        let old = self.rows.remove(&id);
        let unchanged = old.as_ref().and_then(|row| row.1.as_ref()).map(|_| UNAVAILABLE);
        let after = |id: i64, large: Option<&str>| json!({"id": id, "n": n, "large": large});
        let (events, row) = match (old, self.random.u8(..50)) {
            (_, 0) => {
                self.rows.clear();
                (vec![self.event("t", id, Value::Null)], None)
            }
            (None, _) => {
                (vec![self.event("c", id, after(id, large.as_deref()))], Some((id, large)))
            }
            (Some(_), 1..10) => (vec![delete, tombstone], None),
            (Some(_), 10..20) => {
                (vec![self.event("u", id, after(id, large.as_deref()))], Some((id, large)))
            }
            (Some((_, old)), 20..30) if other != id && !self.rows.contains_key(&other) => (
                vec![delete, tombstone, self.event("c", other, after(other, unchanged))],
                Some((other, old)),
            ),
            (Some((_, old)), _) => {
                (vec![self.event("u", id, after(id, unchanged))], Some((id, old)))
            }
        };
        self.rows.extend(row.map(|(id, large)| (id, (n, large))));
        self.sent.extend(events.clone());
        events
    }
}

fn send(bench: &Bench, events: &[Event]) {
    for (partition, key, value) in events {
        let mut builder = stoa_format::BatchBuilder::new(Codec::None);
        let (key, value) = (key.as_deref().map(str::as_bytes), value.as_deref().map(str::as_bytes));
        builder.push(
            stoa_format::Event { offset: Default::default(), timestamp_ms: 0, key, value },
            std::iter::empty(),
        );
        bench.append("changes", *partition, &builder.finish()).unwrap();
    }
    bench.settle();
}

fn rows_of(bench: &Bench) -> BTreeMap<i64, Row> {
    let rows = bench.scan(&bench.table("copy")).unwrap();
    assert_eq!(rows["_error"].null_count(), rows.num_rows(), "{:?}", rows["_error"]);
    let numbers = |name: &str| rows[name].as_primitive::<Int64Type>().values().iter().copied();
    let large = rows["large"].as_string::<i32>().iter().map(|large| large.map(str::to_owned));
    let found: BTreeMap<_, _> = numbers("id").zip(numbers("n").zip(large)).collect();
    assert_eq!(found.len(), rows.num_rows(), "a key has two rows");
    found
}

fn create(bench: &Bench) {
    let columns =
        [("id", ColumnType::Int64), ("n", ColumnType::Int64), ("large", ColumnType::String)];
    bench.create_keyed(
        ("changes", "copy"),
        Keying::Debezium,
        &columns.map(|(name, kind)| Declared::new(name, kind)),
    );
}

/// With so little memory that it takes several slices.
fn resolve(bench: &mut Bench) {
    let segment_bytes = std::mem::replace(&mut bench.maintainer.context.memory.segment, 0);
    bench.maintainer.resolve(bench.table("copy").id, Effort::Thorough).unwrap();
    bench.maintainer.context.memory.segment = segment_bytes;
}

fn run(seed: u64) {
    let (mut random, partitions) = (fastrand::Rng::with_seed(seed), 1 + seed as i32 % 3);
    let mut bench = Bench::on(SimulatedDisk::new(seed), 64 << 10);
    bench.create("changes", partitions, &[("retention.ms", "-1")]);
    let mut source = Source::new(random.fork(), partitions);
    (0..random.u8(..40)).for_each(|_| send(&bench, &source.change()));
    create(&bench);
    (0..random.u8(..9)).for_each(|_| send(&bench, &source.change()));
    bench.catch_up("changes").unwrap();

    // Deletes are remembered until their files are rewritten, so an event from before that shows until the rest follow.
    let mut purged = 0;
    for step in 0..120 {
        let is_rebuilt = bench.topic("changes").rebuild().is_some();
        match random.u8(..24) {
            0..=2 => resolve(&mut bench),
            3 => {
                resolve(&mut bench);
                maintain_now(&bench.maintainer, bench.table("copy").id).unwrap();
                purged = source.sent.len();
            }
            4 => {
                bench.disk.cut_power();
                bench.restart().unwrap();
            }
            5..=6 => {
                let first = source.sent.len().saturating_sub(random.usize(..16));
                // A change is sent again whole.
                let is_inside = |at: &usize| {
                    source.sent[at - 2..*at].iter().any(|event| event.2.is_none())
                        || source.sent[*at].2.is_none()
                };
                let Some(first) = (first.max(2)..source.sent.len()).find(|at| !is_inside(at))
                else {
                    continue;
                };
                for event in &source.sent[first..] {
                    send(&bench, std::slice::from_ref(event));
                    (random.u8(..9) == 0).then(|| resolve(&mut bench));
                    assert!(
                        first < purged || rows_of(&bench) == source.rows,
                        "seed {seed}, step {step}: a repeat shows"
                    );
                }
            }
            7 if !is_rebuilt => bench.begin_rebuild("changes").unwrap(),
            8..=9 if is_rebuilt => {
                bench.catch_up("changes").unwrap();
                purged = source.sent.len();
            }
            _ => (0..random.u8(1..5)).for_each(|_| send(&bench, &source.change())),
        }
        assert_eq!(rows_of(&bench), source.rows, "seed {seed}, step {step}");
    }
}

#[test]
fn the_table_equals_its_source_after_every_change_repeat_crash_and_rebuild() {
    seeds(3).for_each(run);
}

#[test]
fn a_rewrite_keeps_the_old_row_until_its_changed_key_has_taken_the_values() {
    let mut bench = Bench::new();
    bench.create("changes", 2, &[]);
    create(&bench);
    let mut source = Source::new(fastrand::Rng::with_seed(0), 2);
    source.position = 1;
    send(&bench, &[source.event("c", 0, json!({"id": 0, "n": 1, "large": "kept"}))]);
    source.position = 2;
    send(&bench, &[source.event("d", 0, Value::Null)]);
    resolve(&mut bench);
    send(&bench, &[source.event("c", 1, json!({"id": 1, "n": 2, "large": UNAVAILABLE}))]);
    for stored_rows in [3, 1] {
        let table = bench.table("copy");
        maintain_now(&bench.maintainer, table.id).unwrap();
        assert_eq!(rows_of(&bench), [(1, (2, Some("kept".into())))].into());
        assert_eq!(bench.shard().snapshot(&table).summary().unwrap().rows, stored_rows);
        resolve(&mut bench);
    }
}

#[test]
fn keys_that_change_at_one_position_do_not_take_each_others_values() {
    let bench = Bench::new();
    bench.create("changes", 2, &[]);
    create(&bench);
    let mut source = Source::new(fastrand::Rng::with_seed(0), 2);
    for (position, op, ids, large) in
        [(1, "c", [0, 1], "own"), (2, "d", [0, 1], ""), (2, "c", [2, 3], UNAVAILABLE)]
    {
        source.position = position;
        send(&bench, &ids.map(|id| source.event(op, id, json!({"id": id, "large": large}))));
    }
    let rows = bench.scan(&bench.table("copy")).unwrap();
    assert_eq!(
        (rows.num_rows(), rows["large"].null_count(), rows["_error"].null_count()),
        (2, 2, 0)
    );
}

#[test]
fn a_value_that_was_left_out_and_never_seen_is_an_error() {
    let mut bench = Bench::new();
    bench.create("changes", 1, &[]);
    create(&bench);
    let update = json!({"op": "u", "after": {"id": 1, "n": 2, "large": UNAVAILABLE}}).to_string();
    bench.append("changes", 0, &batch(Codec::None, None, &[("1", Some(&update))])).unwrap();
    bench.settle();
    for _ in 0..2 {
        let rows = bench.scan(&bench.table("copy")).unwrap();
        assert_eq!((rows.num_rows(), rows["large"].null_count()), (1, 1));
        assert!(
            rows["_error"]
                .as_string::<i32>()
                .value(0)
                .starts_with("large: Debezium left this value out")
        );
        resolve(&mut bench);
    }
}
