//! Functions of dates and times.

use std::sync::{Arc, LazyLock};

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray};
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, IntervalMonthDayNano, TimeUnit, TimestampMicrosecondType};
use chrono::{DateTime, Datelike, NaiveDate};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err, plan_err};
use datafusion::functions::datetime::expr_fn::to_local_time;
use datafusion::logical_expr::{Expr, Operator, ScalarFunctionArgs, ScalarUDF, binary_expr, lit};

use crate::dialect::function::{Function, arrays};
use crate::dialect::zones;

/// `date_diff(unit, start, end)`. As in DuckDB, it counts the boundaries of that unit between the two.
/// A week is seven whole days.
pub(super) fn date_diff() -> Arc<ScalarUDF> {
    let result_type = |types: &[DataType]| {
        let is_time = |kind: &DataType| {
            matches!(
                kind,
                DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 | DataType::Null
            ) || kind.is_string()
        };
        match types {
            [unit, start, end] if unit.is_string() && is_time(start) && is_time(end) => {
                Ok(DataType::Int64)
            }
            _ => plan_err!("date_diff takes a unit such as 'day', and two dates or timestamps"),
        }
    };
    Function::new("date_diff", result_type, differences).build()
}

fn differences(call: &ScalarFunctionArgs) -> Result<ArrayRef> {
    let arguments = arrays(call)?;
    let has_instant = arguments
        .iter()
        .any(|argument| matches!(argument.data_type(), DataType::Timestamp(_, Some(_))));
    let zone = call
        .config_options
        .execution
        .time_zone
        .as_ref()
        .filter(|_| has_instant)
        .map_or_else(|| zones::UTC.to_owned(), ToString::to_string);
    let (kind, strict) = (
        DataType::Timestamp(TimeUnit::Microsecond, Some(zone.as_str().into())),
        CastOptions { safe: false, ..CastOptions::default() },
    );
    let (starts, ends) = (
        cast_with_options(&arguments[1], &kind, &strict)?,
        cast_with_options(&arguments[2], &kind, &strict)?,
    );
    let (units, zone) = (cast(&arguments[0], &DataType::Utf8)?, zone.parse::<Tz>()?);
    let times = starts
        .as_primitive::<TimestampMicrosecondType>()
        .iter()
        .zip(ends.as_primitive::<TimestampMicrosecondType>());
    let all = units.as_string::<i32>().iter().zip(times).map(|row| match row {
        (Some(unit), (Some(start_us), Some(end_us))) => {
            difference(unit, [start_us, end_us], zone).map(Some)
        }
        _ => Ok(None),
    });
    Ok(Arc::new(all.collect::<Result<Int64Array>>()?))
}

fn difference(unit: &str, times_us: [i64; 2], zone: Tz) -> Result<i64> {
    let local = times_us.map(|time_us| {
        DateTime::from_timestamp_micros(time_us).map(|time| time.with_timezone(&zone).naive_local())
    });
    let [Some(start), Some(end)] = local else {
        return Err(exec_datafusion_err!("a timestamp is out of range"));
    };
    let by_date = |count: fn(NaiveDate) -> i32| i64::from(count(end.date()) - count(start.date()));
    // The boundaries are those of the local clock, which may be half an hour off UTC.
    let shift_us = start.and_utc().timestamp_micros() - times_us[0];
    let by_clock = |unit_us: i64| {
        (times_us[1] + shift_us).div_euclid(unit_us) - (times_us[0] + shift_us).div_euclid(unit_us)
    };
    Ok(match unit.to_ascii_lowercase().trim_end_matches('s') {
        "year" => by_date(|date| date.year()),
        "quarter" => by_date(|date| 4 * date.year() + date.month0() as i32 / 3),
        "month" => by_date(|date| 12 * date.year() + date.month0() as i32),
        "week" => by_date(|date| date.num_days_from_ce()) / 7,
        "day" => by_date(|date| date.num_days_from_ce()),
        "hour" => by_clock(3_600_000_000),
        "minute" => by_clock(60_000_000),
        "second" => by_clock(1_000_000),
        "millisecond" => by_clock(1000),
        "microsecond" => by_clock(1),
        _ => {
            return exec_err!(
                "date_diff counts a year, quarter, month, week, day, hour, minute, second, millisecond or microsecond, not {unit:?}"
            );
        }
    })
}

/// `to_timestamp` of a number, in a session's zone. DataFusion would take the number for a local time.
pub(super) fn from_number(
    expr: &Expr,
    type_of: impl Fn(&Expr) -> DataType,
    zone: &str,
) -> Option<Expr> {
    let Expr::ScalarFunction(call) = expr else { return None };
    if !call.name().starts_with("to_timestamp")
        || zone == zones::UTC
        || !type_of(call.args.first()?).is_numeric()
    {
        return None;
    }
    let mut in_utc = ConfigOptions::new();
    in_utc.execution.time_zone = zones::UTC.parse().ok();
    Some(datafusion::logical_expr::cast(
        call.func.inner().with_updated_config(&in_utc)?.call(call.args.clone()),
        type_of(expr),
    ))
}

pub(super) fn interval_of(expr: &Expr) -> Option<IntervalMonthDayNano> {
    if let ScalarValue::IntervalMonthDayNano(interval) = expr.as_literal()? {
        *interval
    } else {
        None
    }
}

/// Adds days by the local clock. Arrow fails where that lands in an hour that is skipped or repeated.
pub(super) fn add_days(
    instant: &Expr,
    op: Operator,
    interval: &Expr,
    kind: &DataType,
) -> Option<Expr> {
    let IntervalMonthDayNano { months, days, nanoseconds } = interval_of(interval)?;
    if (months, days) == (0, 0)
        || !matches!(kind, DataType::Timestamp(_, Some(zone)) if **zone != *zones::UTC)
    {
        return None;
    }
    let local = binary_expr(
        to_local_time(vec![instant.clone()]),
        op,
        lit(ScalarValue::new_interval_mdn(months, days, 0)),
    );
    Some(binary_expr(
        datafusion::logical_expr::cast(local, kind.clone()),
        op,
        lit(ScalarValue::new_interval_mdn(0, 0, nanoseconds)),
    ))
}

/// Text for a timestamp without a zone. Where it has an offset, it becomes the time in the session's
/// zone. Arrow would give the time in UTC, which is then taken for a local one.
pub(super) static WITHOUT_OFFSET: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    let run = |call: &ScalarFunctionArgs| {
        let zone = call.config_options.execution.time_zone.as_ref().map(ToString::to_string);
        let zone: Tz = zone.as_deref().unwrap_or(zones::UTC).parse()?;
        let texts = cast(&arrays(call)?[0], &DataType::Utf8)?;
        let local = texts.as_string::<i32>().iter().map(|text| {
            let text = text?;
            let has_offset = text.get(11..).is_some_and(|time| {
                time.contains(|letter: char| matches!(letter, '+' | '-') || letter.is_alphabetic())
            });
            let instant = string_to_datetime(&zone, text).ok().filter(|_| has_offset);
            Some(
                instant
                    .map_or_else(|| text.to_owned(), |instant| instant.naive_local().to_string()),
            )
        });
        Ok(Arc::new(local.collect::<StringArray>()) as _)
    };
    Function::new("without_offset", |_| Ok(DataType::Utf8), run).total().build()
});
