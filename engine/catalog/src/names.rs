//! The names of views, schemas and tables.

use std::fmt;

use serde::{Deserialize, Serialize};
use stoa_format::write_identifier;

pub const DEFAULT_VIEW: &str = "default";

/// The schema that holds every topic, and nothing else.
pub const TOPICS_SCHEMA: &str = "kafka_topics";

/// The schema of a table whose name gives none.
pub const DEFAULT_SCHEMA: &str = "public";

/// Holds the tables that are still being filled. No schema of a user's can have this name.
pub(crate) const DRAFTS_SCHEMA: &str = "";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableName {
    pub schema: String,
    pub table: String,
}

impl TableName {
    pub fn new(schema: &str, table: &str) -> TableName {
        TableName { schema: schema.to_owned(), table: table.to_owned() }
    }

    pub fn topic(name: &str) -> TableName {
        TableName::new(TOPICS_SCHEMA, name)
    }

    pub fn is_topic(&self) -> bool {
        self.schema == TOPICS_SCHEMA
    }
}

/// The SQL spelling.
impl fmt::Display for TableName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_identifier(formatter, &self.schema)?;
        formatter.write_str(".")?;
        write_identifier(formatter, &self.table)
    }
}
