//! Finds the rows of a keyed table that its tail has made obsolete.
//!
//! 1. The tail is read, and the best version of each of its keys is kept.
//! 2. The resolved rows are searched for those keys. Usually the tail's versions are known to be the newer ones,
//!    and only hashes are read, which a query does as it scans. Otherwise both are compared.
//! 3. If there are too many keys for memory, that is done for one slice of them after another.
//! 4. Truncates are applied, and rows in which Debezium left a value out get their donors.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use stoa_format::versions::RowKind;
use stoa_format::{Offset, PartitionId, RowSet, RowSetBuilder};
use stoa_io::StorageError;

use crate::keyed::donors::{Completion, Donors};
use crate::keyed::key_set::{KEY_BYTES, KeyHash, KeySet, hash_schema};
use crate::keyed::latest::{ALL_HASHES, Entry, Latest};
use crate::keyed::resolution::{Resolution, Truncation, newest_truncation};
use crate::keyed::version::{Version, each_batch};
use crate::read::filters::WithKeys;
use crate::read::snapshot::Snapshot;
use crate::read::stored_scan::StoredScan;
use crate::read::wanted::{Wanted, row_ids};
use crate::read::zones::Prune;

/// With the search for its donor.
const COMPLETION_BYTES: usize = 250;

pub(crate) struct Merge<'a> {
    /// The shards' parts whose tails are merged, and those of all the shards.
    pub(crate) merged: &'a [Arc<Snapshot>],
    pub(crate) whole: &'a [Arc<Snapshot>],
    /// The columns that must be complete.
    pub(crate) schema: &'a SchemaRef,
    /// Nothing need be found out about the rows that it rules out.
    pub(crate) prune: Option<Arc<dyn Prune>>,
    pub(crate) memory_bytes: usize,
    pub(crate) purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Resolving,
    /// It does not mind hearing of rows that are deleted already.
    Query,
    /// It cannot fill values in. So a row of the tail that lacks any is superseded, and replaces nothing.
    Export,
}

#[derive(Default)]
pub(crate) struct Merged {
    pub(crate) superseded: RowSet,
    /// For a query: the resolved rows that have these keys are superseded too. Its own scan finds them.
    pub(crate) newer_keys: Vec<KeyHash>,
    /// Tombstones, deletes and truncates.
    pub(crate) endings: RowSet,
    /// In order.
    pub(crate) completions: Vec<Completion>,
    /// If those filled the memory. Then nothing else counts, and it must run again once their rows are complete.
    pub(crate) is_partial: bool,
    /// When the broker got the oldest row that lacks a donor which may yet come, in another partition.
    pub(crate) awaited_ms: Option<i64>,
    /// For an export: the kinds of the rows that were superseded only because they lack values.
    pub(crate) held_back: Vec<RowKind>,
    /// With everything but where the tail begins brought up to date.
    pub(crate) resolutions: BTreeMap<PartitionId, Resolution>,
}

#[derive(Default)]
struct Found {
    superseded: RowSetBuilder,
    endings: RowSetBuilder,
    held_back: Vec<RowKind>,
    resolutions: BTreeMap<PartitionId, Resolution>,
    /// The last of each partition's tail, and the newest of them all.
    truncations: BTreeMap<PartitionId, Truncation>,
    newest: Option<Truncation>,
}

impl Found {
    fn note_truncation(&mut self, version: &Version, broker_ms: i64) {
        let Version { partition, event, position, .. } = *version;
        let new = Truncation { position, broker_ms, event, partition };
        let last = self.truncations.entry(partition).or_insert(new);
        *last = if last.event < event { new } else { *last };
        self.newest = self.newest.max(Some(new));
    }
}

