//! What a statement can change. A worker reads it from the statement, and the server makes it.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use stoa_engine::catalog::{Declared, TableName};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Change {
    CreateSchema {
        name: String,
        if_missing: bool,
    },
    DropSchema {
        name: String,
        cascade: bool,
        if_exists: bool,
    },
    /// With `has_rows`, they follow.
    CreateTable {
        name: TableName,
        columns: Vec<Declared>,
        existing: Existing,
        has_rows: bool,
        makes_schema: bool,
    },
    DropTables {
        names: Vec<TableName>,
        if_exists: bool,
    },
    AlterTable {
        name: TableName,
        steps: Vec<Alteration>,
        if_exists: bool,
    },
    CreateSqlView {
        name: TableName,
        query: String,
        columns: Bytes,
        existing: Existing,
    },
    DropSqlViews {
        names: Vec<TableName>,
        if_exists: bool,
    },
    /// The rows follow.
    Insert(TableName),
    /// A `DELETE` or an `UPDATE`. It is begun before the snapshot is taken, and the rows that it names follow.
    Delete {
        name: TableName,
        is_update: bool,
    },
    SetTimeZone(String),
}

/// What to do if the name is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Existing {
    Refuse,
    Keep,
    Replace,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Alteration {
    Rename(TableName),
    AddColumn { column: Declared, if_missing: bool },
    DropColumn { name: String, if_exists: bool },
    RenameColumn { from: String, to: String },
}
