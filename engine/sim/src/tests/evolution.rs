//! A table that follows new fields and new schemas, and is backfilled and rebuilt, through crashes.
//!
//! An event's rows follow from its offset alone. So whatever a crash has left of the topic, the table must
//! have exactly the rows of the events that are there, and of those that were deleted.

use std::collections::BTreeSet;

use arrow::array::{Array, AsArray, Int64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use stoa_catalog::{
    Catalog, CatalogError, ColumnChoice, ExpansionOptions, ExpansionRequest, SchemaContent,
    TableName,
};
use stoa_format::{
    BatchBuilder, ColumnType, Declared, Event, Events, Offset, PartitionId, Producer, ProducerId,
    Sequence,
};
use stoa_io::Clock;
use stoa_shard::{Acting, Additions, Decision, Offered};
use stoa_storage::{Effort, JobResult, JobTarget, ShardAccess, WholeEngine};

use crate::bench::{Bench, VIEW};
use crate::disk::SimulatedDisk;
use crate::tests::seeds;

const TOPIC: &str = "t";
const TRANSACTIONAL: Producer = Producer { id: ProducerId(7), epoch: 0 };
/// Each is the one before, with a field wider or with one more.
const VERSIONS: [&str; 3] = [
    r#"{"name": "n", "type": "int"}"#,
    r#"{"name": "n", "type": "long"}"#,
    r#"{"name": "n", "type": "long"}, {"name": "added", "type": "string", "default": ""}"#,
];

fn target() -> TableName {
    TableName::new("public", "rows")
}

fn options() -> ExpansionOptions {
    let mut options = ExpansionOptions::default();
    (options.follows_registry, options.evolves, options.explodes) = (true, true, true);
    options
}

/// The name of the field that only some events have.
fn extra_field(offset: i64) -> String {
    format!("f{}", offset / 4 % 5)
}

/// Every fourth is Avro of the first version. The others are arrays of one to three objects.
fn value_at(offset: i64) -> Vec<u8> {
    let object =
        format!(r#"{{"n": {}, "{}": 1, "o": {{"{1}": 1}}}}"#, offset % 60, extra_field(offset));
    match offset % 4 {
        0 => vec![0, 0, 0, 0, 1, 2 * (offset % 60) as u8],
        count => format!("[{}]", vec![object; count as usize].join(",")).into(),
    }
}

struct Run {
    bench: Bench,
    random: fastrand::Rng,
    /// The partition and the offset of each event that has been deleted, or may have been.
    deleted: BTreeSet<(i64, i64)>,
    serial: u64,
}

fn numbers(rows: &RecordBatch, name: &str) -> Int64Array {
    cast(&rows[name], &DataType::Int64).unwrap().as_primitive::<Int64Type>().clone()
}

impl Run {
    /// The topic has events before its expansion.
    fn new(seed: u64) -> Run {
        let bench = Bench::on(SimulatedDisk::new(seed), 96 << 10);
        bench.create(TOPIC, 2, &[]);
        let mut run = Run {
            bench,
            random: fastrand::Rng::with_seed(seed),
            deleted: BTreeSet::new(),
            serial: 0,
        };
        run.register().unwrap();
        (0..4).for_each(|_| run.produce().unwrap());
        let request = ExpansionRequest {
            into: target(),
            columns: Vec::new(),
            delimiter: None,
            copy_source: false,
            backfill: true,
        };
        let choice = (&ColumnChoice::Registry, &options());
        run.bench
            .change(|catalog, clock| {
                catalog.create_expansion_with(VIEW, TOPIC, &request, choice, clock)
            })
            .unwrap();
        run.bench.settle();
        run
    }

    fn register(&self) -> Option<()> {
        let registry = self.bench.shard().catalog().view(VIEW).unwrap().registry().clone();
        let fields =
            VERSIONS.get(registry.versions("t-value", stoa_catalog::Deleted::Hidden).count())?;
        let mut content = SchemaContent::default();
        content.text = format!(r#"{{"type": "record", "name": "R", "fields": [{fields}]}}"#).into();
        let candidate = registry.candidate("t-value", content, false).unwrap();
        self.bench.change(|catalog, _| catalog.register_schema(VIEW, candidate)).ok().map(drop)
    }

    fn change(&self, change: impl FnOnce(&mut Catalog, &dyn Clock) -> Result<(), CatalogError>) {
        let outcome = self.bench.change(change);
        assert!(outcome.is_ok() || self.bench.has_failed(), "{outcome:?}");
    }

    /// As a server does it.
    fn produce(&mut self) -> JobResult {
        let (topic, mut builder) = (self.bench.topic(TOPIC), BatchBuilder::default());
        let at = topic.at(PartitionId(self.random.i32(0..2)));
        if self.random.u8(..4) == 0 {
            let producers = self.bench.shard().producers(&topic, at.partition).unwrap();
            let first = producers
                .first()
                .and_then(|status| status.last_sequence)
                .map_or(0, |last| last + 1);
            self.bench.shard().enlist(
                TRANSACTIONAL,
                self.serial,
                &Additions { partitions: vec![at], group: None },
            );
            builder.sequence =
                Some(Sequence { producer: TRANSACTIONAL, first, transactional: true });
        }
        let next = self.bench.shard().state().partition(at).map_or(0, |own| own.next.0);
        for delta in 0..self.random.i64(1..5) {
            builder.push(
                Event {
                    offset: Offset(delta),
                    value: Some(&value_at(next + delta)),
                    ..Event::default()
                },
                std::iter::empty(),
            );
        }
        let offered = [Offered::new(at, builder.finish().into())];
        let mut prepared = self.bench.prepare(&offered);
        while !prepared.new_fields.is_empty() {
            prepared.new_fields.into_iter().try_for_each(|fields| self.bench.evolve(fields))?;
            prepared = self.bench.prepare(&offered);
        }
        let outcome =
            self.bench.shard().append_prepared(prepared, Acting::ForAnybody).unwrap().remove(0);
        assert!(outcome.is_ok() || self.bench.has_failed(), "{outcome:?}");
        Ok(())
    }

    fn end_transaction(&mut self) {
        let (commit, shards) = (self.random.bool(), Default::default());
        self.bench.shard().mark(&Decision {
            producer: TRANSACTIONAL,
            serial: self.serial,
            commit,
            shards,
        });
        self.serial += 1;
    }

    fn events(&self) -> Option<BTreeSet<(i64, i64)>> {
        let scanned = self.bench.scan(&self.bench.topic(TOPIC)).ok()?;
        let events = Events::new(&scanned);
        Some(
            (0..scanned.num_rows())
                .map(|row| (events.partition(row).0.into(), events.offset(row).0))
                .collect(),
        )
    }

    fn is_backfilled(&self) -> bool {
        let topic = self.bench.topic(TOPIC);
        self.bench.shard().status(&topic).backfill_remaining == 0
    }

    /// Only events that the table has got, since no backfill could bring the others back.
    fn delete_events(&mut self) -> Option<()> {
        self.bench.maintainer.shard.settle().ok().filter(|()| self.is_backfilled())?;
        let (topic, partition) = (self.bench.topic(TOPIC), PartitionId(self.random.i32(0..2)));
        let before =
            self.random.i64(0..=self.bench.shard().bounds(&topic, partition).ok()?.last_stable.0);
        let events = self.events()?.into_iter();
        self.deleted.extend(
            events.filter(|(own, offset)| *own == i64::from(partition.0) && *offset < before),
        );
        self.bench.shard().delete_records(&topic, partition, Some(Offset(before))).ok().map(drop)
    }

    fn begin_rebuild(&mut self) {
        let kind = [ColumnType::String, ColumnType::Int64, ColumnType::Int16]
            [self.random.usize(..3)]
        .clone();
        let object =
            Declared::new("o", ColumnType::Struct(vec![Declared::new("f0", ColumnType::Int8)]));
        let others = (0..5).map(|number| Declared::new(&format!("f{number}"), ColumnType::Int32));
        let columns = ColumnChoice::Given(
            [Declared::new("n", kind), object].into_iter().chain(others).map(Into::into).collect(),
        );
        let choice = (self.random.bool().then_some(&columns), &options());
        self.change(|catalog, clock| catalog.begin_rebuild(VIEW, TOPIC, choice, clock).map(drop));
    }

    /// Whatever fails does so because the disk has, which the caller sees.
    fn operate(&mut self) {
        let (topic, maintainer) = (self.bench.topic(TOPIC).id, &self.bench.maintainer);
        match self.random.u8(..20) {
            0..=4 => _ = self.produce(),
            5..=6 => self.end_transaction(),
            7 => _ = self.register(),
            8..=9 => _ = self.delete_events(),
            10..=11 if self.bench.topic(TOPIC).rebuild().is_none() || self.random.u8(..8) == 0 => {
                self.begin_rebuild()
            }
            12 if self.bench.topic(TOPIC).rebuild().is_some() && self.random.bool() => {
                self.change(|catalog, _| catalog.cancel_rebuild(VIEW, TOPIC))
            }
            10..=16 => {
                _ = maintainer
                    .backfill(topic, &self.bench)
                    .and_then(|_| self.bench.advance_rebuild(TOPIC))
            }
            17 => {
                let rows = self.bench.find(&target()).unwrap().id;
                self.bench.shard().close_active_segment();
                let _ = maintainer.shard.settle();
                maintainer.seal_all(&maintainer.unsealed().unwrap());
                let _ = maintainer.tidy(rows, Effort::Thorough);
            }
            _ if maintainer.shard.settle().is_ok() && !self.bench.has_failed() => self.check(),
            _ => {}
        }
    }

    /// All that the shard has accepted must be durable.
    fn check(&self) {
        let (Some(events), Ok(rows)) =
            (self.events(), self.bench.scan(&self.bench.find(&target()).unwrap()))
        else {
            return assert!(self.bench.has_failed());
        };
        let [partitions, offsets, indexes, values] =
            ["_partition", "_offset", "_index", "n"].map(|name| numbers(&rows, name));
        let found = BTreeSet::from_iter(
            (0..rows.num_rows())
                .map(|row| (partitions.value(row), offsets.value(row), indexes.value(row))),
        );
        assert_eq!(found.len(), rows.num_rows(), "a row is there twice");
        let expected = events.union(&self.deleted).flat_map(|&(partition, offset)| {
            (0..(offset % 4).max(1)).map(move |index| (partition, offset, index))
        });
        let expected = BTreeSet::from_iter(expected);
        assert!(
            found == expected || found.is_subset(&expected) && !self.is_backfilled(),
            "{:?}",
            found.symmetric_difference(&expected)
        );
        assert_eq!(rows["_error"].null_count(), rows.num_rows(), "{:?}", rows["_error"]);
        for (row, offset) in offsets.values().iter().enumerate() {
            assert_eq!(values.iter().nth(row), Some(Some(offset % 60)));
            assert!(
                offset % 4 == 0 || numbers(&rows, &extra_field(*offset)).is_valid(row),
                "the field of {offset} has no column"
            );
        }
    }

    fn crash(&mut self) {
        self.bench.disk.heal();
        if self.random.bool() {
            self.bench.disk.cut_power();
        }
        self.bench.restart().unwrap();
        self.check();
    }

    /// Returns whether the disk failed before the operations were done.
    fn work(&mut self, operations: usize) -> bool {
        (0..operations).any(|_| {
            self.operate();
            self.bench.has_failed()
        })
    }

    fn finish(mut self) {
        self.end_transaction();
        self.bench.catch_up(TOPIC).unwrap();
        assert!(self.is_backfilled() && self.bench.topic(TOPIC).rebuild().is_none());
        self.check();
        assert_eq!(self.bench.shard().catalog().tables().count(), 2, "a draft is left");
    }
}

#[test]
fn each_event_is_expanded_once_wherever_a_crash_comes() {
    for seed in seeds(1) {
        for step in 0.. {
            println!("seed {seed}, step {step}");
            let mut run = Run::new(seed);
            run.bench.disk.fail_after(step);
            let has_failed = run.work(30);
            run.crash();
            run.finish();
            if !has_failed {
                break;
            }
        }
    }
}

#[test]
fn each_event_is_expanded_once_through_crash_after_crash() {
    for seed in seeds(20) {
        println!("seed {seed}");
        let mut run = Run::new(seed);
        for _ in 0..6 {
            run.bench.disk.fail_after(run.random.u64(..200));
            run.work(40);
            run.crash();
        }
        run.finish();
    }
}

#[test]
fn a_crash_between_the_commits_that_carry_rows_over_splits_no_event() {
    let (bench, mut options) = (Bench::new(), ExpansionOptions::default());
    bench.create(TOPIC, 1, &[]);
    options.explodes = true;
    let request = ExpansionRequest {
        into: target(),
        columns: Vec::new(),
        delimiter: None,
        copy_source: false,
        backfill: false,
    };
    let columns = ColumnChoice::Given(vec![Declared::new("text", ColumnType::String).into()]);
    bench
        .change(|catalog, clock| {
            catalog.create_expansion_with(VIEW, TOPIC, &request, (&columns, &options), clock)
        })
        .unwrap();
    // Blocks end in the middle of these.
    let value =
        format!("[{}]", vec![format!(r#"{{"text": "{}"}}"#, "x".repeat(100_000)); 7].join(","));
    (0..5).for_each(|_| {
        _ = bench.produce(TOPIC, &[("a", Some(&value)), ("b", Some(r#"{"text": ""}"#))])
    });
    let topic = bench.topic(TOPIC);
    bench.shard().delete_records(&topic, PartitionId(0), Some(Offset(9))).unwrap();
    bench
        .change(|catalog, clock| catalog.begin_rebuild(VIEW, TOPIC, (None, &options), clock))
        .unwrap();
    bench.settle();
    for step in (0..).step_by(3) {
        let mut bench = Bench::reopened(bench.disk.duplicate(), 1 << 20).unwrap();
        bench.disk.fail_after(step);
        let outcome = bench.catch_up(TOPIC);
        bench.disk.heal();
        bench.disk.cut_power();
        bench.restart().unwrap();
        bench.catch_up(TOPIC).unwrap();
        let rows = bench.scan(&bench.find(&target()).unwrap()).unwrap();
        let distinct =
            BTreeSet::from_iter(numbers(&rows, "_offset").iter().zip(&numbers(&rows, "_index")));
        assert_eq!((rows.num_rows(), distinct.len()), (40, 40), "step {step}");
        if outcome.is_ok() {
            break;
        }
    }
}

#[test]
fn a_rebuilds_table_goes_with_its_topic_and_with_its_expansion() {
    for drops_topic in [true, false] {
        let mut run = Run::new(0);
        run.begin_rebuild();
        run.change(|catalog, _| match drops_topic {
            true => catalog.drop_table(VIEW, &TableName::topic(TOPIC)).map(drop),
            false => catalog.drop_expansion(VIEW, TOPIC),
        });
        assert!(run.bench.shard().catalog().tables().all(|table| !table.is_draft()));
    }
}
