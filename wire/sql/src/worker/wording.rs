//! Puts DataFusion's errors in SQL's words, without its structures and its advice about settings.

use std::sync::LazyLock;

use arrow::datatypes::DataType;
use datafusion::common::{Column, DataFusionError, SchemaError};
use regex::{Captures, Regex};

use crate::columns::type_name;
use crate::messages::Failure;

const MAX_BYTES: usize = 1000;
const LISTED_COLUMNS: usize = 30;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is a pattern")
}

/// Each match is replaced, in this order.
static REWORDINGS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let all = [
        (r"(?s)Cannot cast (?:string|value) (.*) to value of (.*?) type.*", "cannot read $1 as $2"),
        (
            r"^(?:(?:Cast|Parser|Compute|Invalid argument|Execution|External|Schema|Internal) error: |Error during planning: )+",
            "",
        ),
        (
            r"(?s)^.*?No function matches the given name and argument types '(.*?)'\..*",
            "there is no function $1; cast its arguments",
        ),
        (
            r"(?s)^(?:Unsupported|Unknown) (?:ast node|SQL statement|AST node)[^A-Z]*([A-Z]\w*).*",
            "this kind of expression ($1) is not supported",
        ),
        (
            r"(?s)^Physical plan does not support logical expression (?:Exists|InSubquery|ScalarSubquery|OuterReferenceColumn|SetComparison).*",
            "a subquery is not supported in this place or form; write it as a join",
        ),
        (
            r"(?s)^Physical plan does not support logical expression (\w+).*",
            "this kind of expression ($1) is not supported in this place",
        ),
        (r"(?s)^Placeholder '(.*?)' was not provided a value.*", "the parameter $1 has no value"),
        (
            r"(?s)\s*(?:This issue was likely caused|Please help us|For more information, see|\(e\.g\. `SET|[^.]*`?datafusion\.(?:sql_parser|execution|optimizer|runtime|catalog)).*",
            "",
        ),
        (
            r#"(?s)^Column in (.*?) must be in GROUP BY.*?column ("[^"]*").*"#,
            "the column $2 in $1 must be in GROUP BY, or inside an aggregate",
        ),
        (
            r"(?s)^Projections require unique.*",
            "two columns have the same name; give one another name with AS",
        ),
        (r"(?s)^Binary operator '(.*?)' is not supported.*", "that operator ($1) is not supported"),
        (r"^Min/Max accumulator not implemented for type", "min and max do not take"),
        (
            r"(?s)^Unsupported interval argument.*",
            "an INTERVAL takes a constant; multiply one, as in n * INTERVAL '1 day'",
        ),
        (
            r"^Cannot access field.*type Binary.*",
            "bytes have no fields; for JSON, write value ->> 'name'",
        ),
        (
            r"^Cannot access field.*type List.*",
            "a list has no fields; write list[1].name, or UNNEST it",
        ),
        (
            r"^table function 'read_\w+' not found",
            "SQL cannot read files; `stoa table load` sends one",
        ),
        (
            r"(?s)^Unsupported compound identifier '(\w+)\.(.*)'\. Expected 1, 2 or 3 parts.*",
            r#"a table's name with dots needs double quotes, as in $1."$2""#,
        ),
        // Whatever is left of a structure in Rust's notation.
        (r"(?s):?\s*\[?(?:[A-Z]\w*\(\[?)*\b[A-Z][a-z]\w* \{ \w+: .*", ""),
    ];
    all.map(|(from, to)| (pattern(from), to)).into()
});

/// A constant inside a column's name.
static CONSTANT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\b(?:U?Int|Float)\d+\(([^()]*)\)|\bUtf8(?:View)?\(("[^"]*")\)"#));

/// Text in quotes, which is the user's, or else the start of one of Arrow's types.
static TYPE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"\B'[^']*'|"[^"]*"|\b(?:(?:U?Int|Float|Date)\d+|(?:Large)?(?:Utf8|Binary)(?:View)?|Boolean)\b(?:\((?P<value>[^()]*)\))?|\b(?:Timestamp|Time32|Time64|Decimal\d+|Interval|Duration|(?:Large|FixedSize)?List|Struct|Map|Dictionary)\("#,
    )
});

