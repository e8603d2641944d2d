//! Intervals as PostgreSQL has them: to compare or divide one, a month is 30 days and a day is 24 hours.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, IntervalMonthDayNanoArray};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Decimal128Type, Float64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
    IntervalUnit,
};
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::logical_expr::{ScalarFunctionArgs, ScalarUDF};

use crate::dialect::function::{Function, arrays};

const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
const LENGTH_TYPE: DataType = DataType::Decimal128(38, 0);
const DAY_NS: i64 = 86_400_000_000_000;

/// The difference of two timestamps is a duration.
pub(super) fn is_interval(kind: &DataType) -> bool {
    matches!(kind, DataType::Interval(_) | DataType::Duration(_))
}

/// The whole days of a duration become days.
pub(crate) fn intervals(
    array: &ArrayRef,
) -> Result<IntervalMonthDayNanoArray, arrow::error::ArrowError> {
    let intervals = cast(array, &INTERVAL)?.as_primitive::<IntervalMonthDayNanoType>().clone();
    Ok(match array.data_type() {
        DataType::Duration(_) => intervals.unary(|IntervalMonthDayNano { nanoseconds, .. }| {
            IntervalMonthDayNano::new(0, (nanoseconds / DAY_NS) as i32, nanoseconds % DAY_NS)
        }),
        _ => intervals,
    })
}

pub(super) static IN_DAYS_AND_HOURS: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    let run = |call: &ScalarFunctionArgs| Ok(Arc::new(intervals(&arrays(call)?[0])?) as _);
    Function::new("in_days_and_hours", |_| Ok(INTERVAL), run).build()
});

/// In nanoseconds. Arrow compares months, days and hours apart, so 59 days in hours are less than one day.
pub(super) static LENGTH: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    let run = |call: &ScalarFunctionArgs| {
        let lengths = intervals(&arrays(call)?[0])?.unary::<_, Decimal128Type>(|interval| {
            let days = 30 * i128::from(interval.months) + i128::from(interval.days);
            days * i128::from(DAY_NS) + i128::from(interval.nanoseconds)
        });
        Ok(Arc::new(lengths.with_data_type(LENGTH_TYPE)) as _)
    };
    Function::new("interval_length", |_| Ok(LENGTH_TYPE), run).total().build()
});

/// An interval times a number.
pub(super) static SCALED: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    let run = |call: &ScalarFunctionArgs| {
        let arguments = arrays(call)?;
        let (intervals, factors) =
            (intervals(&arguments[0])?, cast(&arguments[1], &DataType::Float64)?);
        let scaled =
            intervals.iter().zip(factors.as_primitive::<Float64Type>()).map(|pair| match pair {
                (Some(interval), Some(factor)) => scale(interval, factor)
                    .map(Some)
                    .ok_or_else(|| exec_datafusion_err!("an interval is out of range")),
                _ => Ok(None),
            });
        Ok(Arc::new(scaled.collect::<Result<IntervalMonthDayNanoArray>>()?) as _)
    };
    Function::new("scaled_interval", |_| Ok(INTERVAL), run).build()
});

/// A part of a month becomes days, and a part of a day becomes time.
fn scale(interval: IntervalMonthDayNano, factor: f64) -> Option<IntervalMonthDayNano> {
    // A factor such as a third is not exact.
    let settled =
        |number: f64| if (number - number.round()).abs() < 1e-9 { number.round() } else { number };
    let months = settled(f64::from(interval.months) * factor);
    let days = settled(f64::from(interval.days) * factor + 30.0 * months.fract());
    let time_us = (interval.nanoseconds as f64 * factor + DAY_NS as f64 * days.fract()) / 1e3;
    factor.is_finite().then_some(IntervalMonthDayNano::new(
        (months as i64).try_into().ok()?,
        (days as i64).try_into().ok()?,
        (time_us.round() as i64).checked_mul(1000)?,
    ))
}
