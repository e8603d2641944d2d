//! Large requests, large events and wide tables.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{Int64Type, Schema};
use stoa_catalog::{ExpansionRequest, TableName};
use stoa_format::{
    BatchBuilder, BatchError, Codec, ColumnType, Declared, Event, Offset, PartitionId, Producer,
    ProducerId, RowsBlock, Sequence,
};
use stoa_io::MIB;
use stoa_offline::Mode;
use stoa_shard::{Acting, AppendError, Offered, Prepared};
use stoa_storage::{FetchLimits, RowTooLarge, ShardContext, Store, TableRows};

use crate::bench::{Bench, VIEW, batch, maintain_now, open};

fn target() -> TableName {
    TableName::new("public", "e")
}

/// The least memory that a server runs in, with the topic `t` expanded into integer columns.
fn expanded(names: impl Iterator<Item = String>) -> Bench {
    let bench = Bench::with_memory(64 * MIB);
    bench.create("t", 1, &[("max.message.bytes", "8000000")]);
    let columns = names.map(|name| Declared::new(&name, ColumnType::Int64)).collect();
    let request = ExpansionRequest {
        into: target(),
        columns,
        delimiter: None,
        copy_source: false,
        backfill: false,
    };
    bench.change(|catalog, clock| catalog.create_expansion(VIEW, "t", &request, clock)).unwrap();
    bench
}

fn narrow() -> Bench {
    expanded(["n".to_owned()].into_iter())
}

fn offer(bench: &Bench, batch: Vec<u8>) -> Offered {
    Offered::new(bench.topic("t").at(PartitionId(0)), batch.into())
}

