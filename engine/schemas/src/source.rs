//! A schema's text, together with the texts that it refers to.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum SchemaFormat {
    #[default]
    Avro,
    Protobuf,
    Json,
}

impl fmt::Display for SchemaFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            SchemaFormat::Avro => "Avro",
            SchemaFormat::Protobuf => "Protobuf",
            SchemaFormat::Json => "JSON Schema",
        })
    }
}

#[derive(Clone, Debug)]
pub struct Source {
    pub format: SchemaFormat,
    pub text: Arc<str>,
    /// All that it refers to, directly or not. Each comes after those that it needs itself.
    pub imports: Vec<Import>,
}

#[derive(Clone, Debug)]
pub struct Import {
    /// What other schemas call it: a type's full name, a file's path, or a URL.
    pub name: String,
    pub text: Arc<str>,
}
