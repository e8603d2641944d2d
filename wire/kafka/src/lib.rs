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
mod pace;
mod refusal;
mod shape;
mod socket;
#[cfg(test)]
mod tests;

pub use listener::{Kafka, Listening};
