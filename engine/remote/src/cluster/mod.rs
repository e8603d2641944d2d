//! What a cluster keeps in its bucket. The runtime runs a node on top of this.
//!
//! ```text
//! cluster/catalog                        the catalog, and the key of the nodes' messages
//! cluster/roster                         the nodes, and which of them owns each shard
//! cluster/beat-ID                        a node's heartbeat
//! shard-000/log/SEGMENT-COMMIT           one commit
//! shard-000/sealed/NAME.parquet          a sealed file
//! ```
//!
//! No commit rests on a clock: [`log`] lets only one writer create each. Reads rest on leases, which
//! [`membership`] ends before it lets a shard move, as long as clocks run at about the same rate.

pub(crate) mod catalog;
mod claimed_log;
mod commit;
pub(crate) mod envelope;
pub(crate) mod files;
pub(crate) mod log;
pub(crate) mod membership;
pub(crate) mod roster;
pub(crate) mod upgrade;
pub(crate) mod upload;

/// Holds the objects that every node watches.
const FOLDER: &str = "cluster";
