//! For each value that Debezium has left out of a row, finds the *donor*: the last earlier version that has it.
//!
//! When a row's key changes, Debezium deletes the old key and creates the new one, both at one position of the
//! log, and may leave values out of that too. The search then goes on among the versions of the old key.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use foldhash::HashMap;
use stoa_catalog::{Table, provenance};
use stoa_format::versions::RowKind;
use stoa_format::{FieldId, RowSet, RowSetBuilder};
use stoa_io::StorageError;

use crate::keyed::key_set::KeyHash;
use crate::keyed::version::{Version, Versions, each_batch};
use crate::read::snapshot::Snapshot;
use crate::read::wanted::{RowId, Wanted};
use crate::read::zones::Prune;

/// Each change of a key takes three.
const MAX_PASSES: usize = 200;
/// A delete, its tombstone and the create follow one another.
const MAX_EVENTS_APART: i64 = 2;

pub(crate) struct Completion {
    pub(crate) row: RowId,
    pub(super) field: Arc<str>,
    pub(super) donor: Option<RowId>,
}

/// The positions in `schema` of the columns that a field of the event fills.
pub(super) fn columns_of(table: &Table, schema: &Schema, field: &str) -> Vec<usize> {
    let fields = || table.filling().keys.iter().flat_map(|keys| &keys.fields);
    // As in an event, case counts only where it must.
    let is_exact = fields().any(|(_, own)| own == field);
    let own = fields().filter(|(_, own)| {
        if is_exact { *own == field } else { own.to_lowercase() == field.to_lowercase() }
    });
    let position = |id| schema.fields().iter().position(|column| FieldId::of(column) == Some(id));
    own.filter_map(|(id, _)| position(*id)).collect()
}

/// The search for one value.
struct Search {
    completion: Completion,
    broker_ms: i64,
    /// The version that lacks the value, or the delete that a change of key began with.
    after: Version,
    /// `None` while it looks for such a delete.
    hash: Option<KeyHash>,
    has_changed_key: bool,
    /// If several keys were deleted at one position, as MySQL's are by one statement.
    is_ambiguous: bool,
    /// What this pass has found so far, with its key and whether it has the value.
    best: Option<(Version, KeyHash, bool)>,
}

impl Search {
    fn has_left_its_key(&self) -> bool {
        self.hash.is_none() || self.has_changed_key
    }

    fn offer(&mut self, versions: &Versions<'_>, row: usize, hash: KeyHash) {
        let version = versions.get(row);
        let has_value = versions.left_out(row).all(|field| field != &*self.completion.field);
        let is_candidate = match version.kind {
            RowKind::Tombstone => false,
            RowKind::Delete => self.after.kind != RowKind::Delete,
            kind => has_value || kind == RowKind::Create,
        };
        let is_earlier = version.id() != self.after.id() && self.after.supersedes(&version);
        if is_candidate
            && is_earlier
            && self.best.is_none_or(|(best, ..)| version.supersedes(&best))
        {
            self.best = Some((version, hash, has_value));
        }
    }

    /// After a pass. Returns whether it needs another.
    fn advance(&mut self) -> bool {
        let is_same_change =
            |best: &Version| best.position == self.after.position && !best.kind.is_ending();
        match (self.hash, self.best.take()) {
            _ if self.is_ambiguous => return false,
            (None, Some((delete, hash, _))) => {
                (self.after, self.hash, self.has_changed_key) = (delete, Some(hash), true)
            }
            // Nothing of its own key comes before a create, unless that has been sent twice.
            (Some(_), best)
                if self.after.kind == RowKind::Create
                    && !best.is_some_and(|best| is_same_change(&best.0)) =>
            {
                self.hash = None
            }
            (_, Some((best, _, false))) => self.after = best,
            (_, best) => {
                let counts = |best: &Version| {
                    !best.kind.is_ending() && (self.has_changed_key || !best.is_deleted)
                };
                self.completion.donor =
                    best.map(|best| best.0).filter(counts).map(|best| best.id());
                return false;
            }
        }
        true
    }
}

pub(super) struct Donors<'a> {
    part: &'a Arc<Snapshot>,
    whole: &'a [Arc<Snapshot>],
    schema: &'a SchemaRef,
    /// The keys of all those rows pass it.
    key_filter: Option<Arc<dyn Prune>>,
    rows: RowSetBuilder,
    /// The versions that the searches for changed keys have gone through.
    visited: RowSet,
}

/// Whether one change at its source can have events in several partitions.
pub(crate) fn changes_span_partitions(table: &Table) -> bool {
    table.filling().options.is_debezium() && table.partition_count() > 1
}

/// The rows that the changed keys in any tail have yet to take their values from. A delete may be resolved before its
/// create, which is in another partition.
pub fn awaited_donors(whole: &[Arc<Snapshot>]) -> Result<RowSet, StorageError> {
    let mut all = RowSet::default();
    for part in
        whole.iter().filter(|part| changes_span_partitions(&part.table) && part.keyed.has_tail())
    {
        let mut donors = Donors::new(part, whole, part.table.schema(), None);
        each_batch(part, (Wanted::Unresolved, None), false, |versions| {
            for version in versions.rows().map(|row| versions.get(row)) {
                if version.kind == RowKind::Create && version.is_incomplete && !version.is_deleted {
                    donors.add(version.id());
                }
            }
        })?;
        donors.find(&mut Vec::new())?;
        all.add(&donors.visited);
    }
    Ok(all)
}

