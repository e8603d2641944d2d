//! A column's type can widen, as from INT to BIGINT, with no file being written again.
//!
//! The wider column gets a new field ID, so an ID always has one type. Its Arrow field lists its *former*
//! IDs and types. A reader that finds one of those in a file converts the values.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, Fields};
use arrow::error::ArrowError;

use crate::column::{Column, ColumnType, Precision};
use crate::ids::FieldId;

const FORMER_KEY: &str = "stoa:former";

/// `field`, for a column that has been each of `former`.
pub fn with_former_columns(mut field: Field, former: &[Column]) -> Field {
    let listed: Vec<_> = former.iter().map(|column| (column.id, &column.kind)).collect();
    let listed = serde_json::to_string(&listed).expect("it is plain data");
    field.metadata_mut().insert(FORMER_KEY.to_owned(), listed);
    field
}

/// `field` as a file has it, whose values are all of today's type.
pub fn without_former_columns(field: &Field) -> Field {
    let mut field = field.clone();
    field.metadata_mut().remove(FORMER_KEY);
    field
}

/// The IDs and the types that a field's column has had.
pub(crate) fn former_columns(field: &Field) -> Vec<(FieldId, ColumnType)> {
    let listed = field.metadata().get(FORMER_KEY);
    listed.and_then(|listed| serde_json::from_str(listed).ok()).unwrap_or_default()
}

/// Converts the values of `field`'s column, as a file has them, through each type that it has had since.
pub(crate) fn widened(array: &ArrayRef, field: &Field) -> Result<ArrayRef, ArrowError> {
    if array.data_type() == field.data_type() {
        return Ok(array.clone());
    }
    let types = former_columns(field).into_iter().map(|(_, kind)| kind.data_type());
    let since = types.skip_while(|kind| {
        !(kind.equals_datatype(array.data_type())
            || kind.is_string() && array.data_type().is_string())
    });
    since
        .skip(1)
        .chain([field.data_type().clone()])
        .try_fold(array.clone(), |array, kind| widen(&array, &kind))
}

/// A struct's new fields are null.
fn widen(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    let widen_struct = |old: &StructArray, fields: &Fields| {
        // Fields are renamed, and added at the end, but never dropped.
        let columns = fields.iter().enumerate().map(|(at, field)| match old.columns().get(at) {
            Some(column) => widen(column, field.data_type()),
            None => Ok(new_null_array(field.data_type(), old.len())),
        });
        StructArray::try_new(
            fields.clone(),
            columns.collect::<Result<_, _>>()?,
            old.nulls().cloned(),
        )
    };
    Ok(match to {
        _ if array.data_type() == to => array.clone(),
        DataType::Struct(fields) if let Some(old) = array.as_struct_opt() => {
            Arc::new(widen_struct(old, fields)?)
        }
        DataType::List(item) if let Some(old) = array.as_list_opt::<i32>() => {
            let items = widen(old.values(), item.data_type())?;
            Arc::new(ListArray::try_new(
                item.clone(),
                old.offsets().clone(),
                items,
                old.nulls().cloned(),
            )?)
        }
        DataType::Map(entry, _)
            if let (Some(old), DataType::Struct(pair)) =
                (array.as_map_opt(), entry.data_type()) =>
        {
            let entries = widen_struct(old.entries(), pair)?;
            Arc::new(MapArray::try_new(
                entry.clone(),
                old.offsets().clone(),
                entries,
                old.nulls().cloned(),
                false,
            )?)
        }
        _ => cast(array, to)?,
    })
}

