//! A column of plain values, and the conversion of one JSON value for it.

use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BinaryBuilder, BooleanBuilder, NullBufferBuilder, StringArray, make_array,
};
use arrow::buffer::MutableBuffer;
use stoa_format::ColumnType;

use crate::numbers::{self, OUT_OF_RANGE, Refusal};
use crate::{json, plain, times};

/// The most room that is made ready for the next block. An idle expansion keeps it for good.
const KEPT_BYTES: usize = 1 << 10;

#[derive(Debug)]
pub(crate) enum Scalar {
    Boolean(BooleanBuilder),
    /// Its bytes are UTF-8.
    String(BinaryBuilder),
    Binary(BinaryBuilder),
    Fixed {
        kind: ColumnType,
        width: usize,
        values: MutableBuffer,
        validity: NullBufferBuilder,
    },
}

impl Scalar {
    pub(crate) fn new(kind: &ColumnType) -> Scalar {
        match (kind, kind.data_type().primitive_width()) {
            (_, Some(width)) => Scalar::Fixed {
                kind: kind.clone(),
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

    /// Adds nothing if it refuses.
    #[inline]
    pub(crate) fn push(&mut self, value: &[u8]) -> Result<(), Refusal> {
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
            Scalar::Fixed { kind, values, validity, .. } => {
                match value {
                    [b'"', ..] => push_fixed(kind, text()?.as_bytes().trim_ascii(), values)?,
                    _ => push_fixed(kind, value, values)?,
                }
                validity.append_non_null();
            }
        }
        Ok(())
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
fn push_fixed(kind: &ColumnType, text: &[u8], values: &mut MutableBuffer) -> Result<(), Refusal> {
    fn integer<T: TryFrom<i128>>(text: &[u8]) -> Result<T, Refusal> {
        T::try_from(numbers::scaled(text, 0)?).map_err(|_| OUT_OF_RANGE)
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
        ColumnType::Decimal { precision, scale } => {
            let fits = |number: &i128| number.unsigned_abs() < 10u128.pow((*precision).into());
            values.push(Some(numbers::scaled(text, *scale)?).filter(fits).ok_or(OUT_OF_RANGE)?);
        }
        ColumnType::Date => values.push(times::date(text)?),
        ColumnType::Time => values.push(times::time_of_day(text)?),
        ColumnType::Timestamp(precision) => values.push(times::timestamp(text, *precision)?),
        _ => unreachable!("{kind} has no fixed width"),
    }
    Ok(())
}
