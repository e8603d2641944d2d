//! Proposes columns that would hold some sample values.

use stoa_catalog::{MAX_COLUMNS, MAX_NESTING, check_identifier, provenance};
use stoa_format::{ColumnType, Declared, Precision};

use crate::{json, numbers, times};

/// An inner object with more names than this is taken for a map: its names are data.
const MAX_STRUCT_FIELDS: usize = 100;

/// What the values in one place have been.
#[derive(Debug, Default)]
enum Seen {
    #[default]
    Nulls,
    Plain(ColumnType),
    List(Box<Seen>),
    Object(Vec<(String, Seen)>),
}

/// The columns come in the order in which they were first seen. Empty if no value is an object.
pub fn infer<'a>(values: impl Iterator<Item = &'a [u8]>) -> Vec<Declared> {
    let mut inference = Inference::default();
    values.for_each(|value| inference.add(value));
    let mut columns = inference.columns();
    columns.retain(|column| !provenance::ALL.contains(&column.name.as_str()));
    columns
}

/// Finds columns for values that come one at a time.
#[derive(Debug, Default)]
pub struct Inference(Seen);

impl Inference {
    pub fn add(&mut self, value: &[u8]) {
        let text = json::document(value);
        if text.starts_with(b"{") {
            self.0.add(text, 0);
        }
    }

    pub fn columns(self) -> Vec<Declared> {
        if let Seen::Object(fields) = self.0 { declare(fields) } else { Vec::new() }
    }
}

fn declare(fields: Vec<(String, Seen)>) -> Vec<Declared> {
    let usable = fields.into_iter().filter(|(name, _)| check_identifier(name).is_ok());
    usable.map(|(name, seen)| Declared { name, kind: seen.kind() }).collect()
}

fn plain_type(value: &[u8]) -> ColumnType {
    match value {
        b"true" | b"false" => ColumnType::Boolean,
        [b'"', inner @ .., b'"'] if times::read_rfc_3339(inner).is_some() => match inner.len() {
            10 => ColumnType::Date,
            _ if times::timestamp(inner, Precision::Nanoseconds).is_ok() => {
                ColumnType::Timestamp(Precision::Nanoseconds)
            }
            _ => ColumnType::String,
        },
        [b'"' | b'{' | b'[', ..] => ColumnType::String,
        _ if !value.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-') => {
            ColumnType::Float64
        }
        _ => match numbers::scaled(value, 0) {
            Ok(number) if i64::try_from(number).is_ok() => ColumnType::Int64,
            Ok(number) if number.unsigned_abs() < 10u128.pow(38) => {
                ColumnType::Decimal { precision: 38, scale: 0 }
            }
            _ => ColumnType::String,
        },
    }
}

/// The narrowest type that holds both. A string holds anything.
fn widen(one: &ColumnType, other: ColumnType) -> ColumnType {
    use ColumnType::{Date, Decimal, Float64, Int64, Timestamp};
    match (one.clone(), other) {
        (one, other) if one == other => one,
        (Int64, wide @ (Float64 | Decimal { .. })) | (wide @ (Float64 | Decimal { .. }), Int64) => {
            wide
        }
        (Date, wide @ Timestamp(_)) | (wide @ Timestamp(_), Date) => wide,
        _ => ColumnType::String,
    }
}

impl Seen {
    /// Whatever is not JSON in a sample says nothing about its type, so faults are passed over.
    fn add(&mut self, value: &[u8], depth: usize) {
        match (&mut *self, value[0]) {
            _ if value == b"null" => {}
            (Seen::Nulls, b'[' | b'{') if depth < MAX_NESTING / 2 => {
                *self = if value[0] == b'[' {
                    Seen::List(Box::default())
                } else {
                    Seen::Object(Vec::new())
                };
                self.add(value, depth);
            }
            (Seen::List(items), b'[') => {
                drop(json::elements(value, |item| items.add(item, depth + 1)))
            }
            (Seen::Object(fields), b'{') => drop(json::members(value, |name, value| {
                let name = &*String::from_utf8_lossy(name);
                let room = if depth == 0 { MAX_COLUMNS / 2 } else { MAX_STRUCT_FIELDS + 1 };
                let at = fields.iter().position(|(known, _)| known == name).unwrap_or(fields.len());
                fields.extend(
                    (at == fields.len() && at < room).then(|| (name.to_owned(), Seen::Nulls)),
                );
                if let (Some((_, seen)), Ok(value)) = (fields.get_mut(at), value) {
                    seen.add(value, depth + 1);
                }
            })),
            (Seen::Nulls, _) => *self = Seen::Plain(plain_type(value)),
            (Seen::Plain(kind), _) => *kind = widen(kind, plain_type(value)),
            _ => *self = Seen::Plain(ColumnType::String),
        }
    }

    fn kind(self) -> ColumnType {
        match self {
            Seen::Nulls => ColumnType::String,
            Seen::Plain(kind) => kind,
            Seen::List(items) => ColumnType::List(Box::new(items.kind())),
            Seen::Object(fields) if fields.len() > MAX_STRUCT_FIELDS => {
                ColumnType::Map(Box::new(ColumnType::String))
            }
            Seen::Object(fields) => Some(declare(fields))
                .filter(|fields| !fields.is_empty())
                .map_or(ColumnType::String, ColumnType::Struct),
        }
    }
}
