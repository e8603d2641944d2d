//! What the release of format 1 stored, upgraded with a crash at each step.
//!
//! The rows are compared with those that were read before the upgrade began. That those are the
//! ones that the release served is checked through a real server, in `tests/suites/releases`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow::util::display::{ArrayFormatter, FormatOptions};
use stoa_catalog::{CATALOG_COPY_FILE, CATALOG_FILE, Catalog};
use stoa_format::Document;
use stoa_io::{Bucket, Clock, Condition, Disk, FORMAT_VERSION};
use stoa_offline::{BlockingDriver, DataDirectory, Mode, StandaloneShard, open_shards};
use stoa_remote::{CATALOG_NAME, ClusterCatalog, upgrade_cluster};
use stoa_storage::{JobResult, Maintainer, Scan, Snapshot};

use crate::bench::{Bench, DIRECTORY, open};
use crate::bucket::SimulatedBucket;
use crate::clock::SimulatedClock;
use crate::disk::SimulatedDisk;
use crate::released::{released_directory, released_files};
use crate::tests::cluster::claim;
use crate::tests::seeds;

/// Each table's rows as text, sorted.
type Tables = BTreeMap<String, Vec<String>>;

fn rows_of(snapshots: &[Arc<Snapshot>]) -> Vec<String> {
    let (schema, mut rows) = (snapshots[0].table.schema().clone(), Vec::new());
    for batch in Arc::new(Scan::new(snapshots, schema, None)).batches().map(Result::unwrap) {
        let options = FormatOptions::new().with_null("NULL");
        let columns: Vec<_> = batch
            .columns()
            .iter()
            .map(|column| ArrayFormatter::try_new(column, &options).unwrap())
            .collect();
        let text = |row| columns.iter().map(|column| format!("{}|", column.value(row))).collect();
        rows.extend((0..batch.num_rows()).map(text));
    }
    rows.sort();
    rows
}

fn read(disk: &SimulatedDisk) -> Tables {
    let directory = DataDirectory::open(Arc::new(disk.clone()), Path::new(DIRECTORY)).unwrap();
    let tables = directory.catalog().tables();
    tables
        .map(|table| (table.id.to_string(), rows_of(&directory.snapshots(table).unwrap())))
        .collect()
}

/// Seals what format 1 left in segments, and stores each list of files as pages.
fn rewrite(maintainer: &Maintainer<StandaloneShard>) -> JobResult {
    maintainer
        .seal_all(&maintainer.unsealed()?)
        .into_iter()
        .try_for_each(|sealed| sealed.map(drop))?;
    let tables: Vec<_> = maintainer.shard.borrow().state().tables.keys().copied().collect();
    for table in tables {
        let job = maintainer.job_snapshot(table)?;
        if job.rows.files.list.iter().next().is_some() {
            maintainer.store_again(&job, 0..job.rows.files.list.pages().len())?;
        }
    }
    Ok(maintainer.shard.borrow_mut().run_until_settled()?)
}

/// What a server does at its first start, and its maintenance afterwards.
fn upgrade(disk: &SimulatedDisk) -> JobResult {
    let (shared, clock): (Arc<dyn Disk>, Arc<dyn Clock>) =
        (Arc::new(disk.clone()), Arc::new(SimulatedClock::default()));
    let (catalog, shards) = open_shards(&shared, &clock, Path::new(DIRECTORY))?;
    catalog.mend_files(disk, Path::new(DIRECTORY));
    shards.into_iter().try_for_each(|shard| rewrite(&StandaloneShard::maintained(shard)))
}

fn formats(disk: &SimulatedDisk) -> [u32; 2] {
    [CATALOG_FILE, CATALOG_COPY_FILE]
        .map(|name| Catalog::load_with_format(disk, &Path::new(DIRECTORY).join(name)).unwrap().1)
}

