//! One shard that commits to a bucket, and moves from node to node while writes to the bucket are
//! done, refused, lost or late, and while its old owners wake up.

use std::path::Path;
use std::sync::Arc;

use stoa_catalog::Catalog;
use stoa_format::{SegmentNumber, ShardId};
use stoa_io::{At, SharedMemory, StorageError};
use stoa_offline::{BlockingDriver, Mode, StandaloneShard};
use stoa_remote::{
    BucketFiles, BucketLog, ClusterCatalog, NodeStorage, Scratch, SealedCache, upload_on,
};
use stoa_shard::{Change, Shard};
use stoa_storage::{
    JobTarget, LogOperation, Maintainer, ShardAccess, ShardContext, Store, Unavailable,
};

use crate::bench::{Bench, DIRECTORY, VIEW, maintain_now, open};
use crate::bucket::SimulatedBucket;
use crate::clock::SimulatedClock;
use crate::disk::SimulatedDisk;
use crate::model::require;
use crate::tests::seeds;
use crate::workload::{SEGMENT_BYTES, Trial};

/// A node with an empty disk, which has fenced the shard's old owner.
pub(super) fn claim(
    bucket: &SimulatedBucket,
    like: &ShardContext,
) -> Result<(Arc<BucketLog>, ShardContext), StorageError> {
    let (directory, bucket) = (Path::new(DIRECTORY), bucket.shared());
    let scratch = Scratch::new(Arc::new(SimulatedDisk::new(0)), directory)?;
    let cache = SealedCache::new(bucket.clone(), scratch.clone(), 0);
    let storage = NodeStorage {
        bucket,
        scratch,
        cache,
        clock: like.clock.clone(),
        linger_us: 0,
        lease: None,
    };
    let disk = BucketLog::new(storage, ShardId(0), Box::new(|_| unreachable!("it is the owner")));
    disk.claim().at(directory)?;
    let store = {
        let (files, memory) = (Arc::new(BucketFiles(disk.clone())), SharedMemory::unlimited());
        Store::with_log(
            disk.clone(),
            memory,
            files,
            like.store.directory.clone(),
            ShardId(0),
            like.memory.cache,
        )
    };
    Ok((disk, ShardContext { store, ..like.clone() }))
}

pub(super) fn first_owner(bucket: &SimulatedBucket) -> (Bench, Arc<BucketLog>) {
    let mut node = None;
    let bench = Bench::adapted(SimulatedDisk::new(0), SEGMENT_BYTES, |context| {
        let (disk, context) = claim(bucket, &context).unwrap();
        node = Some(disk);
        context
    });
    (Bench { bucket: Some(bucket.clone()), ..bench }, node.unwrap())
}

/// Returns the new owner's disk, and the old owner.
fn take_over(
    bench: &mut Bench,
    bucket: &SimulatedBucket,
) -> Result<(Arc<BucketLog>, Maintainer<StandaloneShard>), StorageError> {
    let ((disk, context), catalog) =
        (claim(bucket, &bench.maintainer.context)?, bench.shard().catalog().clone());
    Ok((disk, std::mem::replace(&mut bench.maintainer, open(context, catalog, Mode::Recover)?)))
}

fn wake(
    Maintainer { shard, context, .. }: Maintainer<StandaloneShard>,
    in_flight: Vec<LogOperation>,
) -> Result<(), String> {
    let mut shard = shard.into_inner();
    let version = shard.catalog().version;
    shard.change(Change::Catalog(version));
    let ticket = shard.ticket();
    for operation in in_flight {
        let (is_commit, completion) =
            (matches!(operation, LogOperation::Commit { .. }), operation.run(&context.store));
        require!(
            !is_commit || completion.result.is_err(),
            "a commit that was under way at the fence succeeded"
        );
        shard.complete(completion);
    }
    require!(
        shard.run_until_settled().is_err() && shard.outcome(ticket) != Some(Ok(())),
        "an old owner committed"
    );
    Ok(())
}

