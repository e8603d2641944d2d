//! The types of a sealed file that is written for Iceberg's readers, and the way back from them.
//!
//! Those readers take only microseconds and signed integers. What a time would lose by that is its *rest*.
//! A column's rests are in one more column at the end of the file, which has the same lists and structs
//! around them. A rest is null where nothing is lost. That of a time of day is its whole value, as a plain
//! number, which Spark reads in its place.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, ListArray, MapArray, StructArray, make_array,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use arrow::error::ArrowError;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::ids::FieldId;
use crate::schema::{field, with_nested_ids};

/// In the metadata of such a file's Arrow schema.
const MARK: &str = "stoa:iceberg";
/// The ID of a column of rests is this much above that of its own column.
const REST_IDS: u32 = 1 << 30;
const FIRST_INSIDE_RESTS: FieldId = FieldId(3 << 29);
const THOUSAND: i64 = 1000;

type Result<T> = std::result::Result<T, ArrowError>;

pub(super) fn is_marked(schema: &Schema) -> bool {
    schema.metadata().contains_key(MARK)
}

/// The ID of the column that has the rests of `column`.
pub fn rest_id(column: FieldId) -> FieldId {
    FieldId(REST_IDS | column.0)
}

fn retyped(field: &Field, kind: DataType) -> FieldRef {
    field.clone().with_data_type(kind).into()
}

/// The type that such a file has for values of `kind`.
pub fn iceberg_type(kind: &DataType) -> DataType {
    let inner = |field: &FieldRef| retyped(field, iceberg_type(field.data_type()));
    match kind {
        DataType::Int8 | DataType::Int16 | DataType::UInt8 | DataType::UInt16 => DataType::Int32,
        DataType::UInt32 => DataType::Int64,
        DataType::UInt64 => DataType::Decimal128(20, 0),
        DataType::Time64(_) => DataType::Time64(TimeUnit::Microsecond),
        DataType::Timestamp(..) => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        DataType::List(item) => DataType::List(inner(item)),
        DataType::Map(entries, sorted) => DataType::Map(inner(entries), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        same => same.clone(),
    }
}

fn unit_of(kind: &DataType) -> Option<TimeUnit> {
    match kind {
        DataType::Time64(unit) | DataType::Timestamp(unit, _) => Some(*unit),
        _ => None,
    }
}

/// `None` if values of `kind` lose nothing.
fn rest_type(kind: &DataType) -> Option<DataType> {
    match kind {
        DataType::List(inner) | DataType::Map(inner, _) => {
            Some(DataType::new_list(rest_type(inner.data_type())?, true))
        }
        DataType::Struct(fields) => {
            let rest = |field: &FieldRef| {
                Some(Field::new(field.name(), rest_type(field.data_type())?, true))
            };
            let rests: Fields = fields.iter().filter_map(rest).collect();
            (!rests.is_empty()).then_some(DataType::Struct(rests))
        }
        _ => unit_of(kind).filter(|unit| *unit != TimeUnit::Microsecond).map(|_| DataType::Int64),
    }
}

/// The broker's own time always fits.
pub(super) fn has_rests(column: &Field) -> bool {
    FieldId::of(column) != Some(field::TIME) && rest_type(column.data_type()).is_some()
}

/// The schema of such a file, for a table's `schema`. With `is_numbered`, the rests' nested fields get IDs.
pub(super) fn file_schema(schema: &Schema, is_numbered: bool) -> Schema {
    let columns = schema.fields().iter().map(|own| retyped(own, iceberg_type(own.data_type())));
    let mut next = FIRST_INSIDE_RESTS;
    let rests = schema.fields().iter().filter(|own| has_rests(own)).filter_map(|own| {
        let id = FieldId::of(own)?;
        let mut name = format!("_stoa_rest_{id}");
        while schema.fields().find(&name).is_some() {
            name.push('_');
        }
        let mut rest = Field::new(name, rest_type(own.data_type())?, true);
        rest.metadata_mut().insert(PARQUET_FIELD_ID_META_KEY.to_owned(), rest_id(id).to_string());
        Some(Arc::new(if is_numbered { with_nested_ids(&rest, &mut next) } else { rest }))
    });
    let mark = std::collections::HashMap::from([(MARK.to_owned(), "1".to_owned())]);
    Schema::new(Vec::from_iter(columns.chain(rests))).with_metadata(mark)
}

/// The same bytes as another type of the same width.
fn relabelled(array: &dyn Array, kind: &DataType) -> Result<ArrayRef> {
    array.to_data().into_builder().data_type(kind.clone()).build().map(make_array)
}

fn numbers(times: &dyn Array) -> Result<Int64Array> {
    Ok(relabelled(times, &DataType::Int64)?.as_primitive().clone())
}

/// The items of a list, or the entries of a map.
fn items(array: &ArrayRef) -> Option<ArrayRef> {
    let entries = || Some(Arc::new(array.as_map_opt()?.entries().clone()) as ArrayRef);
    array.as_list_opt::<i32>().map(|list| list.values().clone()).or_else(entries)
}

/// A list or a map of type `kind`, which has `items` in the place of those of `like`.
fn with_items(like: &ArrayRef, kind: &DataType, items: ArrayRef) -> Result<ArrayRef> {
    let offsets =
        like.as_map_opt().map_or_else(|| like.as_list::<i32>().offsets(), MapArray::offsets);
    let (offsets, nulls) = (offsets.clone(), like.nulls().cloned());
    Ok(match (kind, items.as_struct_opt()) {
        (DataType::Map(field, sorted), Some(entries)) => {
            Arc::new(MapArray::try_new(field.clone(), offsets, entries.clone(), nulls, *sorted)?)
        }
        (DataType::List(field), _) => {
            Arc::new(ListArray::try_new(field.clone(), offsets, items, nulls)?)
        }
        _ => return Err(unlike(like, kind)),
    })
}

fn with_columns(like: &ArrayRef, fields: &Fields, columns: Vec<ArrayRef>) -> Result<ArrayRef> {
    let nulls = like.nulls().cloned();
    Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, like.len())?))
}

