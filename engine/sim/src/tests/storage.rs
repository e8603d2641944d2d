//! Sealing, retention, compaction and a full disk, with the clock in hand.

use stoa_catalog::TableName;
use stoa_format::{Batch, Codec, Offset, PartitionId};
use stoa_io::{DAY_MS, HOUR_MS, MINUTE_MS};
use stoa_offline::repair;
use stoa_shard::AppendError;
use stoa_storage::{Effort, Scrubber};

use crate::bench::{Bench, DIRECTORY, VIEW, batch, maintain_now};
use crate::disk::SimulatedDisk;
use crate::tests::recovery::spoil;

const COMPACT: (&str, &str) = ("cleanup.policy", "compact");

fn with_topic(settings: &[(&str, &str)]) -> Bench {
    let bench = Bench::new();
    bench.create("t", 1, settings);
    bench
}

#[test]
fn a_consumer_sees_no_difference_after_sealing_from_any_offset() {
    let bench = Bench::new();
    bench.create("t", 3, &[]);
    let value = "v".repeat(3000);
    for (round, codec) in (0..400).zip(Codec::ALL.into_iter().cycle()) {
        bench
            .append(
                "t",
                round % 3,
                &batch(
                    codec,
                    None,
                    &[(&round.to_string(), Some(&value)), ("", Some("")), ("null", None)],
                ),
            )
            .unwrap();
        bench.settle();
    }
    let all = || [0, 1, 2].map(|partition| bench.consume_by("t", partition, 20_000).unwrap());
    let before = all();
    bench.maintain("t");
    assert_eq!(all(), before);
    assert_eq!(bench.files(".segment").len(), 1);
    for from in 0..before[1].len() as i64 {
        let bytes = bench.fetch("t", 1, from, 1).unwrap();
        let first = Batch::read(&mut &bytes[..]).unwrap();
        assert_eq!((first.base_offset(), first.record_count()), (Offset(from), 1));
    }
}

#[test]
fn retention_counts_from_the_brokers_time_and_keeps_the_newest_event() {
    let bench = with_topic(&[]);
    for _ in 0..3 {
        bench.produce("t", &[("a", Some("1")), ("b", Some("2"))]);
        bench.clock.advance(DAY_MS);
    }
    bench.maintain("t");
    assert_eq!(bench.offsets("t").len(), 6, "the producer's timestamps are from 1970");
    bench.clock.advance(4 * DAY_MS + HOUR_MS);
    bench.maintain("t");
    assert_eq!(bench.offsets("t"), [2, 3, 4, 5]);
    bench.clock.advance(30 * DAY_MS);
    bench.maintain("t");
    assert_eq!(bench.offsets("t"), [5]);
    let stored_rows =
        bench.maintainer.job_snapshot(bench.topic("t").id).unwrap().rows.summary().unwrap().rows;
    assert_eq!(stored_rows, 1, "expired events have left the disk");
}

#[test]
fn segments_expire_without_being_sealed() {
    let bench = with_topic(&[]);
    bench.produce("t", &[("a", Some("old"))]);
    bench.advance(MINUTE_MS);
    bench.advance(8 * DAY_MS);
    bench.settle();
    bench.produce("t", &[("a", Some("new"))]);
    bench.maintainer.tidy(bench.topic("t").id, Effort::Routine).unwrap();
    bench.settle();
    assert_eq!(
        (bench.offsets("t"), bench.files(".segment").len(), bench.files(".parquet").len()),
        (vec![1], 1, 0)
    );
}

#[test]
fn retention_by_size_keeps_the_newest_bytes_of_each_partition() {
    let bench = with_topic(&[("retention.bytes", "25")]);
    for _ in 0..2 {
        bench.produce("t", &[("key", Some("7 bytes")); 5]);
        bench.maintain("t");
    }
    assert_eq!(bench.offsets("t"), [7, 8, 9]);
}

#[test]
fn deleted_records_are_gone_even_from_inside_a_compressed_batch() {
    let bench = with_topic(&[]);
    bench.append("t", 0, &batch(Codec::Zstd, None, &[("k", Some("v")); 4])).unwrap();
    bench.settle();
    let topic = bench.topic("t");
    assert_eq!(
        bench.shard().delete_records(&topic, PartitionId(0), Some(Offset(2))),
        Ok(Offset(2))
    );
    assert_eq!(
        Batch::read(&mut &bench.fetch("t", 0, 2, 1000).unwrap()[..]).unwrap().base_offset(),
        Offset(2)
    );
    assert_eq!(bench.scan(&topic).unwrap().num_rows(), 2);
}

