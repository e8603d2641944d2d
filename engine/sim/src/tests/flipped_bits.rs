//! Flips every bit of every header and every small record, one at a time. Each flip is harmless or
//! is called damage. None is served, and none is taken for a newer format.

use std::ops::Range;
use std::path::Path;

use stoa_catalog::{CATALOG_COPY_FILE, CATALOG_FILE, Catalog};
use stoa_format::{BlockKind, Blocks, Document, FileLocation, Found, HEAD_BYTES};
use stoa_io::{Access, Condition, Disk, SECTOR_BYTES, StorageError};
use stoa_remote::{ClusterCatalog, Lease, Membership};
use stoa_storage::{CommitLog, JobTarget, segment_number};

use crate::bench::{Bench, DIRECTORY};
use crate::bucket::SimulatedBucket;
use crate::disk::SimulatedDisk;
use crate::tests::cluster::first_owner;

const SEGMENT_BYTES: usize = 64 << 10;
const SLOT_BYTES: usize = 36;
const BLOCK_HEADER_BYTES: usize = 24;

fn bits(bytes: Range<usize>) -> impl Iterator<Item = (usize, u8)> {
    bytes.flat_map(|at| (0..8).map(move |bit| (at, 1 << bit)))
}

fn contents(disk: &SimulatedDisk, path: &Path) -> Vec<u8> {
    let file = disk.open(path, Access::Cached).unwrap();
    file.read(0, file.length().unwrap() as usize).unwrap().to_vec()
}

fn assert_damage<T>(outcome: Result<T, StorageError>, at: usize) {
    let error = outcome.err().unwrap_or_else(|| panic!("a flip in byte {at} went unnoticed"));
    assert!(matches!(error, StorageError::Damaged { .. }), "byte {at}: {error}");
}

/// An event in each of a sealed file, a closed segment and the active one.
fn furnished() -> Bench {
    let bench = Bench::on(SimulatedDisk::new(0), SEGMENT_BYTES);
    bench.create("t", 1, &[]);
    bench.produce("t", &[("k", Some("sealed"))]);
    bench.maintain("t");
    bench.produce("t", &[("k", Some("closed"))]);
    bench.shard().close_active_segment();
    bench.settle();
    bench.produce("t", &[("k", Some("active"))]);
    bench
}

/// What a consumer gets after a restart on a copy of the disk, with one bit flipped.
fn read_after_flip(bench: &Bench, path: &Path, (at, bit): (usize, u8)) -> Result<(), StorageError> {
    let disk = bench.disk.duplicate();
    disk.tamper(path, |bytes| bytes[at] ^= bit);
    let rows = Bench::reopened(disk, SEGMENT_BYTES)?.consume_by("t", 0, 1 << 20)?;
    let values: Vec<_> = rows.into_iter().filter_map(|(_, _, value)| value).collect();
    assert_eq!(values, ["sealed", "closed", "active"], "byte {at} of {}", path.display());
    Ok(())
}

#[test]
fn the_other_copy_serves_after_any_flip_in_the_catalog() {
    let (bench, directory) = (furnished(), Path::new(DIRECTORY));
    let sound = contents(&bench.disk, &directory.join(CATALOG_FILE));
    for path in [CATALOG_FILE, CATALOG_COPY_FILE].map(|name| directory.join(name)) {
        for (at, bit) in bits(0..sound.len()) {
            bench.disk.tamper(&path, |bytes| bytes[at] ^= bit);
            assert_damage(Catalog::load(&bench.disk, &path), at);
            let catalog = Catalog::recover(&bench.disk, directory).unwrap();
            bench.disk.tamper(&path, |bytes| bytes[at] ^= bit);
            assert_eq!(catalog.encode(), sound);
        }
        bits(0..16).for_each(|flip| read_after_flip(&bench, &path, flip).unwrap());
        bench.disk.tamper(&path, |bytes| bytes[8] ^= 2);
        bench.shard().catalog().mend_files(&bench.disk, directory);
        assert_eq!(contents(&bench.disk, &path), sound);
    }
}

#[test]
fn the_other_slot_serves_after_any_flip_in_a_slot() {
    let bench = furnished();
    for path in bench.files(".segment") {
        for start in [0, SECTOR_BYTES] {
            bits(start..start + SLOT_BYTES)
                .for_each(|flip| read_after_flip(&bench, &path, flip).unwrap());
        }
    }
}

