use std::time::Duration;

use datafusion::error::DataFusionError;
use stoa_engine::access::Denied;
use stoa_engine::catalog::CatalogError;
use stoa_engine::error::StorageError;
use stoa_engine::shard::{AppendError, Unavailable};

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

impl From<DataFusionError> for SqlError {
    fn from(error: DataFusionError) -> SqlError {
        match error.find_root() {
            DataFusionError::ResourcesExhausted(detail) => {
                SqlError::OutOfMemory(detail.lines().next().unwrap_or_default().to_owned())
            }
            DataFusionError::External(cause)
                if let Some(storage) = cause.downcast_ref::<StorageError>() =>
            {
                tracing::error!(error = %storage, "a query failed");
                storage.clone().into()
            }
            DataFusionError::External(cause)
                if let Some(denied) = cause.downcast_ref::<Denied>() =>
            {
                denied.clone().into()
            }
            DataFusionError::SQL(cause, _) => SqlError::invalid(cause),
            root => SqlError::invalid(root.message()),
        }
    }
}

impl From<arrow::error::ArrowError> for SqlError {
    fn from(error: arrow::error::ArrowError) -> SqlError {
        SqlError::invalid(error)
    }
}
