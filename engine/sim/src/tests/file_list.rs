//! A table with many sealed files, whose list is stored in pages.

use std::path::Path;
use std::sync::Arc;

use stoa_catalog::TableName;
use stoa_format::{BatchBuilder, Codec, Event, Offset, PartitionId, encode};
use stoa_io::{DAY_MS, HOUR_MS, SECTOR_BYTES};
use stoa_offline::{DataDirectory, repair};
use stoa_storage::{Effort, JobTarget, Scrubber};

use crate::bench::{Bench, DIRECTORY, VIEW};

/// Each file has one event of partition 0, and every third has one of partition 1 too. An event's
/// timestamp is ten times the number of its file.
fn with_files(count: i64, page_files: usize) -> Bench {
    let mut bench = Bench::on(crate::disk::SimulatedDisk::new(0), 96 << 10);
    bench.maintainer.page_files = page_files;
    bench.create("t", 2, &[]);
    for file in 0..count {
        let mut builder = BatchBuilder::new(Codec::None);
        builder.push(
            Event { offset: Offset(0), timestamp_ms: 10 * file, key: Some(b"k"), value: None },
            std::iter::empty(),
        );
        let batch = builder.finish();
        (0..1 + i32::from(file % 3 == 0))
            .for_each(|partition| _ = bench.append("t", partition, &batch).unwrap());
        bench.shard().close_active_segment();
        bench.settle();
        assert!(
            bench
                .maintainer
                .seal_all(&bench.maintainer.unsealed().unwrap())
                .iter()
                .all(Result::is_ok)
        );
        bench.maintainer.store_pages(bench.topic("t").id).unwrap();
    }
    roll(&bench);
    bench
}

/// Begins a segment, with a checkpoint that names today's pages.
fn roll(bench: &Bench) {
    bench
        .change(|catalog, clock| {
            catalog.create_topic(VIEW, "other", Some(1), &Default::default(), clock)
        })
        .unwrap();
    bench.produce("other", &[("k", None)]);
    bench.shard().close_active_segment();
    bench.settle();
    bench.change(|catalog, _| catalog.drop_table(VIEW, &TableName::topic("other"))).unwrap();
    bench.settle();
}

fn findings(bench: &Bench) -> usize {
    DataDirectory::open(Arc::new(bench.disk.clone()), Path::new(DIRECTORY))
        .unwrap()
        .verify(|_, _| {})
        .len()
}

#[test]
fn a_checkpoint_names_pages_and_not_their_files() {
    let size_bytes = |files| encode(with_files(files, 64).shard().state()).len();
    assert!(size_bytes(256) < 2 * size_bytes(4));
}

#[test]
fn every_offset_and_time_is_found_by_opening_few_files() {
    let mut bench = with_files(90, 8);
    for (partition, every) in [(0, 1), (1, 3)] {
        for offset in 0..90 / every {
            // Nothing is cached after it.
            bench.restart().unwrap();
            let (topic, partition) = (bench.topic("t"), PartitionId(partition));
            let reader =
                |from| bench.shard().reader(&topic, partition, Offset(from), true, 1).unwrap();
            let traffic = bench.disk.traffic_of(|| {
                let found = reader(0).find_time(10 * every * offset - 1).unwrap().unwrap();
                assert_eq!(found.offset, Offset(offset));
                assert_eq!(
                    reader(offset).find_time(0).unwrap().unwrap().timestamp_ms,
                    10 * every * offset
                );
            });
            assert!(traffic.opened_files < 30, "{traffic:?}");
        }
    }
}

#[test]
fn a_page_survives_the_loss_of_one_copy() {
    let mut bench = with_files(8, 4);
    bench.disk.tamper(&bench.files(".files")[0], |bytes| bytes[20] ^= 1);
    assert_eq!(findings(&bench), 1);
    bench.restart().unwrap();
    assert!(bench.offsets("t").into_iter().eq(0..8));
    repair(Arc::new(bench.disk.clone()), Path::new(DIRECTORY)).unwrap();
    assert_eq!(findings(&bench), 0);
}