#[test]
fn any_flip_in_a_block_header_or_a_small_block_is_harmless_or_damage() {
    let (bench, mut kinds) = (furnished(), Vec::new());
    let store = &bench.maintainer.context.store;
    for path in bench.files(".segment") {
        let number = segment_number(&path.file_name().unwrap().to_string_lossy()).unwrap();
        let file = bench.disk.open(&path, Access::Cached).unwrap();
        let whole = HEAD_BYTES..file.length().unwrap();
        let mut blocks = Blocks::new(&*file, store.segment_id(number), whole).unwrap();
        while let Some(Found::Block(block)) = blocks.read_next().unwrap() {
            let is_small = matches!(block.kind, BlockKind::Change | BlockKind::Index);
            let length = if is_small { block.location.length as usize } else { BLOCK_HEADER_BYTES };
            let start = block.location.position as usize;
            for flip in bits(start..start + length) {
                if let failed @ Err(_) = read_after_flip(&bench, &path, flip) {
                    assert_damage(failed, flip.0);
                }
            }
            kinds.push(block.kind);
        }
    }
    use BlockKind::{Change, Checkpoint, Index, Rows};
    assert!([Change, Checkpoint, Index, Rows].iter().all(|kind| kinds.contains(kind)));
}

#[test]
fn any_flip_in_a_sealed_file_is_damage() {
    let bench = furnished();
    let data_file = *bench.shard().state().data_files().next().unwrap().1;
    let (store, FileLocation::Sealed(file)) = (&bench.maintainer.context.store, data_file.location)
    else {
        panic!("the oldest file is sealed");
    };
    let path = store.sealed_path(file.id);
    for (at, bit) in bits(0..4).chain(bits(file.tail_position as usize..file.length as usize)) {
        bench.disk.tamper(&path, |bytes| bytes[at] ^= bit);
        assert_damage(store.verify_sealed(file), at);
        bench.disk.tamper(&path, |bytes| bytes[at] ^= bit);
    }
}

/// The records of a replica and of a cluster share the catalog's frame, and differ in their magic.
#[test]
fn any_flip_in_a_record_of_a_bucket_is_damage() {
    let (simulated, bench) = (SimulatedBucket::new(0), Bench::new());
    let (bucket, clock) = (simulated.shared(), bench.clock.clone());
    ClusterCatalog::new(bench.shard().catalog().clone(), &*clock).create(&*bucket, None).unwrap();
    let mut member = Membership::new(bucket.clone(), clock.clone(), 1);
    member.poll(&Lease::new(clock.clone())).unwrap();
    let id = member.id;
    member.change(|roster| roster.join(id, "url")).unwrap();
    for name in ["cluster/catalog", "cluster/roster"] {
        let (sound, _) = bucket.get(name).unwrap();
        for (at, bit) in bits(0..sound.len()) {
            let mut flipped = sound.to_vec();
            flipped[at] ^= bit;
            bucket.put(name, &[flipped.into()], &Condition::Always).unwrap();
            let mut other = Membership::new(bucket.clone(), clock.clone(), 1);
            assert_damage(other.poll(&Lease::new(clock.clone())), at);
            bucket.delete(&[format!("cluster/node-{}", other.id)]).unwrap();
        }
        bucket.put(name, &[sound], &Condition::Always).unwrap();
    }
    super::replica::each_record(|sound, decode| {
        for (at, bit) in bits(0..sound.len()) {
            let mut flipped = sound.to_vec();
            flipped[at] ^= bit;
            assert_damage(decode(&flipped), at);
        }
    });
}

#[test]
fn any_flip_in_the_header_of_a_clusters_commit_is_damage() {
    let simulated = SimulatedBucket::new(0);
    let ((bench, disk), bucket) = (first_owner(&simulated), simulated.shared());
    let (name, path) = ("shard-000/log/000000000001-000000", Path::new("000000000001.segment"));
    let (sound, _) = bucket.get(name).unwrap();
    drop(bench);
    for (at, bit) in bits(0..52) {
        let mut flipped = sound.to_vec();
        flipped[at] ^= bit;
        bucket.put(name, &[flipped.into()], &Condition::Always).unwrap();
        disk.claim().unwrap();
        let error = disk
            .open(
                segment_number(&path.file_name().unwrap().to_string_lossy()).unwrap(),
                Access::Cached,
            )
            .unwrap_err()
            .to_string();
        assert!(error.contains("is damaged"), "byte {at}: {error}");
    }
}
