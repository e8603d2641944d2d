//! `sum`, which fails where DataFusion's wraps around.
//!
//! It adds in a type that is too wide to overflow, and checks only the total. So the outcome does not
//! depend on the order of the rows.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, FieldRef, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, IntervalUnit, i256,
};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, internal_err};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature,
};

use crate::columns::type_name;

pub(super) fn checked() -> Arc<AggregateUDF> {
    Arc::new(AggregateUDF::new_from_impl(CheckedSum(Sum::new())))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckedSum(Sum);

/// The same field in the type to add in.
fn widened(result: &FieldRef) -> FieldRef {
    let wide = match result.data_type() {
        DataType::Int64 | DataType::UInt64 | DataType::Duration(_) => DataType::Decimal128(38, 0),
        &INTERVAL => PACKED,
        // Any other has ten digits more than its input.
        DataType::Decimal128(38, scale) => DataType::Decimal256(76, *scale),
        other => other.clone(),
    };
    Arc::new(result.as_ref().clone().with_data_type(wide))
}

const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
/// An interval's three counts in one number. Each has 40 bits to spare, so adding such numbers adds the counts.
const PACKED: DataType = DataType::Decimal256(76, 0);
const NANOSECOND_BITS: u8 = 104;
const DAY_BITS: u8 = 72;

fn pack(IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano) -> i256 {
    (((i256::from(months) << DAY_BITS) + i256::from(days)) << NANOSECOND_BITS)
        + i256::from(nanoseconds)
}

fn unpack(mut packed: i256) -> Option<IntervalMonthDayNano> {
    let mut take = |bits: u8| {
        let unused = bits.wrapping_neg();
        let count = packed << unused >> unused;
        packed = (packed - count) >> bits;
        count.to_i128()
    };
    let (nanoseconds, days, months) = (take(NANOSECOND_BITS)?, take(DAY_BITS)?, take(DAY_BITS)?);
    Some(IntervalMonthDayNano::new(
        months.try_into().ok()?,
        days.try_into().ok()?,
        nanoseconds.try_into().ok()?,
    ))
}

impl CheckedSum {
    fn wrap<A>(
        &self,
        arguments: AccumulatorArgs<'_>,
        make: fn(&Sum, AccumulatorArgs<'_>) -> Result<A>,
    ) -> Result<Widened<A>> {
        let (result, return_field) =
            (arguments.return_type().clone(), widened(&arguments.return_field));
        let wide = return_field.data_type().clone();
        Ok(Widened {
            inner: make(&self.0, AccumulatorArgs { return_field, ..arguments })?,
            wide,
            result,
        })
    }
}

impl AggregateUDFImpl for CheckedSum {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn state_fields(&self, arguments: StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        self.0.state_fields(StateFieldsArgs {
            return_field: widened(&arguments.return_field),
            ..arguments
        })
    }

    fn accumulator(&self, arguments: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(self.wrap(arguments, Sum::accumulator)?))
    }

    fn create_sliding_accumulator(
        &self,
        arguments: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn Accumulator>> {
        match arguments.is_distinct {
            true if *arguments.return_type() == DataType::Int64 => {
                Ok(Box::<MovingDistinctSum>::default())
            }
            // DataFusion refuses it.
            true => self.0.create_sliding_accumulator(arguments),
            false => Ok(Box::new(self.wrap(arguments, Sum::create_sliding_accumulator)?)),
        }
    }

    fn groups_accumulator_supported(&self, arguments: AccumulatorArgs<'_>) -> bool {
        self.0.groups_accumulator_supported(arguments)
    }

    fn create_groups_accumulator(
        &self,
        arguments: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.wrap(arguments, Sum::create_groups_accumulator)?))
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        self.0.reverse_expr()
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        self.0.order_sensitivity()
    }
}

#[derive(Debug)]
struct Widened<A> {
    inner: A,
    wide: DataType,
    result: DataType,
}