#[test]
fn a_lost_page_stops_the_start_and_a_repair_sets_its_files_aside() {
    let mut bench = with_files(8, 4);
    let page = bench.files(".files").remove(0);
    bench
        .disk
        .tamper(&page, |bytes| [20, SECTOR_BYTES + 20].into_iter().for_each(|at| bytes[at] ^= 1));
    let error = bench.restart().unwrap_err().to_string();
    assert!(error.contains(&*page.to_string_lossy()), "{error}");
    assert_eq!(bench.files(".parquet").len(), 8);
    repair(Arc::new(bench.disk.clone()), Path::new(DIRECTORY)).unwrap();
    bench.restart().unwrap();
    assert!(bench.offsets("t").into_iter().eq(4..8));
    let is_kept = |path: &&std::path::PathBuf| {
        path.to_string_lossy().contains("set-aside")
            && path.extension().is_some_and(|end| end == "parquet")
    };
    assert_eq!(bench.disk.paths().iter().filter(is_kept).count(), 4);
}

#[test]
fn the_scrub_stores_a_page_again_that_has_lost_a_copy() {
    let bench = with_files(8, 4);
    bench.disk.tamper(&bench.files(".files")[0], |bytes| bytes[SECTOR_BYTES + 20] ^= 1);
    Scrubber::default().take_turn(&bench.maintainer).unwrap();
    bench.settle();
    assert_eq!(findings(&bench), 0);
}

#[test]
fn the_loss_of_any_edit_that_replaced_pages_costs_no_file_and_repeats_none() {
    for lost in 0..2 {
        let mut bench = with_files(12, 3);
        let table = bench.topic("t").id;
        bench.maintainer.page_files = 6;
        for replaced in [0..2, 1..2] {
            bench
                .maintainer
                .store_again(&bench.maintainer.job_snapshot(table).unwrap(), replaced)
                .unwrap();
            bench.settle();
        }
        bench.disk.tamper(bench.files(".segment").last().unwrap(), |bytes| {
            let mut edits = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(b"replaced"));
            let at = edits.nth(lost).unwrap();
            bytes[at] ^= 1;
        });
        repair(Arc::new(bench.disk.clone()), Path::new(DIRECTORY)).unwrap();
        bench.restart().unwrap();
        assert_eq!(bench.scan(&bench.topic("t")).unwrap().num_rows(), 12 + 4);
    }
}

#[test]
fn pages_leave_the_disk_with_their_files() {
    let bench = with_files(12, 3);
    let topic = bench.topic("t");
    (0..2).for_each(|partition| {
        _ = bench.shard().delete_records(&topic, PartitionId(partition), None).unwrap()
    });
    bench.maintain("t");
    roll(&bench);
    assert_eq!([".parquet", ".files"].map(|suffix| bench.files(suffix).len()), [0, 0]);
}

#[test]
fn a_routine_pass_opens_no_file_while_nothing_is_due() {
    let bench = Bench::without_cache();
    let policies: [&[_]; 4] = [
        &[],
        &[("cleanup.policy", "compact")],
        &[("retention.bytes", "12")],
        &[("retention.ms", "86400000")],
    ];
    for (name, settings) in ["kept", "compacted", "sized", "aged"].into_iter().zip(policies) {
        bench.create(name, 1, settings);
    }
    let tables: Vec<_> = bench.shard().catalog().tables().cloned().collect();
    for round in 0..3 {
        for table in &tables {
            bench
                .produce(&table.name.table, &[("a", Some("one")), ("b", Some("two")), ("c", None)]);
        }
        bench.maintain("kept");
        bench.advance(if round == 0 { DAY_MS } else { HOUR_MS });
    }
    let mut scrubber = Scrubber::default();
    let mut pass = || {
        bench.advance(60_000);
        bench.disk.traffic_of(|| {
            tables
                .iter()
                .for_each(|table| bench.maintainer.tidy(table.id, Effort::Routine).unwrap());
            assert!(bench.maintainer.due_for_sealing().unwrap().is_empty());
            scrubber.take_turn(&bench.maintainer).unwrap();
            bench.settle();
        })
    };
    assert!(pass().opened_files > 0);
    pass();
    assert_eq!([pass(), pass()].map(|traffic| traffic.opened_files), [0, 0]);
}
