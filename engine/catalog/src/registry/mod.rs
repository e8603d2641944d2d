//! A view's schema registry.
//!
//! A *schema* has an ID, which events carry. A *subject* is a name with a list of versions, each of which
//! is a schema. Several subjects can share a schema, and it lasts until none has it.
//!
//! Invariant: an ID is never given to another schema unless somebody imports it, and a schema
//! outlasts all those that refer to it.

pub(crate) mod candidate;
mod changes;
pub(crate) mod contents;
pub(crate) mod error;
pub(crate) mod schema;
pub(crate) mod settings;
mod shapes;
#[cfg(test)]
mod tests;
