//! Names and column types as SQL spells them, and types as a query's results have them.

use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use datafusion::sql::sqlparser::ast::{self, ArrayElemTypeDef, ExactNumberInfo, Ident};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;
use stoa_engine::catalog::{
    ColumnType, DEFAULT_SCHEMA, Declared, MAX_NESTING, Precision, TableName,
};
use stoa_engine::expansion::ExpandedColumn;

use crate::error::SqlError;
use crate::tokens::tokenise;

/// Reads a list such as `id BIGINT, at TIMESTAMP`. The names are those of JSON fields, so they keep
/// their case without quotes.
pub fn parse_columns(text: &str) -> Result<Vec<Declared>, SqlError> {
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokenise(text, true)?);
    let columns = parser.parse_comma_separated(|parser| {
        Ok((parser.parse_identifier()?, parser.parse_data_type()?))
    });
    let columns = columns.and_then(|columns| parser.expect_token(&Token::EOF).map(|_| columns));
    let columns = columns.map_err(|error| {
        SqlError::Invalid(format!("columns are written like 'id BIGINT, at TIMESTAMP'; {error}"))
    })?;
    columns.iter().map(|(name, kind)| declared(name, kind, |name| name.value.clone())).collect()
}

/// The same for an expansion, whose columns may go on with `PATH 'a.b'`, `UNIT seconds` and `NOT NULL`.
pub fn parse_expanded_columns(text: &str) -> Result<Vec<ExpandedColumn>, SqlError> {
    let invalid = |error: ParserError| {
        SqlError::Invalid(format!(
            "columns are written like 'id BIGINT, at TIMESTAMP', each as NAME TYPE [PATH 'a.b'] [UNIT u] [NOT NULL]; {error}"
        ))
    };
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokenise(text, true)?);
    let mut columns = Vec::new();
    while columns.is_empty() || parser.consume_token(&Token::Comma) {
        let (name, kind) = (
            parser.parse_identifier().map_err(invalid)?,
            parser.parse_data_type().map_err(invalid)?,
        );
        let column = columns
            .push_mut(ExpandedColumn::from(declared(&name, &kind, |name| name.value.clone())?));
        loop {
            if column.path.is_none() && parser.parse_keyword(Keyword::PATH) {
                let token = parser.next_token();
                let Token::SingleQuotedString(path) = &token.token else {
                    return parser.expected("a path in single quotes", token).map_err(invalid);
                };
                column.path = Some(path.parse()?);
            } else if column.unit.is_none()
                && parser.peek_token().to_string().eq_ignore_ascii_case("unit")
            {
                parser.next_token();
                let word = parser.parse_identifier().map_err(invalid)?.value;
                column.unit = Some(word.parse().map_err(|rule| {
                    SqlError::Invalid(format!("column {name} has the UNIT {word}, but {rule}"))
                })?);
            } else if parser.parse_keywords(&[Keyword::NOT, Keyword::NULL]) {
                column.is_required = true;
            } else {
                break;
            }
        }
    }
    parser.expect_token(&Token::EOF).map_err(invalid)?;
    Ok(columns)
}

/// Reads `schema.table` or `table` as a query would.
pub fn parse_table_name(text: &str) -> Result<TableName, SqlError> {
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokenise(text, true)?);
    match parser.parse_multipart_identifier().as_deref() {
        Ok([table]) => Ok(TableName::new(DEFAULT_SCHEMA, &folded(table))),
        Ok([schema, table]) => Ok(TableName::new(&folded(schema), &folded(table))),
        _ => Err(SqlError::invalid(
            "a table is named SCHEMA.TABLE, with double quotes around a part that is not a plain word",
        )),
    }
}

/// SQL's rule: a name without quotes is in lower case.
pub(crate) fn folded(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_ascii_lowercase() }
}

pub(crate) fn declared(
    name: &Ident,
    kind: &ast::DataType,
    spell: fn(&Ident) -> String,
) -> Result<Declared, SqlError> {
    let types = "BOOLEAN, TINYINT, SMALLINT, INT, BIGINT, REAL, DOUBLE, DECIMAL(p, s), VARCHAR, BYTEA, DATE, TIME, TIMESTAMP, \
                 TYPE[], MAP(VARCHAR, TYPE) and STRUCT<name TYPE, ...>";
    let refused = || {
        SqlError::Invalid(format!(
            "column {name} has a type that Stoa does not store; there are {types}"
        ))
    };
    Ok(Declared { name: spell(name), kind: from_sql(kind, spell, 0).ok_or_else(refused)? })
}

