//! Parses events into the columns of a table.
//!
//! ```text
//!                        ┌─ JSON ───────────────────────────────┐
//! bytes ─► `framing` ─► `decoder`                               ├─► `block` ─► columns
//!                        └─ `avro`, `protobuf`, `typed_json` ─► `tape`
//! ```
//!
//! | To | Use |
//! | --- | --- |
//! | Expand events | [`Expander`] |
//! | Propose columns for them | [`Sampler`] |
//! | Show one as JSON | [`Decoder`] |
//! | Cast a table's rows to other columns | [`Carrier`] |

mod avro;
mod block;
mod carry;
mod column;
mod debezium;
mod decoder;
mod event;
mod expander;
mod framing;
mod from_json;
mod from_tape;
mod infer;
mod input;
mod json;
mod keyed;
mod numbers;
mod parts;
mod plain;
mod plan;
mod protobuf;
mod readable;
mod report;
mod rows;
mod sample;
mod scalar;
mod sides;
mod strict;
mod tape;
#[cfg(test)]
mod tests;
mod times;
mod to_json;
mod typed_json;
mod versions;

pub use block::MAX_ADDED_BYTES;
pub use carry::Carrier;
pub use decoder::{Decoder, Schemas};
pub use event::{Incoming, Origin};
pub use expander::Expander;
pub use framing::{KEY_SCHEMA_HEADER, VALUE_SCHEMA_HEADER, schema_keys};
pub use infer::{Inference, infer};
pub use json::{document, elements, is_whole, members, text};
pub use readable::ReadableSchemas;
pub use rows::RowDecoder;
pub use sample::{Proposal, Sampler};
pub use strict::StrictCheck;
