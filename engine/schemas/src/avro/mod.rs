//! Avro schemas.

pub(crate) mod compatibility;
pub(crate) mod parse;
