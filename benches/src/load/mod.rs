//! The three kinds of load. Each runs on the calling thread, and returns when it is over.

mod consumer;
mod fetch;
mod pace;
mod produce;
mod report;
mod requests;
mod tail;

pub use fetch::{Fetch, fetch, produce_beside_catch_up};
pub use produce::{Produce, produce};
pub use report::Report;
pub use tail::tail;
