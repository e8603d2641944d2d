//! The changes that can be made to a catalog. Each checks its input, and makes all of the change or none.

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
