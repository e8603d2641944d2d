//! A table with few rows is sealed across segments.

use std::path::Path;
use std::sync::Arc;

use stoa_io::{DAY_MS, Disk, MINUTE_MS};
use stoa_offline::{DataDirectory, repair};
use stoa_storage::Effort;

use crate::bench::{Bench, DIRECTORY};
use crate::disk::SimulatedDisk;

fn files_of(bench: &Bench, topic: &str) -> usize {
    let table = bench.topic(topic).id;
    bench.shard().state().tables[&table].files.statistics().sealed_files
}

/// Each minute the busy topic fills a segment, and the quiet one gets an event.
fn run(bench: &Bench, minutes: usize) {
    let value = "x".repeat(100 << 10);
    for _ in 0..minutes {
        bench.produce("quiet", &[("k", Some("v"))]);
        bench.produce("busy", &[("k", Some(&value))]);
        bench.advance(MINUTE_MS);
        bench.settle();
        bench.seal_due();
    }
    bench.settle();
}

fn two_topics() -> Bench {
    let bench = Bench::on(SimulatedDisk::new(0), 96 << 10);
    ["quiet", "busy"].into_iter().for_each(|name| bench.create(name, 1, &[]));
    bench
}

#[test]
fn a_quiet_topic_beside_a_busy_one_makes_at_most_six_files_an_hour() {
    let bench = two_topics();
    run(&bench, 60);
    assert!((5..=6).contains(&files_of(&bench, "quiet")) && files_of(&bench, "busy") >= 59);
    assert!(bench.files(".segment").len() <= 12);
    assert!(bench.offsets("quiet").into_iter().eq(0..60));
}

#[test]
fn rows_that_wait_in_many_segments_survive_a_power_cut() {
    let mut bench = two_topics();
    run(&bench, 7);
    assert_eq!(files_of(&bench, "quiet"), 0);
    bench.disk.cut_power();
    bench.restart().unwrap();
    assert!(bench.offsets("quiet").into_iter().eq(0..7));
    bench.maintain("quiet");
    assert!(bench.offsets("quiet").into_iter().eq(0..7));
    assert_eq!(bench.files(".segment").len(), 1);
}

#[test]
fn a_recovery_that_has_lost_the_newest_segment_does_not_go_back_to_one_that_waits() {
    let mut bench = two_topics();
    run(&bench, 3);
    let sealed = bench.files(".parquet");
    bench.disk.remove(bench.files(".segment").last().unwrap()).unwrap();
    let error = bench.restart().unwrap_err().to_string();
    assert!(error.contains("its newest segment is missing"), "{error}");
    assert_eq!(bench.files(".parquet"), sealed);
}

#[test]
fn a_short_disk_does_not_wait_for_a_quiet_topic() {
    let bench = two_topics();
    bench.disk.set_capacity(3 << 20);
    run(&bench, 8);
    assert!(files_of(&bench, "quiet") > 0);
}

#[test]
fn a_lost_segment_costs_a_quiet_topic_only_the_rows_in_it() {
    let mut bench = two_topics();
    run(&bench, 7);
    bench.disk.remove(&bench.files(".segment")[2]).unwrap();
    let directory =
        DataDirectory::open(Arc::new(bench.disk.clone()), Path::new(DIRECTORY)).unwrap();
    assert_eq!(directory.verify(|_, _| {}).len(), 1);
    repair(Arc::new(bench.disk.clone()), Path::new(DIRECTORY)).unwrap();
    bench.restart().unwrap();
    assert_eq!(bench.offsets("quiet"), [0, 1, 3, 4, 5, 6]);
}

#[test]
fn retention_reaches_rows_that_joined_a_file_after_it_had_been_looked_at() {
    let bench = two_topics();
    run(&bench, 1);
    bench.produce("quiet", &[("k", Some("v")), ("k", Some("v"))]);
    bench.clock.advance(8 * DAY_MS);
    bench.maintainer.tidy(bench.topic("quiet").id, Effort::Routine).unwrap();
    bench.settle();
    bench.maintainer.seal_all(&bench.maintainer.unsealed().unwrap());
    bench.maintainer.tidy(bench.topic("quiet").id, Effort::Routine).unwrap();
    assert_eq!(bench.offsets("quiet"), [2]);
}
