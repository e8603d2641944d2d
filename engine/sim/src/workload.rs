//! Random operations, applied to a shard and to the model alike.
//!
//! The shard commits in order, so after a crash it must equal the model as it was after some
//! operation, and none earlier than the last that was acknowledged. That one comparison shows
//! that nothing acknowledged is lost, no request is split and no offset is reused.

use std::collections::VecDeque;

use stoa_catalog::{ExpansionRequest, Keying, TableName};
use stoa_format::{
    Codec, ColumnType, Declared, Epoch, Offset, PartitionId, Producer, ProducerId, Sequence,
    ViewName,
};
use stoa_io::{Clock, HOUR_MS};
use stoa_shard::{Additions, Caller, Committed, Decision, Ticket};
use stoa_storage::{Effort, JobResult, JobTarget, LogOperation, MaintenanceError};

use crate::bench::{Bench, VIEW, batch};
use crate::disk::SimulatedDisk;
use crate::model::{
    COMPACTED, COUNTERS, EXPANDED, EXPIRING, Fate, GROUP, KEYED, Model, PARTITIONS, PLAIN, TOPICS,
    Written, require, stored_serial,
};

pub(crate) const KINDS: u8 = 25;
pub(crate) const SEGMENT_BYTES: usize = 96 << 10;
const TRANSACTIONAL: Producer = Producer { id: ProducerId(7), epoch: 0 };

pub(crate) struct Trial {
    pub(crate) bench: Bench,
    pub(crate) random: fastrand::Rng,
    pub(crate) model: Model,
    /// The model after each operation that may yet be lost, and after the last that may not.
    history: VecDeque<(Ticket, Model)>,
    pub(crate) in_flight: Vec<LogOperation>,
}

impl Trial {
    pub(crate) fn new(seed: u64, disk: SimulatedDisk) -> Trial {
        // A replay window that keeps everything, one that must let segments go, or none.
        let replay_bytes = [u64::MAX, 2 * SEGMENT_BYTES as u64, 0][(seed % 3) as usize];
        Trial::on(seed, Bench::with_window(disk, SEGMENT_BYTES, replay_bytes))
    }

    pub(crate) fn on(seed: u64, bench: Bench) -> Trial {
        bench.create(PLAIN, PARTITIONS, &[("retention.ms", "-1")]);
        bench.create(COMPACTED, PARTITIONS, &[("cleanup.policy", "compact")]);
        bench.create(EXPIRING, PARTITIONS, &[("retention.ms", "86400000")]);
        let columns = [Declared::new("n", ColumnType::Int64)];
        bench.create_keyed((COMPACTED, KEYED), Keying::Upsert, &columns);
        let counters = TableName::new("public", COUNTERS);
        bench
            .change(|catalog, clock| catalog.create_table(VIEW, &counters, &columns, clock))
            .unwrap();
        // The group's offset tells which operation survived, so it must outlast any idle time.
        let lasting = [("offsets.retention.minutes", i32::MAX.to_string())].into_iter().collect();
        bench.change(|catalog, _| catalog.configure_view(VIEW, &lasting)).unwrap();
        bench.settle();
        let history = [(bench.shard().ticket(), Model::default())].into();
        Trial {
            bench,
            random: fastrand::Rng::with_seed(seed),
            model: Model::default(),
            history,
            in_flight: Vec::new(),
        }
    }

