//! When sealing may cost the producers something, and how much of the disk it may take.

use std::path::PathBuf;

use stoa_format::{BatchBuilder, Codec, Event, Offset};
use stoa_io::{Access, Disk, HOUR_MS, MINUTE_MS};
use stoa_storage::{Effort, Urgency};

use crate::bench::{Bench, batch, maintain_now};
use crate::disk::SimulatedDisk;

const SEGMENT_BYTES: usize = 96 << 10;

fn with_backlog(settings: &[(&str, &str)], segments: usize) -> Bench {
    let bench = Bench::on(SimulatedDisk::new(0), SEGMENT_BYTES);
    bench.create("t", 1, settings);
    (0..segments).for_each(|_| fill_segment(&bench));
    bench
}

fn fill_segment(bench: &Bench) {
    bench.produce("t", &[("k", Some(&"x".repeat(SEGMENT_BYTES)))]);
}

fn highest(bench: &Bench) -> Option<Urgency> {
    bench.maintainer.due_for_sealing().unwrap().iter().map(|due| due.urgency).max()
}

#[test]
fn a_backlog_of_any_length_is_sealed_only_with_what_commits_leave() {
    let bench = with_backlog(&[], 200);
    bench.advance(MINUTE_MS);
    assert_eq!(highest(&bench), Some(Urgency::Idle));
    assert_eq!(bench.shard().sealing_metrics().lag_ms, MINUTE_MS as u64);
    bench.seal_due();
    assert_eq!((highest(&bench), bench.shard().sealing_metrics().lag_ms), (None, 0));
}

#[test]
fn sealing_goes_first_for_rows_that_must_be_compacted_or_could_not_be_erased_in_time() {
    let lag = [("cleanup.policy", "compact"), ("max.compaction.lag.ms", "60000")];
    for (settings, wait_ms) in [(&lag[..], MINUTE_MS), (&[], 6 * HOUR_MS)] {
        let bench = with_backlog(settings, 2);
        bench.advance(wait_ms - 1);
        assert_eq!(highest(&bench), Some(Urgency::Idle));
        bench.advance(1);
        assert_eq!(highest(&bench), Some(Urgency::First));
    }
}

#[test]
fn as_the_disk_fills_sealing_goes_first_and_then_alone_before_a_producer_is_refused() {
    let (bench, mut seen) = (with_backlog(&[], 1), Vec::new());
    bench.disk.set_capacity(8 << 20);
    while seen.last() != Some(&Urgency::Exclusive) {
        fill_segment(&bench);
        bench.advance(1);
        seen.extend(highest(&bench));
    }
    seen.dedup();
    assert_eq!(seen, [Urgency::Idle, Urgency::First, Urgency::Exclusive]);
}

#[test]
fn a_quiet_topic_does_not_keep_expired_segments_on_the_disk_under_overload() {
    let bench = with_backlog(&[("retention.bytes", "200000")], 0);
    bench.create("quiet", 1, &[("retention.ms", "-1")]);
    for _ in 0..100 {
        bench.produce("quiet", &[("k", Some("v"))]);
        fill_segment(&bench);
        bench.advance(1000);
        bench.maintainer.tidy(bench.topic("t").id, Effort::Routine).unwrap();
        let due = bench.maintainer.due_for_sealing().unwrap();
        for due in due.iter().filter(|due| due.urgency > Urgency::Idle) {
            assert_eq!(due.table, bench.topic("quiet").id);
            bench.maintainer.seal(due.table, due.origin).unwrap();
        }
        bench.settle();
        assert!(bench.files(".segment").len() <= 10);
    }
    assert!(bench.offsets("quiet").into_iter().eq(0..100));
}

fn noise(size_bytes: usize) -> Vec<u8> {
    let mut bytes = vec![0; size_bytes];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

fn sealed_bytes(bench: &Bench) -> u64 {
    let length = |path: PathBuf| bench.disk.open(&path, Access::Cached).unwrap().length().unwrap();
    bench.files(".parquet").into_iter().map(length).sum()
}

fn append_value(bench: &Bench, codec: Codec, value: &[u8], count: i64) {
    let mut builder = BatchBuilder::new(codec);
    for offset in (0..count).map(Offset) {
        let event = Event { offset, value: Some(value), ..Default::default() };
        builder.push(event, std::iter::empty());
    }
    bench.append("t", 0, &builder.finish()).unwrap();
}

#[test]
fn events_that_do_not_compress_do_not_decide_for_those_that_do() {
    for noise_bytes in [64 << 10, 1000 << 10] {
        let bench = Bench::on(SimulatedDisk::new(0), 64 << 20);
        bench.create("t", 1, &[]);
        append_value(&bench, Codec::None, &noise(noise_bytes), 1);
        (0..10).for_each(|_| append_value(&bench, Codec::Lz4, &[b'x'; 100_000], 50));
        bench.append("t", 0, &batch(Codec::None, None, &[("k", None)])).unwrap();
        bench.maintain("t");
        assert!(
            sealed_bytes(&bench) < noise_bytes as u64 + (100 << 10),
            "{}",
            sealed_bytes(&bench)
        );
    }
}

#[test]
fn a_file_that_outgrows_its_segment_leaves_the_producers_their_room() {
    let bench = Bench::on(SimulatedDisk::new(0), 1 << 20);
    bench.create("t", 1, &[]);
    bench.disk.set_capacity(16 << 20);
    // The producer's zstd finds the repeats, which are further apart than a page is long.
    append_value(&bench, Codec::Zstd, &noise(200_000), 100);
    bench.advance(1);
    let error = maintain_now(&bench.maintainer, bench.topic("t").id).unwrap_err();
    assert!(error.to_string().contains("the disk cannot spare"), "{error}");
    bench.advance(1);
    assert_eq!((bench.produce("t", &[("k", Some("v"))]), sealed_bytes(&bench)), (100, 0));
    assert_eq!(bench.offsets("t").len(), 101);
}
