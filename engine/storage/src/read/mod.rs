//! Reading rows, on any thread: one partition in order for consumers, or a whole table for queries.
//!
//! A reader works on what its shard handed it at one moment, and pins the files of that moment.

pub(crate) mod ahead;
pub(crate) mod detached;
mod expiry;
pub(crate) mod fetch;
pub(crate) mod files;
pub(crate) mod filters;
pub(crate) mod finder;
mod joined;
pub(crate) mod partition;
pub(crate) mod portable;
pub(crate) mod published;
mod read_limit;
pub(crate) mod records;
pub(crate) mod scan;
mod search;
pub(crate) mod snapshot;
mod sparseness;
pub(crate) mod stored_scan;
pub(crate) mod wanted;
pub(crate) mod zones;
