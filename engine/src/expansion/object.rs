//! Matches the members of a JSON object with declared fields.

use std::ops::Range;

use arrow::array::ArrayRef;
use foldhash::HashMap;

use super::column::Column;
use super::json;
use super::report::{Path, Report};
use crate::catalog::ColumnType;
use crate::ids::FieldId;

#[derive(Debug, Default)]
pub(super) struct Object {
    fields: Vec<Field>,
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
    found: Found,
    /// The stranger that matches when case is ignored.
    alias: Option<usize>,
}

#[derive(Debug)]
enum Target {
    Column(Column, Option<FieldId>),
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
    pub(super) fn add(&mut self, path: &[String], kind: &ColumnType, id: Option<FieldId>) {
        let (name, rest) = path.split_first().expect("a path has a name");
        let at = *self.by_name.entry(name.clone().into_bytes()).or_insert(self.fields.len());
        if at == self.fields.len() {
            let target = if rest.is_empty() {
                Target::Column(Column::new(kind), id)
            } else {
                Target::Flattened(Object::default())
            };
            self.fields.push(Field {
                name: name.clone(),
                target,
                found: Found::Nothing,
                alias: None,
            });
            self.by_lower_case
                .entry(name.to_lowercase())
                .and_modify(|only| *only = None)
                .or_insert(Some(at));
        }
        if let Target::Flattened(inner) = &mut self.fields[at].target {
            inner.add(rest, kind, id);
        }
    }

    /// The table's columns, in the order of [`Object::finish`].
    pub(super) fn columns(&self) -> Vec<FieldId> {
        let of_field = |field: &Field| match &field.target {
            Target::Column(_, id) => Vec::from_iter(*id),
            Target::Flattened(inner) => inner.columns(),
        };
        self.fields.iter().flat_map(of_field).collect()
    }

    pub(super) fn finish(&mut self, arrays: &mut Vec<ArrayRef>) {
        for field in &mut self.fields {
            match &mut field.target {
                Target::Column(column, _) => arrays.push(column.finish()),
                Target::Flattened(inner) => inner.finish(arrays),
            }
        }
    }

    pub(super) fn push_null(&mut self) {
        self.fields.iter_mut().for_each(|field| field.target.push(b"null", &Path::ROOT, None));
    }

    /// Adds one row to every column. `text` begins with a brace.
    pub(super) fn push(&mut self, text: &[u8], path: &Path<'_>, report: &mut Report) {
        let whole = self.find_members(text, path, report);
        if !self.strangers.is_empty() {
            self.match_strangers(path, report);
        }
        for field in &mut self.fields {
            let path = path.join(&field.name);
            match std::mem::replace(&mut field.found, Found::Nothing) {
                Found::At(start, length) => {
                    field.target.push(&text[start..start + length], &path, Some(report))
                }
                absent => {
                    field.target.push(b"null", &path, None);
                    // Of text that breaks off, nobody can tell what it lacked.
                    if absent == Found::Nothing && whole {
                        report.missing.add(&path);
                    }
                }
            }
        }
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
                Some(at) => (self.fields[at].found, expected) = (found, at + 1),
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
        let any_unmatched = self.fields.iter().any(|field| field.found == Found::Nothing);
        let name_of = |stranger: usize| &self.names[self.strangers[stranger].0.clone()];
        for (stranger, (_, found)) in self.strangers.iter().enumerate() {
            let name = name_of(stranger);
            let similar =
                any_unmatched.then(|| *self.by_lower_case.get(&name.to_lowercase())?).flatten();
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
        self.fields.iter_mut().for_each(|field| field.alias = None);
        self.strangers.clear();
        self.names.clear();
    }
}

impl Target {
    /// A null needs no report.
    #[inline]
    fn push(&mut self, value: &[u8], path: &Path<'_>, report: Option<&mut Report>) {
        match (self, report.filter(|_| value != b"null")) {
            (Target::Column(column, _), None) => column.push_null(),
            (Target::Column(column, _), Some(report)) => column.push(value, path, report),
            (Target::Flattened(inner), Some(report)) if value[0] == b'{' => {
                inner.push(value, path, report)
            }
            (Target::Flattened(inner), report) => {
                report.into_iter().for_each(|report| report.error(path, "it is not an object"));
                inner.push_null();
            }
        }
    }
}
