//! Matches the members of a JSON object with declared fields.
//!
//! A row costs only the fields that it has. A column gets its nulls when its next value comes.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::FieldRef;
use foldhash::HashMap;

use super::column::{Column, cells};
use super::json;
use super::report::{Path, Report};
use crate::catalog::ColumnType;

/// Of one object's members that match no name exactly, those that are looked at. Many more than a
/// row names in `_excess`.
const MAX_STRANGERS: usize = 100_000;

#[derive(Debug, Default)]
pub(super) struct Object {
    fields: Vec<Field>,
    /// Of this block, null ones included.
    rows: usize,
    /// The fields that the row being read has.
    present: Vec<usize>,
    by_name: HashMap<Vec<u8>, usize>,
    /// `None` where two declared names differ only in case.
    by_lower_case: HashMap<String, Option<usize>>,
    /// The members that matched no name exactly: each name's place in `names`, and its value.
    strangers: Vec<(Range<usize>, Found)>,
    names: String,
}

#[derive(Debug)]
struct Field {
    name: String,
    target: Target,
    /// How many of the rows the target has got.
    filled: usize,
    found: Found,
    /// The stranger that matches when case is ignored.
    alias: Option<usize>,
}

#[derive(Debug)]
enum Target {
    /// With the table's field and the values that it takes, unless it is inside another column.
    Column(Column, Option<(FieldRef, usize)>),
    /// A struct whose fields are columns of their own.
    Flattened(Object),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Found {
    Nothing,
    /// Reported already.
    Unreadable,
    /// The value's start and length in the object's text.
    At(usize, usize),
}

impl Object {
    pub(super) fn add(&mut self, path: &[String], kind: &ColumnType, field: Option<&FieldRef>) {
        let (name, rest) = path.split_first().expect("a path has a name");
        let at = *self.by_name.entry(name.clone().into_bytes()).or_insert(self.fields.len());
        if at == self.fields.len() {
            let target = if rest.is_empty() {
                Target::Column(Column::new(kind), field.map(|field| (field.clone(), cells(kind))))
            } else {
                Target::Flattened(Object::default())
            };
            self.fields.push(Field {
                name: name.clone(),
                target,
                filled: 0,
                found: Found::Nothing,
                alias: None,
            });
            self.by_lower_case
                .entry(name.to_lowercase())
                .and_modify(|only| *only = None)
                .or_insert(Some(at));
        }
        if let Target::Flattened(inner) = &mut self.fields[at].target {
            inner.add(rest, kind, field);
        }
    }

    /// Takes the table's columns that some row has.
    pub(super) fn finish_columns(
        &mut self,
        fields: &mut Vec<FieldRef>,
        arrays: &mut Vec<ArrayRef>,
    ) {
        let rows = std::mem::take(&mut self.rows);
        for field in self.fields.iter_mut().filter(|field| field.filled > 0) {
            field.target.push_nulls(rows - std::mem::take(&mut field.filled));
            match &mut field.target {
                Target::Column(column, own) => {
                    fields.extend(own.as_ref().map(|(field, _)| field.clone()));
                    arrays.push(column.finish());
                }
                Target::Flattened(inner) => inner.finish_columns(fields, arrays),
            }
        }
    }

    /// Takes all the fields of a struct.
    pub(super) fn finish_struct(&mut self) -> Vec<ArrayRef> {
        let rows = std::mem::take(&mut self.rows);
        let finish = |field: &mut Field| {
            field.target.push_nulls(rows - std::mem::take(&mut field.filled));
            match &mut field.target {
                Target::Column(column, _) => column.finish(),
                Target::Flattened(_) => unreachable!("a struct's fields have paths of one name"),
            }
        };
        self.fields.iter_mut().map(finish).collect()
    }

    pub(super) fn push_nulls(&mut self, count: usize) {
        self.rows += count;
    }

    /// Adds one row. `text` begins with a brace.
    pub(super) fn push(&mut self, text: &[u8], path: &Path<'_>, report: &mut Report) {
        // Of text that breaks off, nobody can tell what it lacked.
        let whole = self.find_members(text, path, report);
        if !self.strangers.is_empty() {
            self.match_strangers(path, report);
        }
        self.present.sort_unstable();
        let (mut next, end) = (0, self.fields.len());
        for at in self.present.drain(..).chain([end]) {
            for absent in &self.fields[next..at] {
                if !whole || report.missing.is_full() {
                    break;
                }
                report.missing.add(&path.join(&absent.name));
            }
            next = at + 1;
            let Some(field) = self.fields.get_mut(at) else { break };
            if let Found::At(start, length) = std::mem::replace(&mut field.found, Found::Nothing) {
                field.push(self.rows, &text[start..start + length], path, report);
            }
        }
        self.rows += 1;
    }