#[test]
fn a_deleted_topics_space_comes_back_though_it_shares_a_segment() {
    let bench = with_topic(&[]);
    bench.create("doomed", 1, &[]);
    bench.produce("doomed", &[("k", Some("v"))]);
    bench.produce("t", &[("k", Some("v"))]);
    let shared = bench.files(".segment");
    bench.change(|catalog, _| catalog.drop_table(VIEW, &TableName::topic("doomed"))).unwrap();
    bench.settle();
    for (segment, table) in bench.maintainer.unsealed().unwrap() {
        assert!(bench.maintainer.seal(table, segment).unwrap());
    }
    bench.settle();
    assert!(!bench.files(".segment").contains(&shared[0]));
    assert_eq!((bench.offsets("t"), bench.files(".parquet").len()), (vec![0], 1));
}

#[test]
fn a_tombstone_stays_for_its_time_after_the_first_compaction_that_reaches_it() {
    let bench = with_topic(&[COMPACT]);
    bench.produce("t", &[("a", Some("1")), ("b", Some("1")), ("a", Some("2")), ("b", None)]);
    bench.clock.advance(30 * DAY_MS);
    bench.maintain("t");
    bench.clock.advance(DAY_MS - 1);
    bench.maintain("t");
    assert_eq!(bench.offsets("t"), [2, 3]);
    bench.clock.advance(1);
    bench.maintain("t");
    assert_eq!(bench.offsets("t"), [2]);

    let bytes = bench.fetch("t", 0, 3, 1000).unwrap();
    let gap = Batch::read(&mut &bytes[..]).unwrap();
    assert_eq!(
        (gap.record_count(), gap.end_offset()),
        (0, Offset(4)),
        "a consumer can still reach the end"
    );
}

#[test]
fn compaction_leaves_events_younger_than_the_minimum_lag() {
    let bench = with_topic(&[COMPACT, ("min.compaction.lag.ms", "60000")]);
    bench.produce("t", &[("a", Some("1")), ("a", Some("2"))]);
    bench.clock.advance(MINUTE_MS);
    bench.produce("t", &[("a", Some("3")), ("a", Some("4"))]);
    bench.maintain("t");
    assert_eq!(bench.offsets("t"), [1, 2, 3]);
}

#[test]
fn compaction_takes_several_rounds_when_the_keys_do_not_fit_and_rewrites_only_what_changed() {
    let bench = Bench::on(SimulatedDisk::new(0), 32 << 10);
    bench.create("t", 1, &[COMPACT]);
    let keys: Vec<_> = (0..3000).map(|key| format!("key {key}")).collect();
    let events: Vec<_> = keys.iter().map(|key| (key.as_str(), Some("v"))).collect();
    bench.produce("t", &events);
    bench.produce("t", &events);
    bench.maintain("t");
    assert_eq!(bench.offsets("t"), Vec::from_iter(3000..6000));

    let files = bench.files(".parquet");
    bench.produce("t", &[("another key", Some("v"))]);
    bench.maintain("t");
    assert!(files.iter().all(|file| bench.files(".parquet").contains(file)));
}

#[test]
fn events_over_five_megabytes_are_compacted() {
    let bench = with_topic(&[COMPACT, ("max.message.bytes", "10000000")]);
    let values = ["a", "b"].map(|letter| letter.repeat(6 << 20));
    values.iter().for_each(|value| assert!(bench.produce("t", &[("k", Some(value))]) >= 0));
    bench.maintain("t");
    assert!(bench.consume_by("t", 0, 1000).unwrap() == [(1, "k".into(), Some(values[1].clone()))]);
}

#[test]
fn small_files_are_merged() {
    let bench = with_topic(&[]);
    for _ in 0..20 {
        bench.produce("t", &[("k", Some("v"))]);
        bench.maintain("t");
    }
    assert!(bench.files(".parquet").len() < 4);
    assert_eq!(bench.offsets("t"), Vec::from_iter(0..20));
}

#[test]
fn a_file_stays_while_a_reader_pins_it() {
    let bench = with_topic(&[COMPACT]);
    bench.produce("t", &[("k", Some("old"))]);
    bench.maintain("t");
    let (topic, pinned) = (bench.topic("t"), bench.files(".parquet").remove(0));
    let snapshot = bench.shard().snapshot(&topic);
    bench.produce("t", &[("k", Some("new"))]);
    bench.maintain("t");
    assert!(bench.files(".parquet").contains(&pinned));
    drop(snapshot);
    bench.settle();
    assert!(!bench.files(".parquet").contains(&pinned));
}

