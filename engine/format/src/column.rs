//! The types that a column can have, and their Arrow forms.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, TimeUnit};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde::{Deserialize, Serialize};

use crate::ids::FieldId;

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
    pub fn field(&self, nullable: bool) -> Field {
        let id = (PARQUET_FIELD_ID_META_KEY.to_owned(), self.id.to_string());
        Field::new(&self.name, self.kind.data_type(), nullable)
            .with_metadata(std::collections::HashMap::from([id]))
    }
}

impl FieldId {
    /// The ID that [`Column::field`] gave a field.
    pub fn of(field: &Field) -> Option<FieldId> {
        field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok().map(FieldId)
    }
}

impl Declared {
    pub fn new(name: &str, kind: ColumnType) -> Declared {
        Declared { name: name.to_owned(), kind }
    }
}

impl ColumnType {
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

/// Writes a name so that SQL reads it back unchanged.
pub fn write_identifier(formatter: &mut fmt::Formatter<'_>, name: &str) -> fmt::Result {
    let plain = |letter: char| letter.is_ascii_lowercase() || letter == '_';
    if name.starts_with(plain)
        && name.chars().all(|letter| plain(letter) || letter.is_ascii_digit())
    {
        formatter.write_str(name)
    } else {
        write!(formatter, "\"{}\"", name.replace('"', "\"\""))
    }
}
