//! Writes rows of ordinary tables: expanded live, backfilled or inserted.
//!
//! Expanded rows gather in builders, so that many small batches share one block. They are written
//! before any change and before the commit ends, and so always share their events' commit.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;

use super::{AppendError, Change, EditError, Shard};
use crate::batch::{Records, Sequence};
use crate::catalog::{Table, provenance};
use crate::expansion::{Expander, Origin};
use crate::ids::{CatalogVersion, Offset, PartitionId, TableId, TablePartition};
use crate::segment::Run;

/// Rows are written once they hold about this much.
const BLOCK_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Expansions {
    by_topic: BTreeMap<TableId, Gathered>,
    /// The topics whose builders hold rows.
    unwritten: Vec<TableId>,
}

#[derive(Debug)]
struct Gathered {
    target: TableId,
    expander: Expander,
    runs: Vec<Run>,
    size_bytes: usize,
}

impl Shard {
    /// This shard's partition of an ordinary table.
    fn own_partition(&self, table: TableId) -> TablePartition {
        TablePartition { table, partition: PartitionId(self.id().0.into()) }
    }

    /// Expands a batch that has just been accepted as `source`.
    pub(super) fn expand(&mut self, topic: &Table, source: &Run, records: Records<'_>) {
        let rule = topic.expansion.as_ref().expect("the caller checked");
        let Some(target) = self.catalog.table(rule.target).cloned() else { return };
        let at = self.own_partition(target.id);
        let mut records = records.flatten().peekable();
        while records.peek().is_some() {
            let mut run = self.next_run(at, 0, source.broker_ms);
            run.sequence = source
                .sequence
                .filter(|from| from.transactional)
                .map(|from| Sequence { first: -1, ..from });
            let gathered = self.expansions.by_topic.entry(topic.id).or_insert_with(|| Gathered {
                target: target.id,
                expander: Expander::new(rule, &target),
                runs: Vec::new(),
                size_bytes: 0,
            });
            while gathered.size_bytes < BLOCK_BYTES
                && let Some(record) = records.next()
            {
                let Some(value) = record.value else { continue };
                let offset = source.first + record.offset_delta;
                let origin =
                    Origin { partition: source.partition, offset, broker_ms: source.broker_ms };
                gathered.size_bytes += gathered.expander.push(origin, value);
                run.rows += 1;
                run.event_bytes += value.len() as u32;
            }
            let full = gathered.size_bytes >= BLOCK_BYTES;
            if run.rows > 0 {
                self.expansions.unwritten.extend(gathered.runs.is_empty().then_some(topic.id));
                gathered.runs.push(run);
                self.accept(target.id, &run);
            }
            if full {
                self.write_expanded_rows();
            }
        }
    }

    pub(super) fn write_expanded_rows(&mut self) {
        for topic in self.expansions.unwritten.drain(..) {
            let gathered = self.expansions.by_topic.get_mut(&topic).expect("it gathered rows");
            let columns = gathered.expander.finish();
            self.metrics.table(topic).expansion_errors += count_errors(&columns);
            self.writer.appender.columns(
                gathered.target,
                std::mem::take(&mut gathered.runs),
                &columns,
            );
            gathered.size_bytes = 0;
        }
    }

    /// Builders are made for one catalog's columns.
    pub(super) fn forget_expanders(&mut self) {
        self.write_expanded_rows();
        self.expansions.by_topic.clear();
    }

    /// Appends all of the rows to an ordinary table, or none. Their fields are the table's own, and
    /// columns that are left out read as null.
    pub(crate) fn insert(
        &mut self,
        table: TableId,
        batches: &[RecordBatch],
    ) -> Result<(), AppendError> {
        self.check_available()?;
        if self.catalog.table(table).is_none_or(|table| table.is_topic()) {
            return Err(super::PartitionError::Unknown.into());
        }
        let size_of = |rows: &RecordBatch| -> usize {
            rows.columns()
                .iter()
                .map(|column| column.to_data().get_slice_memory_size().unwrap_or(0))
                .sum()
        };
        self.upkeep.claim_space(batches.iter().map(size_of).sum())?;
        self.write_expanded_rows();
        for rows in batches.iter().filter(|rows| rows.num_rows() > 0) {
            let run =
                self.next_run(self.own_partition(table), rows.num_rows() as u32, self.wall_ms());
            let run = Run { event_bytes: size_of(rows) as u32, ..run };
            self.writer.appender.columns(table, vec![run], rows);
            self.accept(table, &run);
        }
        Ok(())
    }

    /// Commits backfilled rows together with the cursor that covers their events.
    pub(crate) fn backfill(
        &mut self,
        catalog: CatalogVersion,
        at: TablePartition,
        events: std::ops::Range<Offset>,
        rows: &RecordBatch,
    ) -> Result<(), EditError> {
        let cursor = self.state.partition(at).map(|partition| partition.backfill.start);
        let rule = self.catalog.table(at.table).and_then(|topic| topic.expansion.as_ref());
        let Some(rule) =
            rule.filter(|_| self.catalog.version == catalog && cursor == Some(events.start))
        else {
            return Err(EditError::Stale);
        };
        self.insert(rule.target, std::slice::from_ref(rows))?;
        self.metrics.table(at.table).expansion_errors += count_errors(rows);
        self.change(Change::Backfilled { at, until: events.end });
        Ok(())
    }
}

fn count_errors(expanded: &RecordBatch) -> u64 {
    (expanded.num_rows() - expanded[provenance::ERROR].null_count()) as u64
}