fn move_about(seed: u64, bucket: &SimulatedBucket) -> Result<(), String> {
    let (bench, mut disk) = first_owner(bucket);
    let (mut run, mut asleep) = (Trial::on(seed, bench), Vec::new());
    bucket.set_flakiness(60);
    for _ in 0..4 {
        if run.random.bool() {
            bucket.fail_after(run.random.u64(..40));
        }
        run.work(30)?;
        let _ = disk.collect(i64::MAX);
        let epoch = run.bench.shard().epoch();
        // A late write of a claimant that gave up can defeat the next one.
        let mut attempts = (0..10).filter_map(|attempt| {
            bucket.fail_after(if attempt < 2 { run.random.u64(..6) } else { u64::MAX / 2 });
            take_over(&mut run.bench, bucket).ok()
        });
        let (next, old) = attempts.next().ok_or("no node could open the shard")?;
        bucket.heal();
        asleep.push((old, std::mem::take(&mut run.in_flight)));
        disk = next;
        disk.collect(i64::MAX).map_err(|error| error.to_string())?;
        run.check_survivor(epoch)?;
        if run.random.bool() {
            asleep.drain(..).try_for_each(|(old, in_flight)| wake(old, in_flight))?;
        }
    }
    asleep.into_iter().try_for_each(|(old, in_flight)| wake(old, in_flight))?;
    let epoch = run.bench.shard().epoch();
    (0..10)
        .find_map(|_| take_over(&mut run.bench, bucket).ok())
        .ok_or("no node could open the shard")?;
    run.check_survivor(epoch)
}

#[test]
fn a_shard_that_moves_between_nodes_loses_nothing_acknowledged() {
    for seed in seeds(25) {
        move_about(seed, &SimulatedBucket::new(seed))
            .unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
    }
}

#[test]
fn a_store_that_ignores_conditions_fails_the_simulation_and_the_check() {
    let bucket = SimulatedBucket::new(0);
    let clock = SimulatedClock::default();
    bucket.shared().check(&clock).unwrap();
    assert_eq!(bucket.names(), [""; 0]);
    bucket.ignore_conditions();
    assert!(
        bucket
            .shared()
            .check(&clock)
            .unwrap_err()
            .to_string()
            .contains("does not honour create-only")
    );
    assert!(move_about(0, &bucket).is_err());
}

#[test]
fn a_claimant_that_stalls_until_its_number_is_free_again_does_not_win() {
    let bucket = SimulatedBucket::new(0);
    let (bench, disk) = first_owner(&bucket);
    bench.create("t", 1, &[]);
    bench.produce("t", &[("a", Some("1"))]);
    // The owner has closed its segment, so the fence does not stop it from beginning the next.
    bench.shard().close_active_segment();
    let (closing, store) = (bench.shard().ticket(), &bench.maintainer.context.store);
    while bench.shard().outcome(closing).is_none() {
        let operation = bench.shard().next_operation().unwrap();
        bench.shard().complete(operation.run(store));
    }
    let next = SegmentNumber(bench.shard().durable_segment().0 + 1);
    let (_, stalled) = claim(&bucket, &bench.maintainer.context).unwrap();

    bench.produce("t", &[("b", Some("2"))]);
    bench.maintain("t");
    disk.collect(i64::MAX).unwrap();
    assert!(!bucket.names().iter().any(|name| name.contains(&format!("log/{:012}-", next.0))));
    let (catalog, space) = (bench.shard().catalog().clone(), store.space().unwrap());
    let mut claimant =
        Shard::begin(stalled, catalog, Default::default(), next, space, Default::default());
    assert!(
        claimant
            .run_until_settled()
            .unwrap_err()
            .to_string()
            .contains("another node has taken the shard")
    );

    let mut bench = bench;
    take_over(&mut bench, &bucket).unwrap();
    assert_eq!(bench.offsets("t"), [0, 1]);
}

