//! The counts and the bounds of a sealed file's columns, from the statistics of its row groups.

use parquet::basic::LogicalType;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::statistics::{Statistics, ValueStatistics};

/// What is known of one column. A reader skips a file by it, so nothing is guessed.
pub(crate) struct Measures {
    pub(crate) id: i32,
    /// With the nulls.
    pub(crate) values: i64,
    pub(crate) nulls: Option<i64>,
    pub(crate) nans: Option<i64>,
    /// The least and the greatest, as Iceberg writes a single value.
    pub(crate) bounds: Option<[Vec<u8>; 2]>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Bound<'a> {
    Boolean(bool),
    Int(i32),
    Long(i64),
    Decimal(i128),
    Float(f32),
    Double(f64),
    Text(&'a [u8]),
}

impl Bound<'_> {
    /// Iceberg orders a negative zero before the other, and the two are equal here.
    fn with_either_zero(self, sign: f32) -> Self {
        match self {
            Bound::Float(0.0) => Bound::Float(0.0 * sign),
            Bound::Double(0.0) => Bound::Double(0.0 * f64::from(sign)),
            other => other,
        }
    }

    fn bytes(self) -> Vec<u8> {
        match self {
            Bound::Boolean(value) => vec![value.into()],
            Bound::Int(value) => value.to_le_bytes().into(),
            Bound::Long(value) => value.to_le_bytes().into(),
            Bound::Float(value) => value.to_le_bytes().into(),
            Bound::Double(value) => value.to_le_bytes().into(),
            Bound::Text(text) => text.into(),
            Bound::Decimal(value) => {
                let sign_bits = value.leading_zeros().max(value.leading_ones());
                value.to_be_bytes()[(sign_bits as usize - 1) / 8..].into()
            }
        }
    }
}

fn both<'a, T>(
    of: &'a ValueStatistics<T>,
    bound: impl Fn(&'a T) -> Bound<'a>,
) -> Option<[Bound<'a>; 2]> {
    Some([bound(of.min_opt()?), bound(of.max_opt()?)])
}

fn from_big_endian(bytes: &[u8]) -> i128 {
    let sign = bytes.first().map_or(0, |first| i128::from(*first as i8) >> 8);
    bytes.iter().fold(sign, |value, byte| value << 8 | i128::from(*byte))
}

fn bounds_of(chunk: &ColumnChunkMetaData) -> Option<[Bound<'_>; 2]> {
    let is_decimal =
        matches!(chunk.column_descr().logical_type_ref(), Some(LogicalType::Decimal { .. }));
    match chunk.statistics()? {
        Statistics::Int32(of) if is_decimal => both(of, |value| Bound::Decimal((*value).into())),
        Statistics::Int64(of) if is_decimal => both(of, |value| Bound::Decimal((*value).into())),
        Statistics::FixedLenByteArray(of) => {
            both(of, |value| Bound::Decimal(from_big_endian(value.data())))
        }
        Statistics::Boolean(of) => both(of, |value| Bound::Boolean(*value)),
        Statistics::Int32(of) => both(of, |value| Bound::Int(*value)),
        Statistics::Int64(of) => both(of, |value| Bound::Long(*value)),
        // Some readers order NaN above every number, and would still skip a file by its other values.
        Statistics::Float(of) if of.nan_count_opt() == Some(0) => {
            both(of, |value| Bound::Float(*value))
        }
        Statistics::Double(of) if of.nan_count_opt() == Some(0) => {
            both(of, |value| Bound::Double(*value))
        }
        Statistics::ByteArray(of) => both(of, |value| Bound::Text(value.data())),
        Statistics::Float(_) | Statistics::Double(_) | Statistics::Int96(_) => None,
    }
}

/// For each of the fields with these IDs that the file has.
pub(crate) fn measure(file: &ParquetMetaData, ids: &[i32]) -> Vec<Measures> {
    let leaves = file.file_metadata().schema_descr().columns().iter().enumerate();
    let leaves = leaves.filter_map(|(leaf, column)| {
        let info = column.self_type().get_basic_info();
        (info.has_id() && ids.contains(&info.id())).then(|| (leaf, info.id()))
    });
    let measures = leaves.map(|(leaf, id)| {
        let chunks = || file.row_groups().iter().map(move |group| group.column(leaf));
        let count = |of: fn(&Statistics) -> Option<u64>| {
            chunks().map(|chunk| Some(of(chunk.statistics()?)? as i64)).sum::<Option<i64>>()
        };
        let has_values = |chunk: &&ColumnChunkMetaData| {
            chunk.statistics().and_then(Statistics::null_count_opt)
                != Some(chunk.num_values() as u64)
        };
        let span = chunks().filter(has_values).map(bounds_of).reduce(|one, other| {
            let ([least, most], [low, high]) = (one?, other?);
            Some([if low < least { low } else { least }, if high > most { high } else { most }])
        });
        Measures {
            id,
            values: chunks().map(ColumnChunkMetaData::num_values).sum(),
            nulls: count(Statistics::null_count_opt),
            nans: count(Statistics::nan_count_opt),
            bounds: span.flatten().map(|[least, most]| {
                [least.with_either_zero(-1.0), most.with_either_zero(1.0)].map(Bound::bytes)
            }),
        }
    });
    measures.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_takes_the_fewest_bytes_that_keep_its_sign() {
        let cases: [(i128, &[u8]); 6] = [
            (0, &[0]),
            (-1, &[255]),
            (127, &[127]),
            (128, &[0, 128]),
            (-128, &[128]),
            (-129, &[255, 127]),
        ];
        for (value, bytes) in cases {
            assert_eq!(Bound::Decimal(value).bytes(), bytes);
            assert_eq!(from_big_endian(bytes), value);
        }
    }
}
