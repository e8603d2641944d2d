//! Finds out whether a store honours conditional writes. Some take the headers and ignore them.

use bytes::Bytes;

use crate::bucket::{Bucket, Condition};
use crate::clock::Clock;
use crate::error::{At, StorageError};

impl dyn Bucket {
    /// For whoever cannot go on without the store. One that has just started may be slow to answer.
    pub fn check_patiently(&self, clock: &dyn Clock) -> Result<(), StorageError> {
        match self.check(clock) {
            Err(StorageError::Io { cause, .. }) if cause.kind() == std::io::ErrorKind::TimedOut => {
                self.check(clock)
            }
            verdict => verdict,
        }
    }

    /// [`StorageError::Unusable`] is the verdict on the store. Any other error leaves it open.
    pub fn check(&self, clock: &dyn Clock) -> Result<(), StorageError> {
        let (name, path) =
            (format!("checks/{:032x}", u128::from_be_bytes(clock.unique_id())), self.path(""));
        let content = |text: &'static str| [Bytes::from(text)];
        let require = |holds: bool, what: &str| {
            let detail = format!(
                "this store does not honour {what}, so two writers could both think that they had won. \
                 Use one that does, such as Amazon S3 or SeaweedFS 4.18 or later"
            );
            if holds { Ok(()) } else { Err(StorageError::unusable(&path, detail)) }
        };
        let (create_only, swaps) =
            ("create-only writes (If-None-Match)", "conditional writes (If-Match)");
        let verdict = (|| {
            let first =
                self.put_and_learn(&name, &content("first"), &Condition::Absent).at(&path)?;
            let rival =
                self.put_and_learn(&name, &content("rival"), &Condition::Absent).at(&path)?;
            require(first.is_some() && rival.is_none(), create_only)?;
            require(self.get(&name).at(&path)?.0 == "first", create_only)?;

            let unchanged = Condition::Unchanged(first.expect("it was required"));
            require(
                self.put_and_learn(&name, &content("second"), &unchanged).at(&path)?.is_some(),
                swaps,
            )?;
            require(
                self.put_and_learn(&name, &content("rival"), &unchanged).at(&path)?.is_none(),
                swaps,
            )?;
            require(self.get(&name).at(&path)?.0 == "second", swaps)
        })();
        if !matches!(verdict, Err(StorageError::Io { .. })) {
            // A few stray bytes do no harm.
            let _ = self.delete(&[name]);
        }
        verdict
    }
}