    /// Returns whether the disk failed before the operations were done.
    pub(crate) fn work(&mut self, operations: usize) -> Result<bool, String> {
        for _ in 0..operations {
            let kind = self.random.u8(..KINDS);
            self.operate(kind)?;
            if self.bench.has_failed() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// One operation, of a kind below [`KINDS`].
    pub(crate) fn operate(&mut self, kind: u8) -> Result<(), String> {
        match kind {
            0..=8 => self.produce(),
            9..=10 => self.end_transaction(),
            11 => self.bench.advance(self.random.i64(..).rem_euclid(20 * HOUR_MS)),
            12 => self.expand(),
            13 if self.random.bool() => self.delete_records(),
            13 => self.bench.shard().expect_fetches(),
            14..=17 => self.maintain()?,
            18..=19 => self.compare()?,
            20..=22 => self.run_statement()?,
            _ => self.resolve_or_rebuild()?,
        }
        let steps = self.random.usize(..6);
        self.drive(steps);
        Ok(())
    }

    /// Carries out some disk operations, in any order.
    pub(crate) fn drive(&mut self, steps: usize) {
        let shard = &mut *self.bench.shard();
        for _ in 0..steps {
            self.in_flight.extend(std::iter::from_fn(|| shard.next_operation()));
            if self.in_flight.is_empty() {
                break;
            }
            shard.complete(
                self.in_flight
                    .swap_remove(self.random.usize(..self.in_flight.len()))
                    .run(&self.bench.maintainer.context.store),
            );
        }
        while self.history.get(1).is_some_and(|(ticket, _)| shard.outcome(*ticket) == Some(Ok(())))
        {
            self.history.pop_front();
        }
    }

    pub(crate) fn record(&mut self) {
        self.model.serial += 1;
        let (at, shard) = (self.bench.topic(PLAIN).at(PartitionId(0)), &mut *self.bench.shard());
        let serial = Committed {
            offset: Offset(self.model.serial),
            epoch: Epoch(-1),
            metadata: self.model.serial.to_string(),
        };
        shard
            .commit_offsets(&ViewName::new(VIEW, GROUP), Caller::OUTSIDER, [(at, serial)].into())
            .unwrap();
        self.history.push_back((shard.ticket(), self.model.clone()));
    }

    /// One request, for several partitions.
    fn produce(&mut self) {
        let transactional = self.random.u8(..4) == 0;
        for _ in 0..self.random.usize(1..4) {
            let (topic, partition) = (
                TOPICS[self.random.usize(..TOPICS.len())],
                self.random.i32(..).rem_euclid(PARTITIONS),
            );
            let log = self.model.logs.entry((topic, partition)).or_default();
            let events: Vec<_> = (0..self.random.usize(1..5))
                .map(|_| {
                    let padding = "x".repeat(if self.random.u8(..8) == 0 { 9000 } else { 10 });
                    let value =
                        format!(r#"{{"n": {}, "padding": "{padding}"}}"#, self.random.u32(..));
                    (
                        format!("key {}", self.random.u8(..6)),
                        (self.random.u8(..6) > 0).then_some(value),
                    )
                })
                .collect();
            let sequence = transactional.then(|| {
                let (partitions, first) = (
                    vec![self.bench.topic(topic).at(PartitionId(partition))],
                    self.bench.next_sequence(topic, partition),
                );
                self.bench.shard().enlist(
                    TRANSACTIONAL,
                    self.model.serial as u64,
                    &Additions { partitions, group: None },
                );
                log.enlisted = true;
                Sequence { producer: TRANSACTIONAL, first, transactional }
            });
            let borrowed: Vec<_> =
                events.iter().map(|(key, value)| (key.as_str(), value.as_deref())).collect();
            let codec =
                [Codec::None, Codec::None, Codec::Lz4, Codec::Snappy][self.random.usize(..4)];
            let append =
                if self.random.u8(..4) == 0 { Bench::append_prepared } else { Bench::append };
            assert_eq!(
                append(&self.bench, topic, partition, &batch(codec, sequence, &borrowed)),
                Ok(log.next)
            );
            for (key, value) in events {
                let fate = if transactional { Fate::Open } else { Fate::Committed };
                log.events.push(Written {
                    row: (log.next, key, value),
                    time_ms: self.bench.clock.wall_ms(),
                    fate,
                    is_deleted: false,
                    is_row_deleted: false,
                });
                log.next += 1;
            }
        }
        self.record();
    }

    pub(crate) fn end_transaction(&mut self) {
        let commit = self.random.bool();
        self.bench.shard().mark(&Decision {
            producer: TRANSACTIONAL,
            serial: self.model.serial as u64,
            commit,
            shards: Default::default(),
        });
        self.model.end_transaction(if commit { Fate::Committed } else { Fate::Aborted });
        self.record();
    }

    /// Up to any offset that a consumer could have reached.
    fn delete_records(&mut self) {
        let (topic, partition) = (self.bench.topic(EXPIRING), self.random.i32(0..PARTITIONS));
        let Ok(bounds) = self.bench.shard().bounds(&topic, PartitionId(partition)) else { return };
        let before = self.random.i64(0..=bounds.last_stable.0);
        self.bench
            .shard()
            .delete_records(&topic, PartitionId(partition), Some(Offset(before)))
            .unwrap();
        let log = self.model.logs.entry((EXPIRING, partition)).or_default();
        log.events.retain(|event| event.row.0 >= before);
        self.record();
    }

    /// It fails if the expansion exists, or if the disk does. The model covers both outcomes.
    fn expand(&mut self) {
        let (into, columns) =
            (TableName::new("public", EXPANDED), vec![Declared::new("n", ColumnType::Int64)]);
        let request =
            ExpansionRequest { into, columns, delimiter: None, copy_source: false, backfill: true };
        let _ = self
            .bench
            .change(|catalog, clock| catalog.create_expansion(VIEW, PLAIN, &request, clock));
    }

    /// One job, while commits are on their way.
    fn maintain(&mut self) -> Result<(), String> {
        let tables: Vec<_> = self.bench.shard().catalog().tables().map(|table| table.id).collect();
        let (table, plain, maintainer) = (
            tables[self.random.usize(..tables.len())],
            self.bench.topic(PLAIN).id,
            &self.bench.maintainer,
        );
        let outcome = match self.random.u8(..8) {
            0..=1 => {
                self.bench.shard().close_active_segment();
                Ok(())
            }
            2..=4 => maintainer
                .unsealed()
                .unwrap()
                .into_iter()
                .try_for_each(|(segment, table)| maintainer.seal(table, segment).map(drop)),
            5 => maintainer.backfill(plain, &self.bench).map(drop),
            _ => maintainer
                .tidy(table, if self.random.bool() { Effort::Thorough } else { Effort::Routine }),
        };
        self.unless_disk_failed(outcome)
    }

    /// These wait for their commits.
    fn resolve_or_rebuild(&mut self) -> Result<(), String> {
        self.drive(usize::MAX);
        let (bench, topic) = (&self.bench, [PLAIN, COMPACTED][self.random.usize(..2)]);
        let outcome = match self.random.u8(..8) {
            _ if bench.has_failed() => Ok(()),
            // It fails if the topic has no expansion yet.
            0 => bench.begin_rebuild(topic).or(Ok(())),
            1..=3 => bench
                .maintainer
                .backfill(bench.topic(topic).id, bench)
                .and_then(|_| bench.advance_rebuild(topic).map(drop)),
            _ => bench.maintainer.resolve(bench.table(KEYED).id, Effort::Routine),
        };
        self.unless_disk_failed(outcome)
    }

    fn unless_disk_failed(&self, outcome: JobResult) -> Result<(), String> {
        match outcome {
            Err(error @ MaintenanceError::Storage(_)) if !self.bench.has_failed() => {
                Err(error.to_string())
            }
            _ => Ok(()),
        }
    }

    fn compare(&mut self) -> Result<(), String> {
        self.drive(usize::MAX);
        if self.bench.has_failed() {
            Ok(())
        } else {
            self.model.check(&self.bench, 1 << self.random.u8(..16))
        }
    }

    /// The process dies, with or without the power, and so may the recoveries after it.
    pub(crate) fn crash_and_recover(&mut self, variation: u64) -> Result<(), String> {
        let mut random = fastrand::Rng::with_seed(self.random.u64(..) ^ variation);
        let disk = self.bench.disk.clone();
        disk.heal();
        // What was handed to the kernel may still happen.
        self.in_flight
            .drain(..)
            .filter(|_| random.bool())
            .for_each(|operation| drop(operation.run(&self.bench.maintainer.context.store)));
        let epoch = self.bench.shard().epoch();
        for attempts_left in (0..3).rev() {
            if random.bool() {
                disk.cut_power();
            }
            disk.fail_after(if attempts_left > 0 { random.u64(..24) } else { u64::MAX / 2 });
            let (outcome, interrupted) = (self.bench.restart(), disk.has_failed());
            disk.heal();
            match outcome {
                Ok(()) if !interrupted => break,
                Err(error) if !interrupted => return Err(error.to_string()),
                _ => {}
            }
        }
        self.check_survivor(epoch)
    }

    /// For a shard that has just been opened again, and had `epoch` before.
    pub(crate) fn check_survivor(&mut self, epoch: Epoch) -> Result<(), String> {
        require!(self.bench.shard().epoch() > epoch, "the epoch did not rise");
        let serial = stored_serial(&self.bench);
        let survivor =
            self.history.drain(..).map(|(_, model)| model).find(|model| model.serial == serial);
        self.model = survivor.ok_or(format!(
            "it went back to operation {serial}, and later ones were acknowledged"
        ))?;
        self.history.push_back((self.bench.shard().ticket(), self.model.clone()));
        self.model.check(&self.bench, 4096)
    }
}

impl Bench {
    fn next_sequence(&self, topic: &str, partition: i32) -> i32 {
        let topic = self.topic(topic);
        let producers = self.shard().producers(&topic, PartitionId(partition)).unwrap();
        producers.first().and_then(|status| status.last_sequence).map_or(0, |last| last + 1)
    }
}
