//! `text`, `header`, `json_get` and the JSON operators, which make a topic useful before it has an expansion.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::logical_expr::{ScalarFunctionArgs, ScalarUDF};
use stoa_engine::expansion::json;

use crate::columns::type_name;
use crate::dialect::function::{Function, arrays};

pub(super) static TEXT: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    let run = |call: &ScalarFunctionArgs| {
        let bytes = cast(&arrays(call)?[0], &DataType::Binary)?;
        let bytes = bytes.as_binary::<i32>();
        let valid = StringArray::try_from_binary(bytes.clone());
        Ok(Arc::new(valid.unwrap_or_else(|_| {
            bytes.iter().map(|bytes| bytes.map(String::from_utf8_lossy)).collect()
        })) as _)
    };
    Function::new("text", |types| of_bytes("text takes bytes or text", types, 1), run).build()
});

/// `->`, which gives JSON.
pub(super) static JSON_PART: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    Function::new(
        "->",
        |types| of_bytes("-> takes JSON as bytes or text", types, 2),
        |call| json_parts(call, false, false),
    )
    .build()
});

/// `->>`, which gives text.
pub(super) static JSON_TEXT: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    Function::new(
        "->>",
        |types| of_bytes("->> takes JSON as bytes or text", types, 2),
        |call| json_parts(call, false, true),
    )
    .build()
});

pub(super) fn all() -> [Arc<ScalarUDF>; 3] {
    let header_type = |types: &[DataType]| match types {
        [headers, _] if is_headers(headers) => Ok(DataType::Utf8),
        _ => plan_err!("header takes a topic's headers column and a name"),
    };
    let run_header = |call: &ScalarFunctionArgs| {
        let arguments = arrays(call)?;
        Ok(Arc::new(header(&arguments[0], cast(&arguments[1], &DataType::Utf8)?.as_string())) as _)
    };
    let json_get = Function::new(
        "json_get",
        |types| of_bytes("json_get takes bytes or text, and a path", types, 2),
        |call| json_parts(call, true, true),
    );
    [TEXT.clone(), Function::new("header", header_type, run_header).build(), json_get.build()]
}

fn of_bytes(rule: &str, types: &[DataType], count: usize) -> Result<DataType> {
    match types {
        [first, ..]
            if types.len() == count
                && (first.is_string() || first.is_binary() || first.is_null()) =>
        {
            Ok(DataType::Utf8)
        }
        _ => plan_err!(
            "{rule}, not {}",
            types.iter().map(type_name).collect::<Vec<_>>().join(" and ")
        ),
    }
}

/// Whether it is the type of a topic's `headers`.
pub(crate) fn is_headers(kind: &DataType) -> bool {
    let DataType::List(item) = kind else { return false };
    let DataType::Struct(pair) = item.data_type() else { return false };
    pair.iter().map(|field| field.data_type()).eq([&DataType::Utf8, &DataType::Binary])
}

/// The value of a row's last header of that name, as Kafka's `lastHeader` gives it.
pub(crate) fn last_header<'a>(headers: &'a ArrayRef, row: usize, name: &str) -> Option<&'a [u8]> {
    let lists = headers.as_list::<i32>();
    let (entries, ends) = (lists.values().as_struct(), lists.value_offsets());
    let (keys, values) =
        (entries.column(0).as_string::<i32>(), entries.column(1).as_binary::<i32>());
    let entry =
        (ends[row] as usize..ends[row + 1] as usize).rfind(|entry| keys.value(*entry) == name)?;
    (lists.is_valid(row) && values.is_valid(entry)).then(|| values.value(entry))
}

fn header(headers: &ArrayRef, names: &StringArray) -> StringArray {
    let found = names.iter().enumerate().map(|(row, name)| last_header(headers, row, name?));
    found.map(|value| value.map(String::from_utf8_lossy)).collect()
}

#[derive(Debug)]
enum Step<'a> {
    Name(&'a str),
    /// A negative one counts from the end.
    Index(i64),
}

