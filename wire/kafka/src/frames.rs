//! Cuts a socket's bytes into requests, with no more memory than the broker has set aside.
//!
//! Small requests share a small buffer. A large one gets its own, once there is room for it, and is
//! read straight into that.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, timeout_at};

use crate::budget::{Budget, BudgetPermit};
use crate::codec::Fatal;
use crate::socket::Socket;

pub(crate) const SMALL_BYTES: usize = 4 << 10;
const SIZE_BYTES: usize = 4;
/// The shortest message of SASL. Every request is longer.
const MIN_REQUEST_BYTES: usize = 4;
/// Kafka's default for `socket.request.max.bytes`.
const MAX_REQUEST_BYTES: usize = 100 << 20;
/// A large request holds memory that others wait for. It gets this long, and a little longer for
/// each byte that arrives.
const GRACE: Duration = Duration::from_secs(15);
const SLOWEST_BYTES_A_SECOND: u64 = 16 << 10;

pub(crate) struct Frames {
    budget: Budget,
    buffer: Vec<u8>,
    /// Where the next frame starts in the buffer.
    start: usize,
    /// Set while the buffer is one large request's own, with when that began.
    large: Option<(BudgetPermit, Instant)>,
}

impl Frames {
    pub(crate) fn new(budget: Budget) -> Frames {
        Frames { budget, buffer: Vec::with_capacity(SMALL_BYTES), start: 0, large: None }
    }

    /// The next frame's length with its size, once that has arrived.
    fn wanted(&self) -> Result<Option<usize>, Fatal> {
        let Some(size) = self.buffer[self.start..].first_chunk().copied().map(i32::from_be_bytes)
        else {
            return Ok(None);
        };
        let limit_bytes = MAX_REQUEST_BYTES.min(self.budget.limit_bytes() - SIZE_BYTES);
        match usize::try_from(size) {
            Ok(size) if (MIN_REQUEST_BYTES..=limit_bytes).contains(&size) => {
                Ok(Some(SIZE_BYTES + size))
            }
            _ => Err(Fatal::Size { size_bytes: size.into(), limit_bytes }),
        }
    }

    pub(crate) fn keeps_others_waiting(&self) -> bool {
        self.large.is_some() && self.budget.is_wanted()
    }

    /// Refuses a request that would need a buffer of its own.
    pub(crate) fn check_small(&self) -> Result<(), Fatal> {
        match self.wanted()? {
            Some(wanted) if wanted > SMALL_BYTES => Err(Fatal::NotLoggedIn),
            _ => Ok(()),
        }
    }

    /// The next request, if all of it has arrived.
    pub(crate) fn peek(&self) -> Result<Option<&[u8]>, Fatal> {
        Ok(self
            .wanted()?
            .and_then(|wanted| self.buffer.get(self.start + SIZE_BYTES..self.start + wanted)))
    }

    /// Takes the request that [`Frames::peek`] returned. A large one is not copied, and comes with
    /// its memory.
    pub(crate) fn take(&mut self, request_bytes: usize) -> (Bytes, Option<BudgetPermit>) {
        let request = self.start + SIZE_BYTES..self.start + SIZE_BYTES + request_bytes;
        self.start = request.end;
        match self.large.take() {
            Some((budget_permit, _)) => {
                (Bytes::from(self.move_to(SMALL_BYTES)).slice(request), Some(budget_permit))
            }
            None => (Bytes::copy_from_slice(&self.buffer[request]), None),
        }
    }

    /// Passes over the request that [`Frames::peek`] returned.
    pub(crate) fn advance(&mut self, request_bytes: usize) {
        self.start += SIZE_BYTES + request_bytes;
        if self.large.take().is_some() {
            self.move_to(SMALL_BYTES);
        }
    }

    /// Returns the old buffer.
    fn move_to(&mut self, capacity: usize) -> Vec<u8> {
        let mut buffer = Vec::with_capacity(capacity);
        buffer.extend_from_slice(&self.buffer[self.start..]);
        self.start = 0;
        std::mem::replace(&mut self.buffer, buffer)
    }

    /// Reads more, when no whole request is there. Returns false once the client has closed its
    /// side. Nothing is lost if this is dropped.
    pub(crate) async fn fill(&mut self, socket: &mut Socket) -> Result<bool, Fatal> {
        // When memory is short, a client that trickles must not hold any by a mere claim.
        let is_earned = |wanted| {
            self.buffer.len() - self.start >= SMALL_BYTES || self.budget.has_plenty(wanted)
        };
        if let Some(wanted) = self
            .wanted()?
            .filter(|wanted| *wanted > SMALL_BYTES && self.large.is_none() && is_earned(*wanted))
        {
            self.large = Some((self.budget.reserve(wanted).await, Instant::now()));
            // The room past the end takes the start of the next request, which saves a call.
            self.move_to(wanted + SMALL_BYTES / 16);
        }
        let Some((_, began)) = &self.large else {
            self.buffer.drain(..std::mem::take(&mut self.start));
            return Ok(socket.read(&mut self.buffer).await? > 0);
        };
        let deadline = *began
            + GRACE
            + Duration::from_secs((self.buffer.len() as u64 / SLOWEST_BYTES_A_SECOND).min(600));
        let read = timeout_at(deadline, socket.read(&mut self.buffer)).await;
        Ok(read.map_err(|_| Fatal::Slow("send its request"))?? > 0)
    }
}
