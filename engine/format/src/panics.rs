//! A panic aborts the server, unless it comes from another crate's parser and is caught here.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

thread_local! {
    static IS_CONTAINED: Cell<bool> = const { Cell::new(false) };
}

/// For a panic hook: whether this thread's panic will become an error, and so is no reason to abort.
pub fn panic_is_contained() -> bool {
    IS_CONTAINED.get()
}

/// `None` if `work` panics. It must change nothing that outlives its failure.
pub fn contain_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    IS_CONTAINED.set(true);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    IS_CONTAINED.set(false);
    outcome.ok()
}
