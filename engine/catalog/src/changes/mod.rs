//! The changes that can be made to a catalog. Each checks its input.
//!
//! A change to an expansion or to the registry that fails may leave the catalog half changed. So whoever goes on
//! after such a failure must have made the change on a clone.

mod alterations;
pub(crate) mod drafts;
mod evolution;
pub(crate) mod expansions;
mod filled;
mod mirrors;
mod rebuilds;
mod sql_views;
mod subjects;
mod tables;
#[cfg(test)]
mod tests;
mod views;
