//! One commit on the real disk, from the append to the flush, with no network.

use std::time::Instant;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use stoa_benches::json::JsonEvents;
use stoa_benches::workload::batch_of;
use stoa_engine::batch::{Batch, Codec};
use stoa_engine::catalog::SettingChange;
use stoa_engine::host::{Config, IoMode, Running};
use stoa_engine::ids::{PartitionId, ShardId, ViewId};

fn commit(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let mut group = criterion.benchmark_group("commit");
    for io in [IoMode::Auto, IoMode::Sync] {
        for (partitions, events) in [(1, 1), (64, 80)] {
            let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
            let running = Running::start(Config {
                directory: directory.path().into(),
                shards: Some(1),
                io,
                ..Config::default()
            })
            .unwrap();
            let topic = running.engine().change_catalog(move |catalog, clock| {
                catalog.create_topic(
                    ViewId(0),
                    "t",
                    Some(partitions),
                    &SettingChange::default(),
                    clock,
                )
            });
            let topic = runtime.block_on(topic).unwrap();
            let bytes = batch_of(Codec::None, &JsonEvents::new(1).take(events).collect::<Vec<_>>());
            group.throughput(Throughput::Bytes(bytes.len() as u64 * partitions as u64));
            group.bench_function(
                format!("{io:?}/{partitions} partitions of {events} events"),
                |bencher| {
                    bencher.iter_custom(|commits| {
                        let (topic, bytes) = (topic.clone(), bytes.clone());
                        let timed =
                            running.engine().shard(ShardId(0)).run(move |shard| async move {
                                let (batch, began) =
                                    (Batch::produced(&bytes).unwrap(), Instant::now());
                                for _ in 0..commits {
                                    let committed = shard.commit(|shard| {
                                        let mut budget = shard.begin_request();
                                        (0..partitions).try_for_each(|at| {
                                            shard
                                                .append(
                                                    &topic,
                                                    PartitionId(at),
                                                    &batch,
                                                    &mut budget,
                                                )
                                                .map(drop)
                                        })
                                    });
                                    committed.await.unwrap().unwrap();
                                }
                                began.elapsed()
                            });
                        runtime.block_on(timed).unwrap()
                    });
                },
            );
        }
    }
}

criterion_group!(benches, commit);
criterion_main!(benches);
