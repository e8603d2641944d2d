//! A shard whose replica is in a bucket that fails, and a restore from whatever that holds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stoa_format::{Document, Epoch, Offset, PartitionId, Producer, ShardId, ViewName};
use stoa_io::{Access, Bucket, Clock, Disk, MINUTE_MS, StorageError};
use stoa_offline::{LinkFile, Reach, reshard_with};
use stoa_remote::{
    Copier, CopierAccess, Cuts, RestoreOptions, Scratch, SealedCache, TieredDisk, restore_on,
};
use stoa_shard::{Additions, Caller, Committed, TransactionError};
use stoa_storage::{Scan, ShardContext, Store};

use super::recovery::{repair_and_restart, spoil};
use crate::bench::{Bench, DIRECTORY, VIEW};
use crate::bucket::SimulatedBucket;
use crate::disk::SimulatedDisk;
use crate::model::{Model, require, stored_serial};
use crate::tests::seeds;
use crate::tests::transactions::{begin, end, id, send};
use crate::workload::{KINDS, SEGMENT_BYTES, Trial};

impl CopierAccess for Bench {
    fn retired_paths(&self, _: ShardId) -> Option<Vec<PathBuf>> {
        Some(self.shard().retired_paths().collect())
    }

    fn is_parallel(&self) -> bool {
        false
    }
}

struct Replica {
    bucket: SimulatedBucket,
    cuts: Arc<Cuts>,
    copier: Copier,
}

/// That of a server which has just started on the bench's disk.
fn copier(bench: &Bench, bucket: &SimulatedBucket, budget_bytes: Option<u64>) -> Copier {
    let link = LinkFile::open(
        Arc::new(bench.disk.clone()),
        Path::new(DIRECTORY),
        "s3://simulated",
        &*bench.clock,
    );
    let recovered = Reach::recovered(std::slice::from_ref(&bench.shard()));
    Copier::new(bucket.shared(), bench.clock.clone(), link.unwrap(), recovered, budget_bytes)
        .unwrap()
}

impl Replica {
    /// With `is_tiered`, no sealed file stays on the disk.
    fn new(seed: u64, is_tiered: bool) -> (Bench, Replica) {
        let (bucket, cuts, disk, directory) = (
            SimulatedBucket::new(seed),
            Cuts::new(1),
            SimulatedDisk::new(seed),
            Path::new(DIRECTORY),
        );
        let bench = Bench::adapted(disk.clone(), SEGMENT_BYTES, |context| {
            let cache = SealedCache::new(
                bucket.shared(),
                Scratch::new(Arc::new(disk.clone()), directory).unwrap(),
                0,
            );
            let tiered =
                Arc::new(TieredDisk { local: Arc::new(disk.clone()), cache, shard: ShardId(0) });
            let store = Store::new(tiered, directory, 0, ShardId(0), 0);
            let replay_bytes = if is_tiered { 0 } else { u64::MAX };
            ShardContext { store, follower: Some(cuts.clone()), replay_bytes, ..context }
        });
        let copier = copier(&bench, &bucket, is_tiered.then_some(0));
        (bench, Replica { bucket, cuts, copier })
    }

    fn round(&mut self, bench: &Bench) -> Result<bool, StorageError> {
        self.copier.round(&self.cuts, std::slice::from_ref(&bench.maintainer.context.store), bench)
    }

    /// On another machine, whose power fails once on the way.
    fn restore(
        &self,
        old: &Bench,
        options: RestoreOptions,
        steps: u64,
    ) -> Result<Bench, StorageError> {
        let mut bench =
            Bench { disk: SimulatedDisk::new(steps), clock: old.clock.clone(), ..Bench::new() };
        let restore = || {
            restore_on(
                Arc::new(bench.disk.clone()),
                old.clock.clone(),
                &self.bucket,
                Path::new(DIRECTORY),
                options,
            )
        };
        bench.disk.fail_after(steps);
        let finished = restore().is_ok();
        bench.disk.cut_power();
        let is_marked = bench.disk.paths().iter().any(|path| path.ends_with("restoring"));
        if !finished && (is_marked || bench.disk.paths().is_empty()) {
            restore()?;
        }
        bench.restart().map(|()| bench)
    }
}

