//! PostgreSQL's types, and which of them stands for each of Arrow's.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};

/// In a field's metadata: the OID of a type that Arrow cannot tell from another, as it cannot `jsonb` from `text`.
const MARK: &str = "postgres.type";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Base {
    Bool,
    Bytea,
    Char,
    Name,
    Int8,
    Int2,
    Int4,
    Text,
    Oid,
    Json,
    Float4,
    Float8,
    Bpchar,
    Varchar,
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Interval,
    Numeric,
    Regclass,
    Regtype,
    Uuid,
    Jsonb,
    Regnamespace,
}

/// Its OID and its array's, its size, its category, and its names: the catalog's, SQL's and any others.
type Definition = (Base, [u32; 2], i16, char, &'static [&'static str]);

/// In the order of [`Base`].
const DEFINITIONS: [Definition; 25] = [
    (Base::Bool, [16, 1000], 1, 'B', &["bool", "boolean"]),
    (Base::Bytea, [17, 1001], -1, 'U', &["bytea", "bytea"]),
    (Base::Char, [18, 1002], 1, 'Z', &["char", "\"char\""]),
    (Base::Name, [19, 1003], 64, 'S', &["name", "name"]),
    (Base::Int8, [20, 1016], 8, 'N', &["int8", "bigint"]),
    (Base::Int2, [21, 1005], 2, 'N', &["int2", "smallint"]),
    (Base::Int4, [23, 1007], 4, 'N', &["int4", "integer", "int"]),
    (Base::Text, [25, 1009], -1, 'S', &["text", "text"]),
    (Base::Oid, [26, 1028], 4, 'N', &["oid", "oid"]),
    (Base::Json, [114, 199], -1, 'U', &["json", "json"]),
    (Base::Float4, [700, 1021], 4, 'N', &["float4", "real"]),
    (Base::Float8, [701, 1022], 8, 'N', &["float8", "double precision", "float"]),
    (Base::Bpchar, [1042, 1014], -1, 'S', &["bpchar", "character", "char"]),
    (Base::Varchar, [1043, 1015], -1, 'S', &["varchar", "character varying"]),
    (Base::Date, [1082, 1182], 4, 'D', &["date", "date"]),
    (Base::Time, [1083, 1183], 8, 'D', &["time", "time without time zone"]),
    (Base::Timestamp, [1114, 1115], 8, 'D', &["timestamp", "timestamp without time zone"]),
    (Base::Timestamptz, [1184, 1185], 8, 'D', &["timestamptz", "timestamp with time zone"]),
    (Base::Interval, [1186, 1187], 16, 'T', &["interval", "interval"]),
    (Base::Numeric, [1700, 1231], -1, 'N', &["numeric", "numeric", "decimal"]),
    (Base::Regclass, [2205, 2210], 4, 'N', &["regclass", "regclass"]),
    (Base::Regtype, [2206, 2211], 4, 'N', &["regtype", "regtype"]),
    (Base::Uuid, [2950, 2951], 16, 'U', &["uuid", "uuid"]),
    (Base::Jsonb, [3802, 3807], -1, 'U', &["jsonb", "jsonb"]),
    (Base::Regnamespace, [4089, 4090], 4, 'N', &["regnamespace", "regnamespace"]),
];

impl Base {
    pub(crate) const fn one(self) -> Type {
        Type { base: self, is_array: false }
    }

    pub(crate) const fn array(self) -> Type {
        Type { base: self, is_array: true }
    }

    pub(crate) fn is_text(self) -> bool {
        matches!(self, Base::Text | Base::Varchar | Base::Bpchar)
    }

    pub(crate) fn is_json(self) -> bool {
        matches!(self, Base::Json | Base::Jsonb)
    }

    /// Whether it is an OID that is read and shown as a name.
    pub(crate) fn is_reference(self) -> bool {
        matches!(self, Base::Regclass | Base::Regtype | Base::Regnamespace)
    }

