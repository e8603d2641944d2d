//! The tables of `pg_catalog` and `information_schema`. Their rows are made from Stoa's catalog for each statement,
//! with only what its sender may know of.

pub(super) mod definitions;
pub(super) mod planner;
mod rows;
