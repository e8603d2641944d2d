//! Just enough of a Kafka client to put load on a broker.
//!
//! It retries nothing: an error code from the broker is an error here, because a figure that
//! includes failed requests means nothing.

mod admin;
mod connection;
mod topic;

use anyhow::{Context, Result};
pub use connection::{Api, Connection, Responses, frame};
use kafka_protocol::ResponseError;
pub(crate) use topic::is_serving;
pub use topic::{End, Leader, Topic};

/// Turns an error code into an error. It can be downcast to [`ResponseError`].
pub(crate) fn check(code: i16, message: Option<&str>) -> Result<()> {
    let Some(error) = ResponseError::try_from_code(code) else { return Ok(()) };
    Err(error).context(match message {
        Some(message) if !message.is_empty() => {
            format!("the broker answered error {code} ({message})")
        }
        _ => format!("the broker answered error {code}"),
    })
}

/// Makes one request on a connection of its own.
fn call<R: Api>(address: &str, request: &R) -> Result<R::Response> {
    block_on(async { Connection::open(address).await?.call(request).await })
}

/// Runs `work`, and every task that it spawns, on the calling thread.
pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