    /// Returns whether all of the text could be read.
    fn find_members(&mut self, text: &[u8], path: &Path<'_>, report: &mut Report) -> bool {
        let (mut expected, mut last_was_read) = (0, true);
        let outcome = json::members(text, |name, value| {
            last_was_read = value.is_ok();
            let found = value
                .map(|value| Found::At(value.as_ptr().addr() - text.as_ptr().addr(), value.len()));
            let found = found.unwrap_or_else(|fault| {
                report.error(&path.join(&String::from_utf8_lossy(name)), fault);
                Found::Unreadable
            });
            // Producers keep to one order, which is often the declared one.
            let in_order =
                self.fields.get(expected).is_some_and(|field| field.name.as_bytes() == name);
            match if in_order { Some(expected) } else { self.by_name.get(name).copied() } {
                Some(at) => {
                    if std::mem::replace(&mut self.fields[at].found, found) == Found::Nothing {
                        self.present.push(at);
                    }
                    expected = at + 1;
                }
                None if self.strangers.len() >= MAX_STRANGERS => {
                    if self
                        .by_lower_case
                        .contains_key(&String::from_utf8_lossy(name).to_lowercase())
                    {
                        let cause = format_args!(
                            "its case differs, and it follows {MAX_STRANGERS} undeclared fields"
                        );
                        report.error(&path.join(&String::from_utf8_lossy(name)), cause);
                    }
                }
                None => {
                    self.strangers.push((self.names.len()..self.names.len() + name.len(), found));
                    self.names.push_str(&String::from_utf8_lossy(name));
                }
            }
        });
        outcome.map_err(|fault| report.error(path, fault)).is_ok() && last_was_read
    }

    /// Gives a field without an exact match the one member that matches when case is ignored.
    fn match_strangers(&mut self, path: &Path<'_>, report: &mut Report) {
        let any_unmatched = self.present.len() < self.fields.len();
        let name_of = |stranger: usize| &self.names[self.strangers[stranger].0.clone()];
        for (stranger, (_, found)) in self.strangers.iter().enumerate() {
            let name = name_of(stranger);
            let similar =
                any_unmatched.then(|| *self.by_lower_case.get(&name.to_lowercase())?).flatten();
            self.present.extend(similar.filter(|at| self.fields[*at].found == Found::Nothing));
            match similar.map(|at| &mut self.fields[at]) {
                Some(field)
                    if field.found == Found::Nothing
                        || field.alias.is_some_and(|alias| name_of(alias) == name) =>
                {
                    (field.found, field.alias) = (*found, Some(stranger));
                }
                Some(field) if let Some(alias) = field.alias => {
                    field.alias = None;
                    report.error(
                        &path.join(&field.name),
                        "more than one field has this name when case is ignored",
                    );
                    field.found = Found::Unreadable;
                    [name_of(alias), name]
                        .iter()
                        .for_each(|name| report.excess.add(&path.join(name)));
                }
                _ => report.excess.add(&path.join(name)),
            }
        }
        self.present.iter().for_each(|at| self.fields[*at].alias = None);
        self.strangers.clear();
        self.names.clear();
        // One huge event must not keep its memory for good.
        self.strangers.shrink_to(1 << 10);
        self.names.shrink_to(16 << 10);
    }
}

impl Field {
    /// Gives the field a value in the row `row` of its object, which is at `parent`.
    #[inline]
    fn push(&mut self, row: usize, value: &[u8], parent: &Path<'_>, report: &mut Report) {
        if value == b"null" {
            return;
        }
        if let (0, Target::Column(_, Some((_, cells)))) = (self.filled, &self.target) {
            report.cells_in_use += cells;
        }
        if self.filled < row {
            self.target.push_nulls(row - self.filled);
        }
        self.filled = row + 1;
        let path = parent.join(&self.name);
        match &mut self.target {
            Target::Column(column, _) => column.push(value, &path, report),
            Target::Flattened(inner) if value[0] == b'{' => inner.push(value, &path, report),
            Target::Flattened(inner) => {
                report.error(&path, "it is not an object");
                inner.push_nulls(1);
            }
        }
    }
}

impl Target {
    fn push_nulls(&mut self, count: usize) {
        match self {
            Target::Column(column, _) => column.push_nulls(count),
            Target::Flattened(inner) => inner.push_nulls(count),
        }
    }
}