fn numbered(codec: Codec, sequence: Option<Sequence>, count: usize) -> Vec<u8> {
    let values: Vec<_> = (0..count).map(|n| format!(r#"{{"n":{n}}}"#)).collect();
    batch(codec, sequence, &values.iter().map(|value| ("k", Some(&**value))).collect::<Vec<_>>())
}

fn numbers(bench: &Bench, column: &str) -> Vec<i64> {
    bench.scan(&bench.find(&target()).unwrap()).unwrap()[column]
        .as_primitive::<Int64Type>()
        .values()
        .to_vec()
}

#[test]
fn a_request_that_could_keep_the_shard_for_long_is_left_for_another_thread() {
    let (plain, wide) = (narrow(), expanded((0..1500).map(|n| format!("c{n}"))));
    let is_light = |bench: &Bench, batches: Vec<Vec<u8>>| {
        let offered: Vec<_> = batches.into_iter().map(|batch| offer(bench, batch)).collect();
        bench.shard().append_if_light(&offered, Acting::ForAnybody).is_some()
    };
    let (small, bomb) = (numbered(Codec::Lz4, None, 1000), "x".repeat(3 * MIB));
    assert!(!is_light(&wide, vec![small.clone()]));
    assert!(!is_light(
        &plain,
        vec![small.clone(), batch(Codec::Gzip, None, &[("k", Some(&bomb))])]
    ));
    assert!(!is_light(&plain, vec![numbered(Codec::None, None, 1); 5000]));
    plain.settle();
    assert_eq!(plain.offsets("t"), [0; 0], "what is left for later has changed nothing");
    assert!(is_light(&plain, vec![small]) && is_light(&wide, vec![numbered(Codec::Lz4, None, 10)]));
}

#[test]
fn a_prepared_request_stores_each_batch_once_with_its_rows_in_any_file() {
    let (mut bench, producer) = (narrow(), Producer { id: ProducerId(5), epoch: 0 });
    bench.produce("t", &[("k", Some(r#"{"n":-1}"#))]);
    let from = |first| Some(Sequence { producer, first, transactional: false });
    let batches = [
        numbered(Codec::Zstd, from(0), 20_000),
        numbered(Codec::Zstd, from(0), 20_000),
        b"nonsense".to_vec(),
        numbered(Codec::None, from(7), 1),
        numbered(Codec::None, from(20_000), 3),
    ];
    let prepared = bench.prepare(&batches.map(|batch| offer(&bench, batch)));
    let outcomes = bench.shard().append_prepared(prepared, Acting::ForAnybody).unwrap();
    let firsts: Vec<_> =
        outcomes.iter().map(|outcome| outcome.as_ref().ok().map(|done| done.first.0)).collect();
    assert_eq!(firsts, [Some(1), Some(1), None, None, Some(20_001)]);
    bench.settle();
    for step in 0..3 {
        assert!(bench.offsets("t").into_iter().eq(0..20_004));
        assert!(numbers(&bench, "_offset").into_iter().eq(0..20_004));
        assert!(numbers(&bench, "n").into_iter().eq((-1..20_000).chain(0..3)));
        if step == 0 { bench.restart().unwrap() } else { bench.maintain("t") }
    }
    assert_eq!(bench.append("t", 0, &numbered(Codec::None, from(20_000), 3)), Ok(20_001));
}

#[test]
fn a_request_is_prepared_again_if_its_columns_have_changed_or_its_permit_is_too_small() {
    let bench = narrow();
    let offered = [offer(&bench, batch(Codec::Lz4, None, &[("k", Some(&" ".repeat(MIB)))]))];
    let within = |bytes, is_all| {
        let shard = bench.shard();
        Prepared::new(&offered, shard.catalog().clone(), shard.begin_request(), bytes, is_all)
    };
    assert!([MIB / 2, 4 * MIB].iter().all(|bytes| within(*bytes, false).is_none()));
    let (too_large, before) = (within(4 * MIB, true).unwrap(), within(8 * MIB, false).unwrap());
    let refusal = BatchError::ExpandsTooFar { limit_bytes: 4 * MIB }.into();
    assert_eq!(
        bench.shard().append_prepared(too_large, Acting::ForAnybody),
        Some(vec![Err(refusal)])
    );
    bench.change(|catalog, _| catalog.drop_expansion_columns(VIEW, "t", &["n".into()])).unwrap();
    assert_eq!(bench.shard().append_prepared(before, Acting::ForAnybody), None);
}

#[test]
fn a_row_of_a_wide_table_costs_what_it_holds() {
    let bench = expanded((0..1500).map(|n| format!("c{n}")));
    let events = vec![("k", Some(r#"{"c7":1}"#)); 1000];
    let prepared = bench.prepare(&[offer(&bench, batch(Codec::None, None, &events))]);
    // Nearly all of it is the 256 names in `_missing`. A value in every column would add 12 KB.
    assert!(prepared.size_bytes() < 1000 * 2700, "{}", prepared.size_bytes());
    bench.shard().append_prepared(prepared, Acting::ForAnybody).unwrap();
    bench.produce("t", &[("k", Some(r#"{"c1499":2}"#)), ("k", Some(r#"{"c0":3}"#))]);
    bench.maintain("t");
    let rows = bench.scan(&bench.find(&target()).unwrap()).unwrap();
    let filled = ["c0", "c7", "c8", "c1499"].map(|name| rows.num_rows() - rows[name].null_count());
    assert_eq!(filled, [1, 1000, 0, 1]);
    assert_eq!(rows["c1499"].as_primitive::<Int64Type>().value(1000), 2);
    assert_eq!(rows["_missing"].as_list::<i32>().value(0).as_string::<i32>().value(255), "c256");
}

#[test]
fn an_event_is_refused_that_could_not_be_sealed_within_the_servers_memory() {
    let bench = narrow();
    let refusal = AppendError::EventTooLarge { size_bytes: 4 * MIB + 1, limit_bytes: 4 * MIB };
    for codec in [Codec::None, Codec::Lz4] {
        let event = batch(codec, None, &[("k", Some(&"x".repeat(4 * MIB)))]);
        assert_eq!(bench.append("t", 0, &event), Err(refusal.clone()));
        assert_eq!(bench.append_prepared("t", 0, &event), Err(refusal.clone()));
    }
    let with_headers = |name: &[u8], count, events| {
        let mut builder = BatchBuilder::new(Codec::Lz4);
        for offset in (0..events).map(Offset) {
            builder.push(
                Event { offset, ..Event::default() },
                std::iter::repeat_n((name, None), count),
            );
        }
        bench.append_prepared("t", 0, &builder.finish())
    };
    assert_eq!(with_headers(b"h", 100_001, 1), Err(AppendError::TooManyHeaders { index: 0 }));
    assert!(with_headers(b"", 100_000, 6).unwrap_err().to_string().contains("without names"));
    assert_eq!(with_headers(b"h", 100_000, 2), Ok(0));
}

#[test]
fn a_large_event_is_read_only_with_a_permit_and_its_neighbours_without() {
    let bench = Bench::with_memory(128 * MIB);
    bench.create("t", 1, &[("max.message.bytes", "8000000")]);
    let value = "x".repeat(5 * MIB);
    for value in ["before", &value, "after"] {
        bench.produce("t", &[("k", Some(value))]);
    }
    for _ in 0..2 {
        let needs_permit = [0, 1, 2].map(|from| {
            let topic = bench.topic("t");
            let reader =
                bench.shard().reader(&topic, PartitionId(0), Offset(from), true, MIB).unwrap();
            let limits = FetchLimits { max_bytes: MIB, at_least_one: true, unreadable: None };
            reader.fetch_within(limits, 0).unwrap().is_err()
        });
        assert_eq!(needs_permit, [false, true, false]);
        assert_eq!(bench.consume_by("t", 0, MIB).unwrap()[1].2.as_ref(), Some(&value));
        bench.maintain("t");
    }
}

#[test]
fn an_event_from_a_server_with_more_memory_is_served_and_stays_unsealed() {
    let large = Bench::new();
    large.create("t", 1, &[]);
    let huge = "x".repeat(9 * MIB);
    let events = [[("k", Some(&*huge))].as_slice(), &[("k", Some("small")); 9]].concat();
    large.append("t", 0, &batch(Codec::Lz4, None, &events)).unwrap();
    large.settle();
    let small = Bench::with_memory(64 * MIB);
    let (memory, old) =
        (small.maintainer.context.store.memory.clone(), &large.maintainer.context.store);
    let store = Store::sharing(memory, old.disk.clone(), old.directory.clone(), old.shard, 0);
    let context = ShardContext { store, ..small.maintainer.context };
    let catalog = large.shard().catalog().clone();
    let maintainer = open(context, catalog, Mode::Recover).unwrap();
    let bench = Bench { maintainer, ..large };
    let error = maintain_now(&bench.maintainer, bench.topic("t").id).unwrap_err().to_string();
    assert!(error.contains("stay unsealed until --memory is 80.0 MiB"), "{error}");
    assert!(bench.offsets("t").into_iter().eq(0..10));
}

#[test]
fn a_segment_that_is_larger_than_the_sealers_memory_is_sealed_in_parts() {
    let bench = Bench::with_memory(64 * MIB);
    bench.create("t", 2, &[]);
    let value = "x".repeat(MIB / 2);
    for round in 0..60 {
        bench.append("t", round % 2, &batch(Codec::None, None, &[("k", Some(&value))])).unwrap();
    }
    bench.maintain("t");
    assert_eq!(bench.files(".parquet").len(), 1);
    assert!(
        [0, 1].iter().all(|partition| bench.consume_by("t", *partition, MIB).unwrap().len() == 30)
    );
}

#[test]
fn inserted_rows_are_cut_into_blocks_in_order_and_a_huge_one_is_refused() {
    let bench = Bench::new();
    let columns = [Declared::new("s", ColumnType::String)];
    let table = bench
        .change(|catalog, clock| catalog.create_table(VIEW, &target(), &columns, clock))
        .unwrap();
    let texts: Vec<_> =
        (0..3000).map(|n| n.to_string().repeat(if n == 7 { 3 * MIB } else { 300 })).collect();
    let schema = Arc::new(Schema::new(vec![table.schema().fields()[0].clone()]));
    let rows = RecordBatch::try_new(schema, vec![Arc::new(StringArray::from(texts))]).unwrap();
    let refusal = TableRows::split(&rows, 2 * MIB, &mut Vec::new());
    assert!(matches!(refusal, Err(RowTooLarge { .. })));
    let mut blocks = Vec::new();
    TableRows::split(&rows.slice(1, 2999), 4 * MIB, &mut blocks).unwrap();
    assert_eq!(blocks.iter().filter(|block| block.size_bytes() > 2 * MIB).count(), 1);
    bench.shard().insert(table.id, blocks).unwrap();
    bench.settle();
    assert_eq!(bench.scan(&table).unwrap().column(0), rows.slice(1, 2999).column(0));
}

#[test]
fn the_largest_row_that_an_expansion_can_make_is_sealed() {
    let bench = Bench::with_memory(128 * MIB);
    bench.create("t", 1, &[]);
    let list = ColumnType::List(ColumnType::Int64.into());
    let columns = vec![Declared::new("s", ColumnType::String), Declared::new("l", list)];
    let request = ExpansionRequest {
        into: target(),
        columns,
        delimiter: None,
        copy_source: true,
        backfill: false,
    };
    bench.change(|catalog, clock| catalog.create_expansion(VIEW, "t", &request, clock)).unwrap();
    let text = format!(r#"{{"l":1,"s":"{}"}}"#, "x".repeat(8 * MIB - 15));
    for value in [text, format!(r#"{{"l":[{}0]}}"#, "0,".repeat(1_800_000))] {
        bench.append("t", 0, &batch(Codec::Lz4, None, &[("k", Some(&value))])).unwrap();
    }
    bench.maintain("t");
    assert_eq!((bench.files(".parquet").len(), numbers(&bench, "_offset")), (2, vec![0, 1]));
}

#[test]
fn batches_of_empty_headers_are_sealed_a_few_at_a_time() {
    let bench = Bench::with_memory(64 * MIB);
    bench.create("t", 1, &[]);
    let mut builder = BatchBuilder::new(Codec::Lz4);
    let event = Event { key: Some(b"k"), ..Event::default() };
    builder.push(event, std::iter::repeat_n((&b""[..], None), 100_000));
    let headers = builder.finish();
    (0..14).for_each(|_| _ = bench.append("t", 0, &headers).unwrap());
    bench.settle();
    let (topic, store) = (bench.topic("t"), &bench.maintainer.context.store);
    let reader = bench.shard().reader(&topic, PartitionId(0), Offset(0), true, MIB).unwrap();
    let first = &reader.recent[0];
    let block = store.rows(first.segment, first.entry.location).unwrap();
    let many = RowsBlock::decode_some(&[(&*block, &block.runs()[0]); 1000]).unwrap();
    assert_eq!(many.runs().len(), 11);
    bench.maintain("t");
    assert!(bench.offsets("t").into_iter().eq(0..14));
}

#[test]
fn the_retry_of_a_stored_batch_is_acknowledged_though_the_topic_would_now_refuse_it() {
    let (bench, producer) = (narrow(), Producer { id: ProducerId(5), epoch: 0 });
    let stored =
        numbered(Codec::Lz4, Some(Sequence { producer, first: 0, transactional: false }), 3);
    assert_eq!(bench.append("t", 0, &stored), Ok(0));
    let strict = [("message.timestamp.before.max.ms", "0")].into_iter().collect();
    bench.advance(1000);
    bench
        .change(|catalog, _| catalog.configure_table(VIEW, &TableName::topic("t"), &strict))
        .unwrap();
    assert!(bench.append("t", 0, &numbered(Codec::Lz4, None, 3)).is_err());
    assert_eq!(
        [bench.append("t", 0, &stored), bench.append_prepared("t", 0, &stored)],
        [Ok(0), Ok(0)]
    );
}

#[test]
fn batches_that_belong_together_are_not_stored_after_one_that_is_refused() {
    let (bench, sound) = (narrow(), numbered(Codec::None, None, 1));
    let offered = [sound.clone(), b"nonsense".to_vec(), sound].map(|batch| offer(&bench, batch));
    let prepared = bench.prepare(&offered);
    let light = bench.shard().append_if_light(&offered, Acting::UntilRefused);
    for outcomes in [light, bench.shard().append_prepared(prepared, Acting::UntilRefused)] {
        assert!(outcomes.unwrap().iter().map(Result::is_ok).eq([true, false, false]));
    }
}
