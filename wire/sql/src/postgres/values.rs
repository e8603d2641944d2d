//! A column in the few shapes that the writers know. Times are cut to microseconds.

use arrow::array::timezone::Tz;
use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Date32Array, Decimal128Array,
    Float32Array, Float64Array, Int64Array, IntervalMonthDayNanoArray, StringArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use arrow::error::ArrowError;
use chrono::{DateTime, NaiveDateTime, Offset, TimeDelta, TimeZone};

use crate::dialect::intervals::intervals;
use crate::dialect::zones::UTC;
use crate::postgres::types::{Base, Type, item_of};

pub(crate) struct Values {
    pub(super) shape: Shape,
    /// Of an array, that of its items.
    pub(super) base: Base,
    pub(super) is_array: bool,
    nulls: Option<NullBuffer>,
}

pub(super) enum Shape {
    Bool(BooleanArray),
    Integer(Int64Array),
    Float4(Float32Array),
    Float8(Float64Array),
    Decimal(Decimal128Array),
    /// Also a decimal that is too long for the other shape.
    Text(StringArray),
    Bytes(BinaryArray),
    Date(Date32Array),
    Time(Int64Array),
    /// With its zone, unless that is UTC. What does not fit is the largest or the least value.
    Timestamp(Int64Array, Option<Tz>),
    Interval(IntervalMonthDayNanoArray),
    List(OffsetBuffer<i32>, Box<Values>),
    Map(OffsetBuffer<i32>, Box<[Values; 2]>),
    Struct(Vec<(String, Values)>),
}

fn cast(array: &dyn Array, kind: DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(array, &kind, &CastOptions { safe: false, ..CastOptions::default() })
}

fn microseconds(array: &dyn Array, unit: TimeUnit) -> Result<Int64Array, ArrowError> {
    let counts = cast(array, DataType::Int64)?.as_primitive::<Int64Type>().clone();
    Ok(match unit {
        TimeUnit::Second => counts.unary(|count| count.saturating_mul(1_000_000)),
        TimeUnit::Millisecond => counts.unary(|count| count.saturating_mul(1000)),
        TimeUnit::Microsecond => counts,
        TimeUnit::Nanosecond => counts.unary(|count| count.div_euclid(1000)),
    })
}

fn shape(array: &ArrayRef) -> Result<Shape, ArrowError> {
    let (kind, to) = (array.data_type(), |kind| cast(array, kind));
    Ok(match kind {
        DataType::Dictionary(_, value) => shape(&to((**value).clone())?)?,
        DataType::Boolean => Shape::Bool(array.as_boolean().clone()),
        DataType::UInt64 => Shape::Decimal(to(DataType::Decimal128(20, 0))?.as_primitive().clone()),
        DataType::Decimal128(_, 0..) => Shape::Decimal(array.as_primitive().clone()),
        DataType::Float64 => Shape::Float8(array.as_primitive().clone()),
        DataType::Date32 | DataType::Date64 => {
            Shape::Date(to(DataType::Date32)?.as_primitive().clone())
        }
        DataType::Time32(unit) => Shape::Time(microseconds(&to(DataType::Int32)?, *unit)?),
        DataType::Time64(unit) => Shape::Time(microseconds(array, *unit)?),
        DataType::Timestamp(unit, zone) => {
            let zone = zone.as_deref().filter(|zone| *zone != UTC).map(str::parse).transpose()?;
            Shape::Timestamp(microseconds(array, *unit)?, zone)
        }
        DataType::Interval(_) | DataType::Duration(_) => Shape::Interval(intervals(array)?),
        DataType::Struct(fields) => {
            let named = fields.iter().zip(array.as_struct().columns());
            let named = named.map(|(field, own)| Ok((field.name().clone(), Values::inner(own)?)));
            Shape::Struct(named.collect::<Result<_, ArrowError>>()?)
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let pair = [Values::inner(map.keys())?, Values::inner(map.values())?];
            Shape::Map(map.offsets().clone(), pair.into())
        }
        _ if let Some(item) = item_of(kind) => {
            let list = to(DataType::new_list(item.clone(), true))?;
            let list = list.as_list::<i32>();
            Shape::List(list.offsets().clone(), Values::inner(list.values())?.into())
        }
        _ if kind.is_integer() => Shape::Integer(to(DataType::Int64)?.as_primitive().clone()),
        _ if kind.is_floating() => Shape::Float4(to(DataType::Float32)?.as_primitive().clone()),
        _ if kind.is_binary() => Shape::Bytes(to(DataType::Binary)?.as_binary().clone()),
        _ => Shape::Text(to(DataType::Utf8)?.as_string().clone()),
    })
}

impl Values {
    pub(crate) fn new(array: &ArrayRef, kind: Type) -> Result<Values, ArrowError> {
        let mut shape = shape(array)?;
        if let (Shape::List(_, items), true) = (&mut shape, kind.is_array) {
            items.base = kind.base;
        }
        Ok(Values { shape, base: kind.base, is_array: kind.is_array, nulls: array.logical_nulls() })
    }

    fn inner(array: &ArrayRef) -> Result<Values, ArrowError> {
        Values::new(array, Base::of(array.data_type()).one())
    }

    pub(crate) fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }
}

pub(super) fn range(offsets: &OffsetBuffer<i32>, row: usize) -> std::ops::Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

/// The time on a zone's clock, and its offset in seconds. `None` is too far away for any calendar, and so infinite.
pub(super) fn local(time_us: i64, zone: Option<Tz>) -> Option<(NaiveDateTime, i32)> {
    let time = DateTime::from_timestamp_micros(time_us)?.naive_utc();
    let Some(zone) = zone else { return Some((time, 0)) };
    let offset_s = zone.offset_from_utc_datetime(&time).fix().local_minus_utc();
    Some((time.checked_add_signed(TimeDelta::seconds(offset_s.into()))?, offset_s))
}
