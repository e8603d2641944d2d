//! Damages a small data directory, and then does everything to it that a server and the tools do.
//!
//! The input's first byte picks a format, a file, and whether its checksums are forged afterwards.
//! Each four more are a position, a byte and a length. With true checksums, whatever is read must be right.
//! With forged ones it may be anything, but nothing may panic or run away.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use stoa_catalog::{ExpansionRequest, TableName};
use stoa_format::{
    BlockLocation, Blocks, Codec, ColumnType, Declared, Epoch, Found, HEAD_BYTES, Manifest, Offset,
    PartitionId, Producer, ProducerId, RANGE_BYTES, SealedFile, SegmentId, Sequence, ViewName,
};
use stoa_io::{Access, DAY_MS, Disk, SECTOR_BYTES};
use stoa_offline::{DataDirectory, repair};
use stoa_shard::{Additions, Caller, Committed, Decision};
use stoa_storage::{FetchLimits, JobTarget, Scan, file_name, segment_number};

use crate::bench::{Bench, DIRECTORY, Row, VIEW, batch, maintain_now};
use crate::disk::SimulatedDisk;
use crate::released::released_directory;

const MAX_CHANGES: usize = 8;

/// A compacted, expanded topic with a sealed file, a closed segment and an active one.
fn furnish() -> Bench {
    let bench = Bench::on(SimulatedDisk::new(0), 96 << 10);
    bench.create("t", 2, &[("cleanup.policy", "compact,delete")]);
    let columns = vec![Declared::new("n", ColumnType::List(Box::new(ColumnType::String)))];
    let request = ExpansionRequest {
        into: TableName::new("public", "e"),
        columns,
        delimiter: None,
        copy_source: false,
        backfill: false,
    };
    bench.change(|catalog, clock| catalog.create_expansion(VIEW, "t", &request, clock)).unwrap();
    let (producer, at) =
        (Producer { id: ProducerId(7), epoch: 0 }, bench.topic("t").at(PartitionId(1)));
    for round in 0..3 {
        let events = [(&*format!("key {round}"), Some(r#"{"n": ["a", null]}"#)), ("gone", None)];
        bench.shard().enlist(
            producer,
            round as u64,
            &Additions { partitions: vec![at], group: None },
        );
        let sequence = Sequence { producer, first: 2 * round, transactional: true };
        bench.append("t", 1, &batch(Codec::Lz4, Some(sequence), &events)).unwrap();
        bench.shard().mark(&Decision {
            producer,
            serial: round as u64,
            commit: round != 1,
            shards: Default::default(),
        });
        let committed = Committed { offset: Offset(1), epoch: Epoch(0), metadata: String::new() };
        bench
            .shard()
            .commit_offsets(&ViewName::new(VIEW, "g"), Caller::OUTSIDER, [(at, committed)].into())
            .unwrap();
        bench.produce("t", &events[..1]);
        match round {
            0 => seal_all(&bench),
            1 => bench.shard().close_active_segment(),
            _ => {}
        }
        bench.settle();
    }
    bench
}

/// It is made once, because that takes as long as all the rest.
struct Original {
    disk: SimulatedDisk,
    /// Those of the first shard.
    segments: Vec<PathBuf>,
    sealed: Vec<SealedFile>,
    rows: Vec<Option<Vec<Row>>>,
}

static TODAY: LazyLock<Original> = LazyLock::new(|| Original::of(furnish().disk));
static FORMAT_1: LazyLock<Original> =
    LazyLock::new(|| Original::of(released_directory("directory")));

impl Original {
    fn of(disk: SimulatedDisk) -> Original {
        let bench = Bench::reopened(disk.duplicate(), 96 << 10).unwrap();
        let sealed =
            bench.shard().state().data_files().filter_map(|(_, file)| file.sealed()).collect();
        let directory = &bench.maintainer.context.store.directory;
        let is_segment = |path: &PathBuf| {
            path.starts_with(directory) && path.extension().is_some_and(|end| end == "segment")
        };
        Original {
            segments: disk.paths().into_iter().filter(is_segment).collect(),
            sealed,
            rows: rows(&bench),
            disk,
        }
    }

    fn chosen(choice: u8) -> &'static Original {
        if choice >= 224 { &FORMAT_1 } else { &TODAY }
    }

    /// Its disk has the original's files, which its shard has from the next restart.
    fn copy(&self) -> Bench {
        Bench { disk: self.disk.duplicate(), ..Bench::on(SimulatedDisk::new(0), 96 << 10) }
    }
}

fn seal_all(bench: &Bench) {
    bench.shard().close_active_segment();
    bench.settle();
    for (segment, table) in bench.maintainer.unsealed().unwrap() {
        assert!(bench.maintainer.seal(table, segment).unwrap());
    }
}

fn spoil(bytes: &mut [u8], positions: &[usize], changes: &[u8]) {
    for change in changes.chunks(4).take(MAX_CHANGES) {
        let [low, high, byte, length] =
            std::array::from_fn(|at| change.get(at).copied().unwrap_or(0xff));
        let first = usize::from(u16::from_le_bytes([low, high])) % positions.len();
        positions[first..]
            .iter()
            .take(1 + usize::from(length % 15))
            .for_each(|at| bytes[*at] = byte);
    }
}

fn rows(bench: &Bench) -> Vec<Option<Vec<Row>>> {
    let catalog = bench.shard().catalog().clone();
    let topics = catalog.view(VIEW).unwrap().topics();
    let own = topics.flat_map(|topic| {
        topic
            .partitions()
            .filter(|(_, shard)| shard.0 == 0)
            .map(move |(partition, _)| (topic, partition))
    });
    own.map(|(topic, partition)| bench.consume_by(&topic.name.table, partition.0, 4096).ok())
        .collect()
}

/// Errors are in order here.
fn use_everything(bench: &Bench) {
    let tables: Vec<_> = bench.shard().catalog().tables().cloned().collect();
    for table in &tables {
        let snapshot = [Arc::new(bench.shard().snapshot(table))];
        Arc::new(Scan::new(&snapshot, table.schema().clone(), None))
            .batches()
            .map_while(Result::ok)
            .for_each(drop);
        bench.shard().status(table);
        for (partition, _) in
            table.partitions().filter(|(_, shard)| table.is_topic() && shard.0 == 0)
        {
            let start = bench.shard().bounds(table, partition).unwrap().start;
            let Ok(reader) = bench.shard().reader(table, partition, start, true, usize::MAX) else {
                continue;
            };
            let _ =
                reader.fetch(FetchLimits { max_bytes: 4096, at_least_one: true, unreadable: None });
            let _ = reader.find_latest();
        }
    }
    for topic in tables.iter().filter(|table| table.is_topic() && bench.find(&table.name).is_some())
    {
        let _ =
            bench.append(&topic.name.table, 0, &batch(Codec::None, None, &[("key 0", Some("{}"))]));
    }
    bench.advance(DAY_MS);
    tables.iter().for_each(|table| drop(maintain_now(&bench.maintainer, table.id)));
    bench.shard().metrics();
}

fn verifies(bench: &Bench) -> bool {
    let directory = DataDirectory::open(Arc::new(bench.disk.clone()), Path::new(DIRECTORY));
    directory.is_ok_and(|directory| directory.verify(|_, _| {}).is_empty())
}

/// Damage that the checksums see: reads fail or are right, and what a repair keeps is right.
fn check_honest(mut bench: Bench, original: &Original) {
    let before = &original.rows;
    let sound = verifies(&bench);
    let restarted = bench.restart();
    assert!(restarted.is_ok() || !sound, "verify found nothing, and then {restarted:?}");
    for (now, before) in restarted.iter().flat_map(|()| rows(&bench)).zip(before) {
        assert!(now == *before || now.is_none() && !sound, "{before:?} became {now:?}");
    }
    if repair(Arc::new(bench.disk.clone()), Path::new(DIRECTORY)).is_ok() {
        assert!(verifies(&bench), "a repair left damage");
        bench.restart().unwrap();
        for (now, before) in rows(&bench).into_iter().flatten().zip(before.iter().flatten()) {
            assert!(
                now.iter().all(|row| before.contains(row)),
                "a repair made {now:?} of {before:?}"
            );
        }
        use_everything(&bench);
    }
}

fn block_locations(bench: &Bench, path: &Path, segment: SegmentId) -> Vec<BlockLocation> {
    let file = bench.disk.open(path, Access::Cached).unwrap();
    let mut blocks = Blocks::new(&*file, segment, HEAD_BYTES..file.length().unwrap()).unwrap();
    let found = std::iter::from_fn(|| blocks.read_next().unwrap());
    found
        .filter_map(
            |found| if let Found::Block(block) = found { Some(block.location) } else { None },
        )
        .collect()
}

/// A segment, with its manifests.
pub fn segment(input: &[u8]) {
    const SLOT_BYTES: usize = 32;
    let Some((choice, changes)) = input.split_first() else { return };
    let original = Original::chosen(*choice);
    let (mut bench, paths) = (original.copy(), &original.segments);
    let path = &paths[usize::from(choice >> 1) % paths.len()];
    let number = segment_number(&path.file_name().unwrap().to_string_lossy()).unwrap();
    let segment = bench.maintainer.context.store.segment_id(number);
    let blocks = block_locations(&bench, path, segment);
    let in_slots = [0, SECTOR_BYTES].into_iter().flat_map(|slot| slot..slot + SLOT_BYTES);
    let positions: Vec<_> = in_slots
        .chain(
            blocks.iter().flat_map(|location| location.position as usize..location.end() as usize),
        )
        .collect();
    bench.disk.tamper(path, |bytes| spoil(bytes, &positions, changes));
    if choice & 1 == 0 {
        return check_honest(bench, original);
    }
    bench.disk.tamper(path, |bytes| {
        let mut chains = vec![(0, 0)];
        for location in &blocks {
            let block = &mut bytes[location.position as usize..location.end() as usize];
            let checksum = segment.checksum(location.position, &block[4..]);
            block[..4].copy_from_slice(&checksum.to_le_bytes());
            chains.push((
                location.end(),
                Manifest::extend_chain(chains[chains.len() - 1].1, checksum),
            ));
        }
        for (position, slot) in
            (0..).step_by(SECTOR_BYTES).zip(bytes.chunks_mut(SECTOR_BYTES).take(2))
        {
            let length = u64::from_le_bytes(*slot[24..].first_chunk().unwrap());
            let (_, chain) = chains.iter().rfind(|(end, _)| *end <= length).unwrap();
            slot[12..16].copy_from_slice(&chain.to_le_bytes());
            let checksum = segment.checksum(position, &slot[..SLOT_BYTES]);
            slot[SLOT_BYTES..][..4].copy_from_slice(&checksum.to_le_bytes());
        }
    });
    verifies(&bench);
    if bench.restart().is_ok() {
        use_everything(&bench);
    }
}

pub fn sealed_file(input: &[u8]) {
    let Some((choice, changes)) = input.split_first() else { return };
    let original = Original::chosen(*choice);
    let (mut bench, files) = (original.copy(), &original.sealed);
    let mut file = files[usize::from(choice >> 1) % files.len()];
    let (path, mut spoilt) = (original.segments[0].with_file_name(file_name(file.id)), Vec::new());
    bench.disk.tamper(&path, |bytes| {
        // The padding is left out.
        let positions: Vec<_> =
            (0..bytes.len()).filter(|at| !bytes[*at..].starts_with(&[0; 16])).collect();
        spoil(bytes, &positions, changes);
        spoilt.clone_from(bytes);
    });
    if choice & 1 == 0 {
        return check_honest(bench, original);
    }
    bench.restart().unwrap();
    let (store, (pages, tail)) =
        (&bench.maintainer.context.store, spoilt.split_at(file.tail_position as usize));
    file.tail_checksum = crc32c::crc32c(tail);
    if let Ok(mut footer) = store.load_footer(file) {
        Arc::get_mut(&mut footer.directory).unwrap().checksums =
            pages.chunks(RANGE_BYTES).map(crc32c::crc32c).collect();
        store.keep_footer(Arc::new(footer));
        use_everything(&bench);
    }
}
