//! What the engine promised, in plain collections, and the comparison with what it holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{Int32Type, Int64Type};
use stoa_catalog::{Table, TableName};
use stoa_format::{Events, Offset, PartitionId, RowSet, ViewName};
use stoa_io::{Clock, DAY_MS};
use stoa_shard::Caller;

use crate::bench::{Bench, Row, VIEW};

/// Expanded, and keeps everything.
pub(crate) const PLAIN: &str = "plain";
/// Expanded into a keyed table.
pub(crate) const COMPACTED: &str = "compacted";
/// Keeps its events for a day.
pub(crate) const EXPIRING: &str = "expiring";
pub(crate) const TOPICS: [&str; 3] = [PLAIN, COMPACTED, EXPIRING];
/// The tables of those two, and an ordinary one.
pub(crate) const EXPANDED: &str = "expanded";
pub(crate) const KEYED: &str = "keyed";
pub(crate) const COUNTERS: &str = "counters";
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
    /// Whether a `DELETE` has taken it from its topic, and its row from the topic's table.
    pub(crate) is_deleted: bool,
    pub(crate) is_row_deleted: bool,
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
    /// The values in the ordinary table, in order.
    pub(crate) counters: Vec<i64>,
    pub(crate) statement: Option<Statement>,
}

/// A `DELETE` or an `UPDATE` that waits for its marker.
#[derive(Clone, Debug)]
pub(crate) enum Statement {
    /// Of these events from their topic, or of their rows from its table.
    Delete { topic: &'static str, is_of_rows: bool, events: RowSet },
    /// It leaves these counters.
    Update(Vec<i64>),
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

    pub(crate) fn end_statement(&mut self, commit: bool) {
        match self.statement.take().filter(|_| commit) {
            Some(Statement::Update(counters)) => self.counters = counters,
            Some(Statement::Delete { topic, is_of_rows, events }) => {
                for (partition, offset) in events.iter() {
                    let log = self.logs.get_mut(&(topic, partition.0)).expect("it has the event");
                    let Some(at) = log.events.iter().position(|event| event.row.0 == offset.0)
                    else {
                        continue;
                    };
                    let event = &mut log.events[at];
                    *(if is_of_rows { &mut event.is_row_deleted } else { &mut event.is_deleted }) =
                        true;
                }
            }
            None => {}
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
        let counters = bench.scan(&bench.table(COUNTERS)).map_err(|error| error.to_string())?;
        let mut counters = counters["n"].as_primitive::<Int64Type>().values().to_vec();
        counters.sort();
        require!(
            counters == self.counters,
            "the counters are {counters:?}, not {:?}",
            self.counters
        );
        self.check_keyed(bench).and(self.check_expansion(bench))
    }

    fn check_keyed(&self, bench: &Bench) -> Result<(), String> {
        let found = expanded_rows(bench, &bench.table(KEYED))?;
        let mut latest = BTreeMap::new();
        for ((_, partition), log) in self.logs.iter().filter(|((name, _), _)| *name == COMPACTED) {
            let committed = log.events.iter().filter(|event| event.fate == Fate::Committed);
            latest.extend(committed.map(|event| ((*partition, &event.row.1), event)));
        }
        let live = latest.into_iter().filter(|(_, event)| !event.is_row_deleted);
        let expected = BTreeSet::from_iter(live.filter_map(|((partition, _), event)| {
            Some(((partition, event.row.0), event.number()?))
        }));
        require!(found == expected, "the keyed table has {found:?}, not {expected:?}");
        Ok(())
    }

    fn check_expansion(&self, bench: &Bench) -> Result<(), String> {
        let Some(target) = bench.find(&TableName::new("public", EXPANDED)) else { return Ok(()) };
        let mut found = expanded_rows(bench, &target)?;
        let mut expected = BTreeSet::new();
        let table = bench.topic(PLAIN);
        for ((_, partition), log) in self.logs.iter().filter(|((name, _), _)| *name == PLAIN) {
            let waiting = bench
                .shard()
                .state()
                .partition(table.at(PartitionId(*partition)))
                .map(|state| state.backfill.clone())
                .unwrap_or_default();
            for event in log
                .events
                .iter()
                .filter(|event| event.fate == Fate::Committed && !event.is_row_deleted)
            {
                let Some(row) = event.number().map(|number| ((*partition, event.row.0), number))
                else {
                    continue;
                };
                match event.is_deleted {
                    // It has a row only if it was expanded first.
                    true => _ = found.remove(&row),
                    false => {
                        expected.extend((!waiting.contains(&Offset(event.row.0))).then_some(row))
                    }
                }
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

/// Its event's partition and offset, and its number.
type ExpandedRow = ((i32, i64), i64);

fn expanded_rows(bench: &Bench, table: &Arc<Table>) -> Result<BTreeSet<ExpandedRow>, String> {
    let rows = bench.scan(table).map_err(|error| error.to_string())?;
    let numbers = |name: &str| rows[name].as_primitive::<Int64Type>().values().iter().copied();
    let partitions = rows["_partition"].as_primitive::<Int32Type>().values().iter().copied();
    let found: BTreeSet<_> = partitions.zip(numbers("_offset")).zip(numbers("n")).collect();
    require!(found.len() == rows.num_rows(), "an event was expanded twice");
    Ok(found)
}

impl Written {
    /// `None` for a tombstone.
    fn number(&self) -> Option<i64> {
        serde_json::from_str::<serde_json::Value>(self.row.2.as_ref()?).unwrap()["n"].as_i64()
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
            if event.is_deleted {
                continue;
            }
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
