//! A stored query that SQL reads like a table.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::names::TableName;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SqlView {
    pub name: TableName,
    /// It is planned anew for each use, with the rights of whoever uses it.
    pub query: String,
    /// An Arrow schema in IPC form: the columns as they were when the SQL view was made.
    pub columns: Bytes,
}

impl SqlView {
    pub fn new(name: TableName, query: String, columns: Bytes) -> SqlView {
        SqlView { name, query, columns }
    }
}
