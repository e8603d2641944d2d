//! The changes that can be made to a catalog. Each checks its input, and makes all of the change or none.

pub(crate) mod expansions;
mod tables;
#[cfg(test)]
mod tests;
mod views;
