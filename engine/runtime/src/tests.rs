//! The engine with its threads, on a simulated disk.

use std::sync::Arc;
use std::time::Duration;

use stoa_catalog::{CatalogError, Table, TableName};
use stoa_format::{
    BatchBuilder, CatalogVersion, Event, PartitionId, Producer, ProducerId, ShardId, ViewId,
};
use stoa_io::{Access, Disk};
use stoa_shard::AppendError;
use stoa_sim::SimulatedDisk;

use crate::config::{Config, Options};
use crate::engine::Engine;
use crate::operations::space::DiskRoom;
use crate::operations::transactions::Enlist;
use crate::start::Running;

const VIEW: ViewId = ViewId(0);

fn start(disk: &SimulatedDisk) -> Running {
    // A replay window would give a full disk its room back.
    let options = Options { replay_bytes: Some(0) };
    let (disk, directory) = (Some(Arc::new(disk.clone()) as _), "/data".into());
    let config = Config {
        disk,
        directory,
        shards: Some(2),
        memory_bytes: Some(128 << 20),
        ..Config::default()
    };
    Running::start_with(config, &options).unwrap()
}

fn small_disk(seed: u64) -> SimulatedDisk {
    let disk = SimulatedDisk::new(seed);
    disk.set_capacity(32 << 20);
    disk
}

fn wait<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

fn eventually(holds: impl Fn() -> bool) {
    let mut tries = (0..12_000).inspect(|_| std::thread::sleep(Duration::from_millis(5)));
    assert!(tries.any(|_| holds()), "it never happened");
}

fn create(engine: &Engine, name: &'static str) -> Arc<Table> {
    let settings = Default::default();
    wait(engine.change_catalog(move |catalog, clock| {
        catalog.create_topic(VIEW, name, Some(2), &settings, clock)
    }))
    .unwrap()
}

fn delete(engine: &Engine, name: &'static str) -> Result<(), CatalogError> {
    wait(engine.change_catalog(move |catalog, _| {
        catalog.drop_table(VIEW, &TableName::topic(name)).map(drop)
    }))
}

fn produce(engine: &Engine, topic: &Table, value: &[u8]) -> Result<(), AppendError> {
    let mut batch = BatchBuilder::default();
    batch.push(Event { value: Some(value), ..Event::default() }, std::iter::empty());
    wait(engine.append(topic, vec![(PartitionId(0), batch.finish().into())]))
}

/// `None` if there is no such topic.
fn events(engine: &Engine, name: &str) -> Option<i64> {
    let topic = engine.catalog().view(VIEW).unwrap().topic(name).ok()?.clone();
    Some(wait(engine.status(&topic)).unwrap().partitions[0].1.high_watermark.0)
}

#[test]
fn no_event_is_acknowledged_for_a_topic_that_a_restart_may_find_deleted() {
    let mut doubts = 0;
    for step in 0..12 {
        let disk = small_disk(step);
        let running = start(&disk);
        let (engine, topic) = (running.engine(), create(running.engine(), "t"));
        // The shards write nothing while the catalog fails, so only the catalog can stop them.
        for shard in engine.shards() {
            wait(shard.run(|shard| async move { shard.settle().await })).unwrap().unwrap();
        }
        disk.fail_some_after(step, 2);
        let report = delete(engine, "t");
        disk.heal();
        let is_acknowledged = produce(engine, &topic, b"later").is_ok();
        let crashed = disk.duplicate();
        crashed.cut_power();
        let found = events(start(&crashed).engine(), "t");
        assert!(!is_acknowledged || found == Some(1), "step {step}");
        match report {
            Ok(()) => assert_eq!(found, None),
            Err(CatalogError::InDoubt(_)) => {
                doubts += 1;
                assert!(!is_acknowledged);
                eventually(|| engine.is_ready() && events(engine, "t").is_none());
                assert_eq!(events(start(&disk.duplicate()).engine(), "t"), None);
            }
            Err(_) => assert!(is_acknowledged),
        }
    }
    assert_eq!(doubts, 1);
}

#[test]
fn on_a_disk_with_no_byte_left_it_starts_says_so_and_deletes() {
    let disk = small_disk(0);
    let fill = |name: &str| {
        let free_bytes = disk.space("/".as_ref()).unwrap().free_bytes;
        disk.create(name.as_ref(), Access::Cached).unwrap().allocate(free_bytes).unwrap();
    };
    let running = start(&disk);
    let (kept, bulk) = (create(running.engine(), "kept"), create(running.engine(), "bulk"));
    produce(running.engine(), &kept, b"kept").unwrap();
    wait(running.engine().maintain(kept.id)).unwrap();
    let mut noise = vec![0; 500_000];
    for seed in 0..20 {
        fastrand::Rng::with_seed(seed).fill(&mut noise);
        eventually(|| produce(running.engine(), &bulk, &noise).is_ok());
    }
    wait(running.engine().maintain(bulk.id)).unwrap();
    drop(running);

    fill("/other");
    let running = start(&disk);
    let engine = running.engine();
    assert_eq!((engine.disk_room(), engine.is_ready()), (DiskRoom::Full, false));
    assert_eq!(produce(engine, &kept, b"more"), Err(AppendError::DiskFull));
    fill("/another");
    delete(engine, "bulk").unwrap();
    eventually(|| engine.is_ready() && produce(engine, &kept, b"more").is_ok());
    eventually(|| engine.0.reserve.as_ref().unwrap().is_whole());
    assert_eq!(events(engine, "kept"), Some(2));
}

#[test]
fn a_shard_does_not_enlist_before_it_has_the_coordinators_catalog() {
    let running = start(&small_disk(0));
    let (engine, producer) = (running.engine(), Producer { id: ProducerId(7), epoch: 0 });
    let catalog = CatalogVersion(engine.catalog().version.0 + 1);
    let enlist = || {
        wait(
            engine.call(ShardId(0), Enlist { producer, serial: 1, added: Arc::default(), catalog }),
        )
    };
    assert!(enlist().is_err());
    create(engine, "t");
    assert_eq!(enlist(), Ok(()));
}
