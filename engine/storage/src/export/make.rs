//! Makes an export from a table's snapshots.
//!
//! Most tables are exported as their sealed files stand. That would be wrong where one row replaces another,
//! because the old row may be hidden while the new one is not yet sealed. Such a table is *cut*: it is exported
//! as an earlier snapshot saw it, from the files that its rows have been sealed into since.
//!
//! Invariant: between the two snapshots no row of the table is purged.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use stoa_format::versions::RowKind;
use stoa_format::{DataFile, Extent, Offset, PartitionId, RowSet};
use stoa_io::StorageError;

use crate::export::contents::{Export, ExportedFile, FileAddress};
use crate::keyed::merge::{Merge, Merged, Purpose};
use crate::read::snapshot::Snapshot;

type Parts = [Arc<Snapshot>];

/// Whether a row of the table may have replaced another.
pub fn needs_cut(parts: &Parts) -> bool {
    let has_statements = |part: &Snapshot| {
        part.is_locked || part.files.deletions.as_ref().is_some_and(|all| all.statements > 0)
    };
    parts.iter().any(|part| part.table.is_keyed() || !part.table.is_topic() && has_statements(part))
}

/// The files before the first rows that are not sealed.
fn sealed_prefix(part: &Snapshot) -> impl Iterator<Item = &DataFile> {
    part.files.list.iter().take_while(|file| file.sealed().is_some())
}

/// Where each partition's rows in [`sealed_prefix`] end.
fn sealed_ends(part: &Snapshot) -> Result<BTreeMap<PartitionId, Offset>, StorageError> {
    let ends = part.ends.partitions.iter().map(|(partition, ends)| (*partition, ends.active_from));
    let mut ends: BTreeMap<_, _> = ends.collect();
    for file in part.files.list.iter().skip_while(|file| file.sealed().is_some()) {
        for extent in part.files.contents(file)?.row_ranges().map(|range| range.extent()) {
            ends.entry(extent.partition).and_modify(|end| *end = extent.first.min(*end));
        }
    }
    Ok(ends)
}

fn add_deleted(part: &Snapshot, hidden: &mut RowSet) -> Result<(), StorageError> {
    let Some(vector) = part.files.vector() else { return Ok(()) };
    vector.each_part(&part.files.store, |rows| {
        hidden.add(&rows);
        Ok(())
    })
}

/// Rows of transactions that were open then, and may have been committed and sealed since.
fn add_open(part: &Snapshot, hidden: &mut RowSet) -> Result<(), StorageError> {
    let mut add = |partition, transaction, Range { start, end }: Range<Offset>| {
        if part.visibility(partition).is_open(transaction, start) {
            (start.0..end.0).for_each(|row| _ = hidden.insert(partition, Offset(row)));
        }
    };
    for file in part.files.list.unsealed().filter(|file| file.summary.transactional) {
        for run in part.files.contents(file)?.row_ranges() {
            let Extent { partition, first, end, .. } = run.extent();
            add(partition, run.transaction(), first..end);
        }
    }
    let (segment, blocks) = &part.active;
    for block in blocks.iter().filter(|block| block.summary.transactional) {
        for run in part.files.store.rows(*segment, block.location)?.runs() {
            add(run.partition, run.transaction(), run.first..run.end());
        }
    }
    Ok(())
}

/// A table as a query saw it at one moment.
pub struct ExportCut {
    parts: Vec<Arc<Snapshot>>,
    /// The rows that the query would not have given.
    hidden: RowSet,
    /// Whether some keys have their version before the last, because Debezium left a value out of that.
    pub is_provisional: bool,
}

impl ExportCut {
    /// `None` if a row is missing until it has its values, as that of a changed key can be. A keyed table's merge
    /// takes `memory_bytes`. It blocks.
    pub fn of(
        parts: Vec<Arc<Snapshot>>,
        memory_bytes: usize,
    ) -> Result<Option<ExportCut>, StorageError> {
        let mut merged = Merged::default();
        if let Some(first) = parts.first().filter(|first| first.table.is_keyed()) {
            let (schema, purpose) = (first.table.schema(), Purpose::Export);
            merged =
                Merge { merged: &parts, whole: &parts, schema, prune: None, memory_bytes, purpose }
                    .run()?;
        }
        if merged.held_back.iter().any(|kind| *kind != RowKind::Update) {
            return Ok(None);
        }
        let mut hidden = merged.superseded;
        hidden.add(&merged.endings);
        for part in &parts {
            add_deleted(part, &mut hidden)?;
            if part.has_open_transaction() {
                add_open(part, &mut hidden)?;
            }
        }
        Ok(Some(ExportCut { parts, hidden, is_provisional: !merged.held_back.is_empty() }))
    }
}

impl Export {
    /// `parts` are of every shard, and so is `cut`, which is there if the table [`needs_cut`]. It blocks.
    pub fn of(
        parts: &Parts,
        cut: Option<ExportCut>,
        taken_ms: i64,
    ) -> Result<Export, StorageError> {
        let (cut, mut hidden) = cut.map(|cut| (Some(cut.parts), cut.hidden)).unwrap_or_default();
        let all = cut.iter().flatten().flat_map(|part| &part.ends.partitions);
        let mut ends =
            BTreeMap::from_iter(all.map(|(partition, own)| (*partition, own.high_watermark)));
        let mut offsets = BTreeMap::new();
        for part in parts {
            if cut.is_none() {
                add_deleted(part, &mut hidden)?;
                ends.append(&mut sealed_ends(part)?);
            }
            offsets.extend(part.ends.partitions.keys().map(|partition| {
                let (start, end) = (part.start(*partition), ends.get(partition));
                (*partition, start..end.map_or(start, |end| start.max(*end)))
            }));
        }
        hidden.compress();
        let mut files = Vec::new();
        for (shard, part) in parts.iter().enumerate() {
            // Only a file that was sealed after the cut can have later rows.
            let earlier = cut.as_ref().map(|cut| &cut[shard].files.list);
            for file in sealed_prefix(part) {
                let is_new = earlier.is_some_and(|list| list.find(file.origin) != Some(file));
                let may_hide =
                    is_new || part.may_cut(&file.summary) || hidden.may_overlap(&file.summary);
                let address =
                    file.sealed().map(|file| FileAddress::new(part.files.store.shard, file));
                files.extend(
                    address.map(|address| ExportedFile(address, file.summary.rows, may_hide)),
                );
            }
        }
        Ok(Export { table: parts[0].table.clone(), taken_ms, offsets, files, hidden })
    }
}
