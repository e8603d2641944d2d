//! What an event lacked, what it had besides, and what was wrong with it.

use std::fmt::{self, Write};
use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListBuilder, StringBuilder};
use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// The most names in a row's `_missing` or `_excess`.
pub(crate) const MAX_NAMES: usize = 256;
/// The most faults that a row's `_error` spells out.
const MAX_ERRORS: usize = 8;
/// The most values in the lists and maps of one row, counting each field of a struct.
pub(crate) const MAX_ITEM_CELLS: usize = 2_000_000;
/// Names and values from events are cut to this in a report.
const MAX_QUOTED_CHARACTERS: usize = 200;

/// A field's name, with those of the fields around it.
pub(crate) struct ReportPath<'a> {
    parent: Option<&'a ReportPath<'a>>,
    name: &'a str,
}

impl<'a> ReportPath<'a> {
    pub(crate) const ROOT: ReportPath<'static> = ReportPath { parent: None, name: "the value" };

    pub(crate) fn join(&'a self, name: &'a str) -> ReportPath<'a> {
        ReportPath { parent: Some(self), name }
    }
}

impl fmt::Display for ReportPath<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(parent) = self.parent.filter(|parent| parent.parent.is_some()) {
            write!(formatter, "{parent}.")?;
        }
        formatter.write_str(shorten(self.name))
    }
}

fn shorten(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_QUOTED_CHARACTERS)]
}

/// A column of lists of distinct names.
#[derive(Debug, Default)]
pub(crate) struct Names {
    lists: ListBuilder<StringBuilder>,
    /// The latest rows, which have none and are not in `lists` yet.
    quiet_rows: usize,
    /// The hash of each of the row's names, and where in the column's bytes it is.
    in_row: HashTable<(u64, usize, usize)>,
    hasher: RandomState,
    row_bytes: usize,
    name: String,
}

impl Names {
    pub(crate) fn is_full(&self) -> bool {
        self.in_row.len() == MAX_NAMES
    }

    /// Whether the open row has none.
    pub(crate) fn is_empty(&self) -> bool {
        self.in_row.is_empty()
    }

    pub(crate) fn add(&mut self, path: &ReportPath<'_>) {
        if self.is_full() {
            return;
        }
        self.catch_up();
        let name = match path.parent.and_then(|parent| parent.parent) {
            None => shorten(path.name),
            Some(_) => {
                self.name.clear();
                let _ = write!(self.name, "{path}");
                &self.name
            }
        };
        let (hash, values) = (self.hasher.hash_one(name), self.lists.values());
        let bytes = values.values_slice();
        if self
            .in_row
            .find(hash, |(_, start, end)| bytes[*start..*end] == *name.as_bytes())
            .is_none()
        {
            let entry = (hash, bytes.len(), bytes.len() + name.len());
            self.in_row.insert_unique(hash, entry, |(hash, ..)| *hash);
            values.append_value(name);
            self.row_bytes += 4 + name.len();
        }
    }

    fn catch_up(&mut self) {
        if self.quiet_rows > 0 {
            self.lists.append_nulls(std::mem::take(&mut self.quiet_rows));
        }
    }

    fn finish(&mut self) -> ArrayRef {
        self.catch_up();
        Arc::new(self.lists.finish())
    }

    #[inline(always)]
    fn end_row(&mut self) -> usize {
        if self.in_row.is_empty() {
            self.quiet_rows += 1;
            return 0;
        }
        self.lists.append(true);
        self.in_row.clear();
        std::mem::take(&mut self.row_bytes)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Report {
    pub(crate) missing: Names,
    pub(crate) excess: Names,
    errors: StringBuilder,
    /// The latest rows, which have no error and are not in `errors` yet.
    sound_rows: usize,
    error_count: usize,
    item_cells: usize,
    /// The values in one row of the columns that some row of the block has.
    pub(crate) cells_in_use: usize,
    /// Text in the open row that its event does not hold.
    pub(crate) made_bytes: usize,
    /// Set by an error of the whole value, and not of one field.
    pub(crate) is_unreadable: bool,
}

impl Report {
    #[cold]
    pub(crate) fn error(&mut self, path: &ReportPath<'_>, cause: impl fmt::Display) {
        self.errors.append_nulls(std::mem::take(&mut self.sound_rows));
        self.error_count += 1;
        self.note_unreadable(path);
        if self.error_count <= MAX_ERRORS {
            let _ = write!(
                self.errors,
                "{}{path}: {cause}",
                if self.error_count > 1 { "; " } else { "" }
            );
        }
    }

    /// For a value that has an error as a whole.
    pub(crate) fn note_unreadable(&mut self, path: &ReportPath<'_>) {
        self.is_unreadable |= path.parent.is_none();
    }

    /// `value` is JSON, and `cause` goes on from it.
    #[cold]
    pub(crate) fn bad_value(&mut self, path: &ReportPath<'_>, value: &[u8], cause: &str) {
        let start = String::from_utf8_lossy(&value[..value.len().min(256)]);
        self.error(path, format_args!("{} {cause}", shorten(&start)));
    }

    /// What is wrong with the row that has just ended. It must have an error.
    pub(crate) fn last_error(&self) -> &str {
        let ends = self.errors.offsets_slice();
        str::from_utf8(&self.errors.values_slice()[ends[ends.len() - 2] as usize..])
            .unwrap_or_default()
    }

    /// Whether the row has room for one more item, which takes `cells` values even if it is null.
    pub(crate) fn admit_item(&mut self, path: &ReportPath<'_>, cells: usize) -> bool {
        if (self.item_cells..self.item_cells + cells).contains(&MAX_ITEM_CELLS) {
            self.error(
                path,
                format_args!("a row keeps only {MAX_ITEM_CELLS} values in its lists and maps"),
            );
        }
        self.item_cells = (self.item_cells + cells).min(MAX_ITEM_CELLS + 1);
        self.item_cells <= MAX_ITEM_CELLS
    }

    /// Returns whether the row has an error, and roughly the bytes of its report and its items.
    #[inline(always)]
    pub(crate) fn end_row(&mut self) -> (bool, usize) {
        let count = std::mem::take(&mut self.error_count);
        match count {
            0 => self.sound_rows += 1,
            1..=MAX_ERRORS => self.errors.append_value(""),
            _ => self.errors.append_value(format!("; and {} more", count - MAX_ERRORS)),
        }
        (
            count > 0,
            8 * std::mem::take(&mut self.item_cells)
                + std::mem::take(&mut self.made_bytes)
                + self.missing.end_row()
                + self.excess.end_row()
                + 64 * count.min(MAX_ERRORS),
        )
    }

    /// `_missing`, `_excess` and `_error`.
    pub(crate) fn finish(&mut self) -> [ArrayRef; 3] {
        self.cells_in_use = 0;
        self.errors.append_nulls(std::mem::take(&mut self.sound_rows));
        [self.missing.finish(), self.excess.finish(), Arc::new(self.errors.finish())]
    }
}
