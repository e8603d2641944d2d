//! The one place where errors become gRPC's statuses.

use stoa_engine::catalog::CatalogError;
use tonic::Status;

use crate::error::SqlError;

impl From<SqlError> for Status {
    fn from(error: SqlError) -> Status {
        let status = match &error {
            SqlError::Catalog(CatalogError::Storage(_)) | SqlError::Internal(_) => Status::internal,
            SqlError::Denied(_) | SqlError::Catalog(CatalogError::Denied(_)) => {
                Status::permission_denied
            }
            SqlError::Invalid(_) | SqlError::Catalog(_) => Status::invalid_argument,
            SqlError::OutOfMemory(_) | SqlError::OutOfSpace(_) | SqlError::Busy => {
                Status::resource_exhausted
            }
            SqlError::Cancelled => Status::cancelled,
            SqlError::TimedOut(_) => Status::deadline_exceeded,
            SqlError::Storage(_) => Status::data_loss,
            SqlError::Append(_) | SqlError::Unavailable(_) => Status::unavailable,
        };
        // The message travels in a header, and clients drop a response whose headers are large.
        let message = error.to_string();
        status(message[..message.floor_char_boundary(2000)].to_owned())
    }
}
