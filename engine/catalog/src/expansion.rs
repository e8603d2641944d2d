//! The rule that parses a topic's values into another table.

use serde::{Deserialize, Serialize};
use stoa_format::{CatalogVersion, FieldId, TableId};

/// The columns that an expansion adds to the declared ones.
pub mod provenance {
    pub const PARTITION: &str = "_partition";
    pub const OFFSET: &str = "_offset";
    pub const TIMESTAMP: &str = "_timestamp";
    pub const MISSING: &str = "_missing";
    pub const EXCESS: &str = "_excess";
    pub const ERROR: &str = "_error";
    pub const VALUE: &str = "_value";
    pub const ALL: [&str; 7] = [PARTITION, OFFSET, TIMESTAMP, MISSING, EXCESS, ERROR, VALUE];
    /// Only where an event can give several rows.
    pub const INDEX: &str = "_index";
    /// Only in a keyed table.
    pub const KEY: &str = stoa_format::versions::KEY_COLUMN;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expansion {
    /// Tells this expansion from an earlier one of the same topic.
    pub created: CatalogVersion,
    pub target: TableId,
    pub mappings: Vec<Mapping>,
    /// Set when the fields of structs are columns, with this between the parts of their names.
    pub delimiter: Option<String>,
    pub copy_source: bool,
    pub backfill: bool,
}

/// The field that fills one column of the target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mapping {
    pub path: Vec<String>,
    pub column: FieldId,
}

/// A second expansion of a topic, into a table that nobody sees until it takes the place of the first's.
///
/// ```text
/// begun ─► old events are expanded ─► rows whose events are gone are carried over ─► swapped
///          └──────────────── new events go into both tables ───────────────────────┘
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rebuild {
    pub rule: Expansion,
    /// Set once every shard has expanded all its old events. Only then is it known which are gone.
    pub is_carrying: bool,
}
