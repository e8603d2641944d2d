//! SQL over Stoa's engine: DataFusion on pinned snapshots, and Arrow Flight SQL.
//!
//! Queries run on threads of their own, at a lower priority than the shards, within one share of
//! memory and a time limit. Dropping a query's results stops it.

mod catalog;
mod columns;
mod error;
mod flight;
mod functions;
mod guards;
mod prune;
mod reuse;
mod run;
mod scan;
mod statement;
mod update;
mod views;

pub use columns::{parse_columns, parse_table_name};
pub use error::SqlError;
pub use flight::flight_service;
pub use run::{QueryThreads, Results, Sql};
pub use statement::split_statements;
