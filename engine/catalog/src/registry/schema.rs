//! One schema, as a client sends it and as it is stored.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoa_schemas::SchemaFormat;
use uuid::Uuid;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct SchemaId(pub i32);

/// How an event names its schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SchemaKey {
    Id(SchemaId),
    Guid([u8; 16]),
}

impl SchemaKey {
    pub fn parse_guid(text: &str) -> Option<SchemaKey> {
        Some(SchemaKey::Guid(Uuid::try_parse(text).ok()?.into_bytes()))
    }
}

impl fmt::Display for SchemaKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            SchemaKey::Id(id) => id.0.fmt(formatter),
            SchemaKey::Guid(bytes) => Uuid::from_bytes(*bytes).fmt(formatter),
        }
    }
}

/// Says which version of which subject a schema means by `name`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchemaReference {
    pub name: String,
    pub subject: String,
    pub version: i32,
}

/// All that makes two schemas the same or different.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SchemaContent {
    pub format: SchemaFormat,
    pub text: Arc<str>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<SchemaReference>,
    /// As JSON. These two are kept for clients, and mean nothing to Stoa.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule_set: Option<String>,
}

impl SchemaContent {
    pub const MAX_REFERENCES: usize = 100;

    pub(crate) fn size_bytes(&self) -> usize {
        let names = self.references.iter().map(|one| one.name.len() + one.subject.len());
        let extras = self.metadata.iter().chain(&self.rule_set).map(String::len);
        self.text.len() + names.chain(extras).sum::<usize>()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StoredSchema {
    pub id: SchemaId,
    pub guid: String,
    pub content: SchemaContent,
    /// The schema of each of its references.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) imports: Vec<SchemaId>,
    /// SHA-256 of its content and of its imports, without layout and comments.
    pub(crate) digest: String,
    /// The same, and also without any order that means nothing.
    pub(crate) normal_digest: String,
}

impl StoredSchema {
    pub(crate) fn is_same_as(&self, other: &StoredSchema, normalizes: bool) -> bool {
        self.digest == other.digest || normalizes && self.normal_digest == other.normal_digest
    }
}
