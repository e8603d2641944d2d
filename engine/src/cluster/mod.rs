//! What a cluster keeps in its bucket. [`crate::host`] runs a node on top of this.
//!
//! ```text
//! cluster/catalog                        the catalog, and the key of the nodes' messages
//! cluster/roster                         the nodes, and which of them owns each shard
//! cluster/node-ID                        a node's heartbeat
//! shard-000/log/SEGMENT-COMMIT           one commit
//! shard-000/sealed/NAME.parquet          a sealed file
//! ```
//!
//! No commit rests on a clock: [`log`] lets only one writer create each. Reads rest on leases, which
//! [`membership`] ends before it lets a shard move, as long as clocks run at about the same rate.

mod catalog;
mod commit;
mod disk;
mod envelope;
mod log;
mod membership;
mod roster;
mod upload;

pub(crate) use catalog::{CATALOG_NAME, CatalogSwap, Stored};
pub(crate) use disk::{BucketDisk, Shelf};
pub(crate) use envelope::{Arrivals, Envelope};
pub(crate) use membership::{BEAT_MS, Lease, Membership, SILENCE_MS};
pub use roster::Address;
pub(crate) use roster::{Listener, Member, Roster, Serving};
pub use upload::upload;
#[cfg(test)]
pub(crate) use upload::upload_on;

/// Holds the objects that every node watches.
const FOLDER: &str = "cluster";
