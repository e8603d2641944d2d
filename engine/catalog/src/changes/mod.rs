//! The changes that can be made to a catalog. Each checks its input, and makes all of the change or none.

mod alterations;
pub(crate) mod drafts;
pub(crate) mod expansions;
mod sql_views;
mod tables;
#[cfg(test)]
mod tests;
mod views;
