//! The filters that the engine's own scans use to pass over files and pages.

use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Int64Type};

use crate::read::zones::{Prune, Zones};

/// Wants the rows in which a column of integers or of times lies in a range.
pub(crate) struct Between([FieldRef; 1], RangeInclusive<i64>);

impl Between {
    pub(crate) fn new(field: FieldRef, range: RangeInclusive<i64>) -> Between {
        Between([field], range)
    }
}

impl Prune for Between {
    fn fields(&self) -> &[FieldRef] {
        &self.0
    }

    fn keep(&self, zones: &Zones) -> Vec<bool> {
        let numbers =
            |bounds: Option<&ArrayRef>| match bounds.map(|bounds| cast(bounds, &DataType::Int64)) {
                Some(Ok(numbers)) => numbers.as_primitive::<Int64Type>().clone(),
                _ => Int64Array::new_null(zones.rows.len()),
            };
        let column = zones.columns.first();
        let (least, most) =
            (numbers(column.map(|own| &own.min)), numbers(column.map(|own| &own.max)));
        let overlaps = |(least, most): (Option<i64>, Option<i64>)| {
            least.is_none_or(|least| least <= *self.1.end())
                && most.is_none_or(|most| most >= *self.1.start())
        };
        least.iter().zip(&most).map(overlaps).collect()
    }
}

/// Wants the rows in which a column is not null.
pub struct NotNull(pub [FieldRef; 1]);

impl Prune for NotNull {
    fn fields(&self) -> &[FieldRef] {
        &self.0
    }

    fn keep(&self, zones: &Zones) -> Vec<bool> {
        let nulls = zones.columns.first().and_then(|column| column.nulls.as_ref());
        let is_empty = |zone| {
            nulls.is_some_and(|nulls| {
                nulls.is_valid(zone) && nulls.value(zone) == zones.rows.value(zone)
            })
        };
        (0..zones.rows.len()).map(|zone| !is_empty(zone)).collect()
    }
}

/// Wants the rows of a topic or of a keyed table that have one of these keys.
pub(crate) struct WithKeys(pub(crate) Vec<Vec<u8>>);

impl Prune for WithKeys {
    fn fields(&self) -> &[FieldRef] {
        &[]
    }

    fn keep(&self, zones: &Zones) -> Vec<bool> {
        vec![true; zones.rows.len()]
    }

    fn keys(&self) -> Option<&[Vec<u8>]> {
        Some(&self.0)
    }
}

/// Most keys are told apart by their last byte, without a call to compare them whole.
#[inline]
pub(crate) fn is_among(key: &[u8], wanted: &[Vec<u8>]) -> bool {
    wanted.iter().any(|one| one.last() == key.last() && one == key)
}