impl<A> Widened<A> {
    fn widen(&self, values: &[ArrayRef]) -> Result<[ArrayRef; 1]> {
        Ok([match values[0].as_primitive_opt::<Int64Type>() {
            // Arrow's cast checks each value's precision, which takes longer than the sum.
            Some(integers) => Arc::new(
                integers.unary::<_, Decimal128Type>(i128::from).with_data_type(self.wide.clone()),
            ),
            None if self.wide == self.result => values[0].clone(),
            None if self.result == INTERVAL => {
                let intervals = values[0].as_primitive::<IntervalMonthDayNanoType>();
                Arc::new(intervals.unary::<_, Decimal256Type>(pack).with_data_type(PACKED))
            }
            None if self.result.is_temporal() => {
                return self.widen(&[cast(&values[0], &DataType::Int64)?]);
            }
            None => cast(&values[0], &self.wide)?,
        }])
    }

    fn narrow(&self, totals: &ArrayRef) -> Result<ArrayRef> {
        let checked = |to| {
            cast_with_options(totals, to, &CastOptions { safe: false, ..CastOptions::default() })
        };
        let narrowed = match &self.result {
            &INTERVAL => totals
                .as_primitive::<Decimal256Type>()
                .try_unary::<_, IntervalMonthDayNanoType, _>(|packed| unpack(packed).ok_or(()))
                .map(|intervals| Arc::new(intervals) as ArrayRef)
                .ok(),
            DataType::Duration(_) => {
                checked(&DataType::Int64).and_then(|counts| cast(&counts, &self.result)).ok()
            }
            other => checked(other).ok(),
        };
        narrowed.ok_or_else(|| {
            let advice =
                if self.result.is_integer() { "; cast its values to DECIMAL(38, 0)" } else { "" };
            exec_datafusion_err!(
                "overflow: a sum is out of range for {}{advice}",
                type_name(&self.result)
            )
        })
    }
}

impl Accumulator for Widened<Box<dyn Accumulator>> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.inner.update_batch(&self.widen(values)?)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.inner.retract_batch(&self.widen(values)?)
    }

    fn supports_retract_batch(&self) -> bool {
        self.inner.supports_retract_batch()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        match (self.inner.evaluate()?, &self.result) {
            (total, result) if *result == self.wide => Ok(total),
            // A window evaluates for each row.
            (ScalarValue::Decimal128(Some(total), ..), DataType::Int64)
                if let Ok(total) = i64::try_from(total) =>
            {
                Ok(total.into())
            }
            (total, _) => ScalarValue::try_from_array(&self.narrow(&total.to_array()?)?, 0),
        }
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.inner.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.inner.merge_batch(states)
    }

    fn size(&self) -> usize {
        self.inner.size()
    }
}

impl GroupsAccumulator for Widened<Box<dyn GroupsAccumulator>> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.inner.update_batch(&self.widen(values)?, groups, filter, count)
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        self.inner.convert_to_state(&self.widen(values)?, filter)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let totals = self.inner.evaluate(emit)?;
        self.narrow(&totals)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        self.inner.state(emit)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.inner.merge_batch(states, groups, count)
    }

    fn size(&self) -> usize {
        self.inner.size()
    }

    fn shrink_to_fit(&mut self) {
        self.inner.shrink_to_fit()
    }
}

/// Of the 64-bit integers in a window's frame.
#[derive(Debug, Default)]
struct MovingDistinctSum {
    counts: HashMap<i64, usize>,
    total: i128,
}

impl Accumulator for MovingDistinctSum {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<Int64Type>().iter().flatten() {
            if *self.counts.entry(value).and_modify(|count| *count += 1).or_insert(1) == 1 {
                self.total += i128::from(value);
            }
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<Int64Type>().iter().flatten() {
            match self.counts.remove(&value) {
                Some(count @ 2..) => drop(self.counts.insert(value, count - 1)),
                _ => self.total -= i128::from(value),
            }
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let total = i64::try_from(self.total)
            .map_err(|_| exec_datafusion_err!("overflow: a sum is out of range for BIGINT"))?;
        Ok((!self.counts.is_empty()).then_some(total).into())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.counts.capacity() * size_of::<(i64, usize)>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window's frame is never split")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a window's frame is never split")
    }
}
