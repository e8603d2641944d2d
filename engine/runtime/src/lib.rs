//! Runs the engine: shards on pinned threads, maintenance beside them, and the catalog's writer.
//!
//! [`Running::start`] starts it all. Code on a shard's own thread uses [`LocalShard`], and any other thread
//! sends it closures through a [`ShardHandle`]. [`Engine`] does what needs more than one shard, by calls
//! to them, which in a cluster go to whichever node serves each.

mod call;
mod catalog_writer;
mod compat;
mod config;
mod engine;
mod locks;
mod machine;
mod meters;
mod node;
mod open;
mod operations;
mod routing;
mod shard_thread;
mod start;
mod tasks;
#[cfg(test)]
mod tests;
mod workers;

pub use config::{ClusterConfig, Config, IoMode, Options, Peers, Storage};
pub use engine::Engine;
pub use operations::backup::{Backup, BackupFile};
pub use operations::cluster::{ClusterStatus, ShardAddress};
pub use operations::deletion::Deletion;
pub use operations::erasure::Remains;
pub use operations::exported_files::ExportedFiles;
pub use operations::exports::{ExportError, StoredExport};
pub use operations::insertion::Insertion;
pub use operations::mirrors::{CopyError, PartitionCopy};
pub use operations::queries::{Snapshots, TableSnapshot};
pub use operations::sampling::Sampled;
pub use operations::space::DiskRoom;
pub use shard_thread::handle::ShardHandle;
pub use shard_thread::local::LocalShard;
pub use shard_thread::watch::Watch;
pub use start::Running;
