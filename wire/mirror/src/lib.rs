//! Mirrors: topics that are copied from another Kafka cluster, with the same offsets.
//!
//! ```text
//! source ─► a copier for each broker ─► batches ─► the shards     events
//!        ─► topics, groups, acls, registry ─────► the catalog    the rest, every few seconds
//! ```
//!
//! A mirror has no log of its own. A partition's next offset is where it goes on, and that is committed with
//! the events. It sends its source nothing but reads.
//!
//! Nothing here checks rights. The caller does that, before it creates, promotes or deletes a mirror.

#![expect(clippy::disallowed_methods, reason = "a mirror acts for the server, not for a client")]

mod acls;
mod batches;
mod client;
mod copier;
mod create;
mod error;
mod groups;
mod history;
mod link;
mod promote;
mod registry;
mod report;
mod rights;
mod runner;
mod status;
mod topics;

pub use create::{Plan, create};
pub use error::MirrorError;
pub use promote::{delete, promote};
pub use report::Problem;
pub use runner::run_mirrors;
pub use status::{MirrorStatus, status};
