//! JSON Schemas.

pub(crate) mod compatibility;
pub(crate) mod documents;
mod shape;