impl Merge<'_> {
    /// It blocks.
    pub(crate) fn run(self) -> Result<Merged, StorageError> {
        let (mut merged, mut found) = (Merged::default(), Found::default());
        found.newest =
            newest_truncation(self.whole.iter().flat_map(|part| part.keyed.truncations()));
        for part in self.merged {
            found
                .resolutions
                .extend(part.keyed.partitions.iter().map(|(at, own)| (*at, own.resolution)));
            let mut slice = if part.keyed.has_tail() { ALL_HASHES } else { 0..0 };
            while !slice.is_empty() {
                let mut latest = Latest::new(self.memory_bytes, slice);
                self.merge_slice(part, &mut latest, &mut found, &mut merged)?;
                let (done, next) = (latest.slice.clone(), latest.slice.end);
                slice = next..ALL_HASHES.end.min(2 * next - done.start);
                let is_full = merged.completions.len() * COMPLETION_BYTES > self.memory_bytes;
                if is_full && self.purpose == Purpose::Resolving && !slice.is_empty() {
                    merged.completions.sort_unstable_by_key(|completion| completion.row);
                    return Ok(Merged { is_partial: true, ..merged });
                }
            }
        }
        self.truncate(&mut found)?;
        merged.superseded.add(&found.superseded.finish());
        merged.completions.retain(|own| !merged.superseded.contains(own.row.0, own.row.1));
        merged.completions.sort_unstable_by_key(|completion| completion.row);
        Ok(Merged {
            endings: found.endings.finish(),
            held_back: found.held_back,
            resolutions: found.resolutions,
            ..merged
        })
    }

    fn keys(&self) -> Option<&[Vec<u8>]> {
        self.prune.as_deref()?.keys()
    }

    /// A filter on any other column must not keep a version from being compared.
    fn key_filter(&self) -> Option<Arc<dyn Prune>> {
        self.keys().map(|keys| Arc::new(WithKeys(keys.to_vec())) as _)
    }

    fn merge_slice(
        &self,
        part: &Arc<Snapshot>,
        latest: &mut Latest,
        found: &mut Found,
        merged: &mut Merged,
    ) -> Result<(), StorageError> {
        match self.read_tail(part, latest, found)? {
            _ if latest.entries().len() == 0 => return Ok(()),
            true if self.purpose == Purpose::Query
                && (merged.newer_keys.len() + latest.entries().len()) * KEY_BYTES
                    <= self.memory_bytes / 4 =>
            {
                merged.newer_keys.extend(latest.entries().map(|entry| entry.hash))
            }
            true => merged.superseded.add(&self.search_hashes(part, latest)?),
            false => {
                let resolved = (Wanted::Resolved { with_deleted: true }, self.key_filter());
                each_batch(part, resolved, false, |versions| {
                    for row in versions.rows() {
                        if let Some(entry) =
                            versions.hash(row).and_then(|hash| latest.get_mut(hash))
                        {
                            entry.add(versions.get(row), &mut found.superseded);
                        }
                    }
                })?
            }
        }
        let mut donors = Donors::new(part, self.whole, self.schema, self.key_filter());
        for entry in latest.entries() {
            match entry.best().filter(|(best, _)| !best.is_deleted) {
                Some((best, _)) if best.kind.is_ending() => {
                    found.endings.push(best.partition, best.row)
                }
                Some((best, true)) => found.superseded.push(best.partition, best.row),
                Some((best, false)) if best.is_incomplete && self.purpose != Purpose::Export => {
                    donors.add(best.id())
                }
                _ => {}
            }
        }
        merged.awaited_ms =
            donors.find(&mut merged.completions)?.into_iter().chain(merged.awaited_ms).min();
        Ok(())
    }

    /// Returns whether each of its versions is sure to supersede any resolved one.
    fn read_tail(
        &self,
        part: &Arc<Snapshot>,
        latest: &mut Latest,
        found: &mut Found,
    ) -> Result<bool, StorageError> {
        let (is_debezium, keys) = (part.table.filling().options.is_debezium(), self.keys());
        let (is_first, mut are_newer) = (latest.slice.start == 0, true);
        // A truncate has no key.
        let tail = (Wanted::Unresolved, self.key_filter().filter(|_| !is_debezium));
        each_batch(part, tail, keys.is_some(), |versions| {
            let mut known: Option<(PartitionId, Resolution)> = None;
            for row in versions.rows() {
                let version = versions.get(row);
                let awaits_values =
                    version.is_incomplete && !version.is_deleted && !version.kind.is_ending();
                if self.purpose == Purpose::Export && awaits_values {
                    found.superseded.push(version.partition, version.row);
                    if !found.held_back.contains(&version.kind) {
                        found.held_back.push(version.kind);
                    }
                    continue;
                }
                if is_first
                    && matches!(version.kind, RowKind::Tombstone | RowKind::Truncate)
                    && !version.is_deleted
                {
                    found.endings.push(version.partition, version.row);
                }
                if version.kind == RowKind::Truncate {
                    found.note_truncation(&version, versions.broker_ms(row));
                }
                let hash = versions
                    .hash(row)
                    .filter(|_| keys.is_none_or(|keys| versions.has_key_among(row, keys)));
                let Some(entry) = hash.and_then(|hash| latest.enter(hash)) else { continue };
                entry.add(version, &mut found.superseded);

                known.take_if(|(partition, _)| *partition != version.partition);
                let (_, before) = known.get_or_insert_with(|| {
                    let own = part.keyed.partitions.get(&version.partition);
                    (version.partition, own.map(|own| own.resolution).unwrap_or_default())
                });
                are_newer &=
                    version.event >= before.events && !version.position.precedes(before.position);
                if self.purpose == Purpose::Resolving {
                    let Resolution { events, position, .. } =
                        found.resolutions.entry(version.partition).or_default();
                    *events = (*events).max(version.event + 1);
                    position.log = position.log.max(version.position.log);
                    position.committed_us =
                        position.committed_us.max(version.position.committed_us);
                }
            }
        })?;
        Ok(are_newer && !(is_debezium && latest.entries().any(Entry::has_lone_tombstone)))
    }

    /// The resolved rows that have any of the keys.
    fn search_hashes(&self, part: &Arc<Snapshot>, latest: &Latest) -> Result<RowSet, StorageError> {
        let keys = KeySet::new(latest.entries().map(|entry| entry.hash));
        let (wanted, schema) = (
            Wanted::Resolved { with_deleted: self.purpose == Purpose::Query },
            hash_schema(&part.table),
        );
        let mut found = RowSetBuilder::default();
        for batch in StoredScan::new(std::slice::from_ref(part), schema, wanted, self.prune.clone())
            .batches()
        {
            let batch = batch?;
            let (partitions, offsets) = row_ids(&batch, 0);
            for row in keys.rows_in(&batch, 0) {
                found.push(PartitionId(partitions[row]), Offset(offsets[row]));
            }
        }
        Ok(found.finish())
    }

    /// A truncate is in one partition, and ends the earlier rows of all. Some of those may arrive after it.
    fn truncate(&self, found: &mut Found) -> Result<(), StorageError> {
        let Found { superseded, truncations, newest: Some(newest), resolutions, .. } = found else {
            return Ok(());
        };
        for part in self.merged {
            let has_own =
                part.keyed.partitions.keys().any(|partition| truncations.contains_key(partition));
            let wanted = if has_own || part.keyed.lacks(Some(*newest)) {
                Wanted::live()
            } else {
                Wanted::Unresolved
            };
            each_batch(part, (wanted, self.key_filter()), false, |versions| {
                for (row, version) in versions.rows().map(|row| (row, versions.get(row))) {
                    let mut all = truncations.get(&version.partition).into_iter().chain([&*newest]);
                    let counts = versions.hash(row).is_some()
                        && !version.is_deleted
                        && !version.kind.is_ending();
                    if counts
                        && all.any(|truncation| {
                            version.is_truncated_by(versions.broker_ms(row), truncation)
                        })
                    {
                        superseded.push(version.partition, version.row);
                    }
                }
            })?;
        }
        resolutions.values_mut().for_each(|resolution| resolution.truncation = Some(*newest));
        Ok(())
    }
}
