use std::time::Duration;

use stoa_engine::access::Denied;
use stoa_engine::catalog::CatalogError;
use stoa_engine::error::StorageError;
use stoa_engine::shard::{AppendError, Unavailable};

use crate::messages::Failure;

#[derive(Debug, thiserror::Error)]
pub enum SqlError {
    /// The statement is at fault.
    #[error("{0}")]
    Invalid(String),
    #[error(
        "the query needs more memory than the server allows; narrow it, or raise --memory. {0}"
    )]
    OutOfMemory(String),
    #[error("the query ran for longer than the server's --query-timeout of {} seconds", .0.as_secs_f64())]
    TimedOut(Duration),
    #[error("the query was cancelled")]
    Cancelled,
    #[error("the query needs more room on the disk than the server allows: {0}")]
    OutOfSpace(String),
    #[error("too many queries are running; try again")]
    Busy,
    #[error("the query failed inside the query engine: {0}")]
    Internal(String),
    #[error(transparent)]
    Catalog(#[from] CatalogError),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Append(#[from] AppendError),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

impl SqlError {
    pub(crate) fn invalid(cause: impl ToString) -> SqlError {
        SqlError::Invalid(cause.to_string())
    }
}

impl From<arrow::error::ArrowError> for SqlError {
    fn from(error: arrow::error::ArrowError) -> SqlError {
        SqlError::invalid(error)
    }
}

impl From<Failure> for SqlError {
    fn from(failure: Failure) -> SqlError {
        match failure {
            Failure::Invalid(message) => SqlError::Invalid(message),
            Failure::OutOfMemory(detail) => SqlError::OutOfMemory(detail),
            Failure::OutOfSpace(detail) => SqlError::OutOfSpace(detail),
            Failure::Denied(_) => SqlError::Internal("it has no snapshot of a table".into()),
            Failure::Storage { path, detail, is_damage } => {
                let path = std::path::Path::new(&path);
                let error = if is_damage {
                    StorageError::damaged(path, detail)
                } else {
                    StorageError::unusable(path, detail)
                };
                tracing::error!(%error, "a query failed");
                error.into()
            }
            Failure::Internal(detail) => {
                tracing::warn!(detail, "a query failed inside the query engine");
                SqlError::Internal("try writing it another way; the server's log has more".into())
            }
        }
    }
}
