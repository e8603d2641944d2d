//! Deletion vectors that are too large for a checkpoint, and keyed tables that a backfill or a rebuild fills.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use stoa_catalog::{ColumnChoice, ExpansionOptions, ExpansionRequest, Keying, Table, TableName};
use stoa_format::{Codec, ColumnType, Declared, Offset, PartitionId};
use stoa_offline::DataDirectory;
use stoa_storage::Effort;

use crate::bench::{Bench, DIRECTORY, VIEW, batch, maintain_now};

fn numbers(bench: &Bench, table: &Arc<Table>, column: &str) -> Vec<i64> {
    let mut all = bench.scan(table).unwrap()[column].as_primitive::<Int64Type>().values().to_vec();
    all.sort();
    all
}

fn delete(bench: &Bench, table: &Arc<Table>, column: &str, is_chosen: impl Fn(i64) -> bool) {
    static SERIAL: AtomicU64 = AtomicU64::new(1);
    let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
    let chosen = |rows: &arrow::array::RecordBatch, row| {
        is_chosen(rows[column].as_primitive::<Int64Type>().value(row))
    };
    bench.begin_delete(table, serial, chosen).unwrap().unwrap();
    bench.end_statement(serial, true);
    bench.settle();
}

/// Each key with its number, or a tombstone.
fn upsert(bench: &Bench, events: &[(&str, Option<i64>)]) {
    for (key, number) in events {
        bench.produce("t", &[(key, number.map(|n| format!(r#"{{"n": {n}}}"#)).as_deref())]);
    }
}

fn resolve_and_purge(bench: &Bench) {
    bench.maintainer.resolve(bench.table("k").id, Effort::Thorough).unwrap();
    maintain_now(&bench.maintainer, bench.table("k").id).unwrap();
}

#[test]
fn a_large_vector_goes_into_a_file_survives_damage_to_one_copy_and_ends_with_its_rows() {
    const EVENTS: i64 = 1_200_000;
    let mut bench = Bench::on(crate::disk::SimulatedDisk::new(0), 64 << 20);
    bench.create("t", 1, &[]);
    let events = batch(Codec::Lz4, None, &vec![("", Some("")); 10_000]);
    (0..EVENTS / 10_000).for_each(|_| _ = bench.append("t", 0, &events).unwrap());
    bench.settle();
    let (topic, is_deleted) = (bench.topic("t"), |offset: i64| offset % 4 == 1);
    delete(&bench, &topic, "_offset", is_deleted);
    bench.maintainer.store_vectors(topic.id, Effort::Routine).unwrap();
    bench.settle();
    assert!(
        bench.shard().state().tables[&topic.id].deletions.as_ref().unwrap().rows.recent.is_empty()
    );

    let [file] = &bench.files(".deletions")[..] else { panic!("there is not one file") };
    bench.disk.tamper(file, |bytes| bytes[100] ^= 1);
    bench.restart().unwrap();
    let findings = DataDirectory::open(Arc::new(bench.disk.clone()), DIRECTORY.as_ref())
        .unwrap()
        .verify(|_, _| {});
    assert!(
        findings.len() == 1 && findings[0].error.to_string().contains(".deletions"),
        "{findings:?}"
    );
    let left = Vec::from_iter((0..EVENTS).filter(|offset| !is_deleted(*offset)));
    assert!(numbers(&bench, &topic, "_offset") == left);
    bench.shard().delete_records(&topic, PartitionId(0), Some(Offset(EVENTS - 8))).unwrap();
    assert_eq!(bench.offsets("t"), left[left.len() - 6..]);

    bench.maintain("t");
    assert!(bench.files(".deletions").is_empty());
    assert_eq!(bench.shard().snapshot(&topic).summary().unwrap().rows, 6);
}

#[test]
fn many_small_blocks_give_the_same_rows_from_the_cache() {
    let (bench, mut random) = (Bench::new(), fastrand::Rng::with_seed(0));
    bench.create("t", 1, &[]);
    bench.create_keyed(("t", "k"), Keying::Upsert, &[Declared::new("n", ColumnType::Int64)]);
    let mut model = BTreeMap::new();
    for step in 0..400 {
        let (key, number) = (random.u8(..90).to_string(), (random.u8(..9) > 0).then_some(step));
        upsert(&bench, &[(&key, number)]);
        model.insert(key, number);
        if step % 150 == 100 {
            bench.maintainer.resolve(bench.table("k").id, Effort::Routine).unwrap();
        }
        if step % 23 == 0 {
            let expected = BTreeSet::from_iter(model.values().flatten().copied());
            assert_eq!(numbers(&bench, &bench.table("k"), "n"), Vec::from_iter(expected));
        }
    }
}

#[test]
fn a_backfill_brings_back_no_key_that_was_ended_or_deleted_meanwhile() {
    let bench = Bench::new();
    bench.create("t", 1, &[]);
    upsert(
        &bench,
        &[("ended", Some(1)), ("deleted", Some(2)), ("replaced", Some(3)), ("old", Some(4))],
    );
    bench.create_keyed(("t", "k"), Keying::Upsert, &[Declared::new("n", ColumnType::Int64)]);
    upsert(&bench, &[("ended", None), ("deleted", Some(5)), ("replaced", Some(6))]);
    delete(&bench, &bench.table("k"), "n", |n| n == 5);
    resolve_and_purge(&bench);

    bench.catch_up("t").unwrap();
    assert_eq!(numbers(&bench, &bench.table("k"), "n"), [4, 6]);
    resolve_and_purge(&bench);
    let table = bench.table("k");
    assert_eq!(bench.shard().snapshot(&table).known_rows(), Some(2));
}

#[test]
fn a_rebuild_adds_the_events_from_before_the_expansion_but_not_those_of_keys_that_have_ended_since()
{
    let bench = Bench::new();
    bench.create("t", 1, &[]);
    upsert(
        &bench,
        &[("ended", Some(1)), ("deleted", Some(2)), ("replaced", Some(3)), ("old", Some(4))],
    );
    let (into, mut options) = (TableName::new("public", "k"), ExpansionOptions::default());
    options.keying = Some(Keying::Upsert);
    let request = ExpansionRequest {
        into,
        columns: Vec::new(),
        delimiter: None,
        copy_source: false,
        backfill: false,
    };
    let columns = ColumnChoice::Given(vec![Declared::new("n", ColumnType::Int64).into()]);
    bench
        .change(|catalog, clock| {
            catalog.create_expansion_with(VIEW, "t", &request, (&columns, &options), clock)
        })
        .unwrap();
    upsert(
        &bench,
        &[("replaced", Some(5)), ("ended", None), ("deleted", Some(6)), ("deleted", Some(7))],
    );
    delete(&bench, &bench.table("k"), "n", |n| n == 7);
    // The event is gone too, and the one before it is still there.
    delete(&bench, &bench.topic("t"), "_offset", |offset| offset == 7);
    resolve_and_purge(&bench);

    for _ in 0..2 {
        bench.begin_rebuild("t").unwrap();
        bench.catch_up("t").unwrap();
        assert_eq!(numbers(&bench, &bench.table("k"), "n"), [4, 5]);
    }
}
