//! The Kafka protocol over Stoa's engine. Each shard is one broker, and runs on the shard's thread.
//!
//! A handler decodes, calls the engine and encodes. There is one for each API under `api/`.

mod api;
mod broker;
mod budget;
mod codec;
mod connection;
mod frames;
mod refusal;
mod shape;
#[cfg(test)]
mod tests;

pub use api::decodes;
pub use broker::{Address, Listener};
