//! The types that a column can have, and their Arrow forms.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, TimeUnit};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde::{Deserialize, Serialize};

use super::CatalogError;
use crate::ids::FieldId;

/// The most columns in a table, counting the fields of structs.
pub(crate) const MAX_COLUMNS: usize = 2000;
/// How deeply lists, maps and structs can hold one another.
pub const MAX_NESTING: usize = 16;
const MAX_NAME_BYTES: usize = 255;
/// Arrow reads a fixed offset without a time zone database.
const UTC: &str = "+00:00";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ColumnType {
    Boolean,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float32,
    Float64,
    Decimal {
        precision: u8,
        scale: u8,
    },
    String,
    Binary,
    Date,
    /// Nanoseconds since midnight.
    Time,
    /// An instant, in UTC.
    Timestamp(Precision),
    List(Box<ColumnType>),
    /// From strings, as in JSON.
    Map(Box<ColumnType>),
    Struct(Vec<Declared>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Precision {
    Milliseconds = 3,
    Microseconds = 6,
    Nanoseconds = 9,
}

/// A name and a type, as a user declares them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declared {
    pub name: String,
    pub kind: ColumnType,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub id: FieldId,
    pub name: String,
    pub kind: ColumnType,
}

impl Column {
    pub(super) fn field(&self, nullable: bool) -> Field {
        let id = (PARQUET_FIELD_ID_META_KEY.to_owned(), self.id.to_string());
        Field::new(&self.name, self.kind.data_type(), nullable)
            .with_metadata(std::collections::HashMap::from([id]))
    }
}

impl FieldId {
    /// The ID that [`Column::field`] gave a field.
    pub(crate) fn of(field: &Field) -> Option<FieldId> {
        field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok().map(FieldId)
    }
}

impl Declared {
    pub fn new(name: &str, kind: ColumnType) -> Declared {
        Declared { name: name.to_owned(), kind }
    }

    /// Checks names, nesting and the number of columns.
    pub(super) fn check_all(columns: &[Declared]) -> Result<(), CatalogError> {
        if count_fields(columns, 0)? > MAX_COLUMNS {
            return Err(CatalogError::Limit { what: "columns in a table", limit: MAX_COLUMNS });
        }
        Ok(())
    }
}

pub(crate) fn check_identifier(name: &str) -> Result<(), CatalogError> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.chars().any(char::is_control) {
        return Err(CatalogError::invalid_name(
            name,
            "use 1 to 255 bytes and no control characters",
        ));
    }
    Ok(())
}

fn count_fields(fields: &[Declared], depth: usize) -> Result<usize, CatalogError> {
    if fields.is_empty() {
        return Err(CatalogError::Refused("a table or a struct needs at least one column".into()));
    }
    let mut names = HashSet::new();
    fields.iter().try_fold(0, |count, Declared { name, kind }| {
        check_identifier(name)?;
        if !names.insert(name) {
            return Err(CatalogError::Exists(format!("column {name:?}")));
        }
        Ok(count + kind.count_fields(depth)?)
    })
}

impl ColumnType {
    fn count_fields(&self, depth: usize) -> Result<usize, CatalogError> {
        match self {
            _ if depth > MAX_NESTING => {
                Err(CatalogError::Limit { what: "nested types", limit: MAX_NESTING })
            }
            Self::List(item) | Self::Map(item) => item.count_fields(depth + 1),
            Self::Struct(fields) => count_fields(fields, depth + 1),
            Self::Decimal { precision, scale }
                if !(1..=DECIMAL128_MAX_PRECISION).contains(precision) || scale > precision =>
            {
                let rule = "needs a precision of 1 to 38, and a scale no larger";
                Err(CatalogError::Refused(format!("{self} {rule}")))
            }
            _ => Ok(1),
        }
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Int8 => DataType::Int8,
            Self::Int16 => DataType::Int16,
            Self::Int32 => DataType::Int32,
            Self::Int64 => DataType::Int64,
            Self::UInt8 => DataType::UInt8,
            Self::UInt16 => DataType::UInt16,
            Self::UInt32 => DataType::UInt32,
            Self::UInt64 => DataType::UInt64,
            Self::Float32 => DataType::Float32,
            Self::Float64 => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
            Self::String => DataType::Utf8,
            Self::Binary => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Nanosecond),
            Self::Timestamp(precision) => {
                let unit = match precision {
                    Precision::Milliseconds => TimeUnit::Millisecond,
                    Precision::Microseconds => TimeUnit::Microsecond,
                    Precision::Nanoseconds => TimeUnit::Nanosecond,
                };
                DataType::Timestamp(unit, Some(UTC.into()))
            }
            Self::List(item) => DataType::new_list(item.data_type(), true),
            Self::Map(value) => {
                let key = Field::new("key", DataType::Utf8, false);
                let entry = vec![key, Field::new("value", value.data_type(), true)];
                DataType::Map(Arc::new(Field::new_struct("entries", entry, false)), false)
            }
            Self::Struct(fields) => {
                let field =
                    |field: &Declared| Field::new(&field.name, field.kind.data_type(), true);
                DataType::Struct(fields.iter().map(field).collect())
            }
        }
    }
}

/// Writes a name so that SQL reads it back unchanged.
pub(super) fn write_identifier(formatter: &mut fmt::Formatter<'_>, name: &str) -> fmt::Result {
    let plain = |letter: char| letter.is_ascii_lowercase() || letter == '_';
    if name.starts_with(plain)
        && name.chars().all(|letter| plain(letter) || letter.is_ascii_digit())
    {
        formatter.write_str(name)
    } else {
        write!(formatter, "\"{}\"", name.replace('"', "\"\""))
    }
}

/// The SQL spelling.
impl fmt::Display for Declared {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_identifier(formatter, &self.name)?;
        write!(formatter, " {}", self.kind)
    }
}

/// The SQL spelling.
impl fmt::Display for ColumnType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Boolean => "BOOLEAN",
            Self::Int8 => "TINYINT",
            Self::Int16 => "SMALLINT",
            Self::Int32 => "INT",
            Self::Int64 => "BIGINT",
            Self::UInt8 => "TINYINT UNSIGNED",
            Self::UInt16 => "SMALLINT UNSIGNED",
            Self::UInt32 => "INT UNSIGNED",
            Self::UInt64 => "BIGINT UNSIGNED",
            Self::Float32 => "REAL",
            Self::Float64 => "DOUBLE",
            Self::String => "VARCHAR",
            Self::Binary => "BYTEA",
            Self::Date => "DATE",
            Self::Time => "TIME",
            Self::Timestamp(Precision::Nanoseconds) => "TIMESTAMP",
            Self::Timestamp(precision) => {
                return write!(formatter, "TIMESTAMP({})", *precision as u8);
            }
            Self::Decimal { precision, scale } => {
                return write!(formatter, "DECIMAL({precision}, {scale})");
            }
            Self::List(item) => return write!(formatter, "{item}[]"),
            Self::Map(value) => return write!(formatter, "MAP(VARCHAR, {value})"),
            Self::Struct(fields) => {
                let fields: Vec<_> = fields.iter().map(Declared::to_string).collect();
                return write!(formatter, "STRUCT({})", fields.join(", "));
            }
        })
    }
}
