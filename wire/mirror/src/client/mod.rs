//! A Kafka client that only reads. It speaks to any broker from Kafka 2.0 on.

mod connection;
mod requests;
mod sasl;
pub(crate) mod settings;
pub(crate) mod source;
mod tls;
