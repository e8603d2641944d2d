//! Why the catalog refuses something.

use stoa_io::StorageError;

use crate::names::TableName;
use crate::permission::Denied;
use crate::registry::error::RegistryError;

/// In one topic.
pub(crate) const MAX_PARTITIONS: i32 = 20_000;

/// Why a change to the catalog, or a look-up in it, was refused.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CatalogError {
    #[error("there is no view named {0:?}")]
    UnknownView(String),
    #[error("there is no topic named {0:?}")]
    UnknownTopic(String),
    #[error("there is no table named {0}")]
    UnknownTable(TableName),
    #[error("there is no schema named {0:?}")]
    UnknownSchema(String),
    #[error("there is no user named {0:?}")]
    UnknownUser(String),
    #[error("there is no mirror named {0:?}")]
    UnknownMirror(String),
    #[error("{0}")]
    CannotGrow(String),
    #[error("the user has no access key {0:?}")]
    UnknownAccessKey(String),
    #[error("topic {0:?} has no expansion")]
    NoExpansion(String),
    #[error("{0} already exists")]
    Exists(String),
    #[error("{name:?} is not a valid name: {rule}")]
    InvalidName { name: String, rule: &'static str },
    #[error("a topic has 1 to {MAX_PARTITIONS} partitions, not {0}")]
    InvalidPartitions(i32),
    #[error("give a partition count (--partitions), or set num.partitions on the view")]
    NoPartitionCount,
    #[error("{0}")]
    InvalidSetting(String),
    #[error("{0}")]
    Refused(String),
    #[error("the limit of {limit} {what} is reached")]
    Limit { what: &'static str, limit: usize },
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error("the change may or may not take effect, so look before you repeat it: {0}")]
    InDoubt(StorageError),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error(transparent)]
    Registry(#[from] RegistryError),
}

impl CatalogError {
    pub(crate) fn unknown(name: &TableName) -> CatalogError {
        match name.is_topic() {
            true => CatalogError::UnknownTopic(name.table.clone()),
            false => CatalogError::UnknownTable(name.clone()),
        }
    }

    /// Names come from clients, so only their start is kept for the message.
    pub(crate) fn invalid_name(name: &str, rule: &'static str) -> CatalogError {
        CatalogError::InvalidName { name: name.chars().take(300).collect(), rule }
    }
}
