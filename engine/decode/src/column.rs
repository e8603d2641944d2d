//! Columns being built, of any declared type, and the objects whose fields fill them. Each can hold
//! the other.
//!
//! A row costs only the fields that it has. A column gets its nulls when its next value comes.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, NullBufferBuilder, StringBuilder, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, FieldRef};
use foldhash::HashMap;
use stoa_catalog::ColumnRule;
use stoa_format::{ColumnType, TimeUnit};

use crate::plan::Plan;
use crate::report::{Report, ReportPath};
use crate::scalar::Scalar;

#[derive(Debug)]
#[repr(u8)]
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
    pub(crate) contents: NestedContents,
    /// How many values one item takes.
    pub(crate) item_cells: usize,
}

#[derive(Debug)]
pub(crate) enum NestedContents {
    List(ColumnBuilder),
    Map(StringBuilder, ColumnBuilder),
    Struct(Box<Object>),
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
    pub(crate) fn new(kind: &ColumnType, unit: Option<TimeUnit>) -> ColumnBuilder {
        let item_cells =
            if let ColumnType::List(item) | ColumnType::Map(item) = kind { cells(item) } else { 0 };
        let contents = match kind {
            ColumnType::List(item) => NestedContents::List(ColumnBuilder::new(item, unit)),
            ColumnType::Map(value) => NestedContents::Map(
                StringBuilder::with_capacity(0, 0),
                ColumnBuilder::new(value, unit),
            ),
            ColumnType::Struct(fields) => {
                let (mut object, mut rule) = (Object::default(), ColumnRule::default());
                rule.unit = unit;
                fields.iter().for_each(|field| {
                    object.add(std::slice::from_ref(&field.name), &field.kind, rule, None)
                });
                NestedContents::Struct(object.into())
            }
            scalar => return ColumnBuilder::Scalar(Scalar::new(scalar, unit)),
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

    pub(crate) fn finish(&mut self) -> ArrayRef {
        match self {
            ColumnBuilder::Scalar(scalar) => scalar.finish(),
            ColumnBuilder::Nested(nested) => nested.finish(),
        }
    }
}

impl Nested {
    pub(crate) fn end_row(&mut self, items: usize) {
        self.offsets.push(self.offsets[self.offsets.len() - 1] + items as i32);
        self.validity.append_non_null();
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

#[derive(Debug, Default)]
pub(crate) struct Object {
    pub(crate) fields: Vec<Field>,
    /// Of this block, null ones included.
    pub(crate) rows: usize,
    /// The fields that the row being read has.
    pub(crate) present: Vec<usize>,
    pub(crate) by_name: HashMap<Vec<u8>, usize>,
    /// `None` where two declared names differ only in case.
    pub(crate) by_lower_case: HashMap<String, Option<usize>>,
    /// The members that matched no name exactly: each name's place in `names`, and its value.
    pub(crate) strangers: Vec<(Range<usize>, FoundField)>,
    pub(crate) names: String,
    /// The names that schemas have given its fields before.
    pub(crate) by_earlier_name: HashMap<String, usize>,
    /// The fields that must have a value.
    required: Vec<usize>,
    /// Whether the members that it has no field for are somebody else's to report.
    pub(crate) is_partial: bool,
    /// For the records that it has met lately. The last is the latest.
    pub(crate) plans: Vec<Plan>,
}

#[derive(Debug)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) target: Target,
    /// How many of the rows the target has got.
    filled: usize,
    pub(crate) found: FoundField,
    /// The stranger that matches when case is ignored.
    pub(crate) alias: Option<usize>,
}

#[derive(Debug)]
#[repr(u8)]
pub(crate) enum Target {
    /// With the table's field and the values that it takes, unless it is inside another column.
    ColumnBuilder(ColumnBuilder, Option<(FieldRef, usize)>),
    /// A struct whose fields are columns of their own.
    Flattened(Box<Object>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FoundField {
    Nothing,
    /// Reported already.
    Unreadable,
    /// The value's start and length in the object's text, or its position among a map's entries.
    At(usize, usize),
}

impl Object {
    pub(crate) fn new(is_partial: bool) -> Object {
        Object { is_partial, ..Object::default() }
    }

    /// No other column's `path` begins with this one, nor this one with another's.
    pub(crate) fn add(
        &mut self,
        path: &[String],
        kind: &ColumnType,
        rule: ColumnRule,
        field: Option<&FieldRef>,
    ) {
        let (name, rest) = path.split_first().expect("a path has a name");
        let at = *self.by_name.entry(name.clone().into_bytes()).or_insert(self.fields.len());
        if at == self.fields.len() {
            let target = if rest.is_empty() {
                Target::ColumnBuilder(
                    ColumnBuilder::new(kind, rule.unit),
                    field.map(|field| (field.clone(), cells(kind))),
                )
            } else {
                Target::Flattened(
                    Object { is_partial: self.is_partial, ..Object::default() }.into(),
                )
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
        if rule.is_required && !self.required.contains(&at) {
            self.required.push(at);
        }
        if let Target::Flattened(inner) = &mut self.fields[at].target {
            inner.add(rest, kind, rule, field);
        }
    }

    /// Says that the field at `path`, if it has that, was once called `name`.
    pub(crate) fn add_earlier_name(&mut self, path: &[String], name: &str) {
        let Some((&at, rest)) = path
            .split_first()
            .and_then(|(first, rest)| Some((self.by_name.get(first.as_bytes())?, rest)))
        else {
            return;
        };
        let mut column = match &mut self.fields[at].target {
            _ if rest.is_empty() => return self.by_earlier_name.extend([(name.to_owned(), at)]),
            Target::Flattened(inner) => return inner.add_earlier_name(rest, name),
            Target::ColumnBuilder(column, _) => column,
        };
        while let ColumnBuilder::Nested(nested) = column {
            column = match &mut nested.contents {
                NestedContents::List(items) | NestedContents::Map(_, items) => items,
                NestedContents::Struct(inner) => return inner.add_earlier_name(rest, name),
            };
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

    /// Ends a row, whose fields have got their values.
    #[inline]
    pub(crate) fn end_row(&mut self, path: &ReportPath<'_>, report: &mut Report) {
        self.rows += 1;
        for field in self
            .required
            .iter()
            .map(|at| &self.fields[*at])
            .filter(|field| field.filled < self.rows)
        {
            report
                .error(&path.join(&field.name), "it is absent or null, and its column is NOT NULL");
        }
    }
}

impl Field {
    /// For when the field is about to get a value in the row `row` of its object.
    #[inline(always)]
    pub(crate) fn begin(&mut self, row: usize, report: &mut Report) {
        if self.filled == 0
            && let Target::ColumnBuilder(_, Some((_, cells))) = &self.target
        {
            report.cells_in_use += cells;
        }
        if self.filled < row {
            self.target.push_nulls(row - self.filled);
        }
        self.filled = row + 1;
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
