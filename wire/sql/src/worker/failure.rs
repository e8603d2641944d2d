//! Why a statement failed, in a form that goes to the server.

use std::io;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use stoa_engine::error::StorageError;
use stoa_engine::ids::TableId;

use crate::error::SqlError;
use crate::messages::Failure;
use crate::worker::wording;

/// A scan's error, for a table of which the server took no snapshot.
#[derive(Debug, thiserror::Error)]
#[error("the table may not be read")]
pub(super) struct NotPinned(pub(super) TableId);

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Failure {
        match error.find_root() {
            DataFusionError::ResourcesExhausted(_) => {
                Failure::OutOfMemory("A step of it cannot spill to the disk".into())
            }
            DataFusionError::External(cause)
                if let Some(storage) = cause.downcast_ref::<StorageError>() =>
            {
                storage.clone().into()
            }
            DataFusionError::External(cause)
                if let Some(NotPinned(table)) = cause.downcast_ref() =>
            {
                Failure::Denied(*table)
            }
            DataFusionError::IoError(cause) => Failure::of_io(cause),
            DataFusionError::ArrowError(cause, _)
                if let ArrowError::IoError(_, cause) = &**cause =>
            {
                Failure::of_io(cause)
            }
            root => wording::explain(root),
        }
    }
}

impl Failure {
    pub(super) fn of_panic(message: &str) -> Failure {
        match message {
            // Arrow panics where it cannot allocate, or where a batch outgrows its offsets.
            _ if ["allocat", "capacity overflow", "offset overflow", "layout"]
                .iter()
                .any(|words| message.contains(words)) =>
            {
                Failure::OutOfMemory("It asked for more than the whole share for queries".into())
            }
            _ if message.contains("with overflow") => Failure::invalid("a number is out of range"),
            _ => Failure::Internal(message.to_owned()),
        }
    }

    fn of_io(error: &io::Error) -> Failure {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Failure::OutOfSpace("the disk for spill files is full".into())
            }
            _ => Failure::Internal(error.to_string()),
        }
    }
}

impl From<StorageError> for Failure {
    fn from(error: StorageError) -> Failure {
        let (path, detail, is_damage) = match error {
            StorageError::Damaged { path, detail } => (path, detail, true),
            StorageError::Unusable { path, detail } => (path, detail, false),
            StorageError::Io { path, cause } => (path, cause.to_string(), false),
            other => return Failure::Internal(other.to_string()),
        };
        Failure::Storage { path: path.into(), detail, is_damage }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::of_io(&error)
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Failure {
        DataFusionError::from(error).into()
    }
}

/// A worker has only those of reading a statement.
impl From<SqlError> for Failure {
    fn from(error: SqlError) -> Failure {
        Failure::invalid(error)
    }
}