impl ColumnType {
    /// The narrowest type that holds both this one's values and the other's, if this one can widen to it.
    /// Integers and floats give DOUBLE, as in Avro, and other plain types that differ give VARCHAR.
    /// A struct gains the other's fields, and one of its own that cannot widen stays as it is.
    pub fn holding(&self, other: &ColumnType) -> Option<ColumnType> {
        use ColumnType::{Binary, Float32, Float64, List, Map, String, Struct, Timestamp};
        Some(match (self, other) {
            _ if self == other => self.clone(),
            (List(own), List(other)) => List(own.holding(other)?.into()),
            (Map(own), Map(other)) => Map(own.holding(other)?.into()),
            (Struct(own), Struct(others)) => {
                let mut all = own.clone();
                let positions: HashMap<_, _> =
                    own.iter().map(|field| &field.name).zip(0..).collect();
                for other in others {
                    match positions.get(&other.name).map(|at: &usize| &mut all[*at].kind) {
                        Some(kind) => *kind = kind.holding(&other.kind).unwrap_or(kind.clone()),
                        None => all.push(other.clone()),
                    }
                }
                Struct(all)
            }
            (String | Binary, String | Binary) => Binary,
            (String, _) => String,
            (List(_) | Map(_) | Struct(_) | Binary, _)
            | (_, List(_) | Map(_) | Struct(_) | Binary) => return None,
            // Nanoseconds reach only from 1677 to 2262, so nothing widens to them.
            (Timestamp(Precision::Nanoseconds), Timestamp(_)) => self.clone(),
            (Timestamp(_), Timestamp(_)) => Timestamp(Precision::Microseconds),
            (Float32 | Float64, Float32 | Float64) => Float64,
            (Float32 | Float64, exact) | (exact, Float32 | Float64)
                if exact.integer_range().is_some() =>
            {
                Float64
            }
            _ if self.digits().is_some() && other.digits().is_some() => {
                return self.number_holding(other);
            }
            _ => String,
        })
    }

    fn number_holding(&self, other: &ColumnType) -> Option<ColumnType> {
        use ColumnType::{Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64};
        if let (Some(own), Some(other)) = (self.integer_range(), other.integer_range()) {
            let holds = |kind: &ColumnType| {
                kind.integer_range().is_some_and(|(least, most)| {
                    least <= own.0.min(other.0) && own.1.max(other.1) <= most
                })
            };
            let found =
                [Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64].into_iter().find(holds);
            return found.or(Some(ColumnType::Decimal { precision: 20, scale: 0 }));
        }
        let ((own_whole, own_scale), (whole, scale)) = (self.digits()?, other.digits()?);
        let (whole, scale) = (whole.max(own_whole), scale.max(own_scale));
        Some(match whole + scale {
            precision @ ..=DECIMAL128_MAX_PRECISION => ColumnType::Decimal { precision, scale },
            _ => ColumnType::String,
        })
    }

    fn integer_range(&self) -> Option<(i128, i128)> {
        let kind = self.data_type();
        let bits = 8 * kind.primitive_width().filter(|_| kind.is_integer())?;
        Some(if kind.is_signed_integer() {
            (-1 << (bits - 1), (1 << (bits - 1)) - 1)
        } else {
            (0, (1 << bits) - 1)
        })
    }

    /// Those before the point and those after it, for an integer or a decimal.
    fn digits(&self) -> Option<(u8, u8)> {
        match self {
            ColumnType::Decimal { precision, scale } => Some((precision - scale, *scale)),
            _ => self.integer_range().map(|(_, most)| (most.ilog10() as u8 + 1, 0)),
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Int32Array;

    use super::*;

    #[test]
    fn a_value_goes_through_each_type_that_its_column_has_had() {
        let column = |id, kind| Column { id: FieldId(id), name: "v".into(), kind };
        let former = [
            column(20, ColumnType::Int32),
            column(21, ColumnType::Float64),
            column(22, ColumnType::String),
        ];
        let field = with_former_columns(column(23, ColumnType::Binary).field(true), &former);
        let stored: ArrayRef = Arc::new(Int32Array::from(vec![65]));
        assert_eq!(widened(&stored, &field).unwrap().as_binary::<i32>().value(0), b"65.0");
    }
}
