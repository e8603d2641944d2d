//! Parses events' values into the columns of a table. An [`Expander`] does that for JSON, and [`infer`]
//! proposes columns from a sample.

mod column;
mod expander;
mod infer;
mod json;
mod numbers;
mod plain;
mod report;
mod rows;
mod scalar;
#[cfg(test)]
mod tests;
mod times;

pub use expander::{Expander, MAX_ADDED_BYTES, Origin};
pub use infer::{Inference, infer};
pub use json::{document, elements, members, text};
pub use rows::RowDecoder;
