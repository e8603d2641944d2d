//! The Kafka protocol over Stoa's engine. Each shard is one broker, and runs on the shard's thread.
//!
//! A handler decodes, calls the engine on behalf of the client, and encodes. There is one for
//! each API under `api/`.

mod api;
mod broker;
mod budget;
mod codec;
mod connection;
mod frames;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod listener;
mod login;
mod missing_topics;
mod pace;
mod refusal;
mod shape;
mod socket;
#[cfg(test)]
mod tests;
mod throttle;

pub use listener::{Kafka, Listening};

/// For `stoa-mirror`, which is a client of other brokers. It may change.
#[doc(hidden)]
pub mod client {
    pub use crate::api::described_acl;
    pub use crate::shape::sanitise_answer;
}
