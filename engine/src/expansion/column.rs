//! A column being built, of any declared type.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, NullBufferBuilder, StringBuilder, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::json;
use super::object::Object;
use super::report::{MAX_ITEM_CELLS, Path, Report, shorten};
use super::scalar::Scalar;
use crate::catalog::ColumnType;

#[derive(Debug)]
pub(super) enum Column {
    Scalar(Scalar),
    Nested(Box<Nested>),
}

#[derive(Debug)]
pub(super) struct Nested {
    data_type: DataType,
    validity: NullBufferBuilder,
    /// For a list or a map: a zero, then where each row's items end.
    offsets: Vec<i32>,
    contents: Contents,
    /// How many values one item takes.
    item_cells: usize,
}

#[derive(Debug)]
enum Contents {
    List(Column),
    Map(StringBuilder, Column),
    Struct(Object),
}

/// How many values one of this type takes, even if it is null.
pub(super) fn cells(kind: &ColumnType) -> usize {
    match kind {
        ColumnType::Struct(fields) => fields.iter().map(|field| cells(&field.kind)).sum(),
        _ => 1,
    }
}

/// The same for the widest item of any list or map in this type.
pub(super) fn item_cells(kind: &ColumnType) -> usize {
    match kind {
        ColumnType::List(item) | ColumnType::Map(item) => cells(item).max(item_cells(item)),
        ColumnType::Struct(fields) => {
            fields.iter().map(|field| item_cells(&field.kind)).max().unwrap_or(0)
        }
        _ => 0,
    }
}

impl Column {
    pub(super) fn new(kind: &ColumnType) -> Column {
        let item_cells =
            if let ColumnType::List(item) | ColumnType::Map(item) = kind { cells(item) } else { 0 };
        let contents = match kind {
            ColumnType::List(item) => Contents::List(Column::new(item)),
            ColumnType::Map(value) => {
                Contents::Map(StringBuilder::with_capacity(0, 0), Column::new(value))
            }
            ColumnType::Struct(fields) => {
                let mut object = Object::default();
                fields.iter().for_each(|field| {
                    object.add(std::slice::from_ref(&field.name), &field.kind, None)
                });
                Contents::Struct(object)
            }
            scalar => return Column::Scalar(Scalar::new(scalar)),
        };
        Column::Nested(Box::new(Nested {
            data_type: kind.data_type(),
            validity: NullBufferBuilder::new(0),
            offsets: vec![0],
            contents,
            item_cells,
        }))
    }

    pub(super) fn push_nulls(&mut self, count: usize) {
        match self {
            Column::Scalar(scalar) => scalar.push_nulls(count),
            Column::Nested(nested) => {
                if let Contents::Struct(object) = &mut nested.contents {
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
    pub(super) fn push(&mut self, value: &[u8], path: &Path<'_>, report: &mut Report) {
        let outcome = match self {
            _ if value == b"null" => return self.push_nulls(1),
            Column::Scalar(scalar) => scalar.push(value),
            Column::Nested(nested) => nested.push(value, path, report),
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

    pub(super) fn finish(&mut self) -> ArrayRef {
        match self {
            Column::Scalar(scalar) => scalar.finish(),
            Column::Nested(nested) => nested.finish(),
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
        path: &Path<'_>,
        report: &mut Report,
    ) -> Result<(), &'static str> {
        let mut count = 0;
        let outcome = match (&mut self.contents, value[0]) {
            (Contents::List(items), b'[') => json::elements(value, |item| {
                if report.admit_item(path, self.item_cells) {
                    items.push(item, path, report);
                    count += 1;
                }
            }),
            (Contents::Map(keys, values), b'{') => {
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
            (Contents::Struct(object), b'{') => {
                object.push(value, path, report);
                Ok(())
            }
            (Contents::List(_), _) => return Err("is not an array"),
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
            (Contents::List(items), DataType::List(item)) => {
                Arc::new(ListArray::new(item.clone(), offsets, items.finish(), nulls))
            }
            (Contents::Map(keys, values), DataType::Map(entry, _))
                if let DataType::Struct(fields) = entry.data_type() =>
            {
                let entries = StructArray::new(
                    fields.clone(),
                    vec![Arc::new(keys.finish()), values.finish()],
                    None,
                );
                Arc::new(MapArray::new(entry.clone(), offsets, entries, nulls, false))
            }
            (Contents::Struct(object), DataType::Struct(fields)) => {
                Arc::new(StructArray::new(fields.clone(), object.finish_struct(), nulls))
            }
            _ => unreachable!("the contents were made from the type"),
        }
    }
}
