//! Tables with one row for each key.
//!
//! The commit path only appends, so each event is one more *version* of its key. Each partition is *resolved*
//! up to some row: before that, every row that does not count is in the deletion vector. The rest is the *tail*.
//!
//! ```text
//! rows:  a1 b1 c1 a2 │ b2 c† d1        † is a tombstone
//!        ✗           │                 the deletion vector
//!           ✗  ✗     │    ✗            what a merge of the tail finds
//!                resolved
//! ```
//!
//! A query merges the tail for itself. Maintenance does the same, and stores the result.

pub(crate) mod completed;
pub(crate) mod donors;
pub(crate) mod key_set;
mod latest;
pub(crate) mod merge;
pub(crate) mod resolution;
mod version;
