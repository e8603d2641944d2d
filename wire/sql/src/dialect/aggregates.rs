//! `mode` and `percentile_disc`, which pick one of a group's values by how often each occurs.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, FieldRef, UInt64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::expressions::Literal;

/// Ends the name of each one's twin for `WITHIN GROUP (ORDER BY x DESC)`. An aggregate that needs no sorted
/// input is not told the direction.
pub(super) const DESCENDING: &str = "_desc";

pub(super) fn all() -> [Arc<AggregateUDF>; 4] {
    let names =
        [("mode", 1), ("mode_desc", 1), ("percentile_disc", 2), ("percentile_disc_desc", 2)];
    names.map(|(name, arguments)| {
        Arc::new(AggregateUDF::new_from_impl(Pick(
            name,
            Signature::any(arguments, Volatility::Immutable),
        )))
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Pick(&'static str, Signature);

impl AggregateUDFImpl for Pick {
    fn name(&self) -> &str {
        self.0
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn supports_within_group_clause(&self) -> bool {
        true
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn state_fields(&self, arguments: StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        let list = |part, item| {
            Field::new(format!("{}[{part}]", arguments.name), DataType::new_list(item, true), true)
                .into()
        };
        Ok(vec![list("values", DataType::Binary), list("counts", DataType::UInt64)])
    }

    fn accumulator(&self, arguments: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        let given = arguments.exprs.get(1).map(|fraction| {
            fraction.downcast_ref::<Literal>()?.value().cast_to(&DataType::Float64).ok()
        });
        let fraction = match given {
            None => None,
            Some(Some(ScalarValue::Float64(Some(fraction)))) if (0.0..=1.0).contains(&fraction) => {
                Some(fraction)
            }
            Some(_) => return plan_err!("percentile_disc takes a constant from 0 to 1"),
        };
        let (kind, order) = (
            arguments.return_type().clone(),
            SortOptions::new(self.0.ends_with(DESCENDING), false),
        );
        let converter = RowConverter::new(vec![SortField::new_with_options(kind.clone(), order)])?;
        Ok(Box::new(Counts {
            converter,
            kind,
            fraction,
            is_distinct: arguments.is_distinct,
            counts: BTreeMap::new(),
            size_bytes: 0,
        }))
    }

    fn create_sliding_accumulator(
        &self,
        arguments: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn Accumulator>> {
        self.accumulator(arguments)
    }
}

#[derive(Debug)]
struct Counts {
    converter: RowConverter,
    kind: DataType,
    /// `None` for the mode.
    fraction: Option<f64>,
    is_distinct: bool,
    /// By each value in Arrow's row format, whose bytes sort as the values do.
    counts: BTreeMap<Box<[u8]>, u64>,
    size_bytes: usize,
}

impl Counts {
    fn add(&mut self, value: &[u8], count: i64) {
        match self.counts.get_mut(value) {
            Some(known) if *known as i64 + count == 0 => drop(self.counts.remove(value)),
            Some(known) => *known = known.saturating_add_signed(count),
            None => {
                self.size_bytes += 64 + value.len();
                self.counts.insert(value.into(), count as u64);
            }
        }
    }

    fn add_each(&mut self, values: &ArrayRef, count: i64) -> Result<()> {
        let (rows, nulls) =
            (self.converter.convert_columns(std::slice::from_ref(values))?, values.logical_nulls());
        let present = rows
            .iter()
            .enumerate()
            .filter(|(at, _)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*at)));
        present.for_each(|(_, row)| self.add(row.data(), count));
        Ok(())
    }
}

impl Accumulator for Counts {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add_each(&values[0], 1)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add_each(&values[0], -1)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let counts = || {
            self.counts
                .iter()
                .map(|(value, count)| (value, if self.is_distinct { 1 } else { *count }))
        };
        let picked = match self.fraction {
            // Of values that are as frequent, the first in order.
            None => counts().rev().max_by_key(|(_, count)| *count),
            Some(fraction) => {
                let (rank, mut seen) = (
                    (fraction * counts().map(|(_, count)| count).sum::<u64>() as f64).ceil() as u64,
                    0,
                );
                counts().find(|(_, count)| {
                    seen += count;
                    seen >= rank
                })
            }
        };
        let Some((value, _)) = picked else { return ScalarValue::try_from(&self.kind) };
        let columns = self.converter.convert_rows([self.converter.parser().parse(value)])?;
        ScalarValue::try_from_array(&arrow::compute::cast(&columns[0], &self.kind)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values = arrow::array::BinaryArray::from_iter_values(self.counts.keys());
        let counts = arrow::array::UInt64Array::from_iter_values(self.counts.values().copied());
        Ok([Arc::new(values) as ArrayRef, Arc::new(counts)]
            .map(|part| SingleRowListArrayBuilder::new(part).build_list_scalar())
            .into())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for (values, counts) in states[0]
            .as_list::<i32>()
            .iter()
            .flatten()
            .zip(states[1].as_list::<i32>().iter().flatten())
        {
            let each = values
                .as_binary::<i32>()
                .iter()
                .flatten()
                .zip(counts.as_primitive::<UInt64Type>().values());
            each.for_each(|(value, count)| self.add(value, *count as i64));
        }
        Ok(())
    }

    fn size(&self) -> usize {
        size_of::<Counts>() + self.converter.size() + self.size_bytes
    }
}
