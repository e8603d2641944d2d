//! Columns being built, of any declared type, and the JSON objects that fill them. Each can hold the
//! other.
//!
//! A row costs only the fields that it has. A column gets its nulls when its next value comes.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, NullBufferBuilder, StringBuilder, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, FieldRef};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use stoa_format::ColumnType;

use crate::json;
use crate::report::{FieldPath, MAX_ITEM_CELLS, Report, shorten};
use crate::scalar::Scalar;

#[derive(Debug)]
pub(crate) enum ColumnBuilder {
    Scalar(Scalar),
    Nested(Box<Nested>),
}

#[derive(Debug)]
pub(crate) struct Nested {
    data_type: DataType,
    validity: NullBufferBuilder,
    /// For a list or a map: a zero, then where each row's items end.
    offsets: Vec<i32>,
    contents: NestedContents,
    /// How many values one item takes.
    item_cells: usize,
}

#[derive(Debug)]
enum NestedContents {
    List(ColumnBuilder),
    Map(StringBuilder, ColumnBuilder),
    Struct(Object),
}

/// How many values one of this type takes, even if it is null.
pub(crate) fn cells(kind: &ColumnType) -> usize {
    match kind {
        ColumnType::Struct(fields) => fields.iter().map(|field| cells(&field.kind)).sum(),
        _ => 1,
    }
}

/// The same for the widest item of any list or map in this type.
pub(crate) fn item_cells(kind: &ColumnType) -> usize {
    match kind {
        ColumnType::List(item) | ColumnType::Map(item) => cells(item).max(item_cells(item)),
        ColumnType::Struct(fields) => {
            fields.iter().map(|field| item_cells(&field.kind)).max().unwrap_or(0)
        }
        _ => 0,
    }
}

impl ColumnBuilder {
    pub(crate) fn new(kind: &ColumnType) -> ColumnBuilder {
        let item_cells =
            if let ColumnType::List(item) | ColumnType::Map(item) = kind { cells(item) } else { 0 };
        let contents = match kind {
            ColumnType::List(item) => NestedContents::List(ColumnBuilder::new(item)),
            ColumnType::Map(value) => {
                NestedContents::Map(StringBuilder::with_capacity(0, 0), ColumnBuilder::new(value))
            }
            ColumnType::Struct(fields) => {
                let mut object = Object::default();
                fields.iter().for_each(|field| {
                    object.add(std::slice::from_ref(&field.name), &field.kind, None)
                });
                NestedContents::Struct(object)
            }
            scalar => return ColumnBuilder::Scalar(Scalar::new(scalar)),
        };
        ColumnBuilder::Nested(Box::new(Nested {
            data_type: kind.data_type(),
            validity: NullBufferBuilder::new(0),
            offsets: vec![0],
            contents,
            item_cells,
        }))
    }

    pub(crate) fn push_nulls(&mut self, count: usize) {
        match self {
            ColumnBuilder::Scalar(scalar) => scalar.push_nulls(count),
            ColumnBuilder::Nested(nested) => {
                if let NestedContents::Struct(object) = &mut nested.contents {
                    object.push_nulls(count);
                }
                let rows = nested.offsets.len();
                nested.offsets.resize(rows + count, nested.offsets[rows - 1]);
                nested.validity.append_n_nulls(count);
            }
        }
    }

    /// Adds exactly one row. `value` is one whole JSON value.
    #[inline]
    pub(crate) fn push(&mut self, value: &[u8], path: &FieldPath<'_>, report: &mut Report) {
        let outcome = match self {
            _ if value == b"null" => return self.push_nulls(1),
            ColumnBuilder::Scalar(scalar) => scalar.push(value),
            ColumnBuilder::Nested(nested) => nested.push(value, path, report),
        };
        if let Err(cause) = outcome {
            report.error(
                path,
                format_args!(
                    "{} {cause}",
                    shorten(&String::from_utf8_lossy(&value[..value.len().min(256)]))
                ),
            );
            self.push_nulls(1);
        }
    }

    pub(crate) fn finish(&mut self) -> ArrayRef {
        match self {
            ColumnBuilder::Scalar(scalar) => scalar.finish(),
            ColumnBuilder::Nested(nested) => nested.finish(),
        }
    }
}

impl Nested {
    fn end_row(&mut self, items: usize) {
        self.offsets.push(self.offsets[self.offsets.len() - 1] + items as i32);
        self.validity.append_non_null();
    }