    /// Whatever is nested is JSON here, since the rows of a PostgreSQL array must all have one length.
    pub(crate) fn of(kind: &DataType) -> Base {
        use DataType::{Float16, Float32, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32};
        match kind {
            DataType::Boolean => Base::Bool,
            Int8 | Int16 | UInt8 => Base::Int2,
            Int32 | UInt16 => Base::Int4,
            Int64 | UInt32 => Base::Int8,
            Float16 | Float32 => Base::Float4,
            DataType::Float64 => Base::Float8,
            DataType::Date32 | DataType::Date64 => Base::Date,
            DataType::Time32(_) | DataType::Time64(_) => Base::Time,
            DataType::Timestamp(_, None) => Base::Timestamp,
            DataType::Timestamp(_, Some(_)) => Base::Timestamptz,
            DataType::Interval(_) | DataType::Duration(_) => Base::Interval,
            DataType::Dictionary(_, value) => Base::of(value),
            _ if kind.is_numeric() => Base::Numeric,
            _ if kind.is_binary() => Base::Bytea,
            _ if kind.is_nested() => Base::Jsonb,
            _ => Base::Text,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Type {
    pub(crate) base: Base,
    pub(crate) is_array: bool,
}

pub(crate) fn item_of(kind: &DataType) -> Option<&DataType> {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView};
    match kind {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => {
            Some(item.data_type())
        }
        FixedSizeList(item, _) => Some(item.data_type()),
        _ => None,
    }
}

/// What PostgreSQL's catalog has of a decimal's digits, or -1.
pub(crate) fn modifier_of(kind: &DataType) -> i32 {
    match item_of(kind).unwrap_or(kind) {
        DataType::Decimal128(precision, scale @ 0..) => {
            (i32::from(*precision) << 16 | i32::from(*scale)) + 4
        }
        DataType::UInt64 => (20 << 16) + 4,
        _ => -1,
    }
}

/// The precision and the scale in such a modifier.
pub(crate) fn digits_of(modifier: i32) -> Option<(i32, i32)> {
    (modifier >= 4).then(|| ((modifier - 4) >> 16, (modifier - 4) & 0xffff))
}

impl Type {
    pub(crate) fn all() -> impl Iterator<Item = Type> + Clone {
        DEFINITIONS.iter().flat_map(|(base, ..)| [base.one(), base.array()])
    }

    pub(crate) fn with_oid(oid: u32) -> Option<Type> {
        Type::all().find(|kind| kind.oid() == oid)
    }

    /// Reads a name such as `INT[]` or `timestamp(3) with time zone`. What is in brackets is left out.
    pub(crate) fn named(name: &str) -> Option<Type> {
        let name = name.trim().trim_start_matches("pg_catalog.").to_lowercase();
        let name = match (name.split_once('('), name.split_once(')')) {
            (Some((before, _)), Some((_, after))) => format!("{}{after}", before.trim_end()),
            _ => name,
        };
        let item = name.strip_suffix("[]").or(name.strip_prefix('_'));
        let wanted = item.unwrap_or(&name);
        // `char` is a `bpchar` unless it has quotes.
        let mut all = DEFINITIONS.iter().rev();
        let (base, ..) = all.find(|(.., names)| names.contains(&wanted))?;
        Some(Type { base: *base, is_array: item.is_some() })
    }

    pub(crate) fn of(kind: &DataType) -> Type {
        item_of(kind).map_or_else(|| Base::of(kind).one(), |item| Base::of(item).array())
    }

    pub(crate) fn of_mark(field: &Field) -> Option<Type> {
        Type::with_oid(field.metadata().get(MARK)?.parse().ok()?)
    }

    /// For values of `kind` that come from `field`, which may have a mark.
    pub(crate) fn marked(field: &Field, kind: &DataType) -> Type {
        let natural = Type::of(kind);
        Type::of_mark(field)
            .filter(|marked| Type::of(&marked.data_type("")) == natural)
            .unwrap_or(natural)
    }

    /// The metadata that a field of `kind` needs to be of this type.
    pub(crate) fn mark(self, kind: &DataType) -> HashMap<String, String> {
        let mark = (Type::of(kind) != self).then(|| (MARK.to_owned(), self.oid().to_string()));
        mark.into_iter().collect()
    }

    pub(crate) fn field(self, name: &str, zone: &str) -> Field {
        let kind = self.data_type(zone);
        let mark = self.mark(&kind);
        Field::new(name, kind, true).with_metadata(mark)
    }

    /// How a query holds such a value.
    pub(crate) fn data_type(self, zone: &str) -> DataType {
        let item = match self.base {
            Base::Bool => DataType::Boolean,
            Base::Bytea => DataType::Binary,
            Base::Int2 => DataType::Int16,
            Base::Int4 => DataType::Int32,
            Base::Int8 | Base::Oid => DataType::Int64,
            Base::Float4 => DataType::Float32,
            Base::Float8 => DataType::Float64,
            Base::Numeric => DataType::Decimal128(38, 10),
            Base::Date => DataType::Date32,
            Base::Time => DataType::Time64(TimeUnit::Nanosecond),
            Base::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Base::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into())),
            Base::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            base if base.is_reference() => DataType::Int64,
            _ => DataType::Utf8,
        };
        if self.is_array { DataType::new_list(item, true) } else { item }
    }

    fn definition(self) -> &'static Definition {
        &DEFINITIONS[self.base as usize]
    }

    pub(crate) fn oid(self) -> u32 {
        self.definition().1[usize::from(self.is_array)]
    }

    pub(crate) fn size(self) -> i16 {
        if self.is_array { -1 } else { self.definition().2 }
    }

    pub(crate) fn category(self) -> char {
        if self.is_array { 'A' } else { self.definition().3 }
    }

    /// As `pg_type` has it, such as `_int4`.
    pub(crate) fn name(self) -> String {
        format!("{}{}", if self.is_array { "_" } else { "" }, self.definition().4[0])
    }

    /// As SQL spells it, such as `numeric(10,2)[]`.
    pub(crate) fn spelt(self, modifier: i32) -> String {
        let digits = digits_of(modifier).filter(|_| self.base == Base::Numeric);
        let digits = digits.map(|(precision, scale)| format!("({precision},{scale})"));
        let brackets = if self.is_array { "[]" } else { "" };
        format!("{}{}{brackets}", self.definition().4[1], digits.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_type_is_found_by_its_oid_and_by_its_spelling() {
        for kind in Type::all() {
            assert_eq!(kind.definition().0, kind.base);
            assert_eq!(Type::with_oid(kind.oid()), Some(kind));
            assert_eq!(Type::named(&kind.spelt((10 << 16) + 6)), Some(kind));
        }
    }
}