fn fail_over(seed: u64) -> Result<(), String> {
    let (bench, mut replica) = Replica::new(seed, seed % 2 == 1);
    let (mut run, mut models, mut promised) =
        (Trial::on(seed, bench), BTreeMap::from([(0, Model::default())]), 0);
    replica.round(&run.bench).map_err(|error| error.to_string())?;
    replica.bucket.set_flakiness(60);
    for _ in 0..80 {
        let kind = run.random.u8(..KINDS);
        run.operate(kind)?;
        models.insert(run.model.serial, run.model.clone());
        match run.random.u8(..16) {
            0 => replica.bucket.fail_after(run.random.u64(..4)),
            1 => replica.bucket.heal(),
            2..6 => drop(replica.round(&run.bench)),
            6 => {
                run.drive(usize::MAX);
                let outcome = replica.round(&run.bench);
                require!(
                    outcome.is_ok() || replica.bucket.has_failed(),
                    "the copy does not catch up: {outcome:?}"
                );
                promised = if outcome.is_ok() { run.model.serial } else { promised };
            }
            _ => {}
        }
    }
    replica.bucket.heal();
    let restored = replica
        .restore(&run.bench, RestoreOptions::default(), run.random.u64(..60))
        .map_err(|error| error.to_string())?;
    let serial = stored_serial(&restored);
    require!(serial >= promised, "it went back to operation {serial}, and {promised} was copied");
    require!(
        restored.shard().epoch().0 >= run.bench.shard().epoch().0 + 1000,
        "the epoch did not rise far"
    );
    models[&serial].check(&restored, 4096)?;

    run.end_transaction();
    run.drive(usize::MAX);
    let late = replica.round(&run.bench);
    require!(
        matches!(late, Err(StorageError::Unusable { .. })),
        "the old writer is not fenced: {late:?}"
    );
    let again = replica
        .restore(&run.bench, RestoreOptions::default(), u64::MAX / 2)
        .map_err(|error| error.to_string())?;
    require!(again.shard().epoch() > restored.shard().epoch(), "two restores share an epoch");
    models[&serial].check(&again, 4096)
}

#[test]
fn a_restore_gives_a_prefix_with_all_that_was_copied_and_fences_the_old_writer() {
    for seed in seeds(20) {
        fail_over(seed).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
    }
}

#[test]
fn the_lag_is_the_age_of_the_oldest_commit_that_the_replica_lacks() {
    let (bench, mut replica) = Replica::new(0, false);
    bench.create("t", 1, &[]);
    bench.settle();
    replica.round(&bench).unwrap();
    let lag_ms = |replica: &Replica| replica.cuts.status(bench.clock.steady_ms()).lag_ms;
    bench.clock.advance(5000);
    assert_eq!(lag_ms(&replica), 0);
    replica.bucket.fail_after(0);
    for _ in 0..3 {
        bench.produce("t", &[("k", None)]);
        bench.clock.advance(1000);
        replica.round(&bench).unwrap_err();
    }
    assert_eq!(lag_ms(&replica), 3000);
    replica.bucket.heal();
    replica.round(&bench).unwrap();
    assert_eq!(lag_ms(&replica), 0);
}

