//! A test for each row of recovery's decision table, and for what a repair makes of the rest.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use stoa_format::{Batch, Codec, Epoch, Offset, PartitionId, SegmentNumber};
use stoa_io::{Access, Disk, SECTOR_BYTES, StorageError};
use stoa_offline::{
    BlockingDriver, DataDirectory, Mode, REPAIR_GAP, StandaloneShard, open_shard, reopen_shard,
    repair,
};
use stoa_shard::AppendError;
use stoa_storage::{FetchLimits, JobTarget, LogOperation};

use crate::bench::{Bench, DIRECTORY, batch};
use crate::disk::SimulatedDisk;

/// Three commits of one event each. No empty commit follows the last.
fn three_commits() -> (Bench, PathBuf) {
    let bench = Bench::new();
    bench.create("t", 1, &[]);
    for value in ["first-value", "second-value", "third-value"] {
        bench.append("t", 0, &batch(Codec::None, None, &[("k", Some(value))])).unwrap();
        let shard = &mut *bench.shard();
        while let Some(operation) = shard.next_operation() {
            shard.complete(operation.run(&bench.maintainer.context.store));
        }
    }
    let segment = bench.files(".segment").pop().unwrap();
    (bench, segment)
}

pub(super) fn spoil(bench: &Bench, path: &Path, text: &str) {
    bench.disk.tamper(path, |bytes| {
        let at = bytes.windows(text.len()).position(|window| window == text.as_bytes()).unwrap();
        bytes[at] ^= 1;
    });
}

fn findings(bench: &Bench) -> Vec<String> {
    let findings = DataDirectory::open(Arc::new(bench.disk.clone()), Path::new(DIRECTORY))
        .unwrap()
        .verify(|_, _| {});
    findings.into_iter().map(|finding| format!("{} {:?}", finding.error, finding.lost)).collect()
}

pub(super) fn repair_and_restart(bench: &mut Bench) {
    repair(Arc::new(bench.disk.clone()), Path::new(DIRECTORY)).unwrap();
    assert_eq!(findings(bench), [""; 0]);
    bench.restart().unwrap();
}

#[test]
fn a_commit_that_verifies_is_served_under_a_new_epoch() {
    let (mut bench, _) = three_commits();
    bench.disk.cut_power();
    bench.restart().unwrap();
    assert_eq!(bench.offsets("t"), [0, 1, 2]);
    assert_eq!(bench.produce("t", &[("k", None)]), 3);
    let topic = bench.topic("t");
    let ends = [0, 1, 2]
        .map(|epoch| bench.shard().end_of_epoch(&topic, PartitionId(0), Epoch(epoch)).unwrap());
    assert_eq!(ends, [Some((Epoch(0), Offset(3))), Some((Epoch(1), Offset(4))), None]);
}

#[test]
fn a_torn_last_commit_is_kept_aside_and_the_one_before_stands() {
    let (mut bench, segment) = three_commits();
    spoil(&bench, &segment, "third-value");
    bench.restart().unwrap();
    assert_eq!(bench.offsets("t"), [0, 1]);
    assert!(bench.disk.paths().iter().any(|path| path.to_string_lossy().contains("set-aside")));
}

#[test]
fn either_damaged_slot_loses_nothing_once_an_empty_commit_has_followed() {
    for slot in [0, SECTOR_BYTES] {
        let (mut bench, segment) = three_commits();
        bench.advance(100);
        assert!(!bench.shard().is_idle(), "the tick adds the empty commit");
        bench.settle();
        bench.disk.tamper(&segment, |bytes| bytes[slot + 20] ^= 1);
        bench.restart().unwrap();
        assert_eq!(bench.offsets("t"), [0, 1, 2]);
    }
}

#[test]
fn an_unfinished_roll_leaves_the_segment_before() {
    let (mut bench, _) = three_commits();
    let next = bench.maintainer.context.store.segment_path(SegmentNumber(2));
    bench.disk.create(&next, Access::Cached).unwrap().write(0, &[0; 5 * SECTOR_BYTES]).unwrap();
    bench.restart().unwrap();
    assert_eq!(bench.offsets("t"), [0, 1, 2]);
}

#[test]
fn a_segment_is_created_only_once_the_one_before_it_exists() {
    let (mut bench, _) = three_commits();
    bench.shard().close_active_segment();
    let mut operation = bench.shard().next_operation();
    bench.append("t", 0, &batch(Codec::None, None, &[("k", None)])).unwrap();
    bench.shard().close_active_segment();

    let mut last_creation = None;
    while let Some(next) = operation {
        match next {
            LogOperation::Create { .. } => last_creation = Some(next),
            _ => bench.shard().complete(next.run(&bench.maintainer.context.store)),
        }
        operation = bench.shard().next_operation();
    }
    last_creation.unwrap().run(&bench.maintainer.context.store).result.unwrap();
    bench.disk.cut_power();
    bench.restart().unwrap();
    assert_eq!(bench.offsets("t"), [0, 1, 2]);
}

