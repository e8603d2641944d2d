//! PostgreSQL's patterns for `to_char`, `to_date` and `to_timestamp`. DataFusion knows only `strftime`'s,
//! and would print 'YYYY-MM-DD' as it stands.

use std::sync::{Arc, LazyLock};

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::functions::string::expr_fn::{lower, upper};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    Cast, Expr, Operator, ScalarFunctionArgs, ScalarUDF, binary_expr, lit,
};

use crate::dialect::function::{Function, arrays};

/// Of two that begin alike, the longer is first. Those with small letters stand for words.
const PATTERNS: [(&str, &str); 31] = [
    ("YYYY", "%Y"),
    ("IYYY", "%G"),
    ("YY", "%y"),
    ("Q", "%q"),
    ("FMMonth", "%B"),
    ("Month", "%B"),
    ("Mon", "%b"),
    ("FMMM", "%-m"),
    ("MM", "%m"),
    ("IW", "%V"),
    ("ID", "%u"),
    ("FMDay", "%A"),
    ("Day", "%A"),
    ("Dy", "%a"),
    ("DDD", "%j"),
    ("FMDD", "%-d"),
    ("DD", "%d"),
    ("FMHH24", "%-H"),
    ("FMHH12", "%-I"),
    ("HH24", "%H"),
    ("HH12", "%I"),
    ("HH", "%I"),
    ("MI", "%M"),
    ("SS", "%S"),
    ("MS", "%3f"),
    ("US", "%6f"),
    ("FF3", "%3f"),
    ("FF6", "%6f"),
    ("TZH:TZM", "%:z"),
    ("AM", "%p"),
    ("PM", "%p"),
];

/// What a format that is read may lack: the patterns that would give it, and the value that it then has.
const DEFAULTS: [(&[&str], &str, &str); 4] = [
    (&["%m", "%-m", "%b", "%B", "%j", "%V"], "%m", "01"),
    (&["%d", "%-d", "%j", "%V"], "%d", "01"),
    (&["%M"], "%M", "00"),
    (&["%p", "%H", "%-H"], "%p", "AM"),
];

/// Some of a format in `strftime`'s patterns, and what changes the case of its words.
type Part = (String, Option<fn(Expr) -> Expr>);

/// Passes on a format that is not a constant, unless DataFusion would print it as it stands.
static STRFTIME_ONLY: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    let run = |call: &ScalarFunctionArgs| {
        let formats = cast(&arrays(call)?[0], &DataType::Utf8)?;
        match formats.as_string::<i32>().iter().flatten().find(|format| is_postgres(format)) {
            Some(format) => exec_err!(
                "the format '{format}' is not supported here. PostgreSQL's patterns must be a constant; others are written like '%Y-%m-%d'"
            ),
            None => Ok(formats),
        }
    };
    Function::new("strftime_only", |_| Ok(DataType::Utf8), run).build()
});

fn is_postgres(format: &str) -> bool {
    let is_for_durations = ["pretty", "ISO8601"].iter().any(|own| format.eq_ignore_ascii_case(own));
    !format.is_empty() && !format.contains('%') && !is_for_durations
}

/// `None` if DataFusion can take the call as it is.
pub(super) fn translate(call: &ScalarFunction) -> Result<Option<Expr>> {
    let ("to_char" | "to_date" | "to_timestamp", [value, format]) = (call.name(), &call.args[..])
    else {
        return Ok(None);
    };
    let mut constant = format;
    while let Expr::Cast(Cast { expr, .. }) = constant {
        constant = expr;
    }
    let Some(constant) = constant.as_literal() else {
        let checked = || vec![value.clone(), STRFTIME_ONLY.call(vec![format.clone()])];
        return Ok((call.name() == "to_char").then(|| call.func.call(checked())));
    };
    let Some(format) = constant.try_as_str().flatten().filter(|text| is_postgres(text)) else {
        return Ok(None);
    };
    let (parts, join) =
        (parts(format)?, |one, other| binary_expr(one, Operator::StringConcat, other));
    if call.name() == "to_char" {
        let shown = parts.into_iter().map(|(format, case)| {
            case.unwrap_or(|text| text)(call.func.call(vec![value.clone(), lit(format)]))
        });
        return Ok(shown.reduce(join));
    }
    let (mut value, mut format) =
        (value.clone(), parts.into_iter().map(|part| part.0).collect::<String>());
    let has_hour = ["%H", "%-H", "%I", "%-I"].iter().any(|hour| format.contains(hour));
    for (given, pattern, default) in &DEFAULTS[..if has_hour { 4 } else { 2 }] {
        if !given.iter().any(|given| format.contains(given)) {
            (value, format) =
                (join(value, lit(format!(" {default}"))), format!("{format} {pattern}"));
        }
    }
    Ok(Some(call.func.call(vec![value, lit(format)])))
}

fn parts(mut rest: &str) -> Result<Vec<Part>> {
    let (mut parts, mut plain, mut is_quoted) = (Vec::<Part>::new(), String::new(), false);
    while let Some(letter) = rest.chars().next() {
        let written = |pattern: &str| {
            rest.get(..pattern.len()).filter(|start| start.eq_ignore_ascii_case(pattern))
        };
        // These would pass for two patterns each.
        let may_be_known = !is_quoted && written("SSSS").or(written("IDDD")).is_none();
        let found = PATTERNS.iter().filter(|_| may_be_known).find_map(|(pattern, meaning)| {
            Some((written(pattern)?, pattern.contains(char::is_lowercase), *meaning))
        });
        rest = &rest[found.map_or(letter.len_utf8(), |(written, ..)| written.len())..];
        // ISO 8601 has a T and a Z, while TH, TM and TZ are patterns.
        let is_iso = matches!(letter, 'T' | 'Z')
            && (rest.starts_with("HH") || !rest.starts_with(['H', 'Z', 'M', 'h']));
        let (case, meaning): (fn(Expr) -> Expr, _) = match found {
            Some((written, true, meaning)) if !written.contains(char::is_lowercase) => {
                (upper, meaning)
            }
            Some((written, is_word, meaning))
                if (is_word || meaning == "%p") && !written.contains(char::is_uppercase) =>
            {
                (lower, meaning)
            }
            Some((.., meaning)) => {
                plain += meaning;
                continue;
            }
            None if letter.is_ascii_alphabetic() && !is_quoted && !is_iso => {
                let known = PATTERNS.map(|(pattern, _)| pattern).join(" ");
                return plan_err!(
                    "the format has a pattern that is not supported, at '{letter}{rest}'. Put plain text in double quotes. The patterns are {known}"
                );
            }
            None => {
                is_quoted ^= letter == '"';
                plain.extend((letter != '"').then_some(letter));
                continue;
            }
        };
        parts.extend([(std::mem::take(&mut plain), None), (meaning.to_owned(), Some(case))]);
    }
    parts.push((plain, None));
    parts.retain(|(format, _)| !format.is_empty());
    Ok(parts)
}
