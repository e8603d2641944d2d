//! What a keyed table stores in each row, and SQL does not show, to tell which version of a key counts.

use std::sync::LazyLock;

use arrow::datatypes::{Field, FieldRef, Schema};

use crate::column::{Column, ColumnType};
use crate::ids::FieldId;

/// The name of the column that has each row's key, which SQL does show.
pub const KEY_COLUMN: &str = "_key";

/// 96 bits of a salted hash of the row's partition and key. They are null if it replaces nothing.
pub const HASH: FieldId = FieldId(20);
pub const HASH_REST: FieldId = FieldId(21);
/// A [`RowKind`].
pub const KIND: FieldId = FieldId(22);
/// The rest are only for Debezium. These two say where in its database's log the change is, and when it was committed.
pub const LOG_POSITION: FieldId = FieldId(23);
pub const COMMITTED_US: FieldId = FieldId(24);
/// The fields whose values the event left out, because they had not changed.
pub const LEFT_OUT: FieldId = FieldId(25);
/// Set if a rebuild has copied the row from the table before.
pub const IS_CARRIED: FieldId = FieldId(26);

/// The numbers are stored. That of [`RowKind::Update`] is stored as null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowKind {
    Update = 0,
    Tombstone = 1,
    Create = 2,
    /// Debezium has read it from the table, and not from the log.
    Read = 3,
    Delete = 4,
    Truncate = 5,
}

impl RowKind {
    #[inline]
    pub fn of(stored: Option<i8>) -> RowKind {
        use RowKind::{Create, Delete, Read, Tombstone, Truncate, Update};
        let all = [Update, Tombstone, Create, Read, Delete, Truncate];
        stored.and_then(|number| all.get(number as usize).copied()).unwrap_or(Update)
    }

    #[inline]
    pub fn stored(self) -> Option<i8> {
        (self != RowKind::Update).then_some(self as i8)
    }

    /// Whether it only ends other rows, and is never shown itself.
    pub fn is_ending(self) -> bool {
        matches!(self, RowKind::Tombstone | RowKind::Delete | RowKind::Truncate)
    }
}

static FIELDS: LazyLock<[FieldRef; 7]> = LazyLock::new(|| {
    [
        (HASH, "_stoa_hash", ColumnType::Int64),
        (HASH_REST, "_stoa_hash_rest", ColumnType::Int32),
        (KIND, "_stoa_kind", ColumnType::Int8),
        (LOG_POSITION, "_stoa_log_position", ColumnType::Int64),
        (COMMITTED_US, "_stoa_committed_us", ColumnType::Int64),
        (LEFT_OUT, "_stoa_left_out", ColumnType::List(ColumnType::String.into())),
        (IS_CARRIED, "_stoa_is_carried", ColumnType::Boolean),
    ]
    .map(|(id, name, kind)| Column { id, name: name.into(), kind }.field(true).into())
});

/// In the order of their IDs.
pub fn fields(is_for_debezium: bool) -> &'static [FieldRef] {
    &FIELDS[..if is_for_debezium { FIELDS.len() } else { 3 }]
}

pub(crate) fn is_hash(field: &Field) -> bool {
    matches!(FieldId::of(field), Some(HASH | HASH_REST))
}

/// Where the keys are, if the schema is a keyed table's.
pub fn key_position(schema: &Schema) -> Option<usize> {
    let is_keyed = schema.fields().iter().rev().take(FIELDS.len()).any(|field| is_hash(field));
    is_keyed.then(|| schema.index_of(KEY_COLUMN).ok())?
}
