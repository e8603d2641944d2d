//! What Stoa keeps in a bucket.
//!
//! A *replica* is a copy of a data directory: a [`Copier`] keeps it current, and [`restore`] makes a
//! directory of it. A *cluster* has no other copy: its shards commit to a [`BucketLog`], and
//! [`Membership`] decides which node serves each.

mod cache;
mod cluster;
mod metered;
mod object_names;
mod replica;
mod scratch;

pub use cache::SealedCache;
pub use cluster::catalog::{CatalogSwap, ClusterCatalog};
pub use cluster::envelope::{Arrivals, Envelope};
pub use cluster::files::BucketFiles;
pub use cluster::log::{BucketLog, NodeStorage};
pub use cluster::membership::{BEAT_MS, Lease, Membership, Polled, SILENCE_MS};
pub use cluster::roster::{Address, Listener, Member, Roster, Seat, Serving};
pub use cluster::upgrade::upgrade_cluster;
pub use cluster::upload::{upload, upload_on};
pub use metered::Metered;
pub use object_names::{CATALOG_NAME, HEAD_NAME};
pub use replica::copier::{Copier, CopierAccess};
pub use replica::cut::{Cuts, ReplicaStatus};
pub use replica::head::Head;
pub use replica::restore::{RestoreOptions, restore, restore_on};
pub use replica::tier::TieredDisk;
pub use scratch::{Scratch, ScratchFile};
