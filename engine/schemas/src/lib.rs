//! Avro, Protobuf and JSON schemas. It stores none, and reads no event.
//!
//! | To | Use |
//! | --- | --- |
//! | Check a schema's text | [`Parsed::new`] |
//! | Tell whether one schema can read what another wrote | [`Parsed::conflicts_reading`] |
//! | Know how events are laid out, and which columns hold them | [`Shape`], which is the same for every format |

mod avro;
mod columns;
mod connect;
mod json_schema;
mod parsed;
mod protobuf;
mod shape;
mod source;
mod successors;
#[cfg(test)]
mod tests;

pub use connect::connect_shape;
pub use parsed::Parsed;
pub use shape::{
    Encoding, Field, MAX_DEPTH, Meaning, Name, Node, NodeId, Primitive, Record, Role, Scalar,
    Shape, Symbols,
};
pub use source::{Import, SchemaFormat, Source};