#[test]
fn a_damaged_sealed_file_fails_only_the_reads_that_touch_it_and_the_scrub_finds_it() {
    for part in ["PAR1", "STOASEAL"] {
        let mut bench = with_topic(&[]);
        for _ in 0..3 {
            bench.produce("t", &[("k", Some("v"))]);
            bench.maintain("t");
        }
        let damaged = bench.files(".parquet").remove(1);
        spoil(&bench, &damaged, part);
        bench.restart().unwrap();
        Scrubber::default().take_turn(&bench.maintainer).unwrap();
        let (topic, name) = (bench.topic("t"), damaged.to_string_lossy());
        assert!(bench.shard().status(&topic).damage[0].contains(&*name));
        assert!(bench.fetch("t", 0, 1, 1000).unwrap_err().to_string().contains(&*name));
        assert!(bench.scan(&topic).unwrap_err().to_string().contains(&*name));
        assert!([0, 2].iter().all(|from| !bench.fetch("t", 0, *from, 1000).unwrap().is_empty()));
    }
}

#[test]
fn a_damaged_sealed_file_stops_neither_retention_by_size_nor_the_merging_of_later_files() {
    let value = "v".repeat(1000);
    for settings in [&[("retention.bytes", "3500")][..], &[]] {
        let mut bench = with_topic(settings);
        for _ in 0..3 {
            bench.produce("t", &[("k", Some(&value))]);
            bench.maintain("t");
        }
        spoil(&bench, &bench.files(".parquet").remove(1), "STOASEAL");
        bench.restart().unwrap();
        let topic = bench.topic("t");
        for _ in 0..20 {
            bench.produce("t", &[("k", Some(&value))]);
            // It reports the damage.
            let _ = maintain_now(&bench.maintainer, topic.id);
            bench.settle();
        }
        let start = bench.shard().status(&topic).partitions[0].1.start;
        assert_eq!(start.0, if settings.is_empty() { 0 } else { 19 });
        assert!(bench.files(".parquet").len() < 12);
    }
}

#[test]
fn on_a_full_disk_producers_are_refused_while_reads_and_deletes_go_on() {
    let bench = with_topic(&[]);
    bench.disk.set_capacity(24 << 20);
    let mut random = fastrand::Rng::with_seed(1);
    let value: String = std::iter::repeat_with(|| random.alphanumeric()).take(100_000).collect();
    let refusal = loop {
        bench.advance(50);
        match bench.append("t", 0, &batch(Codec::None, None, &[("k", Some(&value))])) {
            Ok(_) => bench.settle(),
            Err(error) => break error,
        }
    };
    assert_eq!(refusal, AppendError::DiskFull);
    assert!(bench.offsets("t").len() > 100);
    let topic = bench.topic("t");
    bench.shard().delete_records(&topic, PartitionId(0), None).unwrap();
    bench.maintain("t");
    bench.advance(50);
    assert!(bench.produce("t", &[("k", Some(&value))]) > 100);
}

#[test]
fn a_file_that_cannot_be_opened_for_now_is_not_taken_for_damaged() {
    let mut bench = with_topic(&[]);
    bench.produce("t", &[("k", Some("v"))]);
    bench.maintain("t");
    bench.disk.refuse_to_open(Some(".parquet"));
    Scrubber::default().take_turn(&bench.maintainer).unwrap();
    let topic = bench.topic("t");
    assert_eq!(bench.shard().status(&topic).damage, [""; 0]);
    let directory = std::path::Path::new(DIRECTORY);
    repair(std::sync::Arc::new(bench.disk.clone()), directory).unwrap();

    bench.disk.refuse_to_open(None);
    bench.restart().unwrap();
    assert_eq!(bench.offsets("t"), [0]);
}

#[test]
fn the_scrub_does_not_call_a_file_damaged_that_it_could_not_open_for_now() {
    let bench = with_topic(&[]);
    bench.produce("t", &[("k", Some("v"))]);
    bench.maintain("t");
    let (topic, damage_after) = (bench.topic("t"), |error| {
        bench.disk.refuse_to_open_with(Some(".parquet"), error);
        Scrubber::default().take_turn(&bench.maintainer).unwrap();
    });
    damage_after(libc::EMFILE);
    assert_eq!(bench.shard().status(&topic).damage.len(), 0);
    damage_after(libc::EIO);
    assert_eq!(bench.shard().status(&topic).damage.len(), 1);
}
