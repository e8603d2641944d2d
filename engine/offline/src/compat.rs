//! The names under which an earlier release had some methods.

use stoa_io::StorageError;

use crate::directory::DataDirectory;
use crate::inspect::ShardStatistics;

impl DataDirectory {
    /// The same as [`DataDirectory::shard_statistics`].
    pub fn shard_facts(&self) -> Result<Vec<ShardStatistics>, StorageError> {
        self.shard_statistics()
    }
}