fn unlike(array: &ArrayRef, kind: &DataType) -> ArrowError {
    ArrowError::SchemaError(format!("a column has {}, and not {kind}", array.data_type()))
}

/// A column as such a file has it, and its rests.
pub(super) fn split(array: &ArrayRef) -> Result<(ArrayRef, Option<ArrayRef>)> {
    let (kind, rest_kind) = (iceberg_type(array.data_type()), rest_type(array.data_type()));
    if kind == *array.data_type() {
        return Ok((array.clone(), None));
    }
    if let Some(items) = items(array) {
        let (items, rests) = split(&items)?;
        let rests = rests.zip(rest_kind).map(|(rests, kind)| with_items(array, &kind, rests));
        return Ok((with_items(array, &kind, items)?, rests.transpose()?));
    }
    if let DataType::Struct(fields) = &kind {
        let parts = array.as_struct().columns().iter().map(split);
        let (columns, rests): (Vec<_>, Vec<_>) = parts.collect::<Result<_>>()?;
        let rests = match &rest_kind {
            Some(DataType::Struct(fields)) => {
                Some(with_columns(array, fields, rests.into_iter().flatten().collect())?)
            }
            _ => None,
        };
        return Ok((with_columns(array, fields, columns)?, rests));
    }
    let Some(unit) = unit_of(array.data_type()) else { return Ok((cast(array, &kind)?, None)) };
    let times = numbers(array)?;
    let (times_us, rests): (Int64Array, Int64Array) = match unit {
        TimeUnit::Nanosecond if matches!(kind, DataType::Time64(_)) => {
            (times.unary(|ns| ns / THOUSAND), times)
        }
        TimeUnit::Nanosecond => (
            times.unary(|ns| ns.div_euclid(THOUSAND)),
            times.unary_opt(|ns| Some(ns.rem_euclid(THOUSAND)).filter(|rest| *rest != 0)),
        ),
        // A producer may give any number as its time. One that is too far off is kept whole.
        TimeUnit::Millisecond => (
            times.unary(|ms| ms.saturating_mul(THOUSAND).max(-i64::MAX)),
            times.unary_opt(|ms| ms.checked_mul(THOUSAND).is_none().then_some(ms)),
        ),
        _ => return Ok((relabelled(array, &kind)?, None)),
    };
    Ok((relabelled(&times_us, &kind)?, Some(Arc::new(rests))))
}

/// The column of type `kind` that was [`split`] into `array` and `rests`.
pub(super) fn join(
    array: &ArrayRef,
    rests: Option<&ArrayRef>,
    kind: &DataType,
) -> Result<ArrayRef> {
    if array.data_type() == kind {
        return Ok(array.clone());
    }
    if rests.is_some_and(|rests| rests.len() != array.len()) {
        return Err(unlike(array, kind));
    }
    match kind {
        DataType::List(inner) | DataType::Map(inner, _) => {
            let own = items(array).ok_or_else(|| unlike(array, kind))?;
            with_items(array, kind, join(&own, rests.and_then(items).as_ref(), inner.data_type())?)
        }
        DataType::Struct(fields) => {
            let own = array.as_struct_opt().ok_or_else(|| unlike(array, kind))?.columns();
            let mut rests =
                rests.and_then(AsArray::as_struct_opt).into_iter().flat_map(StructArray::columns);
            let columns = own.iter().zip(fields).map(|(column, field)| {
                let rests = rest_type(field.data_type()).and_then(|_| rests.next());
                join(column, rests, field.data_type())
            });
            with_columns(array, fields, columns.collect::<Result<_>>()?)
        }
        DataType::Time64(_) => relabelled(rests.ok_or_else(|| unlike(array, kind))?, kind),
        DataType::Timestamp(unit, _) => {
            let rests = rests.filter(|rests| rests.null_count() < rests.len());
            let rests = rests.map(|rests| numbers(rests)).transpose()?;
            relabelled(&join_times(&numbers(array)?, rests.as_ref(), *unit), kind)
        }
        _ => cast(array, kind),
    }
}

