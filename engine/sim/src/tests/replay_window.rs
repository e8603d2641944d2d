//! Segments that stay after they are sealed: what a consumer gets from them, and when they go.

use std::path::Path;
use std::sync::Arc;

use stoa_catalog::TableName;
use stoa_format::{Batch, Codec, HEADER_BYTES, Offset, PartitionId};
use stoa_io::{Access, Disk, HOUR_MS, MINUTE_MS};
use stoa_offline::DataDirectory;
use stoa_storage::Effort;

use crate::bench::{Bench, DIRECTORY, VIEW, batch};
use crate::disk::SimulatedDisk;
use crate::tests::recovery::spoil;
use crate::tests::transactions::{begin, end, id, send};

fn with_topic(replay_bytes: u64, settings: &[(&str, &str)]) -> Bench {
    let bench = Bench::with_window(SimulatedDisk::new(0), 1 << 20, replay_bytes);
    bench.create("t", 1, settings);
    bench
}

/// Seals as the background does. Maintenance that is asked for may empty the window.
fn seal(bench: &Bench) {
    bench.maintainer.close_segment().unwrap();
    bench.seal_due();
    bench.settle();
    assert!(bench.maintainer.unsealed().unwrap().is_empty());
}

fn delete_before(bench: &Bench, offset: i64) {
    let topic = bench.topic("t");
    bench.shard().delete_records(&topic, PartitionId(0), Some(Offset(offset))).unwrap();
}

/// Of sealed events, from the window and from Parquet.
fn sources(bench: &Bench) -> (bool, bool) {
    let metrics = bench.shard().sealing_metrics();
    (metrics.replayed_bytes > 0, metrics.rebuilt_bytes > 0)
}

fn window_bytes(bench: &Bench) -> u64 {
    bench.shard().sealing_metrics().window_bytes
}

fn is_on_disk(bench: &Bench, text: &str) -> bool {
    bench.files(".segment").iter().any(|path| {
        let file = bench.disk.open(path, Access::Cached).unwrap();
        let bytes = file.read(0, file.length().unwrap() as usize).unwrap();
        bytes.windows(text.len()).any(|window| window == text.as_bytes())
    })
}

/// Seals `count` segments of about 100 KB that do not compress.
fn fill(bench: &Bench, count: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..count {
        let value: String =
            std::iter::repeat_with(|| random.alphanumeric()).take(100_000).collect();
        bench.produce("t", &[("k", Some(&value))]);
        seal(bench);
        bench.advance(1);
        bench.settle();
    }
}

#[test]
fn a_consumer_gets_the_producers_batch_after_sealing_and_after_a_power_cut() {
    let mut bench = with_topic(u64::MAX, &[]);
    let sent = batch(Codec::Gzip, None, &[("a", Some("1")), ("b", Some("2"))]);
    (0..2).for_each(|_| _ = bench.append("t", 0, &sent).unwrap());
    seal(&bench);
    for _ in 0..2 {
        let fetched = bench.fetch("t", 0, 0, 1 << 20).unwrap();
        assert_eq!(fetched.len(), 2 * sent.len());
        assert!(fetched.chunks(sent.len()).all(|one| one[HEADER_BYTES..] == sent[HEADER_BYTES..]));
        assert_eq!(sources(&bench), (true, false));
        bench.disk.cut_power();
        bench.restart().unwrap();
    }
}

#[test]
fn beyond_the_window_batches_are_built_in_the_producers_codec() {
    let (bench, value) = (with_topic(0, &[]), "x".repeat(20 << 10));
    for codec in Codec::ALL {
        bench.append("t", 0, &batch(codec, None, &[("k", Some(&value))])).unwrap();
    }
    seal(&bench);
    let fetched = bench.fetch("t", 0, 0, 1 << 20).unwrap();
    let mut rest = &fetched[..];
    assert_eq!(Codec::ALL.map(|_| Batch::read(&mut rest).unwrap().codec()), Codec::ALL);
    assert_eq!((sources(&bench), bench.files(".segment").len()), ((false, true), 1));
}

#[test]
fn of_many_partitions_only_compressed_events_are_worth_a_place_in_the_window() {
    for codec in [Codec::None, Codec::Lz4] {
        let bench = with_topic(u64::MAX, &[]);
        bench.create("wide", 64, &[]);
        for partition in 0..64 {
            bench.append("wide", partition, &batch(codec, None, &[("k", Some("v"))])).unwrap();
        }
        seal(&bench);
        assert_eq!(window_bytes(&bench) > 0, codec != Codec::None);
    }
}

#[test]
fn an_aborted_transaction_does_not_come_back_once_the_partition_has_forgotten_it() {
    let mut bench = with_topic(u64::MAX, &[]);
    let producer = bench.shard().init_transactional(&id(), MINUTE_MS, None).unwrap().unwrap();
    for (sequence, commits) in [(0, false), (1, true)] {
        begin(&bench, producer);
        send(&bench, producer, sequence, true, "v").unwrap();
        end(&bench, producer, commits);
    }
    seal(&bench);
    bench.restart().unwrap();
    assert_eq!(bench.offsets("t"), [2]);
}

