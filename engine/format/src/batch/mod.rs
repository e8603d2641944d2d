//! Kafka's record batch, format 2: the form in which events arrive and leave.
//!
//! Reading borrows from the input and allocates nothing for each record.

pub(crate) mod builder;
pub(crate) mod codec;
mod compression;
pub(crate) mod error;
pub(crate) mod header;
pub(crate) mod legacy;
pub(crate) mod record;
#[cfg(test)]
mod tests;
pub(crate) mod varint;

/// Stands for "none" in a batch's timestamp fields.
pub const NO_TIMESTAMP: i64 = -1;
