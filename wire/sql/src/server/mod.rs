//! The server's side of a statement. It checks rights, pins snapshots and commits, and keeps the workers
//! within their limits.

pub(crate) mod answer;
mod changes;
mod conversation;
mod execution;
pub(crate) mod output;
mod pool;
mod process;
pub(crate) mod running;
pub(crate) mod service;
mod spill;
mod tables;
mod turns;
mod watch;