fn from_sql(kind: &ast::DataType, spell: fn(&Ident) -> String, depth: usize) -> Option<ColumnType> {
    use ast::DataType as Sql;
    let inner = |kind: &Sql| (depth < MAX_NESTING).then(|| from_sql(kind, spell, depth + 1))?;
    Some(match kind {
        Sql::Boolean | Sql::Bool => ColumnType::Boolean,
        Sql::TinyInt(_) => ColumnType::Int8,
        Sql::SmallInt(_) | Sql::Int2(_) | Sql::Int16 => ColumnType::Int16,
        Sql::Int(_) | Sql::Integer(_) | Sql::Int4(_) | Sql::Int32 => ColumnType::Int32,
        Sql::BigInt(_) | Sql::Int8(_) | Sql::Int64 => ColumnType::Int64,
        Sql::TinyIntUnsigned(_) | Sql::UTinyInt | Sql::UInt8 => ColumnType::UInt8,
        Sql::SmallIntUnsigned(_) | Sql::USmallInt | Sql::UInt16 => ColumnType::UInt16,
        Sql::IntUnsigned(_) | Sql::IntegerUnsigned(_) | Sql::UInt32 => ColumnType::UInt32,
        Sql::BigIntUnsigned(_) | Sql::UBigInt | Sql::UInt64 => ColumnType::UInt64,
        Sql::Real | Sql::Float(_) | Sql::Float4 | Sql::Float32 => ColumnType::Float32,
        Sql::Double(_) | Sql::DoublePrecision | Sql::Float8 | Sql::Float64 => ColumnType::Float64,
        Sql::Decimal(digits) | Sql::Numeric(digits) | Sql::Dec(digits) => {
            let (precision, scale) = match *digits {
                ExactNumberInfo::None => (38, 10),
                ExactNumberInfo::Precision(precision) => (precision, 0),
                ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
            };
            ColumnType::Decimal {
                precision: precision.try_into().ok()?,
                scale: scale.try_into().ok()?,
            }
        }
        Sql::Varchar(_)
        | Sql::Text
        | Sql::String(_)
        | Sql::Char(_)
        | Sql::CharacterVarying(_)
        | Sql::JSON => ColumnType::String,
        Sql::Bytea | Sql::Binary(_) | Sql::Varbinary(_) | Sql::Blob(_) => ColumnType::Binary,
        Sql::Date => ColumnType::Date,
        Sql::Time(..) => ColumnType::Time,
        Sql::Timestamp(digits, _) | Sql::Datetime(digits) => ColumnType::Timestamp(match digits {
            Some(..=3) => Precision::Milliseconds,
            Some(4..=6) => Precision::Microseconds,
            _ => Precision::Nanoseconds,
        }),
        Sql::Array(
            ArrayElemTypeDef::SquareBracket(item, _)
            | ArrayElemTypeDef::AngleBracket(item)
            | ArrayElemTypeDef::Parenthesis(item),
        ) => ColumnType::List(Box::new(inner(item)?)),
        Sql::Map(key, value, _) if inner(key)? == ColumnType::String => {
            ColumnType::Map(Box::new(inner(value)?))
        }
        Sql::Struct(fields, _) => {
            let fields = fields.iter().map(|field| {
                Some(Declared {
                    name: spell(field.field_name.as_ref()?),
                    kind: inner(&field.field_type)?,
                })
            });
            ColumnType::Struct(fields.collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

/// The columns of a table for rows of this schema.
pub(crate) fn for_schema(schema: &Schema) -> Result<Vec<Declared>, SqlError> {
    let column = |field: &FieldRef| match from_arrow(field.data_type()) {
        Some(kind) => Ok(Declared::new(field.name(), kind)),
        None => Err(SqlError::Invalid(format!(
            "column {:?} is {}, which Stoa does not store; cast it to another type",
            field.name(),
            type_name(field.data_type())
        ))),
    };
    schema.fields().iter().map(column).collect()
}

/// A type as SQL spells it.
pub(crate) fn type_name(kind: &DataType) -> String {
    match (kind, from_arrow(kind)) {
        (DataType::Null, _) => "NULL".into(),
        (_, Some(stored)) => stored.to_string(),
        (DataType::Interval(_) | DataType::Duration(_), _) => "INTERVAL".into(),
        (DataType::Decimal256(precision, scale), _) => format!("DECIMAL({precision}, {scale})"),
        (DataType::List(item), _) => format!("{}[]", type_name(item.data_type())),
        (DataType::Map(..), _) => "MAP".into(),
        (DataType::Struct(_), _) => "STRUCT".into(),
        (other, _) => other.to_string(),
    }
}

/// The type in which a table keeps a query's column.
fn from_arrow(kind: &DataType) -> Option<ColumnType> {
    use ColumnType::{
        Boolean, Float32, Float64, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64,
    };
    Some(match kind {
        _ if kind.is_string() || kind.is_null() => ColumnType::String,
        _ if kind.is_binary() => ColumnType::Binary,
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale) => {
            ColumnType::Decimal { precision: *precision, scale: (*scale).try_into().ok()? }
        }
        DataType::Float16 => Float32,
        DataType::Date32 | DataType::Date64 => ColumnType::Date,
        DataType::Time32(_) | DataType::Time64(_) => ColumnType::Time,
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            ColumnType::Timestamp(Precision::Nanoseconds)
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            ColumnType::Timestamp(Precision::Microseconds)
        }
        DataType::Timestamp(..) => ColumnType::Timestamp(Precision::Milliseconds),
        DataType::Dictionary(_, value) => from_arrow(value)?,
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::ListView(item)
        | DataType::LargeListView(item) => {
            ColumnType::List(Box::new(from_arrow(item.data_type())?))
        }
        DataType::Map(entry, _)
            if let DataType::Struct(pair) = entry.data_type()
                && pair[0].data_type().is_string() =>
        {
            ColumnType::Map(Box::new(from_arrow(pair[1].data_type())?))
        }
        DataType::Struct(fields) => ColumnType::Struct(
            fields
                .iter()
                .map(|field| Some(Declared::new(field.name(), from_arrow(field.data_type())?)))
                .collect::<Option<_>>()?,
        ),
        _ => [Boolean, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float32, Float64]
            .into_iter()
            .find(|plain| plain.data_type() == *kind)?,
    })
}
