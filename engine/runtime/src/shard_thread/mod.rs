//! The thread of a shard, and the ways to reach it.

pub(crate) mod handle;
mod holds;
pub(crate) mod local;
pub(crate) mod signals;
pub(crate) mod watch;
mod watchers;