    fn push(
        &mut self,
        value: &[u8],
        path: &FieldPath<'_>,
        report: &mut Report,
    ) -> Result<(), &'static str> {
        let mut count = 0;
        let outcome = match (&mut self.contents, value[0]) {
            (NestedContents::List(items), b'[') => json::elements(value, |item| {
                if report.admit_item(path, self.item_cells) {
                    items.push(item, path, report);
                    count += 1;
                }
            }),
            (NestedContents::Map(keys, values), b'{') => {
                // Of repeated keys the last wins, in the first one's place.
                let mut entries = IndexMap::<Box<str>, &[u8], RandomState>::default();
                let outcome = json::members(value, |key, value| {
                    let (key, value) = (String::from_utf8_lossy(key), value.unwrap_or(b"null"));
                    // One more than a row keeps, so that the loss is reported.
                    if entries.len() <= MAX_ITEM_CELLS || entries.contains_key(&*key) {
                        entries.insert(key.into(), value);
                    }
                });
                entries.retain(|_, _| report.admit_item(path, self.item_cells));
                for (key, value) in &entries {
                    keys.append_value(key);
                    values.push(value, &path.join(key), report);
                }
                count = entries.len();
                outcome
            }
            (NestedContents::Struct(object), b'{') => {
                object.push(value, path, report);
                Ok(())
            }
            (NestedContents::List(_), _) => return Err("is not an array"),
            _ => return Err("is not an object"),
        };
        outcome.unwrap_or_else(|fault| report.error(path, fault));
        self.end_row(count);
        Ok(())
    }

    fn finish(&mut self) -> ArrayRef {
        let (offsets, nulls) = (
            OffsetBuffer::new(std::mem::replace(&mut self.offsets, vec![0]).into()),
            self.validity.finish(),
        );
        match (&mut self.contents, &self.data_type) {
            (NestedContents::List(items), DataType::List(item)) => {
                Arc::new(ListArray::new(item.clone(), offsets, items.finish(), nulls))
            }
            (NestedContents::Map(keys, values), DataType::Map(entry, _))
                if let DataType::Struct(fields) = entry.data_type() =>
            {
                let entries = StructArray::new(
                    fields.clone(),
                    vec![Arc::new(keys.finish()), values.finish()],
                    None,
                );
                Arc::new(MapArray::new(entry.clone(), offsets, entries, nulls, false))
            }
            (NestedContents::Struct(object), DataType::Struct(fields)) => {
                Arc::new(StructArray::new(fields.clone(), object.finish_struct(), nulls))
            }
            _ => unreachable!("the contents were made from the type"),
        }
    }
}

/// Of one object's members that match no name exactly, those that are looked at. Many more than a
/// row names in `_excess`.
const MAX_STRANGERS: usize = 100_000;

#[derive(Debug, Default)]
pub(crate) struct Object {
    fields: Vec<Field>,
    /// Of this block, null ones included.
    rows: usize,
    /// The fields that the row being read has.
    present: Vec<usize>,
    by_name: HashMap<Vec<u8>, usize>,
    /// `None` where two declared names differ only in case.
    by_lower_case: HashMap<String, Option<usize>>,
    /// The members that matched no name exactly: each name's place in `names`, and its value.
    strangers: Vec<(Range<usize>, FoundField)>,
    names: String,
}

#[derive(Debug)]
struct Field {
    name: String,
    target: Target,
    /// How many of the rows the target has got.
    filled: usize,
    found: FoundField,
    /// The stranger that matches when case is ignored.
    alias: Option<usize>,
}