#[test]
fn removed_files_leave_the_bucket_only_when_their_time_has_come() {
    let bucket = SimulatedBucket::new(0);
    let (bench, disk) = first_owner(&bucket);
    bench.create("t", 1, &[]);
    bench.produce("t", &[("a", Some("1"))]);
    bench.maintain("t");
    let topic = bench.topic("t");
    bench.advance(1000);
    bench.change(|catalog, _| catalog.drop_table(VIEW, &topic.name)).unwrap();
    bench.settle();
    let sealed = || bucket.names().iter().filter(|name| name.ends_with(".parquet")).count();
    disk.collect(999).unwrap();
    assert_eq!(sealed(), 1);
    disk.collect(1000).unwrap();
    assert_eq!(sealed(), 0);
}

#[test]
fn a_file_that_is_finished_after_its_shard_has_moved_leaves_the_bucket() {
    /// Gives the shard up between the upload of a file and its edit.
    struct Moving<'a>(&'a Bench, &'a BucketLog, &'a dyn Fn() -> usize);

    impl ShardAccess for Moving<'_> {
        fn call<T: Send + 'static>(
            &self,
            work: impl FnOnce(&mut dyn JobTarget) -> T + Send + 'static,
        ) -> Result<T, Unavailable> {
            if self.2() > 0 {
                self.0.shard().vacate();
                self.1.release();
            }
            self.0.maintainer.shard.call(work)
        }

        fn settle(&self) -> Result<(), Unavailable> {
            self.0.maintainer.shard.settle()
        }
    }

    let bucket = SimulatedBucket::new(0);
    let (bench, disk) = first_owner(&bucket);
    bench.create("t", 1, &[]);
    bench.produce("t", &[("a", Some("1"))]);
    let sealed = || bucket.names().iter().filter(|name| name.ends_with(".parquet")).count();
    let maintainer =
        Maintainer::new(Moving(&bench, &disk, &sealed), bench.maintainer.context.clone());
    maintain_now(&maintainer, bench.topic("t").id).unwrap_err();
    assert_eq!(sealed(), 0);
}

#[test]
fn a_new_owner_reads_a_bounded_number_of_commits() {
    let bucket = SimulatedBucket::new(0);
    let bench = Bench::adapted(SimulatedDisk::new(0), 64 << 20, |context| {
        claim(&bucket, &context).unwrap().1
    });
    bench.create("t", 1, &[]);
    for _ in 0..300 {
        bench.produce("t", &[("k", None)]);
    }
    assert_eq!(bucket.names().iter().filter(|name| name.contains("000000000001-")).count(), 512);
}

#[test]
fn an_uploaded_directory_is_a_cluster_with_all_its_data() {
    for seed in seeds(5) {
        let (mut run, bucket) =
            (Trial::new(seed, SimulatedDisk::new(seed)), SimulatedBucket::new(seed));
        run.work(60).unwrap();
        run.drive(usize::MAX);
        let (epoch, disk, clock) =
            (run.bench.shard().epoch(), Arc::new(run.bench.disk.clone()), run.bench.clock.clone());
        let upload = || upload_on(disk.clone(), clock.clone(), Path::new(DIRECTORY), &bucket);
        bucket.fail_after(8);
        upload().unwrap_err();
        bucket.heal();
        bucket.forget_late_writes();
        assert!(
            ClusterCatalog::read(&bucket)
                .err()
                .unwrap()
                .to_string()
                .contains("upload has not finished")
        );
        let other = Bench::on(SimulatedDisk::new(1), SEGMENT_BYTES);
        let catalog = Catalog::new(1, &*clock);
        catalog.store(&other.disk, Path::new(DIRECTORY)).unwrap();
        let refusal =
            upload_on(Arc::new(other.disk.clone()), clock.clone(), Path::new(DIRECTORY), &bucket);
        assert!(refusal.unwrap_err().to_string().contains("another directory"));
        upload().unwrap();
        assert!(upload().unwrap_err().to_string().contains("holds a cluster already"));
        assert_eq!(
            ClusterCatalog::read(&bucket).unwrap().0.catalog.version,
            run.bench.shard().catalog().version
        );
        take_over(&mut run.bench, &bucket).unwrap();
        run.check_survivor(epoch).unwrap();
    }
}
