//! Changes the shard count of a random workload's directory, with a power cut at every step.

use std::path::Path;
use std::sync::Arc;

use stoa_io::{Access, Disk};
use stoa_offline::{DataDirectory, reshard_with};

use crate::bench::{Bench, DIRECTORY};
use crate::disk::SimulatedDisk;
use crate::tests::seeds;
use crate::workload::Trial;

#[test]
fn a_change_of_the_shard_count_keeps_everything_through_a_crash_at_any_step() {
    for seed in seeds(1) {
        for step in 0.. {
            let mut run = Trial::new(seed, SimulatedDisk::new(step));
            run.work(25).unwrap();
            run.end_transaction();
            run.drive(usize::MAX);
            let (disk, clock, epoch) =
                (run.bench.disk.clone(), run.bench.clock.clone(), run.bench.shard().epoch());
            let reshard = |count| {
                reshard_with(
                    Arc::new(disk.clone()),
                    clock.clone(),
                    Path::new(DIRECTORY),
                    count,
                    |_| {},
                )
            };
            disk.fail_after(step);
            let finished = reshard(3).is_ok() && !disk.has_failed();
            disk.cut_power();

            let directory =
                DataDirectory::open(Arc::new(disk.clone()), Path::new(DIRECTORY)).unwrap();
            assert!(directory.verify(|_, _| {}).is_empty(), "seed {seed}, step {step}");
            assert!(!finished || directory.catalog().shards == 3);
            reshard(1).unwrap();
            run.bench.restart().unwrap();
            run.check_survivor(epoch)
                .unwrap_or_else(|fault| panic!("seed {seed}, step {step}: {fault}"));
            let in_use = run.bench.files(".parquet").len() + run.bench.files(".segment").len();
            let with_rows = disk.paths().into_iter().filter(|path| {
                path.extension().is_some_and(|end| end == "parquet" || end == "segment")
            });
            assert_eq!(with_rows.count(), in_use, "seed {seed}, step {step}: old shards are left");
            if finished {
                break;
            }
        }
    }
}

#[test]
fn an_operators_copy_of_a_shard_is_left_alone() {
    let (bench, directory) = (Bench::new(), Path::new(DIRECTORY));
    let copy = directory.join("shard-000.bak/000000000001.segment");
    bench.disk.create_directory(copy.parent().unwrap()).unwrap();
    bench.disk.create(&copy, Access::Cached).unwrap();
    reshard_with(Arc::new(bench.disk.clone()), bench.clock.clone(), directory, 2, |_| {}).unwrap();
    assert!(bench.disk.paths().contains(&copy));
}
