//! What runs in the background for as long as the server does.

mod driver;
pub(crate) mod job_threads;
mod jobs;
pub(crate) mod maintenance;
pub(crate) mod node;
pub(crate) mod node_disk;
mod replica;
mod sealers;