impl<'a> Donors<'a> {
    /// For rows of `part`, of which only the columns in `schema` are wanted.
    pub(super) fn new(
        part: &'a Arc<Snapshot>,
        whole: &'a [Arc<Snapshot>],
        schema: &'a SchemaRef,
        key_filter: Option<Arc<dyn Prune>>,
    ) -> Donors<'a> {
        Donors {
            part,
            whole,
            schema,
            key_filter,
            rows: RowSetBuilder::default(),
            visited: RowSet::default(),
        }
    }

    pub(super) fn add(&mut self, (partition, row): RowId) {
        self.rows.push(partition, row);
    }

    /// Returns when the broker got the oldest row whose donor may yet come, in another partition.
    pub(super) fn find(
        &mut self,
        completions: &mut Vec<Completion>,
    ) -> Result<Option<i64>, StorageError> {
        let rows = std::mem::take(&mut self.rows).finish();
        let (mut searches, mut awaited_ms) = (self.begin(rows)?, None);
        for _ in 0..MAX_PASSES {
            if searches.is_empty() {
                break;
            }
            self.pass(&mut searches)?;
            for search in searches.iter().filter(|search| search.has_left_its_key()) {
                if let Some((best, ..)) = search.best {
                    self.visited.insert(best.partition, best.row);
                }
            }
            for ended in searches.extract_if(.., |search| !search.advance()) {
                let may_come =
                    ended.has_left_its_key() && changes_span_partitions(&self.part.table);
                if may_come && ended.completion.donor.is_none() {
                    awaited_ms = awaited_ms.into_iter().chain([ended.broker_ms]).min();
                }
                completions.push(ended.completion);
            }
        }
        completions.extend(searches.into_iter().map(|search| search.completion));
        Ok(awaited_ms)
    }

    fn begin(&self, rows: RowSet) -> Result<Vec<Search>, StorageError> {
        let (mut searches, mut fields) =
            (Vec::new(), HashMap::<String, Option<Arc<str>>>::default());
        // `_error` says if a value has no donor.
        let wants_all = self.schema.fields().find(provenance::ERROR).is_some();
        let table = &self.part.table;
        let schema = if wants_all { table.schema() } else { self.schema };
        each_batch(self.part, (Wanted::Only(rows), None), false, |versions| {
            for (row, name) in
                versions.rows().flat_map(|row| versions.left_out(row).map(move |name| (row, name)))
            {
                let wanted = || (!columns_of(table, schema, name).is_empty()).then(|| name.into());
                let Some(field) = fields.entry(name.to_owned()).or_insert_with(wanted).clone()
                else {
                    continue;
                };
                let after = versions.get(row);
                searches.push(Search {
                    completion: Completion { row: after.id(), field, donor: None },
                    broker_ms: versions.broker_ms(row),
                    after,
                    hash: versions.hash(row),
                    has_changed_key: false,
                    is_ambiguous: false,
                    best: None,
                });
            }
        })?;
        Ok(searches)
    }

    fn pass(&self, searches: &mut [Search]) -> Result<(), StorageError> {
        let mut by_hash = HashMap::<_, Vec<usize>>::default();
        let (mut by_position, mut by_event) =
            (HashMap::<_, Vec<usize>>::default(), HashMap::<_, Vec<usize>>::default());
        for (number, Search { hash, after, .. }) in searches.iter().enumerate() {
            match hash {
                Some(hash) => by_hash.entry(*hash).or_default().push(number),
                None if after.position.log > 0 => {
                    by_position.entry(after.position).or_default().push(number)
                }
                None => {}
            }
            // Without a position, it takes a topic of one partition to tell which delete it is.
            if hash.is_none() && self.part.table.partition_count() == 1 {
                (1..=MAX_EVENTS_APART).for_each(|apart| {
                    by_event.entry(after.event + -apart).or_default().push(number)
                });
            }
        }
        let (parts, filter) = match searches.iter().any(Search::has_left_its_key) {
            true => (self.whole, None),
            false => (std::slice::from_ref(self.part), self.key_filter.clone()),
        };
        for part in parts {
            each_batch(part, (Wanted::Stored, filter.clone()), false, |versions| {
                for (row, hash) in
                    versions.rows().filter_map(|row| Some((row, versions.hash(row)?)))
                {
                    by_hash
                        .get(&hash)
                        .into_iter()
                        .flatten()
                        .for_each(|number| searches[*number].offer(versions, row, hash));
                    if versions.kind(row) == RowKind::Delete {
                        let delete = versions.get(row);
                        for number in by_event.get(&delete.event).into_iter().flatten() {
                            searches[*number].best.get_or_insert((delete, hash, false));
                        }
                        for number in by_position.get(&delete.position).into_iter().flatten() {
                            let search = &mut searches[*number];
                            let before = search.best.replace((delete, hash, false));
                            search.is_ambiguous |= before.is_some_and(|(other, its_hash, _)| {
                                other.position == delete.position && its_hash != hash
                            });
                        }
                    }
                }
            })?;
        }
        Ok(())
    }
}