/// Reads a path such as `items[0].price`, `$.id` or `"a.b".c`.
fn parse_path(path: &str) -> Option<Vec<Step<'_>>> {
    let (mut rest, mut steps) = (
        path.strip_prefix('$')
            .filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
            .unwrap_or(path),
        Vec::new(),
    );
    while !rest.is_empty() {
        rest = rest.strip_prefix('.').unwrap_or(rest);
        let (step, after) = if let Some(inside) = rest.strip_prefix('[') {
            inside
                .split_once(']')
                .and_then(|(index, after)| Some((Step::Index(index.parse().ok()?), after)))?
        } else if let Some(inside) = rest.strip_prefix('"') {
            inside.split_once('"').map(|(name, after)| (Step::Name(name), after))?
        } else {
            let (name, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            (Step::Name(Some(name).filter(|name| !name.is_empty())?), after)
        };
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

/// What is not JSON has no fields, so it gives null.
fn follow<'a>(value: &'a [u8], step: &Step<'_>) -> Option<&'a [u8]> {
    let (mut found, mut position) = (None, 0);
    let outcome = match step {
        Step::Name(wanted) => json::members(value, |name, value| {
            found = if name == wanted.as_bytes() { value.ok() } else { found }
        }),
        Step::Index(wanted) => {
            if *wanted < 0 {
                json::elements(value, |_| position -= 1).ok()?;
            }
            json::elements(value, |value| {
                found = if position == *wanted { Some(value) } else { found };
                position += 1;
            })
        }
    };
    outcome.ok().and(found)
}

fn part<'a>(
    value: &'a [u8],
    steps: &[Step<'_>],
    as_text: bool,
) -> Option<std::borrow::Cow<'a, str>> {
    match steps.iter().try_fold(json::document(value), follow)? {
        found if !as_text => Some(String::from_utf8_lossy(found)),
        b"null" => None,
        found => json::text(found).ok(),
    }
}

/// A step that is a number is an index in an array, and a name in an object.
pub(crate) fn json_at(value: &str, path: &[String], as_text: bool) -> Option<String> {
    let step = |value, name: &String| {
        follow(value, &Step::Name(name)).or_else(|| follow(value, &Step::Index(name.parse().ok()?)))
    };
    let found = path.iter().try_fold(json::document(value.as_bytes()), step)?;
    part(found, &[], as_text).map(String::from)
}

/// The second argument is a path if `takes_path`, or if it begins like one. Otherwise it is one name or index.
fn json_parts(call: &ScalarFunctionArgs, takes_path: bool, as_text: bool) -> Result<ArrayRef> {
    let arguments = arrays(call)?;
    let values = cast(&arguments[0], &DataType::Binary)?;
    let values = values.as_binary::<i32>().iter();
    if arguments[1].data_type().is_integer() && !takes_path {
        let indexes = cast(&arguments[1], &DataType::Int64)?;
        let found = values
            .zip(indexes.as_primitive::<Int64Type>())
            .map(|(value, index)| part(value?, &[Step::Index(index?)], as_text));
        return Ok(Arc::new(found.collect::<StringArray>()));
    }
    let (paths, mut parsed) = (cast(&arguments[1], &DataType::Utf8)?, (None, Vec::new()));
    let found = values.zip(paths.as_string::<i32>()).map(|row| {
        let (Some(value), Some(path)) = row else { return Ok(None) };
        if parsed.0 != Some(path) {
            let is_path = takes_path || path.starts_with("$.") || path.starts_with("$[");
            let Some(steps) =
                (if is_path { parse_path(path) } else { Some(vec![Step::Name(path)]) })
            else {
                return exec_err!("{path:?} is not a JSON path like 'items[0].price'");
            };
            parsed = (Some(path), steps);
        }
        Ok(part(value, &parsed.1, as_text))
    });
    Ok(Arc::new(found.collect::<Result<StringArray>>()?))
}
