//! What the engine promised, in plain collections, and the comparison with what it holds.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::AsArray;
use arrow::datatypes::{Int32Type, Int64Type};
use stoa_catalog::TableName;
use stoa_format::{Events, PartitionId, ViewName};
use stoa_io::{Clock, DAY_MS};
use stoa_shard::Caller;

use crate::bench::{Bench, Row, VIEW};

/// Expanded, and keeps everything.
pub(crate) const PLAIN: &str = "plain";
pub(crate) const COMPACTED: &str = "compacted";
/// Keeps its events for a day.
pub(crate) const EXPIRING: &str = "expiring";
pub(crate) const TOPICS: [&str; 3] = [PLAIN, COMPACTED, EXPIRING];
pub(crate) const PARTITIONS: i32 = 2;
pub(crate) const GROUP: &str = "readers";

pub(crate) type BlockLocation = (&'static str, i32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Committed,
    Open,
    Aborted,
}

#[derive(Clone, Debug)]
pub(crate) struct Written {
    pub(crate) row: Row,
    pub(crate) time_ms: i64,
    pub(crate) fate: Fate,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Log {
    pub(crate) events: Vec<Written>,
    pub(crate) next: i64,
    /// Whether the open transaction will leave a marker here.
    pub(crate) enlisted: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Model {
    pub(crate) logs: BTreeMap<BlockLocation, Log>,
    /// Rises with every operation. It is committed with a group's offset, which tells how many survived.
    pub(crate) serial: i64,
}

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}
pub(crate) use require;

pub(crate) fn stored_serial(bench: &Bench) -> i64 {
    let shard = bench.shard();
    let fetched = shard.fetch_offsets(&ViewName::new(VIEW, GROUP), Caller::OUTSIDER).unwrap();
    fetched
        .committed
        .and_then(|offsets| offsets.values().next())
        .map_or(0, |committed| committed.metadata.parse().unwrap())
}

impl Model {
    pub(crate) fn end_transaction(&mut self, fate: Fate) {
        for log in self.logs.values_mut() {
            log.next += i64::from(std::mem::take(&mut log.enlisted));
            log.events
                .iter_mut()
                .filter(|event| event.fate == Fate::Open)
                .for_each(|event| event.fate = fate);
        }
    }

    /// Everything that the shard has accepted must be durable.
    pub(crate) fn check(&self, bench: &Bench, fetch_bytes: usize) -> Result<(), String> {
        for name in TOPICS {
            let topic =
                bench.find(&TableName::topic(name)).ok_or(format!("topic {name} is gone"))?;
            let scanned = bench.scan(&topic).map_err(|error| error.to_string())?;
            let events = Events::new(&scanned);
            for partition in 0..PARTITIONS {
                let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
                let own =
                    (0..scanned.num_rows()).filter(|row| events.partition(*row).0 == partition);
                let rows: Vec<Row> = own
                    .map(|row| {
                        (
                            events.offset(row).0,
                            text(events.key(row).unwrap()),
                            events.value(row).map(text),
                        )
                    })
                    .collect();
                let log = self.logs.get(&(name, partition)).cloned().unwrap_or_default();
                log.check(name, &rows, bench.clock.wall_ms())
                    .map_err(|fault| format!("{name} {partition}: {fault}"))?;

                let bounds = bench.shard().bounds(&topic, PartitionId(partition)).unwrap();
                require!(
                    bounds.high_watermark.0 == log.next,
                    "{name} {partition} ends at {}, not {}",
                    bounds.high_watermark,
                    log.next
                );
                let stable = log
                    .events
                    .iter()
                    .find(|event| event.fate == Fate::Open)
                    .map_or(log.next, |event| event.row.0);
                let consumed = bench
                    .consume_by(name, partition, fetch_bytes)
                    .map_err(|error| error.to_string())?;
                require!(
                    consumed.iter().eq(rows.iter().filter(|row| row.0 < stable)),
                    "{name} {partition}: a consumer and a query disagree"
                );
            }
        }
        self.check_expansion(bench)
    }

    fn check_expansion(&self, bench: &Bench) -> Result<(), String> {
        let Some(target) = bench.find(&TableName::new("public", "expanded")) else { return Ok(()) };
        let rows = bench.scan(&target).map_err(|error| error.to_string())?;
        let numbers = |name: &str| rows[name].as_primitive::<Int64Type>().values().iter().copied();
        let partitions = rows["_partition"].as_primitive::<Int32Type>().values().iter().copied();
        let found: BTreeSet<_> = partitions.zip(numbers("_offset")).zip(numbers("n")).collect();
        require!(found.len() == rows.num_rows(), "an event was expanded twice");

        let mut expected = BTreeSet::new();
        let table = bench.topic(PLAIN);
        for ((_, partition), log) in self.logs.iter().filter(|((name, _), _)| *name == PLAIN) {
            let waiting = bench
                .shard()
                .state()
                .partition(table.at(PartitionId(*partition)))
                .map(|state| state.backfill.clone())
                .unwrap_or_default();
            for Written { row: (offset, _, value), .. } in
                log.events.iter().filter(|event| event.fate == Fate::Committed)
            {
                let number = value.as_ref().map(|value| {
                    serde_json::from_str::<serde_json::Value>(value).unwrap()["n"].as_i64().unwrap()
                });
                expected.extend(
                    number
                        .filter(|_| !(waiting.start.0..waiting.end.0).contains(offset))
                        .map(|number| ((*partition, *offset), number)),
                );
            }
        }
        require!(
            found == expected,
            "expanded rows and events differ in {:?}",
            found.symmetric_difference(&expected).next()
        );
        Ok(())
    }
}

impl Log {
    /// `rows` must be the committed events, less some that retention or compaction may remove.
    fn check(&self, topic: &str, rows: &[Row], now_ms: i64) -> Result<(), String> {
        let committed: Vec<_> =
            self.events.iter().filter(|event| event.fate == Fate::Committed).collect();
        let mut found = rows.iter().peekable();
        for (at, event) in committed.iter().enumerate() {
            let (offset, key, value) = &event.row;
            let removable = match topic {
                COMPACTED if committed[at + 1..].iter().any(|later| later.row.1 == *key) => true,
                // A tombstone may go only when it has taken every older version with it.
                COMPACTED => {
                    value.is_none()
                        && event.time_ms <= now_ms - DAY_MS
                        && !rows.iter().any(|row| row.1 == *key)
                }
                EXPIRING => {
                    event.time_ms < now_ms - DAY_MS
                        && at + 1 < committed.len()
                        && rows.first().is_none_or(|first| first.0 > *offset)
                }
                _ => false,
            };
            require!(
                found.next_if_eq(&&event.row).is_some() || removable,
                "offset {offset} is lost or changed"
            );
        }
        require!(found.peek().is_none(), "{:?} should not be there", found.peek());
        Ok(())
    }
}
