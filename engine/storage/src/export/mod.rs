//! A table as other engines read it: whole sealed files, and which of their rows do not count.
//!
//! An [`contents::Export`] is made from snapshots, and is then stored, so that any node can serve it after any
//! restart. [`held::HeldFiles`] keeps its files on the disk meanwhile.

pub(crate) mod contents;
pub(crate) mod fitness;
pub(crate) mod held;
pub(crate) mod make;
pub(crate) mod positions;
