//! Why an object cannot be served.

use stoa_engine::access::Denied;
use stoa_engine::error::StorageError;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum IcebergError {
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error("no snapshot that is still kept has this file; load the table again")]
    Gone,
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error("a manifest cannot be written: {0}")]
    Avro(#[from] apache_avro::Error),
    #[error("a file of deletes cannot be written: {0}")]
    Parquet(#[from] parquet::errors::ParquetError),
}

pub(crate) type Result<T> = std::result::Result<T, IcebergError>;
