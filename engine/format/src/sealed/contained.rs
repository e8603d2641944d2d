//! The Parquet reader panics on some malformed files. Our checksums keep accidents from reaching it,
//! and this turns whatever does into an error.

use std::fmt::Display;
use std::path::Path;

use stoa_io::StorageError;

use crate::panics::contain_panic;

/// `read` must change nothing that outlives its failure.
pub(super) fn contain<T, E: Display>(
    path: &Path,
    read: impl FnOnce() -> Result<T, E>,
) -> Result<T, StorageError> {
    let outcome = contain_panic(read)
        .ok_or_else(|| StorageError::damaged(path, "it is not well-formed Parquet"))?;
    outcome.map_err(|error| StorageError::damaged(path, error))
}
