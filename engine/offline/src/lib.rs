//! What is done to shards that are not running.
//!
//! [`open_shard`] recovers one. [`DataDirectory`] inspects and verifies a whole directory without writing
//! to it, and [`repair`] and [`reshard`] change one.

mod compat;
mod copies;
mod directory;
mod inspect;
mod recovery;
mod repair;
mod replay;
mod replica_link;
mod reshard;
mod shards;
mod standalone;
mod verify;

pub use copies::{EPOCH_GAP, begin_new_history, finish_backup};
pub use directory::DataDirectory;
pub use inspect::{ColumnSize, FileKind, FileStatistics, ShardStatistics, SlotContents, TablePart};
pub use recovery::{Mode, REPAIR_GAP, open_shard, reopen_shard};
pub use repair::repair;
pub use replica_link::{Link, LinkFile, Reach};
pub use reshard::{reshard, reshard_with};
pub use shards::{RESTORING_NAME, check_not_restoring, end_transactions, open_shards};
pub use standalone::{BlockingDriver, StandaloneShard};
pub use verify::Finding;
