//! A copy of a data directory in a bucket, from which another machine can take over.
//!
//! ```text
//! replica                                     the head: what the copy consists of
//! parts/LIFE-catalog-VERSION                  the catalog
//! parts/LIFE-SHARD-SEGMENT-START-END          a stretch of a segment
//! shard-000/sealed/NAME.parquet               a sealed file
//! ```
//!
//! Invariants:
//!
//! 1. The head describes all shards as they were on the disk at one instant. So the copy is what a
//!    power cut at that instant would have left, and a restore is an ordinary recovery.
//! 2. The head is swapped only after everything that it needs is in the bucket, and an object is
//!    deleted only after a head that does not need it.
//! 3. A restore swaps the head too. The old writer's next swap fails, and it writes no more.

mod ahead;
mod copier;
mod cut;
mod head;
mod link;
mod restore;
mod shard_copy;
mod tier;

pub(crate) use copier::{Copier, CopierAccess};
pub use cut::ReplicaStatus;
pub(crate) use cut::{Cut, Cuts, LiveFiles};
pub(crate) use head::HEAD_NAME;
#[cfg(test)]
pub(crate) use head::Head;
pub(crate) use link::{Link, LinkFile, Reach};
pub(crate) use restore::check_not_restoring;
#[cfg(test)]
pub(crate) use restore::restore_on;
pub use restore::{RestoreOptions, restore};
pub(crate) use tier::TieredDisk;
