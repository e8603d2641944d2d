//! Functions of text.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use datafusion::logical_expr::{ScalarFunctionArgs, ScalarUDF};
use regex::Regex;

use crate::dialect::function::{Function, arrays};

/// Each byte as the letter of its number, so that a pattern of bytes can be matched as text.
pub(super) static BYTES_AS_LETTERS: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    let run = |call: &ScalarFunctionArgs| {
        let bytes = cast(&arrays(call)?[0], &DataType::Binary)?;
        let letters = bytes
            .as_binary::<i32>()
            .iter()
            .map(|bytes| Some(bytes?.iter().copied().map(char::from).collect::<String>()));
        Ok(Arc::new(letters.collect::<StringArray>()) as _)
    };
    Function::new("bytes_as_letters", |_| Ok(DataType::Utf8), run).build()
});

/// `regexp_extract(text, pattern [, group])`. As in DuckDB, it is empty if nothing matches.
pub(super) fn regexp_extract() -> Arc<ScalarUDF> {
    let result_type = |types: &[DataType]| {
        let is_text = |kind: &DataType| kind.is_string() || kind.is_binary() || kind.is_null();
        match types {
            [text, pattern, group @ ..]
                if is_text(text)
                    && is_text(pattern)
                    && group.len() < 2
                    && group.iter().all(DataType::is_integer) =>
            {
                Ok(DataType::Utf8)
            }
            _ => {
                plan_err!("regexp_extract takes text, a pattern, and perhaps the number of a group")
            }
        }
    };
    Function::new("regexp_extract", result_type, extract).build()
}

fn extract(call: &ScalarFunctionArgs) -> Result<ArrayRef> {
    let arguments = arrays(call)?;
    let (texts, patterns) =
        (cast(&arguments[0], &DataType::Binary)?, cast(&arguments[1], &DataType::Utf8)?);
    let groups = arguments.get(2).map_or_else(
        || Ok(Arc::new(Int64Array::from_value(0, texts.len())) as _),
        |groups| cast(groups, &DataType::Int64),
    )?;
    let mut last: Option<Regex> = None;
    let rows = texts
        .as_binary::<i32>()
        .iter()
        .zip(patterns.as_string::<i32>())
        .zip(groups.as_primitive::<Int64Type>());
    let found = rows.map(|row| {
        let ((Some(text), Some(pattern)), Some(group)) = row else { return Ok(None) };
        let regex = match &mut last {
            Some(regex) if regex.as_str() == pattern => regex,
            other => {
                other.insert(Regex::new(pattern).map_err(|error| exec_datafusion_err!("{error}"))?)
            }
        };
        let Some(group) = usize::try_from(group).ok().filter(|group| *group < regex.captures_len())
        else {
            return exec_err!("the pattern {pattern:?} has no group {group}");
        };
        let text = String::from_utf8_lossy(text);
        Ok(Some(
            regex
                .captures(&text)
                .and_then(|groups| groups.get(group))
                .map_or("", |found| found.as_str())
                .to_owned(),
        ))
    });
    Ok(Arc::new(found.collect::<Result<StringArray>>()?))
}