#[test]
fn damage_to_acknowledged_data_is_named_and_never_truncated() {
    let (mut bench, segment) = three_commits();
    spoil(&bench, &segment, "second-value");
    let paths = bench.disk.paths();
    let message = bench.restart().unwrap_err().to_string();
    for part in [
        &*segment.to_string_lossy(),
        "kafka_topics.t partition 0 offsets 1 to 1",
        "stoa-tools repair",
    ] {
        assert!(message.contains(part), "{message}");
    }
    assert_eq!(bench.disk.paths(), paths);

    repair_and_restart(&mut bench);
    assert_eq!(bench.offsets("t"), [0, 2]);
    assert_eq!(bench.produce("t", &[("k", None)]), 3);
}

#[test]
fn a_repair_passes_over_offsets_that_lost_blocks_may_have_given_out() {
    let (mut bench, segment) = three_commits();
    bench.settle();
    spoil(&bench, &segment, "third-value");
    assert!(bench.restart().is_err());
    repair_and_restart(&mut bench);
    assert_eq!(bench.produce("t", &[("k", None)]), 2 + REPAIR_GAP);
    assert_eq!(bench.offsets("t"), [0, 1, 2 + REPAIR_GAP]);
}

#[test]
fn a_repair_keeps_what_is_readable_of_a_closed_segment() {
    let (mut bench, segment) = three_commits();
    bench.shard().close_active_segment();
    bench.settle();
    spoil(&bench, &segment, "second-value");
    assert!(findings(&bench)[0].contains("partition 0 offsets 1 to 1"));
    repair_and_restart(&mut bench);
    bench.maintain("t");
    assert_eq!(bench.offsets("t"), [0, 2]);
}

#[test]
fn a_repair_turns_a_missing_sealed_file_into_a_gap() {
    let (mut bench, _) = three_commits();
    bench.maintain("t");
    bench.produce("t", &[("k", None)]);
    bench.disk.remove(&bench.files(".parquet")[0]).unwrap();
    assert!(findings(&bench)[0].contains("up to 3 rows"));
    repair_and_restart(&mut bench);
    assert_eq!(bench.offsets("t"), [3]);
}

#[test]
fn a_damaged_catalog_is_restored_from_its_copy() {
    let (mut bench, _) = three_commits();
    spoil(&bench, &Path::new(DIRECTORY).join("catalog"), "kafka_topics");
    assert!(findings(&bench)[0].contains("catalog is damaged"));
    repair_and_restart(&mut bench);
    assert_eq!(bench.offsets("t"), [0, 1, 2]);
}

#[test]
fn a_catalog_older_than_the_shard_has_seen_is_refused() {
    let (mut bench, _) = three_commits();
    let old = bench.shard().catalog().clone();
    bench.create("later", 1, &[]);
    bench.settle();
    old.store(&bench.disk, Path::new(DIRECTORY)).unwrap();
    assert!(
        bench
            .restart()
            .unwrap_err()
            .to_string()
            .contains("older than one that this shard has seen")
    );
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let (mut bench, segment) = three_commits();
    let id = bench.maintainer.context.store.segment_id(SegmentNumber(1));
    bench.disk.tamper(&segment, |bytes| {
        bytes[8] = 9;
        let checksum = id.checksum(0, &bytes[..32]);
        bytes[32..36].copy_from_slice(&checksum.to_le_bytes());
    });
    assert!(matches!(bench.restart(), Err(StorageError::NewerFormat { version: 9, .. })));
}

#[test]
fn after_a_failed_flush_nothing_is_acknowledged_until_recovery() {
    let (mut bench, _) = three_commits();
    bench.append("t", 0, &batch(Codec::None, None, &[("k", None)])).unwrap();
    let ticket = bench.shard().ticket();
    // The block and the manifest are written, and the flush fails.
    bench.disk.fail_after(2);
    assert!(bench.shard().run_until_settled().is_err());
    bench.disk.heal();
    assert!(matches!(bench.shard().outcome(ticket), Some(Err(_))));
    assert!(matches!(
        bench.append("t", 0, &batch(Codec::None, None, &[("k", None)])),
        Err(AppendError::Unavailable(_))
    ));

    // The page cache still shows the commit. If recovery serves it, it must also outlive a power cut.
    bench.restart().unwrap();
    let served = bench.offsets("t");
    bench.disk.cut_power();
    bench.restart().unwrap();
    assert_eq!(bench.offsets("t"), served);
}