#[test]
fn compacted_events_do_not_come_back() {
    let bench = with_topic(u64::MAX, &[("cleanup.policy", "compact")]);
    let versions = [("a", Some("old")), ("b", Some("1")), ("a", Some("new"))];
    bench.append("t", 0, &batch(Codec::Lz4, None, &versions)).unwrap();
    seal(&bench);
    assert_eq!((bench.offsets("t"), sources(&bench)), (vec![0, 1, 2], (true, false)));
    bench.maintainer.tidy(bench.topic("t").id, Effort::Thorough).unwrap();
    bench.settle();
    assert_eq!((bench.offsets("t"), window_bytes(&bench)), (vec![1, 2], 0));
}

#[test]
fn deleted_events_do_not_come_back_inside_their_batch() {
    let bench = with_topic(u64::MAX, &[]);
    bench.append("t", 0, &batch(Codec::Lz4, None, &[("k", Some("v")); 10])).unwrap();
    seal(&bench);
    delete_before(&bench, 3);
    bench.settle();
    let fetched = bench.fetch("t", 0, 3, 1 << 20).unwrap();
    let first = Batch::read(&mut &fetched[..]).unwrap();
    assert_eq!((first.base_offset(), first.record_count()), (Offset(3), 7));
}

#[test]
fn rows_that_are_purged_or_dropped_leave_segments_that_another_topic_keeps() {
    for drops in [false, true] {
        let bench = with_topic(u64::MAX, &[]);
        bench.create("other", 1, &[]);
        bench.produce("other", &[("k", Some("v"))]);
        bench.produce("t", &[("k", Some("a secret")), ("k", Some("v"))]);
        seal(&bench);
        assert!(is_on_disk(&bench, "a secret"));
        if drops {
            bench.change(|catalog, _| catalog.drop_table(VIEW, &TableName::topic("t"))).unwrap();
        } else {
            delete_before(&bench, 1);
            bench.maintain("t");
        }
        bench.settle();
        assert!(!is_on_disk(&bench, "a secret"));
        assert_eq!(bench.offsets("other"), [0]);
    }
}

#[test]
fn a_segment_with_rows_of_a_dropped_topic_does_not_join_the_window() {
    let bench = with_topic(u64::MAX, &[]);
    bench.create("other", 1, &[]);
    bench.produce("other", &[("k", Some("v"))]);
    bench.produce("t", &[("k", Some("a secret"))]);
    bench.change(|catalog, _| catalog.drop_table(VIEW, &TableName::topic("t"))).unwrap();
    seal(&bench);
    assert!(!is_on_disk(&bench, "a secret"));
}

#[test]
fn the_window_keeps_the_newest_segments_within_its_size_and_for_six_hours() {
    let bench = with_topic(800_000, &[]);
    fill(&bench, 8);
    let mut kept = bench.files(".segment");
    kept.pop();
    let lengths =
        kept.iter().map(|path| bench.disk.open(path, Access::Cached).unwrap().length().unwrap());
    assert_eq!(window_bytes(&bench), lengths.sum::<u64>());
    assert!((500_000..=800_000).contains(&window_bytes(&bench)));
    bench.fetch("t", 0, 6, 1 << 20).unwrap();
    assert_eq!(sources(&bench), (true, false));
    bench.advance(6 * HOUR_MS + 1);
    bench.settle();
    assert_eq!((window_bytes(&bench), bench.files(".segment").len()), (0, 1));
    assert!(bench.offsets("t").into_iter().eq(0..8));
}

#[test]
fn the_window_gives_way_on_a_short_disk_before_a_producer_is_refused() {
    let bench = with_topic(u64::MAX, &[]);
    bench.disk.set_capacity(16 << 20);
    // With their segments they would take 18 MB.
    fill(&bench, 90);
    assert!(window_bytes(&bench) < 5 << 20);
}

#[test]
fn a_recovery_that_has_lost_the_newest_segment_does_not_go_back_to_one_of_the_window() {
    for removes in [false, true] {
        let mut bench = with_topic(u64::MAX, &[]);
        fill(&bench, 1);
        bench.produce("t", &[("k", Some("acknowledged"))]);
        let newest = &bench.files(".segment")[1];
        if removes {
            bench.disk.remove(newest).unwrap()
        } else {
            bench.disk.tamper(newest, Vec::clear)
        }
        let error = bench.restart().unwrap_err().to_string();
        assert!(error.contains("its newest segment is missing"), "{error}");
    }
}

#[test]
fn a_damaged_or_missing_segment_of_the_window_costs_nothing() {
    for removes in [false, true] {
        let mut bench = with_topic(u64::MAX, &[]);
        bench.produce("t", &[("k", Some("a value"))]);
        seal(&bench);
        let kept = &bench.files(".segment")[0];
        if removes {
            bench.disk.remove(kept).unwrap()
        } else {
            spoil(&bench, kept, "a value")
        }
        for _ in 0..2 {
            assert_eq!(
                bench.consume_by("t", 0, 1000).unwrap(),
                [(0, "k".into(), Some("a value".into()))]
            );
            bench.restart().unwrap();
        }
        let directory = DataDirectory::open(Arc::new(bench.disk.clone()), Path::new(DIRECTORY));
        assert!(directory.unwrap().verify(|_, _| {}).is_empty());
    }
}
