//! A session's time zone. It decides how a timestamp is shown, which day it falls on, and what a time
//! without an offset means.

use std::sync::Arc;

use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::sql::parser::{ResetStatement, Statement};
use datafusion::sql::sqlparser::ast::{self, ContextModifier, Expr, ObjectName, Set};

use crate::messages::Failure;

/// As tables have it.
pub(crate) const UTC: &str = "+00:00";

/// The name that Arrow has for a zone.
pub(crate) fn resolve(name: &str) -> Result<String, Failure> {
    let is = |other: &str| name.trim().eq_ignore_ascii_case(other);
    if [UTC, "UTC", "Etc/UTC", "GMT", "Z", "default", "local"].into_iter().any(is) {
        return Ok(UTC.to_owned());
    }
    let named = chrono_tz::TZ_VARIANTS
        .iter()
        .map(|zone| zone.name())
        .find(|known| is(known))
        .map(str::to_owned);
    let offset = || {
        let (hours, minutes) = name.trim().split_once(':').unwrap_or((name.trim(), "0"));
        let (sign, hours) = hours.strip_prefix('-').map_or(('+', hours), |hours| ('-', hours));
        let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
        (hours < 24 && minutes < 60).then(|| format!("{sign}{hours:02}:{minutes:02}"))
    };
    let shown: String = name.chars().take(100).collect();
    named.or_else(offset).ok_or_else(|| {
        Failure::Invalid(format!(
            "{shown:?} is not a time zone like 'Europe/Paris', 'UTC' or '+05:30'"
        ))
    })
}

pub(crate) fn apply(state: &mut SessionState, zone: &str) -> datafusion::common::Result<()> {
    if state
        .config_options()
        .execution
        .time_zone
        .as_ref()
        .is_some_and(|own| own.to_string() == zone)
    {
        return Ok(());
    }
    state.config_mut().options_mut().execution.time_zone = Some(zone.parse()?);
    // Some functions, such as `now`, hold the zone.
    let functions = state.scalar_functions().values();
    for function in functions
        .filter_map(|function| function.inner().with_updated_config(state.config_options()))
        .collect::<Vec<_>>()
    {
        state.register_udf(Arc::new(function))?;
    }
    Ok(())
}

/// The zone, if the statement sets or resets it.
pub(crate) fn set_by(statement: &Statement) -> Result<Option<String>, Failure> {
    let is_zone = |name: &ObjectName| {
        ["timezone", "time_zone"]
            .iter()
            .any(|known| name.to_string().trim_matches('"').eq_ignore_ascii_case(known))
    };
    let value = match statement {
        Statement::Reset(ResetStatement::Variable(name)) if is_zone(name) => {
            return Ok(Some(UTC.to_owned()));
        }
        Statement::Statement(inner) => match &**inner {
            ast::Statement::Set(Set::SetTimeZone { local: false, value }) => value,
            ast::Statement::Set(Set::SingleAssignment {
                scope: None | Some(ContextModifier::Session),
                variable,
                values,
                ..
            }) if is_zone(variable) && values.len() == 1 => &values[0],
            _ => return Ok(None),
        },
        _ => return Ok(None),
    };
    let value = if let Expr::Interval(interval) = value { &interval.value } else { value };
    resolve(value.to_string().trim_matches(['\'', '"'])).map(Some)
}
