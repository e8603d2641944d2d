//! A column of plain values, and the conversion of one value for it.

use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BinaryBuilder, BooleanBuilder, NullBufferBuilder, StringArray, make_array,
};
use arrow::buffer::MutableBuffer;
use stoa_format::{ColumnType, TimeUnit};

use crate::numbers::{self, OUT_OF_RANGE, Refusal};
use crate::tape::{Taped, Token};
use crate::{json, plain, times};

/// The most room that is made ready for the next block. An idle expansion keeps it for good.
const KEPT_BYTES: usize = 1 << 10;

#[derive(Debug)]
#[repr(u8)]
pub(crate) enum Scalar {
    Boolean(BooleanBuilder),
    /// Its bytes are UTF-8.
    String(BinaryBuilder),
    Binary(BinaryBuilder),
    Fixed {
        kind: ColumnType,
        /// What a number counts, for a date or a time.
        unit: Option<TimeUnit>,
        width: usize,
        values: MutableBuffer,
        validity: NullBufferBuilder,
    },
}

impl Scalar {
    pub(crate) fn new(kind: &ColumnType, unit: Option<TimeUnit>) -> Scalar {
        match (kind, kind.data_type().primitive_width()) {
            (_, Some(width)) => Scalar::Fixed {
                kind: kind.clone(),
                unit,
                width,
                values: MutableBuffer::new(0),
                validity: NullBufferBuilder::new(0),
            },
            (ColumnType::Boolean, _) => Scalar::Boolean(BooleanBuilder::with_capacity(0)),
            (ColumnType::Binary, _) => Scalar::Binary(BinaryBuilder::with_capacity(0, 0)),
            _ => Scalar::String(BinaryBuilder::with_capacity(0, 0)),
        }
    }

    pub(crate) fn push_nulls(&mut self, count: usize) {
        match self {
            Scalar::Boolean(builder) => builder.append_nulls(count),
            Scalar::String(builder) | Scalar::Binary(builder) => builder.append_nulls(count),
            Scalar::Fixed { width, values, validity, .. } => {
                values.extend_zeros(*width * count);
                validity.append_n_nulls(count);
            }
        }
    }

    /// Takes one JSON value. It adds nothing if it refuses, and may have a doubt about what it adds.
    #[inline]
    pub(crate) fn push(&mut self, value: &[u8]) -> Result<Option<Refusal>, Refusal> {
        let text = || json::text(value).map_err(|_| "is not valid text");
        match self {
            Scalar::String(builder) | Scalar::Binary(builder) => match value {
                [b'"', inner @ ..] if plain::length(inner) + 1 == inner.len() => {
                    builder.append_value(&inner[..inner.len() - 1])
                }
                _ => builder.append_value(text()?.as_bytes()),
            },
            Scalar::Boolean(builder) => builder.append_value(match text()?.trim_ascii() {
                word if word.eq_ignore_ascii_case("true") => true,
                word if word.eq_ignore_ascii_case("false") => false,
                _ => return Err("is not true or false"),
            }),
            Scalar::Fixed { kind, unit, values, validity, .. } => {
                let doubt = match value {
                    [b'"', ..] => push_fixed(kind, *unit, text()?.as_bytes().trim_ascii(), values)?,
                    _ => push_fixed(kind, *unit, value, values)?,
                };
                validity.append_non_null();
                return Ok(doubt);
            }
        }
        Ok(None)
    }

    /// Takes a value that is of the column's own kind, and fits. Otherwise it returns false.
    #[inline(always)]
    pub(crate) fn push_taped(&mut self, value: Taped<'_>) -> bool {
        match (self, value.token()) {
            (Scalar::String(builder) | Scalar::Binary(builder), Token::Text(span))
            | (Scalar::Binary(builder), Token::Bytes(span)) => {
                builder.append_value(value.bytes(span))
            }
            (Scalar::Fixed { kind, values, validity, .. }, token) => {
                return push_token(kind, token, values)
                    .map(|()| validity.append_non_null())
                    .is_some();
            }
            (Scalar::Boolean(builder), Token::Boolean(truth)) => builder.append_value(truth),
            (Scalar::String(builder), Token::Bytes(span)) => {
                return str::from_utf8(value.bytes(span))
                    .map(|text| builder.append_value(text))
                    .is_ok();
            }
            _ => return false,
        }
        true
    }

    /// Whether it is of dates or times, and has not been told what a number counts.
    pub(crate) fn guesses_unit(&self) -> bool {
        use ColumnType::{Date, Time, Timestamp};
        matches!(self, Scalar::Fixed { kind: Date | Time | Timestamp(_), unit: None, .. })
    }

    /// Why a value that [`Scalar::push_taped`] did not take must not be offered as JSON either.
    pub(crate) fn refusal_of(&self, token: Token, json: &[u8]) -> Option<Refusal> {
        use ColumnType::{Date, Time, Timestamp};
        match (self, token) {
            (Scalar::String(_), Token::Bytes(_)) => Some("is not UTF-8"),
            // JSON has a bare number for a time that no calendar has, and its unit would be guessed.
            (
                Scalar::Fixed { kind: Date | Time | Timestamp(_), .. },
                Token::Date(_) | Token::Time(..) | Token::Instant(..),
            ) if !json.starts_with(b"\"") => Some(OUT_OF_RANGE),
            (
                Scalar::Fixed { kind: Timestamp(precision), .. },
                Token::Instant(count, unit, nanos),
            ) => times::converted(count, unit, nanos, *precision).err(),
            _ => None,
        }
    }

