//! Bounds the memory of long messages, and of what connections keep: statements, portals and rows to insert.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::error::Error;

/// The longest query, or the parameters of one.
pub(crate) const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// A connection may have one such message, statement and portal whatever the others have.
pub(crate) const SMALL_BYTES: usize = 16 << 10;
const CONNECTION_BYTES: usize = MAX_MESSAGE_BYTES + (8 << 20);
/// For what holds a statement or a portal.
const OVERHEAD_BYTES: usize = 256;

/// What all connections share.
#[derive(Clone)]
pub(crate) struct Rooms {
    pub(crate) for_messages: Arc<Semaphore>,
    for_keeping: Arc<Semaphore>,
}

/// One connection's part.
pub(crate) struct Room([Arc<Semaphore>; 2]);

pub(crate) type Kept = Option<[OwnedSemaphorePermit; 2]>;

impl Rooms {
    pub(crate) fn new(memory_bytes: usize) -> Rooms {
        Rooms {
            for_messages: Semaphore::new((memory_bytes / 32).max(MAX_MESSAGE_BYTES + 1)).into(),
            for_keeping: Semaphore::new((memory_bytes / 16).max(CONNECTION_BYTES)).into(),
        }
    }

    pub(crate) fn for_connection(&self) -> Room {
        Room([Semaphore::new(CONNECTION_BYTES).into(), self.for_keeping.clone()])
    }
}

impl Room {
    /// For something of this name, which may be empty.
    pub(crate) fn keep(&self, name: &str, size_bytes: usize) -> Result<Kept, Error> {
        if name.is_empty() && size_bytes <= SMALL_BYTES {
            return Ok(None);
        }
        let size_bytes = (size_bytes + name.len() + OVERHEAD_BYTES) as u32;
        match self.0.clone().map(|room| room.try_acquire_many_owned(size_bytes)) {
            [Ok(own), Ok(shared)] => Ok(Some([own, shared])),
            [Err(_), _] => Err(Error::new(
                "54000",
                format!(
                    "a connection's prepared statements and portals have at most {} MiB; close some",
                    CONNECTION_BYTES >> 20
                ),
            )),
            _ => Err(Error::new(
                "53200",
                "prepared statements and portals have all the memory that they may; close some, or raise --memory",
            )),
        }
    }
}
