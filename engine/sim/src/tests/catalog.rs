//! Every kind of change to the catalog, made at every step of every job, with the disk failing at
//! every step of the change.
//!
//! What the change reports, what the shard serves and what a restart finds must agree, and no row
//! may go that the catalog in force does not give up.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use arrow::array::AsArray;
use arrow::datatypes::{Int32Type, Int64Type};
use stoa_catalog::{Catalog, CatalogError, ExpansionRequest, TableName};
use stoa_format::{CatalogVersion, Codec, ColumnType, Declared, PartitionId};
use stoa_io::{Clock, DAY_MS};
use stoa_offline::StandaloneShard;
use stoa_storage::{Effort, JobTarget, Maintainer, MaintenanceError, ShardAccess, Unavailable};

use crate::bench::{Bench, VIEW, batch};
use crate::disk::SimulatedDisk;

type Change = fn(&mut Catalog, &dyn Clock) -> Result<(), CatalogError>;
type Job = fn(&Maintainer<Racing<'_>>, &Bench) -> Result<(), MaintenanceError>;

const PARTITIONS: i32 = 2;
/// Of each partition. All have one key.
const EVENTS: i64 = 5;

fn target() -> TableName {
    TableName::new("s", "e")
}

fn expand(catalog: &mut Catalog, clock: &dyn Clock) -> Result<(), CatalogError> {
    let columns = ["a", "b"].map(|name| Declared::new(name, ColumnType::Int64)).into();
    let request = ExpansionRequest {
        into: target(),
        columns,
        delimiter: None,
        copy_source: false,
        backfill: true,
    };
    catalog.create_expansion(VIEW, "t", &request, clock)
}

const CHANGES: [(&str, Change); 9] = [
    ("begin a rebuild", |catalog, clock| {
        catalog.begin_rebuild(VIEW, "t", (None, &Default::default()), clock).map(drop)
    }),
    ("drop a column", |catalog, _| catalog.drop_expansion_columns(VIEW, "t", &["b".into()])),
    ("give a column another type", |catalog, _| {
        catalog.drop_expansion_columns(VIEW, "t", &["b".into()])?;
        catalog.add_expansion_columns(VIEW, "t", &[Declared::new("b", ColumnType::String)])
    }),
    ("drop the expansion", |catalog, _| catalog.drop_expansion(VIEW, "t")),
    ("drop the target", |catalog, _| {
        catalog.drop_expansion(VIEW, "t").and_then(|()| catalog.drop_schema(VIEW, "s", true))
    }),
    ("expand anew", |catalog, clock| {
        catalog.drop_expansion(VIEW, "t")?;
        catalog.drop_table(VIEW, &target()).and_then(|_| expand(catalog, clock))
    }),
    ("delete the topic", |catalog, _| catalog.drop_table(VIEW, &TableName::topic("t")).map(drop)),
    ("make the topic anew", |catalog, clock| {
        catalog.drop_table(VIEW, &TableName::topic("t"))?;
        catalog.create_topic(VIEW, "t", Some(PARTITIONS), &Default::default(), clock).map(drop)
    }),
    ("keep everything", |catalog, _| {
        let settings = [("cleanup.policy", "delete"), ("retention.ms", "-1")].into_iter().collect();
        catalog.configure_table(VIEW, &TableName::topic("t"), &settings)
    }),
];

const JOBS: [(&str, Job); 4] = [
    ("sealing", |maintainer, _| {
        let waiting = maintainer.unsealed()?;
        waiting
            .into_iter()
            .try_for_each(|(segment, table)| maintainer.seal(table, segment).map(drop))
    }),
    ("backfill", |maintainer, bench| maintainer.backfill(bench.topic("t").id, bench).map(drop)),
    ("compaction and merging", |maintainer, bench| {
        maintainer.tidy(bench.topic("t").id, Effort::Thorough)
    }),
    ("retention", |maintainer, bench| {
        bench.clock.advance(8 * DAY_MS);
        maintainer.tidy(bench.topic("t").id, Effort::Thorough)
    }),
];

/// A shard on which something else happens before one of a job's calls.
struct Racing<'a> {
    shard: &'a StandaloneShard,
    calls_left: Cell<Option<usize>>,
    rival: &'a dyn Fn(),
}

impl ShardAccess for Racing<'_> {
    fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn JobTarget) -> T + Send + 'static,
    ) -> Result<T, Unavailable> {
        if self.calls_left.replace(self.calls_left.get().and_then(|left| left.checked_sub(1)))
            == Some(0)
        {
            (self.rival)();
        }
        self.shard.call(work)
    }

    fn settle(&self) -> Result<(), Unavailable> {
        self.shard.settle()
    }
}

