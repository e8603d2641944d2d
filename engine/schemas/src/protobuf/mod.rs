//! Protobuf schemas.

pub(crate) mod compatibility;
pub(crate) mod compile;
mod known_files;
mod print;
mod shape;
