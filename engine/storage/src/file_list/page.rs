//! One page of a table's list of files: a stored part that never changes, and what has changed since.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize, Serializer};
use stoa_format::{DataFile, Offset, SealedFile, SegmentNumber, Summary};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Changes")]
pub struct Page {
    /// No file of the page has an earlier origin, unless it is the first page.
    pub(super) first: SegmentNumber,
    pub(super) stored: Option<SealedFile>,
    /// The origins of the stored files that are gone.
    removed: BTreeSet<SegmentNumber>,
    /// The origins of the files that are not stored. Rows in segments never are.
    added: BTreeSet<SegmentNumber>,
    /// In order of origin. After a restart it lacks the stored ones until [`Page::load`].
    files: Vec<DataFile>,
    statistics: ListStatistics,
}

/// What a checkpoint holds of a page.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Changes {
    first: SegmentNumber,
    stored: Option<SealedFile>,
    removed: BTreeSet<SegmentNumber>,
    added: Vec<DataFile>,
}

impl Serialize for Page {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (removed, added) = (self.removed.clone(), self.added().copied().collect());
        Changes { first: self.first, stored: self.stored, removed, added }.serialize(serializer)
    }
}

impl From<Changes> for Page {
    fn from(Changes { first, stored, removed, added }: Changes) -> Page {
        Page { first, stored, removed, ..Page::of(added) }
    }
}

/// What is known of some data files without looking at each.
#[derive(Clone, Copy, Debug, Default)]
pub struct ListStatistics {
    pub summary: Option<Summary>,
    pub max_producer_ms: i64,
    /// The highest offset that a file begins with.
    pub last_start: Offset,
    pub sealed_files: usize,
    pub sealed_bytes: u64,
    /// Those of the sealed files that are in Iceberg's types.
    pub iceberg_files: usize,
    /// How many are rows in segments, and their events uncompressed.
    pub unsealed_files: usize,
    pub unsealed_bytes: u64,
}

impl ListStatistics {
    pub fn of(file: &DataFile) -> ListStatistics {
        let sealed = file.sealed();
        ListStatistics {
            summary: Some(file.summary),
            max_producer_ms: file.max_producer_ms,
            last_start: file.summary.offsets.0,
            sealed_files: sealed.is_some().into(),
            sealed_bytes: sealed.map_or(0, |file| file.length),
            iceberg_files: file.for_iceberg.is_some().into(),
            unsealed_files: sealed.is_none().into(),
            unsealed_bytes: if sealed.is_none() { file.summary.event_bytes } else { 0 },
        }
    }

    pub(super) fn merge(self, other: ListStatistics) -> ListStatistics {
        ListStatistics {
            summary: self.summary.into_iter().chain(other.summary).reduce(Summary::merge),
            max_producer_ms: self.max_producer_ms.max(other.max_producer_ms),
            last_start: self.last_start.max(other.last_start),
            sealed_files: self.sealed_files + other.sealed_files,
            sealed_bytes: self.sealed_bytes.saturating_add(other.sealed_bytes),
            iceberg_files: self.iceberg_files + other.iceberg_files,
            unsealed_files: self.unsealed_files + other.unsealed_files,
            unsealed_bytes: self.unsealed_bytes.saturating_add(other.unsealed_bytes),
        }
    }
}

impl Page {
    /// A page of which nothing is stored.
    pub(super) fn of(mut files: Vec<DataFile>) -> Page {
        files.sort_by_key(|file| file.origin);
        files.dedup_by_key(|file| file.origin);
        let mut page = Page {
            added: files.iter().map(|file| file.origin).collect(),
            files,
            ..Page::default()
        };
        page.count();
        page
    }

    /// A page whose file holds `files`, of which there is at least one.
    pub(crate) fn stored_in(stored: SealedFile, files: Vec<DataFile>) -> Page {
        Page {
            first: files[0].origin,
            stored: Some(stored),
            added: BTreeSet::new(),
            ..Page::of(files)
        }
    }

    fn count(&mut self) {
        let each = self.files.iter().map(ListStatistics::of);
        self.statistics = each.reduce(ListStatistics::merge).unwrap_or_default();
    }

    pub fn files(&self) -> &[DataFile] {
        &self.files
    }

    pub fn statistics(&self) -> &ListStatistics {
        &self.statistics
    }

    pub fn stored(&self) -> Option<SealedFile> {
        self.stored
    }

    pub(crate) fn is_stored(&self, file: &DataFile) -> bool {
        !self.added.contains(&file.origin)
    }

    /// The files that are not stored.
    pub fn added(&self) -> impl DoubleEndedIterator<Item = &DataFile> {
        self.added.iter().filter_map(|origin| self.find(*origin))
    }

    /// How many sealed files have come or gone since the page was stored.
    pub fn changes(&self) -> usize {
        self.added.len() - self.statistics.unsealed_files + self.removed.len()
    }

    pub(super) fn find(&self, origin: SegmentNumber) -> Option<&DataFile> {
        self.files.binary_search_by_key(&origin, |file| file.origin).ok().map(|at| &self.files[at])
    }

    /// Takes the files of `remove`'s origins out, and then puts `add` in.
    pub(super) fn replace(&mut self, remove: &BTreeSet<SegmentNumber>, add: &[DataFile]) {
        self.files.retain(|file| !remove.contains(&file.origin));
        for origin in remove {
            if !self.added.remove(origin) && self.stored.is_some() {
                self.removed.insert(*origin);
            }
        }
        for file in add {
            self.added.insert(file.origin);
            match self.files.binary_search_by_key(&file.origin, |other| other.origin) {
                Ok(at) => self.files[at] = *file,
                Err(at) => self.files.insert(at, *file),
            }
        }
        self.count();
    }

    /// Changes the page so that it has `files`, which are in order.
    pub(super) fn become_list(&mut self, files: &[DataFile]) {
        let is_kept = |own: &&DataFile| {
            files
                .binary_search_by_key(&own.origin, |file| file.origin)
                .is_ok_and(|at| files[at] == **own)
        };
        let remove = self.files.iter().filter(|own| !is_kept(own)).map(|own| own.origin).collect();
        let add: Vec<_> =
            files.iter().filter(|file| self.find(file.origin) != Some(file)).copied().collect();
        self.replace(&remove, &add);
    }

    /// Adds what the page's file holds. With `None` that is lost, and the page goes on without it.
    pub(super) fn load(&mut self, stored: Option<Vec<DataFile>>) {
        let Some(mut stored) = stored else {
            (self.stored, self.removed) = Default::default();
            return;
        };
        stored.retain(|file| !self.removed.contains(&file.origin));
        stored.extend(self.added().copied());
        stored.sort_by_key(|file| file.origin);
        self.files = stored;
        self.count();
    }
}
