//! Why a step of a transaction is refused.

use stoa_storage::Unavailable;

use crate::groups::{GroupError, MAX_NAME_BYTES};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TransactionError {
    #[error("another broker coordinates this transactional ID")]
    NotCoordinator,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error(transparent)]
    Group(#[from] GroupError),
    #[error("a transactional ID has 1 to {MAX_NAME_BYTES} bytes")]
    InvalidId,
    #[error("a transaction timeout is from 1 millisecond to 1 day")]
    InvalidTimeout,
    #[error("there is no such transactional ID")]
    NotFound,
    #[error("the producer ID is not this transactional ID's")]
    WrongProducer,
    #[error("a newer producer has this transactional ID")]
    Fenced,
    #[error("the transaction timed out and was aborted")]
    TimedOut,
    #[error("the transaction before is still ending; try again")]
    Concurrent,
    #[error("{0}")]
    InvalidState(&'static str),
}