pub(super) fn explain(error: &DataFusionError) -> Failure {
    let message = match error {
        DataFusionError::SQL(cause, _) => return Failure::Invalid(shortened(cause.to_string())),
        DataFusionError::SchemaError(cause, _) => {
            return Failure::Invalid(shortened(of_schema(cause)));
        }
        DataFusionError::Internal(detail)
            if !detail.contains("Function '") && !detail.starts_with("Min/Max") =>
        {
            return Failure::Internal(detail.clone());
        }
        DataFusionError::ExecutionJoin(cause) => return Failure::Internal(cause.to_string()),
        DataFusionError::Internal(detail) => detail.clone(),
        other => other.message().into_owned(),
    };
    let reworded = REWORDINGS
        .iter()
        .fold(message, |message, (from, to)| from.replace(&message, *to).into_owned());
    let mut message = with_sql_types(&CONSTANT.replace_all(&reworded, "$1$2"));
    if matches!(error, DataFusionError::NotImplemented(_))
        && !["support", "implemented", "allowed"].iter().any(|word| message.contains(word))
    {
        message = format!("this is not supported: {message}");
    }
    Failure::Invalid(shortened(message))
}

fn shortened(mut message: String) -> String {
    if message.len() > MAX_BYTES {
        message.truncate(message.floor_char_boundary(MAX_BYTES));
        message.push('…');
    }
    message
}

fn of_schema(error: &SchemaError) -> String {
    match error {
        SchemaError::FieldNotFound { field, valid_fields } => {
            let name = |column: &Column| Column::new_unqualified(&column.name).quoted_flat_name();
            let mut names: Vec<_> = valid_fields.iter().map(name).collect();
            let mut seen = std::collections::HashSet::new();
            names.retain(|name| {
                !name.contains('(') && !name.starts_with("_stoa_") && seen.insert(name.clone())
            });
            let more = if names.len() > LISTED_COLUMNS { ", …" } else { "" };
            names.truncate(LISTED_COLUMNS);
            let known = if names.is_empty() {
                String::new()
            } else {
                format!("; there are {}{more}", names.join(", "))
            };
            format!("there is no column {}{known}", field.quoted_flat_name())
        }
        SchemaError::AmbiguousReference { field } => format!(
            "several tables have a column {}; put its table's name before it",
            field.quoted_flat_name()
        ),
        SchemaError::DuplicateQualifiedField { qualifier, name } => format!(
            "there are two columns named {qualifier}.{name}; give a table or a column another name with AS"
        ),
        SchemaError::DuplicateUnqualifiedField { name } => {
            format!("there are two columns named {name}; give one another name with AS")
        }
    }
}

fn with_sql_types(mut rest: &str) -> String {
    let mut message = String::new();
    while let Some(found) = TYPE.captures(rest) {
        let start = found.get_match().start();
        let (shown, length) = spell(&found, &rest[start..]);
        message += &rest[..start];
        message += &shown;
        rest = &rest[start + length..];
    }
    message + rest
}

/// What to show for a match at the start of `text`, and how much of the text that stands for.
fn spell(found: &Captures<'_>, text: &str) -> (String, usize) {
    let mut length = found[0].len();
    if let Some(value) = found.name("value") {
        return (value.as_str().to_owned(), length);
    }
    if found[0].ends_with('(') {
        let mut depth = 0;
        let end = text.bytes().position(|byte| {
            depth += i32::from(byte == b'(') - i32::from(byte == b')');
            depth == 0 && byte == b')'
        });
        length = end.map_or(length, |end| end + 1);
    }
    let unparsed = || {
        if found[0].ends_with('(') {
            found[0].trim_end_matches('(').to_uppercase()
        } else {
            text[..length].to_owned()
        }
    };
    (
        text[..length].parse::<DataType>().map_or_else(|_| unparsed(), |kind| type_name(&kind)),
        length,
    )
}