#[test]
fn a_state_larger_than_a_segment_neither_rolls_for_ever_nor_stops_a_restart() {
    let mut bench = Bench::on(SimulatedDisk::new(0), 16 << 10);
    bench.create("t", 3000, &[]);
    (0..3000).for_each(|partition| {
        assert_eq!(bench.append("t", partition, &batch(Codec::None, None, &[("k", None)])), Ok(0))
    });
    bench.settle();
    bench.restart().unwrap();
    assert_eq!(bench.offsets("t"), [0]);
}

#[test]
fn a_failed_shard_serves_every_acknowledged_row_while_recoveries_fail_and_leave_nothing_behind() {
    let (mut bench, _) = three_commits();
    bench.append("t", 0, &batch(Codec::None, None, &[("k", None)])).unwrap();
    bench.shard().close_active_segment();
    while bench.offsets("t").len() < 4 {
        let shard = &mut *bench.shard();
        let operation = shard.next_operation().unwrap();
        shard.complete(operation.run(&bench.maintainer.context.store));
    }
    bench.disk.fail_after(0);
    assert!(bench.shard().run_until_settled().is_err());
    for _ in 0..5 {
        // Enough to make the next segment, and not to write to it.
        bench.disk.fail_after(6);
        let (context, catalog) =
            (bench.maintainer.context.clone(), bench.shard().catalog().clone());
        assert!(open_shard(context, catalog, Mode::Recover).is_err());
        assert_eq!((bench.offsets("t").len(), bench.files(".segment").len()), (4, 2));
    }
    bench.disk.heal();
    bench.restart().unwrap();
    assert_eq!(bench.offsets("t").len(), 4);
}

#[test]
fn a_repair_keeps_a_sealed_file_whose_edit_was_lost() {
    let (mut bench, _) = three_commits();
    bench.maintain("t");
    bench.produce("t", &[("k", None)]);
    let (sealed, segment) = (bench.files(".parquet").remove(0), bench.files(".segment").remove(0));
    bench.disk.tamper(&segment, |bytes| {
        let edit = bytes
            .windows(5)
            .position(|window| window.starts_with(b"BL2\x03") && window[4] > 0)
            .unwrap();
        bytes[edit] ^= 1;
    });
    repair_and_restart(&mut bench);
    assert!(
        bench
            .disk
            .paths()
            .contains(&sealed.with_file_name("set-aside").join(sealed.file_name().unwrap()))
    );
}

#[test]
fn a_repair_that_cannot_write_what_it_saves_keeps_the_damaged_file() {
    let (bench, _) = three_commits();
    // Two slabs, of which only the first is damaged.
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = std::iter::repeat_with(|| random.alphanumeric()).take(1 << 20).collect();
    for value in [&noise[..600_000], &noise[400_000..], "last"] {
        bench.append("t", 0, &batch(Codec::None, None, &[("k", Some(value))])).unwrap();
    }
    bench.maintain("t");
    let sealed = bench.files(".parquet").remove(0);
    bench.disk.tamper(&sealed, |bytes| bytes[100_000] ^= 1);
    // The new file is of the next epoch. A failure to make it reads like the loss of a file.
    bench.disk.refuse_to_open_with(Some("-000001-"), libc::EIO);
    assert!(repair(Arc::new(bench.disk.clone()), Path::new(DIRECTORY)).is_err());
    assert!(findings(&bench)[0].contains(&*sealed.to_string_lossy()));
}

#[test]
fn a_reader_keeps_its_files_through_recoveries_in_the_same_process() {
    let (mut bench, _) = three_commits();
    bench.maintain("t");
    let (topic, sealed) = (bench.topic("t"), bench.files(".parquet").remove(0));
    let reader = bench.shard().reader(&topic, PartitionId(0), Offset(0), true, 1 << 20).unwrap();
    bench.shard().delete_records(&topic, PartitionId(0), None).unwrap();
    bench.maintain("t");
    for _ in 0..2 {
        let (context, catalog, pins) = {
            let shard = bench.shard();
            (shard.context().clone(), shard.catalog().clone(), shard.pins())
        };
        bench.maintainer = StandaloneShard::maintained(
            reopen_shard(context, catalog, Mode::Recover, pins).unwrap(),
        );
        bench.settle();
        assert!(bench.files(".parquet").contains(&sealed));
    }
    let limits = FetchLimits { max_bytes: 1 << 20, at_least_one: true, unreadable: None };
    assert_eq!(Batch::read(&mut &reader.fetch(limits).unwrap()[..]).unwrap().record_count(), 3);
    drop(reader);
    bench.settle();
    assert!(bench.files(".parquet").is_empty());
}