fn join_times(times_us: &Int64Array, rests: Option<&Int64Array>, unit: TimeUnit) -> Int64Array {
    // The earliest nanosecond lies after the start of its microsecond, which alone is out of range.
    let join = |us: i64, rest: Option<i64>| match unit {
        TimeUnit::Nanosecond => us.wrapping_mul(THOUSAND).wrapping_add(rest.unwrap_or(0)),
        TimeUnit::Millisecond => rest.unwrap_or(us / THOUSAND),
        _ => us,
    };
    let Some(rests) = rests else { return times_us.unary(|us| join(us, None)) };
    let times = times_us.values().iter().zip(rests).map(|(us, rest)| join(*us, rest));
    Int64Array::new(times.collect(), times_us.nulls().cloned())
}

/// Turns such a file's least or greatest values into ones of type `kind` that bound the true values.
pub(super) fn bounds(stored: &ArrayRef, kind: &DataType, are_greatest: bool) -> Result<ArrayRef> {
    let Some(unit) = unit_of(kind) else { return join(stored, None, kind) };
    let bound = |us: i64| match unit {
        TimeUnit::Nanosecond => {
            us.checked_mul(THOUSAND)?.checked_add(if are_greatest { THOUSAND - 1 } else { 0 })
        }
        TimeUnit::Millisecond => (us % THOUSAND == 0).then_some(us / THOUSAND),
        _ => Some(us),
    };
    let bounds: Int64Array = numbers(stored)?.unary_opt(bound);
    relabelled(&bounds, kind)
}

#[cfg(test)]
mod tests {
    use arrow::array::UInt64Array;
    use arrow::buffer::OffsetBuffer;

    use super::*;
    use crate::column::{ColumnType, Declared, Precision};

    const EDGES: [i64; 9] = [i64::MIN, i64::MIN + 1, -1001, -1, 0, 999, 1000, 1 << 54, i64::MAX];

    fn times(precision: Precision) -> ArrayRef {
        let numbers = Int64Array::from_iter(EDGES.map(Some).into_iter().chain([None]));
        relabelled(&numbers, &ColumnType::Timestamp(precision).data_type()).unwrap()
    }

    #[test]
    fn every_value_comes_back_even_inside_lists_and_structs() {
        let (ms, ns) = (Precision::Milliseconds, Precision::Nanoseconds);
        let pair = ColumnType::Struct(vec![
            Declared::new("count", ColumnType::UInt64),
            Declared::new("ms", ColumnType::Timestamp(ms)),
            Declared::new("ns", ColumnType::Timestamp(ns)),
        ]);
        let DataType::Struct(fields) = pair.data_type() else { unreachable!() };
        let counts: ArrayRef = Arc::new(UInt64Array::from_value(u64::MAX, 10));
        let pairs = with_columns(&times(ms), &fields, vec![counts, times(ms), times(ns)]).unwrap();
        let item = Field::new_list_field(pair.data_type(), true).into();
        let list = ListArray::new(item, OffsetBuffer::from_lengths([3, 0, 7]), pairs, None);
        for column in [times(ms), times(Precision::Microseconds), times(ns), Arc::new(list)] {
            let (stored, rests) = split(&column).unwrap();
            assert_eq!(*stored.data_type(), iceberg_type(column.data_type()));
            assert_eq!(&join(&stored, rests.as_ref(), column.data_type()).unwrap(), &column);
        }
    }

    #[test]
    fn a_bound_is_unknown_or_holds_for_the_true_value() {
        for column in [Precision::Milliseconds, Precision::Nanoseconds].map(times) {
            let (stored, _) = split(&column).unwrap();
            let [least, most] = [false, true]
                .map(|side| numbers(&bounds(&stored, column.data_type(), side).unwrap()).unwrap());
            for ((least, most), value) in least.iter().zip(&most).zip(EDGES) {
                assert!((least.unwrap_or(i64::MIN)..=most.unwrap_or(i64::MAX)).contains(&value));
            }
        }
    }
}
