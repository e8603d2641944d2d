//! A copy of a data directory in a bucket, from which another machine can take over.
//!
//! ```text
//! replica                                     the head: what the copy consists of
//! parts/LIFE-catalog-VERSION                  the catalog
//! parts/LIFE-SHARD-SEGMENT-START-END          a range of a segment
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
pub(crate) mod copier;
pub(crate) mod cut;
pub(crate) mod head;
pub(crate) mod restore;
mod shard_copy;
pub(crate) mod tier;
