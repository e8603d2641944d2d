//! `text`, `header` and `json_get`, which make a topic useful before it has an expansion.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use stoa_engine::expansion::json;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Text,
    Header,
    JsonGet,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function(Kind, Signature);

pub(crate) fn all() -> [Arc<ScalarUDF>; 3] {
    [(Kind::Text, 1), (Kind::Header, 2), (Kind::JsonGet, 2)].map(|(kind, arguments)| {
        Arc::new(ScalarUDF::new_from_impl(Function(
            kind,
            Signature::any(arguments, Volatility::Immutable),
        )))
    })
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        match self.0 {
            Kind::Text => "text",
            Kind::Header => "header",
            Kind::JsonGet => "json_get",
        }
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let is_bytes = |kind: &DataType| kind.is_string() || kind.is_binary() || kind.is_null();
        let is_header = |kind: &DataType| matches!(kind, DataType::Struct(pair) if pair.iter().map(|field| field.data_type()).eq([&DataType::Utf8, &DataType::Binary]));
        match (self.0, &arguments[0]) {
            (Kind::Header, DataType::List(item)) if is_header(item.data_type()) => {
                Ok(DataType::Utf8)
            }
            (Kind::Header, _) => plan_err!("header takes a topic's headers column and a name"),
            (_, first) if is_bytes(first) => Ok(DataType::Utf8),
            (_, first) => plan_err!("{} takes bytes or text, not {first}", self.name()),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arguments = ColumnarValue::values_to_arrays(&call.args)?;
        let names = || cast(&arguments[1], &DataType::Utf8);
        let result = match self.0 {
            Kind::Text => cast(&arguments[0], &DataType::Binary)?
                .as_binary::<i32>()
                .iter()
                .map(|bytes| bytes.map(String::from_utf8_lossy))
                .collect(),
            Kind::Header => header(&arguments[0], names()?.as_string()),
            Kind::JsonGet => {
                json_get(&cast(&arguments[0], &DataType::Binary)?, names()?.as_string())?
            }
        };
        Ok(ColumnarValue::Array(Arc::new(result)))
    }
}

/// The last header of each name, as Kafka's `lastHeader` gives it.
fn header(headers: &ArrayRef, names: &StringArray) -> StringArray {
    let lists = headers.as_list::<i32>();
    let entries = lists.values().as_struct();
    let (keys, values) =
        (entries.column(0).as_string::<i32>(), entries.column(1).as_binary::<i32>());
    let found =
        lists.value_offsets().windows(2).zip(names).enumerate().map(|(row, (ends, name))| {
            let entry = (ends[0] as usize..ends[1] as usize)
                .rfind(|entry| Some(keys.value(*entry)) == name)?;
            (lists.is_valid(row) && values.is_valid(entry))
                .then(|| String::from_utf8_lossy(values.value(entry)))
        });
    found.collect()
}

#[derive(Debug)]
enum Step<'a> {
    Name(&'a str),
    Index(usize),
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
        Step::Index(wanted) => json::elements(value, |value| {
            found = if position == *wanted { Some(value) } else { found };
            position += 1;
        }),
    };
    outcome.ok().and(found)
}

fn json_get(values: &ArrayRef, paths: &StringArray) -> Result<StringArray> {
    let mut parsed = ("", Vec::new());
    let found = values.as_binary::<i32>().iter().zip(paths).map(|row| {
        let (Some(value), Some(path)) = row else { return Ok(None) };
        if path != parsed.0 {
            let Some(steps) = parse_path(path) else {
                return exec_err!("{path:?} is not a JSON path like 'items[0].price'");
            };
            parsed = (path, steps);
        }
        let found = parsed
            .1
            .iter()
            .try_fold(json::document(value), follow)
            .filter(|found| *found != b"null");
        Ok(found.and_then(|found| json::text(found).ok()))
    });
    found.collect()
}
