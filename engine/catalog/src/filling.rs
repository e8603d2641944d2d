//! How an expansion reads events: its options, and the rule of each column.
//!
//! They are kept with the table that is filled, so that a rebuild's table can have others.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use stoa_format::{Declared, FieldId, TableId, TimeUnit};

use crate::error::CatalogError;
use crate::field_path::{EventPart, FieldPath};
use crate::registry::schema::SchemaId;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ExpansionOptions {
    /// Whether the columns follow the subject's new versions.
    pub follows_registry: bool,
    /// `None` stands for `TOPIC-value`.
    pub subject: Option<String>,
    /// One of the messages in a Protobuf schema.
    pub message: Option<String>,
    /// Whether an event that names no schema has the subject's.
    pub is_unframed: bool,
    /// Whether a new field becomes a column.
    pub evolves: bool,
    /// Whether an event can give several rows.
    pub explodes: bool,
    /// Whether an event that would get an `_error` is refused.
    pub is_strict: bool,
    /// Whether Kafka Connect's envelope is taken off.
    pub unwraps_connect: bool,
    /// Set if the table has one row for each key. That never changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keying: Option<Keying>,
}

/// What an event does to the row of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Keying {
    /// It becomes the row, and a tombstone deletes that.
    Upsert,
    /// What it says, as one of Debezium's change events.
    Debezium,
}

/// What a keyed table remembers, also when it no longer has an expansion.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Keys {
    /// The table has the same partitions, on the same shards.
    pub(crate) topic: TableId,
    /// Of the keys' hashes, so that nobody can make up two keys with the same.
    pub salt: [u8; 16],
    /// Whether somebody has declared the columns' types.
    pub has_given_types: bool,
    /// The field of the event's value that each column is of, or is a part of.
    pub fields: BTreeMap<FieldId, String>,
}

impl ExpansionOptions {
    pub fn is_debezium(&self) -> bool {
        self.keying == Some(Keying::Debezium)
    }

    /// With those that others imply.
    pub(crate) fn checked(&self) -> Result<ExpansionOptions, CatalogError> {
        if self.keying.is_some() && self.explodes {
            let cause = "a keyed table has one row for each key, so its events cannot be exploded";
            return Err(CatalogError::Refused(cause.into()));
        }
        let mut options = self.clone();
        options.unwraps_connect |= self.is_debezium();
        // Each change event's own schema has the columns.
        options.follows_registry &= !self.is_debezium();
        Ok(options)
    }

    pub fn subject_for(&self, topic: &str) -> String {
        self.subject.clone().unwrap_or_else(|| format!("{topic}-value"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ColumnRule {
    /// What the column's path begins in.
    pub part: EventPart,
    pub unit: Option<TimeUnit>,
    /// `NOT NULL`.
    pub is_required: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filling {
    pub options: ExpansionOptions,
    /// The schema of Avro events that name none. They cannot be read with any but their writer's, so
    /// this stays when the subject gets a new version.
    pub unframed_schema: Option<SchemaId>,
    /// Those that are not the default.
    pub(crate) rules: BTreeMap<FieldId, ColumnRule>,
    /// The fields whose columns somebody has dropped. They get no new ones by themselves.
    pub(crate) unwanted: BTreeSet<Vec<String>>,
    /// Fields that schemas have renamed: the path of each today, and a name that it has had. Older events
    /// still use that, and later versions may not mention it.
    pub earlier_names: BTreeSet<(Vec<String>, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<Keys>,
}

impl Filling {
    pub fn rule(&self, column: FieldId) -> ColumnRule {
        self.rules.get(&column).copied().unwrap_or_default()
    }

    pub(crate) fn is_plain(&self) -> bool {
        *self == Filling::default()
    }
}

/// `NAME TYPE [PATH 'a.b'] [UNIT u] [NOT NULL]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExpandedColumn {
    pub declared: Declared,
    /// `None` for the value's field of the column's name.
    pub path: Option<FieldPath>,
    pub unit: Option<TimeUnit>,
    pub is_required: bool,
}

impl From<Declared> for ExpandedColumn {
    fn from(declared: Declared) -> ExpandedColumn {
        ExpandedColumn { declared, path: None, unit: None, is_required: false }
    }
}

impl fmt::Display for ExpandedColumn {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.declared.fmt(formatter)?;
        if let Some(path) = &self.path {
            write!(formatter, " PATH '{}'", path.to_string().replace('\'', "''"))?;
        }
        if let Some(unit) = self.unit {
            write!(formatter, " UNIT {unit}")?;
        }
        formatter.write_str(if self.is_required { " NOT NULL" } else { "" })
    }
}

/// Where an expansion's columns come from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ColumnChoice {
    Given(Vec<ExpandedColumn>),
    /// Fields that events have. One whose name a column cannot have gets another.
    Inferred(Vec<Declared>),
    /// The subject's latest version.
    Registry,
}

/// Fields that events have brought, of which a table lacks some.
#[derive(Clone, Debug)]
pub struct NewFields {
    pub topic: TableId,
    pub target: TableId,
    pub fields: Vec<Declared>,
    /// Whether they are the columns of a database's table, whose types the table here follows.
    pub are_of_source: bool,
}