#[test]
fn a_restore_cuts_offsets_back_or_forgets_them() {
    let (bench, mut replica) = Replica::new(0, false);
    bench.create("t", 2, &[]);
    bench.produce("t", &[("a", None), ("b", None)]);
    let (group, topic) = (ViewName::new(VIEW, "g"), bench.topic("t"));
    let at = |partition, offset| {
        (
            topic.at(PartitionId(partition)),
            Committed { offset: Offset(offset), epoch: Epoch(0), metadata: String::new() },
        )
    };
    bench.shard().commit_offsets(&group, Caller::OUTSIDER, [at(0, 1), at(1, 7)].into()).unwrap();
    bench.settle();
    replica.round(&bench).unwrap();
    for (forget_offsets, expected) in [(false, vec![1, 0]), (true, vec![])] {
        let restored = replica
            .restore(&bench, RestoreOptions { forget_offsets, leave_sealed: false }, 1000)
            .unwrap();
        let shard = restored.shard();
        let offsets =
            shard.fetch_offsets(&group, Caller::OUTSIDER).unwrap().committed.unwrap().values();
        assert_eq!(offsets.map(|committed| committed.offset.0).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn no_producer_commits_what_is_left_of_a_transaction_after_a_restore() {
    for is_half_copied in [true, false] {
        let (bench, mut replica) = Replica::new(0, false);
        bench.create("t", 1, &[]);
        let init =
            |bench: &Bench, claims| bench.shard().init_transactional(&id(), MINUTE_MS, claims);
        let producer = init(&bench, None).unwrap().unwrap();
        begin(&bench, producer);
        send(&bench, producer, 0, true, "whole").unwrap();
        end(&bench, producer, true);
        if is_half_copied {
            begin(&bench, producer);
            send(&bench, producer, 1, true, "half").unwrap();
        }
        replica.round(&bench).unwrap();

        let restored = replica.restore(&bench, RestoreOptions::default(), 1000).unwrap();
        let outcome = restored.shard().decide(&id(), producer, true);
        assert_eq!(outcome, Err(TransactionError::TimedOut));
        let successor = Producer { epoch: producer.epoch + 1, ..producer };
        restored.shard().add_to_transaction(&id(), successor, &Additions::default()).unwrap_err();

        let again = init(&restored, Some(producer)).unwrap().unwrap();
        begin(&restored, again);
        send(&restored, again, 0, true, "next").unwrap();
        end(&restored, again, true);
        assert_eq!(restored.offsets("t").len(), 2);
    }
}

#[test]
fn a_sealed_file_that_is_lost_does_not_keep_later_commits_from_the_replica() {
    let (bench, mut replica) = Replica::new(0, true);
    bench.create("t", 1, &[]);
    bench.produce("t", &[("a", None)]);
    bench.maintain("t");
    replica.round(&bench).unwrap();
    let name = replica.bucket.names().into_iter().find(|name| name.ends_with(".parquet")).unwrap();
    let bytes = replica.bucket.get_range(&name, 0..replica.bucket.length(&name).unwrap()).unwrap();
    replica.bucket.delete(&replica.bucket.names()).unwrap();

    replica.copier = copier(&bench, &replica.bucket, Some(0));
    bench.create("later", 1, &[]);
    bench.produce("later", &[("b", None)]);
    replica.round(&bench).unwrap();

    // Put back, it is copied before it leaves the disk again.
    let path = Path::new(DIRECTORY).join(name.replace("sealed/", ""));
    bench.disk.create(&path, Access::Cached).unwrap().write(0, &bytes).unwrap();
    bench.create("last", 1, &[]);
    bench.settle();
    replica.round(&bench).unwrap();
    assert_eq!(bench.offsets("t"), [0]);

    replica.bucket.delete(&[name]).unwrap();
    let refusal = replica.restore(&bench, RestoreOptions::default(), 1000).err().unwrap();
    assert!(refusal.to_string().contains("--leave-sealed"), "{refusal}");
    let options = RestoreOptions { leave_sealed: true, forget_offsets: false };
    assert_eq!(replica.restore(&bench, options, 1000).unwrap().offsets("later"), [0]);
}

#[test]
fn a_file_that_is_only_in_the_bucket_stays_there_while_a_query_reads_it() {
    let (bench, mut replica) = Replica::new(0, true);
    bench.create("t", 1, &[]);
    bench.produce("t", &[("a", Some("1"))]);
    bench.maintain("t");
    replica.round(&bench).unwrap();
    assert_eq!(bench.files(".parquet").len(), 0);

    let topic = bench.topic("t");
    let scan = Arc::new(Scan::new(
        &[Arc::new(bench.shard().snapshot(&topic))],
        topic.schema().clone(),
        None,
    ));
    bench.change(|catalog, _| catalog.drop_table(VIEW, &topic.name)).unwrap();
    bench.settle();
    replica.round(&bench).unwrap();
    assert_eq!(scan.batches().map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 1);

    bench.settle();
    replica.round(&bench).unwrap();
    assert!(!replica.bucket.names().iter().any(|name| name.ends_with(".parquet")));
}

fn copy_of(bench: &Bench) -> Bench {
    let copy = Bench { disk: SimulatedDisk::new(0), ..Bench::new() };
    for path in bench.disk.paths() {
        let file = bench.disk.open(&path, Access::Cached).unwrap();
        let bytes = file.read(0, file.length().unwrap() as usize).unwrap();
        copy.disk.create(&path, Access::Cached).unwrap().write(0, &bytes).unwrap();
    }
    copy
}

#[test]
fn an_old_backup_of_the_directory_cannot_overwrite_the_replica() {
    let (mut bench, mut replica) = Replica::new(0, false);
    bench.create("t", 1, &[]);
    bench.produce("t", &[("a", None)]);
    replica.round(&bench).unwrap();
    let mut backup = copy_of(&bench);
    bench.produce("t", &[("b", None)]);
    replica.round(&bench).unwrap();

    // However far it gets by itself, through the tools or by being started.
    for count in [2, 1] {
        let (disk, clock) = (Arc::new(backup.disk.clone()), backup.clock.clone());
        reshard_with(disk, clock, Path::new(DIRECTORY), count, |_| {}).unwrap();
    }
    for _ in 0..3 {
        backup.restart().unwrap();
        let refusal = copier(&backup, &replica.bucket, None).connect(1).unwrap_err();
        assert!(refusal.to_string().contains("an old copy"), "{refusal}");
    }
    // The directory itself is let in, even with damage to its record of the replica.
    bench.disk.tamper(&Path::new(DIRECTORY).join("replica"), |bytes| bytes[20] ^= 1);
    bench.restart().unwrap();
    copier(&bench, &replica.bucket, None).connect(1).unwrap();
}

#[test]
fn a_repaired_directory_goes_on_with_its_replica_unless_it_is_an_old_copy() {
    for is_old in [false, true] {
        let (bench, mut replica) = Replica::new(0, false);
        bench.create("t", 1, &[]);
        bench.produce("t", &[("a", None)]);
        bench.maintain("t");
        bench.produce("t", &[("b", None)]);
        replica.round(&bench).unwrap();
        let mut copy = copy_of(&bench);
        if is_old {
            bench.produce("t", &[("c", None)]);
            replica.round(&bench).unwrap();
        }
        spoil(&copy, &copy.files(".parquet")[0], "STOASEAL");
        repair_and_restart(&mut copy);
        assert_eq!(copier(&copy, &replica.bucket, None).connect(1).is_err(), is_old);
    }
}

#[test]
fn a_sealed_file_is_copied_before_its_edit_and_deleted_if_no_round_needs_it() {
    let (bench, mut replica) = Replica::new(0, false);
    let bucket = replica.bucket.clone();
    let sealed = || bucket.names().iter().filter(|name| name.ends_with(".parquet")).count();
    bench.create("t", 1, &[]);
    bench.produce("t", &[("a", None)]);
    replica.round(&bench).unwrap();
    bench.maintain("t");
    assert_eq!(sealed(), 1);

    let topic = bench.topic("t");
    bench.change(|catalog, _| catalog.drop_table(VIEW, &topic.name)).unwrap();
    bench.settle();
    replica.round(&bench).unwrap();
    assert_eq!(sealed(), 0);
}

/// Hands `visit` the head and the link as they are stored, each with its decoder.
pub(super) fn each_record(visit: impl Fn(&[u8], &dyn Fn(&[u8]) -> Result<(), StorageError>)) {
    use stoa_offline::Link;
    use stoa_remote::{HEAD_NAME, Head};
    let (bench, mut replica) = Replica::new(0, false);
    replica.round(&bench).unwrap();
    let path = Path::new(DIRECTORY);
    let (head, _) = replica.bucket.shared().get(HEAD_NAME).unwrap();
    visit(&head, &|bytes| Head::decode(bytes, path).map(drop));
    let link = Link::find(&bench.disk, path).unwrap().unwrap().encode();
    visit(&link, &|bytes| Link::decode(bytes, path).map(drop));
}