fn crash_at_each_step(folder: &str) {
    let original = released_directory(folder);
    let before = read(&original);
    assert_eq!(formats(&original), [1, 1]);
    assert!(before.values().map(Vec::len).sum::<usize>() > 100);
    for seed in seeds(1) {
        for step in 0.. {
            let disk = original.duplicate();
            disk.reseed(seed << 32 | step);
            disk.fail_after(step);
            let (_, has_crashed) = (upgrade(&disk), disk.has_failed());
            disk.cut_power();
            assert!(read(&disk) == before, "seed {seed}, after a crash at step {step}");
            upgrade(&disk).unwrap();
            assert!(read(&disk) == before, "seed {seed}, upgraded after a crash at step {step}");
            assert_eq!(formats(&disk), [FORMAT_VERSION; 2]);
            if !has_crashed {
                let directory = DataDirectory::open(Arc::new(disk), Path::new(DIRECTORY)).unwrap();
                assert!(step > 50 && directory.verify(|_, _| {}).is_empty());
                break;
            }
        }
    }
}

#[test]
fn a_crash_at_any_step_of_a_directorys_upgrade_is_harmless() {
    crash_at_each_step("directory");
}

#[test]
fn a_directory_that_was_repaired_upgrades_whole() {
    let disk = released_directory("repaired");
    let before = read(&disk);
    upgrade(&disk).unwrap();
    assert!(read(&disk) == before);
}

fn released_cluster(seed: u64) -> SimulatedBucket {
    let bucket = SimulatedBucket::new(seed);
    for (path, bytes) in released_files("cluster") {
        bucket
            .put(path.to_str().unwrap(), std::slice::from_ref(bytes), &Condition::Always)
            .unwrap();
    }
    bucket
}

fn cluster_format(bucket: &SimulatedBucket) -> u32 {
    ClusterCatalog::decode_with_format(&bucket.get(CATALOG_NAME).unwrap().0, Path::new(""))
        .unwrap()
        .1
}

/// A new node upgrades the cluster, and takes its first shard.
fn take_over(bucket: &SimulatedBucket) -> JobResult<Tables> {
    upgrade_cluster(bucket, |_| {})?;
    let (catalog, like) =
        (ClusterCatalog::read(bucket)?.0.catalog, Bench::new().maintainer.context);
    let maintainer = open(claim(bucket, &like)?.1, catalog.clone(), Mode::Recover)?;
    rewrite(&maintainer)?;
    let shard = maintainer.shard.borrow();
    Ok(catalog
        .tables()
        .map(|table| (table.id.to_string(), rows_of(&[Arc::new(shard.snapshot(table))])))
        .collect())
}

#[test]
fn a_failure_at_any_step_of_a_clusters_upgrade_is_harmless() {
    let whole = take_over(&released_cluster(0)).unwrap();
    assert!(whole.values().map(Vec::len).sum::<usize>() > 50);
    for step in 0.. {
        let bucket = released_cluster(step);
        bucket.fail_after(step);
        let (_, has_failed) = (take_over(&bucket), bucket.has_failed());
        bucket.heal();
        // A late write of the node that gave up can defeat the next one.
        let found = (0..10).find_map(|_| take_over(&bucket).ok());
        assert!(found.as_ref() == Some(&whole), "step {step}");
        assert_eq!(cluster_format(&bucket), FORMAT_VERSION);
        if !has_failed {
            assert!(step > 5);
            break;
        }
    }
}

#[test]
fn a_cluster_is_not_upgraded_while_a_node_of_format_1_runs() {
    let (bucket, beats) = (released_cluster(0), Cell::new(0_u8));
    let heartbeat =
        bucket.names().into_iter().find(|name| name.starts_with("cluster/node-")).unwrap();
    let beat = |_| {
        let bytes = vec![beats.replace(beats.get() + 1)].into();
        bucket.put(&heartbeat, &[bytes], &Condition::Always).unwrap();
    };
    let error = upgrade_cluster(&bucket, beat).unwrap_err().to_string();
    assert!(error.contains("nodes of format 1 are running"), "{error}");
    assert_eq!(cluster_format(&bucket), 1);
}
