//! Why a job did not finish.

use serde::{Deserialize, Serialize};
use stoa_format::ShardId;
use stoa_io::StorageError;

#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum MaintenanceError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error("{0}")]
    Refused(String),
    #[error("the table changed while maintenance worked on it")]
    Stale,
}

impl MaintenanceError {
    pub fn busy() -> MaintenanceError {
        MaintenanceError::Refused("too much maintenance is waiting; try again".into())
    }
}

/// Another node gets only the message.
impl From<MaintenanceError> for String {
    fn from(error: MaintenanceError) -> String {
        error.to_string()
    }
}

impl From<String> for MaintenanceError {
    fn from(message: String) -> MaintenanceError {
        MaintenanceError::Refused(message)
    }
}

pub type JobResult<T = ()> = Result<T, MaintenanceError>;

/// The shard cannot commit. What it had accepted may or may not be there after its recovery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("shard {0} is recovering, moving to another node or stopping; try again")]
pub struct Unavailable(pub ShardId);
