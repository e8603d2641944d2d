//! Stoa's storage engine: tables, commits, maintenance, groups and transactions.
//!
//! It knows no request and no query. [`host::Engine`] runs it, and [`offline::DataDirectory`] reads
//! its files with no server. `DESIGN.md` says how the modules fit together.

pub mod access;
pub mod batch;
pub mod bucket;
mod cache;
pub mod catalog;
pub mod clock;
pub mod cluster;
pub mod disk;
pub mod error;
pub mod expansion;
pub mod groups;
pub mod host;
pub mod ids;
mod maintenance;
pub mod memory;
pub mod metrics;
pub mod offline;
pub mod read;
mod record;
pub mod replica;
mod sealed;
mod segment;
pub mod shard;
#[cfg(any(test, feature = "fuzzing"))]
mod simulation;
mod source;
mod store;
pub mod transactions;

#[cfg(feature = "fuzzing")]
pub use simulation::fuzz;
