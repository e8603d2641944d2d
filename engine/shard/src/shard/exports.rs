//! A shard's part in exporting a table: it has the rows sealed, and keeps the files for the time promised.

use std::sync::Arc;

use stoa_catalog::Table;
use stoa_format::{DataFile, FileId, Nonce, SegmentNumber, TableId};
use stoa_io::MINUTE_MS;
use stoa_storage::{Ends, PartitionEnds, Promise, Room, Snapshot};

use crate::shard::Shard;
use crate::state::Change;

/// An export that takes longer than this, or whose node has died, no longer holds purging up.
const MAX_SPARING_MS: i64 = MINUTE_MS;

impl Shard {
    /// Empty unless the table's view serves Iceberg.
    pub(super) fn ends(&self, table: &Table) -> Ends {
        let own = self.state.tables.get(&table.id).filter(|_| self.catalog.is_for_iceberg(table));
        let partitions = own.into_iter().flat_map(|own| &own.partitions).map(|(partition, own)| {
            let active_from = self.active_from(table.at(*partition), own);
            (*partition, PartitionEnds { active_from, high_watermark: own.high_watermark })
        });
        let maintained =
            (self.epoch(), self.commits.maintained.get(&table.id).copied().unwrap_or(0));
        Ends { partitions: partitions.collect(), maintained }
    }

    /// No export from before is then served again.
    pub fn note_maintained(&mut self, table: TableId) {
        *self.commits.maintained.entry(table).or_default() += 1;
    }

    /// No row of the table is purged until [`Shard::stop_sparing`] gets the same `export`.
    pub fn spare_rows(&mut self, table: TableId, export: Nonce) {
        let now_ms = self.context.clock.steady_ms();
        self.spared.retain(|(.., until_ms)| now_ms < *until_ms);
        self.spared.push((export, table, now_ms + MAX_SPARING_MS));
    }

    /// Returns whether the rows were spared all along.
    pub fn stop_sparing(&mut self, export: Nonce) -> bool {
        let now_ms = self.context.clock.steady_ms();
        let own = self.spared.extract_if(.., |(own, ..)| *own == export);
        own.filter(|(.., until_ms)| now_ms < *until_ms).count() > 0
    }

    /// Has the table's rows sealed soon, and no other table's. Returns the newest segment that has any.
    pub fn want_sealed(&mut self, table: TableId) -> SegmentNumber {
        let active = self.writer.appender.segment().number;
        let has_rows = self.writer.appender.index().tables.contains_key(&table);
        let through = SegmentNumber(active.0.saturating_sub((!has_rows).into()));
        self.commits.roll_wanted |= has_rows;
        self.commits.wanted_sealed.insert(table, through);
        through
    }

    /// When the broker got the oldest of the table's rows that are not sealed, in the segments up to `through`.
    pub fn unsealed_since_ms(&self, table: TableId, through: SegmentNumber) -> Option<i64> {
        let files = self.state.tables.get(&table)?.files.unsealed();
        let closed = files.filter(|file| file.origin <= through).map(|file| file.summary);
        let index = self.writer.appender.index().tables.get(&table);
        let active = index.filter(|_| self.writer.appender.segment().number <= through);
        closed.chain(active.and_then(|index| index.summary())).map(|rows| rows.broker_ms.0).min()
    }

    /// Whether the table's oldest rows that are not sealed may be waiting for a transaction to end.
    pub fn awaits_transaction(&self, table: TableId) -> bool {
        let Some(own) = self.state.tables.get(&table) else { return false };
        own.files.unsealed().next().is_some_and(|DataFile { summary, .. }| {
            let partitions = own.partitions.range(summary.partitions.0..=summary.partitions.1);
            let mut open = partitions.flat_map(|(_, partition)| &partition.open);
            summary.transactional && open.any(|open| open.first <= summary.offsets.1)
        })
    }

    /// A snapshot whose sealed files stay for `hold_ms`, once the open commit is durable.
    pub fn export(&mut self, table: &Arc<Table>, hold_ms: i64) -> Snapshot {
        let newest = (self.epoch(), self.serial.into());
        let promise = Promise { until_ms: self.wall_ms() + hold_ms, newest };
        self.change(Change::Promise { table: table.id, promise });
        self.snapshot(table)
    }

    /// For the file that describes an export. Returns false if the export's other files are no longer held.
    pub fn hold_export(&mut self, file: FileId) -> bool {
        self.change(Change::HoldExport(file));
        self.state.tables.get(&file.table).is_some_and(|own| !own.held.is_empty())
    }

    /// Producers come before readers, so a disk that is nearly full ends every hold. So does turning Iceberg off.
    pub(super) fn end_holds(&mut self) {
        let (is_full, wall_ms) =
            (self.room == Room::VeryShort && self.rules.is_flush, self.wall_ms());
        let due = self.state.tables.iter().filter_map(|(id, own)| {
            let end_ms = own.held.next_end_ms()?;
            let is_served =
                self.catalog.table(*id).is_some_and(|table| self.catalog.is_for_iceberg(table));
            let now_ms = if is_served && !is_full { wall_ms } else { i64::MAX };
            (end_ms <= now_ms).then_some((*id, now_ms))
        });
        for (table, now_ms) in Vec::from_iter(due) {
            if is_full {
                tracing::warn!(%table, "the disk is nearly full, so the table's Iceberg snapshots end early");
            }
            self.change(Change::EndHolds { table, now_ms });
        }
    }
}
