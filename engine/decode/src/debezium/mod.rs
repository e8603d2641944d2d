//! Takes one of Debezium's change events apart, once it is on a tape.

pub(crate) mod bare;
mod unavailable;

use std::borrow::Cow;

use stoa_format::versions::RowKind;

use crate::numbers;
use crate::tape::{Taped, Token};
use crate::versions::Version;

pub(crate) type Members<'a> = Vec<(Cow<'a, str>, Taped<'a>)>;

pub(crate) const NEEDS_COLUMNS: &str = "it has no schema, so its types are not known; give them with --columns, or turn on the converter's schemas.enable";

pub(crate) struct Change<'a> {
    pub(crate) version: Version,
    /// The source table's columns. Those that the event left out are null.
    pub(crate) row: Members<'a>,
}

/// None if it is neither a record nor a map.
fn members(value: Taped<'_>) -> Members<'_> {
    let value = value.read_as(None);
    match (value.token(), value.decoded.writer) {
        (Token::Map(_), _) => value.entries().map(|(key, value)| (key.to_key(), value)).collect(),
        (Token::Record(id, _), Some(writer)) => {
            let fields = writer.shape.record(id).into_iter().flat_map(|record| &record.fields);
            fields.map(|field| Cow::from(&field.name)).zip(value.inner()).collect()
        }
        _ => Vec::new(),
    }
}

fn member<'a>(members: &Members<'a>, name: &str) -> Option<Taped<'a>> {
    members.iter().rev().find(|(own, _)| own == name).map(|(_, value)| *value)
}

fn integer(value: Taped<'_>) -> Option<i64> {
    match value.token() {
        Token::Integer(number) => Some(number),
        Token::Json(span) => numbers::scaled(value.bytes(span), 0).ok()?.try_into().ok(),
        _ => None,
    }
}

/// MySQL and MariaDB give a file such as `mysql-bin.000003`, and a place in it.
fn binlog_position(source: &Members<'_>) -> Option<i64> {
    let file: i32 = member(source, "file")?.to_key().rsplit_once('.')?.1.parse().ok()?;
    let place = u32::try_from(integer(member(source, "pos")?)?).ok()?;
    Some(i64::from(file) << 32 | i64::from(place))
}

impl<'a> Change<'a> {
    pub(crate) fn of(event: Taped<'a>) -> Result<Change<'a>, &'static str> {
        let event = members(event);
        let kind = match member(&event, "op").map(Taped::to_key).as_deref() {
            Some("r") => RowKind::Read,
            Some("c") => RowKind::Create,
            Some("u") => RowKind::Update,
            Some("d") => RowKind::Delete,
            Some("t") => RowKind::Truncate,
            Some(_) => return Err("its op is none of Debezium's r, c, u, d and t"),
            None => {
                return Err(
                    "it has no op, so it is no change event; for rows that ExtractNewRecordState has unwrapped, use --upsert",
                );
            }
        };
        let source = member(&event, "source").map(members).unwrap_or_default();
        let number = |name| member(&source, name).and_then(integer);
        let mut version = Version::of(kind);
        version.log_position = number("lsn").or_else(|| binlog_position(&source));
        version.committed_us = number("ts_us").or_else(|| number("ts_ms")?.checked_mul(1000));
        if kind.is_ending() {
            return Ok(Change { version, row: Vec::new() });
        }

        let mut row = member(&event, "after").map(members).unwrap_or_default();
        // A snapshot has every value, so there the placeholder is somebody's text.
        for (name, value) in row.iter_mut().filter(|_| kind != RowKind::Read) {
            if unavailable::is_placeholder(*value) {
                version.left_out.push(name.to_string());
                *value = value.replaced_by(&Token::Null);
            }
        }
        match row.is_empty() {
            true => Err("it has no row in its field `after`"),
            false => Ok(Change { version, row }),
        }
    }
}
