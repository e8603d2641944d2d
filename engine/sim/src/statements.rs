//! `DELETE` and `UPDATE` among the random operations. One operation takes a statement as far as its marker, and a
//! later one ends it. So anything can happen in between, a crash too.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{Int32Type, Int64Type};
use stoa_catalog::{Table, TableName};
use stoa_format::{Offset, PartitionId, Producer, ProducerId, RowSet, field, position_in};
use stoa_io::StorageError;
use stoa_shard::{Additions, Decision};
use stoa_storage::{Deleted, TableRows, older_versions};

use crate::bench::Bench;
use crate::model::{COMPACTED, COUNTERS, EXPANDED, KEYED, PLAIN, Statement, TOPICS};
use crate::workload::Trial;

const DELETER: Producer = Producer { id: ProducerId(8), epoch: 0 };

fn pairs(rows: &RecordBatch, columns: [usize; 2]) -> Vec<(PartitionId, Offset)> {
    let partitions = rows.column(columns[0]).as_primitive::<Int32Type>().values().iter();
    let all = partitions.zip(rows.column(columns[1]).as_primitive::<Int64Type>().values());
    all.map(|(partition, offset)| (PartitionId(*partition), Offset(*offset))).collect()
}

impl Bench {
    /// Locks the table, and deletes the rows that are `chosen` if a marker follows. Returns the table's rows and what
    /// it deletes, or `None` if the table is being rebuilt.
    pub(crate) fn begin_delete(
        &self,
        table: &Arc<Table>,
        serial: u64,
        mut chosen: impl FnMut(&RecordBatch, usize) -> bool,
    ) -> Result<Option<(RecordBatch, Deleted)>, StorageError> {
        let rows = self.scan(table)?;
        let of_row = pairs(
            &rows,
            [field::PARTITION, field::OFFSET].map(|id| position_in(table.schema(), id)),
        );
        let of_event = ["_partition", "_offset"].map(|name| table.schema().index_of(name).ok());
        let of_event =
            of_event[0].zip(of_event[1]).map_or(Vec::new(), |columns| pairs(&rows, columns.into()));
        let chosen = Vec::from_iter((0..rows.num_rows()).filter(|row| chosen(&rows, *row)));
        let some =
            |all: &[_]| RowSet::from_iter(chosen.iter().filter_map(|row| all.get(*row).copied()));
        let mut deleted = Deleted { rows: some(&of_row), events: some(&of_event) };
        if table.settings.compact {
            let older =
                older_versions(&[Arc::new(self.shard().snapshot(table))], &deleted.rows, 200)?;
            deleted.add(&Deleted { rows: older.clone(), events: older });
        }

        let partitions =
            Vec::from_iter((table.name.table == COUNTERS).then(|| table.at(PartitionId(0))));
        let events = if table.deletion_fields().len() > 2 {
            deleted.events.clone()
        } else {
            RowSet::default()
        };
        let shard = &mut *self.shard();
        shard.enlist(DELETER, serial, &Additions { partitions, group: None });
        let staged = Deleted { rows: deleted.rows.clone(), events };
        let is_begun = shard
            .lock_table(DELETER, table.id)
            .and_then(|_| shard.delete_in(DELETER, table.id, staged))
            .is_ok();
        Ok(is_begun.then_some((rows, deleted)))
    }

    pub(crate) fn end_statement(&self, serial: u64, commit: bool) {
        self.shard().mark(&Decision {
            producer: DELETER,
            serial,
            commit,
            shards: Default::default(),
        });
    }
}

impl Trial {
    pub(crate) fn run_statement(&mut self) -> Result<(), String> {
        if self.model.statement.is_some() {
            let commit = self.random.u8(..4) > 0;
            self.bench.end_statement(self.model.serial as u64, commit);
            self.model.end_statement(commit);
            self.record();
            return Ok(());
        }
        self.drive(usize::MAX);
        let (topic, name) = match self.random.usize(..8) {
            number @ 0..3 => (TOPICS[number], TableName::topic(TOPICS[number])),
            3 => (PLAIN, TableName::new("public", EXPANDED)),
            4..=5 => (COMPACTED, TableName::new("public", KEYED)),
            _ => (PLAIN, TableName::new("public", COUNTERS)),
        };
        let Some(table) = self.bench.find(&name).filter(|_| !self.bench.has_failed()) else {
            return Ok(());
        };
        let begun = match self
            .bench
            .begin_delete(&table, self.model.serial as u64, |_, _| self.random.u8(..3) == 0)
        {
            Err(_) if self.bench.has_failed() => return Ok(()),
            begun => begun.map_err(|error| error.to_string())?,
        };
        self.model.statement = Some(match begun {
            Some((rows, deleted)) if name.table == COUNTERS => {
                self.update(&table, &rows, &deleted.rows)
            }
            begun => {
                let events = begun.map(|(_, deleted)| deleted.events).unwrap_or_default();
                Statement::Delete { topic, is_of_rows: !name.is_topic(), events }
            }
        });
        self.record();
        Ok(())
    }

    /// Adds one to the counters that are `replaced`, and starts another.
    fn update(&mut self, table: &Table, rows: &RecordBatch, replaced: &RowSet) -> Statement {
        let ids = pairs(
            rows,
            [field::PARTITION, field::OFFSET].map(|id| position_in(table.schema(), id)),
        );
        let (mut all, mut new) = (Vec::new(), vec![0]);
        for ((partition, offset), number) in
            ids.into_iter().zip(rows["n"].as_primitive::<Int64Type>().values())
        {
            if replaced.contains(partition, offset) {
                new.push(number + 1)
            } else {
                all.push(*number)
            }
        }
        all.extend(&new);
        all.sort();
        let (schema, mut blocks) = (table.schema().project(&[0]).unwrap(), Vec::new());
        let new =
            RecordBatch::try_new(schema.into(), vec![Arc::new(Int64Array::from(new))]).unwrap();
        TableRows::split(&new, usize::MAX, &mut blocks).unwrap();
        self.bench.shard().insert_in(Some(DELETER), table.id, blocks).unwrap();
        Statement::Update(all)
    }
}
