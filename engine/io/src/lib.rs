//! The interfaces between Stoa and the outside: [`Disk`], [`Bucket`], [`Clock`] and the memory that threads
//! share. Nothing here knows what an event is.
//!
//! Every other crate of the engine takes the first three as traits, so a test can put simulated ones in their place.

mod bucket;
mod clock;
mod disk;
mod error;
mod memory;

pub use bucket::{Bucket, Condition, Listed, TRANSFER_BYTES, Usage, Version};
pub use clock::{Clock, DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, SystemClock};
pub use disk::aligned::{AlignedBuffer, SECTOR_BYTES};
pub use disk::os::{DirectoryLock, OsDisk, probe_direct_io};
pub use disk::reads::{FileRange, read_all};
pub use disk::reserve::{Reserve, Urgency};
pub use disk::ring::{Ring, Submission};
pub use disk::{Access, Disk, File, Space};
pub use error::{At, FORMAT_VERSION, StorageError};
pub use memory::overdraft::Overdraft;
pub use memory::pool::{Permit, Pool, Shrinkable};
pub use memory::spare::SpareBuffers;
pub use memory::{LARGE_BYTES, MIB, MemoryPlan, OVERHEAD_BYTES, SharedMemory};