#[derive(Debug)]
enum Target {
    /// With the table's field and the values that it takes, unless it is inside another column.
    ColumnBuilder(ColumnBuilder, Option<(FieldRef, usize)>),
    /// A struct whose fields are columns of their own.
    Flattened(Object),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FoundField {
    Nothing,
    /// Reported already.
    Unreadable,
    /// The value's start and length in the object's text.
    At(usize, usize),
}

impl Object {
    pub(crate) fn add(&mut self, path: &[String], kind: &ColumnType, field: Option<&FieldRef>) {
        let (name, rest) = path.split_first().expect("a path has a name");
        let at = *self.by_name.entry(name.clone().into_bytes()).or_insert(self.fields.len());
        if at == self.fields.len() {
            let target = if rest.is_empty() {
                Target::ColumnBuilder(
                    ColumnBuilder::new(kind),
                    field.map(|field| (field.clone(), cells(kind))),
                )
            } else {
                Target::Flattened(Object::default())
            };
            self.fields.push(Field {
                name: name.clone(),
                target,
                filled: 0,
                found: FoundField::Nothing,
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
    pub(crate) fn finish_columns(
        &mut self,
        fields: &mut Vec<FieldRef>,
        arrays: &mut Vec<ArrayRef>,
    ) {
        let rows = std::mem::take(&mut self.rows);
        for field in self.fields.iter_mut().filter(|field| field.filled > 0) {
            field.target.push_nulls(rows - std::mem::take(&mut field.filled));
            match &mut field.target {
                Target::ColumnBuilder(column, own) => {
                    fields.extend(own.as_ref().map(|(field, _)| field.clone()));
                    arrays.push(column.finish());
                }
                Target::Flattened(inner) => inner.finish_columns(fields, arrays),
            }
        }
    }

    /// Takes all the fields of a struct.
    pub(crate) fn finish_struct(&mut self) -> Vec<ArrayRef> {
        let rows = std::mem::take(&mut self.rows);
        let finish = |field: &mut Field| {
            field.target.push_nulls(rows - std::mem::take(&mut field.filled));
            match &mut field.target {
                Target::ColumnBuilder(column, _) => column.finish(),
                Target::Flattened(_) => unreachable!("a struct's fields have paths of one name"),
            }
        };
        self.fields.iter_mut().map(finish).collect()
    }

    pub(crate) fn push_nulls(&mut self, count: usize) {
        self.rows += count;
    }

    /// Adds one row. `text` begins with a brace.
    pub(crate) fn push(&mut self, text: &[u8], path: &FieldPath<'_>, report: &mut Report) {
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
            if let FoundField::At(start, length) =
                std::mem::replace(&mut field.found, FoundField::Nothing)
            {
                field.push(self.rows, &text[start..start + length], path, report);
            }
        }
        self.rows += 1;
    }

    /// Returns whether all of the text could be read.
    fn find_members(&mut self, text: &[u8], path: &FieldPath<'_>, report: &mut Report) -> bool {
        let (mut expected, mut last_was_read) = (0, true);
        let outcome = json::members(text, |name, value| {
            last_was_read = value.is_ok();
            let found = value.map(|value| {
                FoundField::At(value.as_ptr().addr() - text.as_ptr().addr(), value.len())
            });
            let found = found.unwrap_or_else(|fault| {
                report.error(&path.join(&String::from_utf8_lossy(name)), fault);
                FoundField::Unreadable
            });
            // Producers keep to one order, which is often the declared one.
            let in_order =
                self.fields.get(expected).is_some_and(|field| field.name.as_bytes() == name);
            match if in_order { Some(expected) } else { self.by_name.get(name).copied() } {
                Some(at) => {
                    if std::mem::replace(&mut self.fields[at].found, found) == FoundField::Nothing {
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
    fn match_strangers(&mut self, path: &FieldPath<'_>, report: &mut Report) {
        let any_unmatched = self.present.len() < self.fields.len();
        let name_of = |stranger: usize| &self.names[self.strangers[stranger].0.clone()];
        for (stranger, (_, found)) in self.strangers.iter().enumerate() {
            let name = name_of(stranger);
            let similar =
                any_unmatched.then(|| *self.by_lower_case.get(&name.to_lowercase())?).flatten();
            self.present.extend(similar.filter(|at| self.fields[*at].found == FoundField::Nothing));
            match similar.map(|at| &mut self.fields[at]) {
                Some(field)
                    if field.found == FoundField::Nothing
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
                    field.found = FoundField::Unreadable;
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
    fn push(&mut self, row: usize, value: &[u8], parent: &FieldPath<'_>, report: &mut Report) {
        if value == b"null" {
            return;
        }
        if let (0, Target::ColumnBuilder(_, Some((_, cells)))) = (self.filled, &self.target) {
            report.cells_in_use += cells;
        }
        if self.filled < row {
            self.target.push_nulls(row - self.filled);
        }
        self.filled = row + 1;
        let path = parent.join(&self.name);
        match &mut self.target {
            Target::ColumnBuilder(column, _) => column.push(value, &path, report),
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
            Target::ColumnBuilder(column, _) => column.push_nulls(count),
            Target::Flattened(inner) => inner.push_nulls(count),
        }
    }
}
