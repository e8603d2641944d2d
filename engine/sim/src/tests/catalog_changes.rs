//! A large catalog, which stores most changes in files of their own.

use std::path::Path;
use std::sync::Arc;

use stoa_catalog::{Catalog, CatalogError, TableName};
use stoa_format::Document;
use stoa_offline::DataDirectory;

use crate::bench::{Bench, DIRECTORY, VIEW};
use crate::disk::SimulatedDisk;
use crate::tests::seeds;

fn with_topics(count: usize) -> Bench {
    let bench = Bench::on(SimulatedDisk::new(0), 96 << 10);
    (0..count).for_each(|number| bench.create(&format!("t{number}"), 1, &[]));
    bench
}

fn stored(bench: &Bench) -> bytes::Bytes {
    Catalog::read(&bench.disk, Path::new(DIRECTORY)).unwrap().0.encode()
}

/// Each number makes a change that the one before allows.
fn change(bench: &Bench, number: usize) -> Result<(), CatalogError> {
    let name = TableName::topic(&format!("new{}", number / 3));
    bench.change(|catalog, clock| match number % 3 {
        0 => catalog.create_topic(VIEW, &name.table, Some(2), &Default::default(), clock).map(drop),
        1 => catalog.configure_table(VIEW, &name, &[("retention.ms", "-1")].into_iter().collect()),
        _ => catalog.drop_table(VIEW, &name).map(drop),
    })
}

#[test]
fn a_change_costs_about_the_same_bytes_in_a_catalog_of_any_size() {
    let bytes_each = |topics: usize| {
        let bench = with_topics(topics);
        let creations =
            || (0..topics / 4).for_each(|number| bench.create(&format!("more{number}"), 1, &[]));
        bench.disk.traffic_of(creations).written_bytes / (topics / 4) as u64
    };
    assert!(bytes_each(1024) <= 2 * bytes_each(64));
}

#[test]
fn what_a_change_reports_is_what_is_stored_wherever_the_disk_fails() {
    let bench = with_topics(40);
    for number in 0..6 {
        bench.settle();
        let before = bench.shard().catalog().encode();
        for (seed, failures) in
            seeds(2).flat_map(|seed| [1, 2, u64::MAX].map(|failures| (seed, failures)))
        {
            for step in 0.. {
                let mut trial = Bench::reopened(bench.disk.duplicate(), 96 << 10).unwrap();
                trial.disk.reseed(seed << 32 | step);
                trial.disk.fail_some_after(step, failures);
                let (report, has_failed) = (change(&trial, number), trial.disk.has_failed());
                let served = trial.shard().catalog().encode();
                trial.disk.cut_power();
                trial.restart().unwrap();
                assert_eq!(served == before, report.is_err());
                assert!(
                    stored(&trial) == served || matches!(report, Err(CatalogError::InDoubt(_))),
                    "{number}, {seed}, {step}"
                );
                // A file of a change that failed must not be taken for the next one's.
                trial.create("after", 1, &[]);
                trial.disk.cut_power();
                assert!(stored(&trial) == trial.shard().catalog().encode());
                if !has_failed {
                    break;
                }
            }
        }
        change(&bench, number).unwrap();
    }
}

#[test]
fn a_change_survives_the_loss_of_either_of_its_files_and_verify_names_it() {
    let bench = with_topics(43);
    let files: Vec<_> = bench
        .disk
        .paths()
        .into_iter()
        .filter(|path| path.to_string_lossy().contains("catalog.changes"))
        .collect();
    assert_eq!(files.len(), 6);
    for file in files {
        let disk = bench.disk.duplicate();
        disk.tamper(&file, |bytes| bytes[30] ^= 1);
        let directory = DataDirectory::open(Arc::new(disk), Path::new(DIRECTORY)).unwrap();
        assert!(directory.catalog().encode() == stored(&bench));
        let findings = directory.verify(|_, _| {});
        assert!(
            findings.len() == 1 && findings[0].error.to_string().contains(&*file.to_string_lossy()),
            "{findings:?}"
        );
    }
}
