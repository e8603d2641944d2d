//! The Parquet reader panics on some malformed files. Our checksums keep accidents from reaching it,
//! and this turns whatever does into an error.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use stoa_io::StorageError;

thread_local! {
    static IS_READING: Cell<bool> = const { Cell::new(false) };
}

/// For a panic hook: whether this thread's panic will become an error, and so is no reason to abort.
pub fn panic_is_contained() -> bool {
    IS_READING.get()
}

/// `read` must change nothing that outlives its failure.
pub(super) fn contain<T, E: Display>(
    path: &Path,
    read: impl FnOnce() -> Result<T, E>,
) -> Result<T, StorageError> {
    IS_READING.set(true);
    let outcome = catch_unwind(AssertUnwindSafe(read));
    IS_READING.set(false);
    let outcome =
        outcome.map_err(|_| StorageError::damaged(path, "it is not well-formed Parquet"))?;
    outcome.map_err(|error| StorageError::damaged(path, error))
}