fn produce(bench: &Bench) {
    for partition in 0..PARTITIONS {
        bench
            .append("t", partition, &batch(Codec::Lz4, None, &[("k", Some(r#"{"a":1,"b":2}"#))]))
            .unwrap();
    }
}

/// Sealed files that compaction and retention would cut down, a backfill to do, and a closed segment
/// with rows of the topic and of its target.
fn furnished() -> SimulatedDisk {
    let bench = Bench::on(SimulatedDisk::new(0), 96 << 10);
    bench.create("t", PARTITIONS, &[("cleanup.policy", "compact,delete")]);
    for round in 1..=EVENTS {
        if round == EVENTS {
            bench.change(expand).unwrap();
        }
        produce(&bench);
        bench.shard().close_active_segment();
        bench.settle();
        for (segment, table) in
            bench.maintainer.unsealed().unwrap().into_iter().filter(|_| round < EVENTS)
        {
            bench.maintainer.seal(table, segment).unwrap();
        }
    }
    bench.settle();
    bench.disk
}

/// The partition and the offset of each row, if there is such a table.
fn rows_of(bench: &Bench, name: &TableName) -> Option<BTreeSet<(i32, i64)>> {
    let rows = bench.scan(&bench.find(name)?).unwrap();
    let partitions = rows["_partition"].as_primitive::<Int32Type>().values().iter().copied();
    let offsets = rows["_offset"].as_primitive::<Int64Type>().values().iter().copied();
    let found: BTreeSet<_> = partitions.zip(offsets).collect();
    assert_eq!(found.len(), rows.num_rows(), "an event is there twice");
    Some(found)
}

/// Returns whether the job made as many calls as that, and whether the disk got to fail.
fn race(
    disk: SimulatedDisk,
    change: Change,
    job: Job,
    call: usize,
    failing: (u64, u64),
) -> (bool, bool) {
    let mut bench = Bench::reopened(disk, 96 << 10).unwrap();
    let (topic, before) = (TableName::topic("t"), bench.shard().catalog().version);
    let (first_id, report) = (bench.topic("t").id, RefCell::new(None));
    let rival = || {
        bench.settle();
        let rows = rows_of(&bench, &topic).unwrap();
        bench.disk.fail_some_after(failing.0, failing.1);
        report.replace(Some((bench.change(change), bench.disk.has_failed(), rows)));
        bench.disk.heal();
    };
    let shard =
        Racing { shard: &bench.maintainer.shard, calls_left: Cell::new(Some(call)), rival: &rival };
    let outcome = job(&Maintainer::new(shard, bench.maintainer.context.clone()), &bench);
    assert!(!matches!(outcome, Err(MaintenanceError::Storage(_))), "{outcome:?}");
    let Some((report, has_failed, rows_at_change)) = report.take() else { return (false, false) };

    let possible = match report {
        Ok(()) => vec![CatalogVersion(before.0 + 1)],
        Err(CatalogError::InDoubt(_)) => vec![before, CatalogVersion(before.0 + 1)],
        Err(CatalogError::Storage(_)) => vec![before],
        Err(error) => panic!("{error}"),
    };
    assert_eq!(bench.shard().catalog().version, possible[0], "served against reported");
    let acknowledges = bench.shard().check_available().is_ok();
    assert_eq!(acknowledges, possible.len() == 1, "nothing is acknowledged while it is in doubt");
    let served = acknowledges.then(|| {
        bench.find(&topic).into_iter().for_each(|_| produce(&bench));
        bench.settle();
        [&topic, &target()].map(|name| rows_of(&bench, name))
    });

    bench.disk.cut_power();
    bench.restart().unwrap();
    assert!(possible.contains(&bench.shard().catalog().version), "stored against reported");
    let found = [&topic, &target()].map(|name| rows_of(&bench, name));
    assert!(served.is_none_or(|served| served == found), "stored against served");
    let Some(table) = bench.find(&topic) else { return (true, has_failed) };
    if table.id == first_id && !table.settings.compact {
        assert!(found[0].as_ref().unwrap().is_superset(&rows_at_change), "an old policy went on");
    }
    if table.expansion.is_some() {
        bench.catch_up("t").unwrap();
        assert!(rows_of(&bench, &target()).unwrap().is_superset(found[0].as_ref().unwrap()));
    }
    bench.maintain("t");
    let end = bench.shard().bounds(&table, PartitionId(0)).unwrap().high_watermark.0;
    assert_eq!(end, i64::from(table.id == first_id) * EVENTS + i64::from(acknowledges));
    (true, has_failed)
}

#[test]
fn any_change_may_come_at_any_step_of_any_job() {
    let disk = furnished();
    for (change_name, change) in CHANGES {
        for (job_name, job) in JOBS {
            println!("{change_name}, during {job_name}");
            let calls =
                (0..).take_while(|call| race(disk.duplicate(), change, job, *call, (0, 0)).0);
            assert!(calls.count() >= 3);
        }
    }
}

#[test]
fn what_a_change_reports_is_what_is_served_and_stored_wherever_the_disk_fails() {
    let (disk, mut random) = (furnished(), fastrand::Rng::with_seed(0));
    for _ in super::seeds(1) {
        for ((change_name, change), failures) in
            CHANGES.iter().flat_map(|each| [1, 2, u64::MAX].map(|count| (each, count)))
        {
            let fails_at = |step: &u64| {
                let ((job_name, job), call) = (JOBS[random.usize(..JOBS.len())], random.usize(..3));
                println!(
                    "{change_name}, at call {call} of {job_name}; {failures} failures from step {step}"
                );
                let disk = disk.duplicate();
                disk.reseed(random.u64(..));
                race(disk, *change, job, call, (*step, failures)).1
            };
            assert!((0..).take_while(fails_at).count() >= 10);
        }
    }
}