    pub(crate) fn finish(&mut self) -> ArrayRef {
        match self {
            Scalar::Boolean(builder) => Arc::new(builder.finish()),
            Scalar::String(builder) => Arc::new(
                StringArray::try_from_binary(builder.finish()).expect("each value was text"),
            ),
            Scalar::Binary(builder) => Arc::new(builder.finish()),
            Scalar::Fixed { kind, values, validity, .. } => {
                let values =
                    std::mem::replace(values, MutableBuffer::new(values.len().min(KEPT_BYTES)));
                let data = ArrayData::builder(kind.data_type())
                    .len(validity.len())
                    .add_buffer(values.into());
                make_array(data.nulls(validity.finish()).build().expect("each row took its width"))
            }
        }
    }
}

#[inline]
fn push_fixed(
    kind: &ColumnType,
    unit: Option<TimeUnit>,
    text: &[u8],
    values: &mut MutableBuffer,
) -> Result<Option<Refusal>, Refusal> {
    fn integer<T: TryFrom<i128>>(text: &[u8]) -> Result<T, Refusal> {
        T::try_from(numbers::nearly_scaled(text, 0)?).map_err(|_| OUT_OF_RANGE)
    }
    match kind {
        ColumnType::Int8 => values.push(integer::<i8>(text)?),
        ColumnType::Int16 => values.push(integer::<i16>(text)?),
        ColumnType::Int32 => values.push(integer::<i32>(text)?),
        ColumnType::Int64 => values.push(integer::<i64>(text)?),
        ColumnType::UInt8 => values.push(integer::<u8>(text)?),
        ColumnType::UInt16 => values.push(integer::<u16>(text)?),
        ColumnType::UInt32 => values.push(integer::<u32>(text)?),
        ColumnType::UInt64 => values.push(integer::<u64>(text)?),
        ColumnType::Float32 => values.push(numbers::float::<f32>(text)?),
        ColumnType::Float64 => values.push(numbers::float::<f64>(text)?),
        ColumnType::Decimal { precision, scale } => values.push(
            with_precision(numbers::nearly_scaled(text, *scale)?, *precision)
                .ok_or(OUT_OF_RANGE)?,
        ),
        ColumnType::Time => values.push(times::time_of_day(text, unit)?),
        ColumnType::Date => {
            let (days, doubt) = times::date(text, unit)?;
            values.push(days);
            return Ok(doubt);
        }
        ColumnType::Timestamp(precision) => {
            let (ticks, doubt) = times::timestamp(text, *precision, unit)?;
            values.push(ticks);
            return Ok(doubt);
        }
        _ => unreachable!("{kind} has no fixed width"),
    }
    Ok(None)
}

#[inline]
fn with_precision(digits: i128, precision: u8) -> Option<i128> {
    (digits.unsigned_abs() < 10u128.pow(precision.into())).then_some(digits)
}

#[inline(always)]
fn push_token(kind: &ColumnType, token: Token, values: &mut MutableBuffer) -> Option<()> {
    use Token::{Date, Decimal, Double, Float, Instant, Integer, Time, Unsigned};
    const DAY_NS: i64 = 86_400_000_000_000;
    match (kind, token) {
        // A column of integers takes a time as its schema counts it.
        (ColumnType::Int64, Integer(number) | Date(number) | Time(number, _)) => {
            values.push(number)
        }
        (ColumnType::Int64, Instant(number, unit, _)) if unit != TimeUnit::Seconds => {
            values.push(number)
        }
        (ColumnType::Int32, Integer(number) | Date(number) | Time(number, _)) => {
            values.push(i32::try_from(number).ok()?)
        }
        (ColumnType::Date, Date(days)) => values.push(times::days(days.into()).ok()?),
        (ColumnType::Int16, Integer(number)) => values.push(i16::try_from(number).ok()?),
        (ColumnType::Int8, Integer(number)) => values.push(i8::try_from(number).ok()?),
        (ColumnType::UInt32, Integer(number)) => values.push(u32::try_from(number).ok()?),
        (ColumnType::UInt64, Unsigned(number)) => values.push(number),
        (ColumnType::Float64, Double(number)) => values.push(number),
        (ColumnType::Float64, Float(number)) => values.push(f64::from(number)),
        (ColumnType::Float64, Integer(number)) => {
            values.push(f64::from(i32::try_from(number).ok()?))
        }
        (ColumnType::Float32, Float(number)) => values.push(number),
        (ColumnType::Decimal { precision, scale }, Decimal(digits, own)) => {
            let digits = 10i128.pow(scale.checked_sub(own)?.into()).checked_mul(digits.into())?;
            values.push(with_precision(digits, *precision)?)
        }
        (ColumnType::Time, Time(count, unit)) => values.push(
            count
                .checked_mul(unit.nanoseconds())
                .filter(|time_ns| (0..DAY_NS).contains(time_ns))?,
        ),
        (ColumnType::Timestamp(precision), Instant(count, unit, nanos)) => {
            values.push(times::converted(count, unit, nanos, *precision).ok()?)
        }
        _ => return None,
    }
    Some(())
}
