//! The commit path's own io_uring.
//!
//! Invariant: an operation stays in `in_flight`, with its buffer and its file, from submission
//! until the kernel reports it complete. The ring is separate from `tokio-uring`'s, which submits
//! only when the thread goes idle.

#![expect(unsafe_code)]

use std::io;
use std::ops::ControlFlow;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;

use io_uring::{IoUring, Probe, opcode, types};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::disk::File;
use crate::disk::aligned::AlignedBuffer;

/// More than a shard ever has in flight, so neither of the kernel's queues can overflow.
const ENTRIES: u32 = 64;
/// How often one operation is submitted again after the kernel has said to try again.
const MAX_RESUBMISSIONS: u32 = 16;

/// How far an operation had got when it was last submitted.
#[derive(Clone, Copy, Default)]
struct Attempt {
    /// By earlier, short writes.
    written_bytes: usize,
    resubmissions: u32,
}

/// A write or a flush of a file, with whatever tells its owner what it is for.
pub struct Submission<T> {
    pub file: Arc<dyn File>,
    /// The position and the bytes. Without them, the file's data is flushed.
    pub write: Option<(u64, AlignedBuffer)>,
    pub tag: T,
}

pub struct Ring<T> {
    ring: IoUring,
    /// Indexed by `user_data`.
    in_flight: Vec<Option<(Submission<T>, Attempt)>>,
}

impl<T> Ring<T> {
    /// Fails where the kernel, a seccomp filter or a locked-memory limit refuses io_uring.
    pub fn new() -> io::Result<Ring<T>> {
        let ring = IoUring::new(ENTRIES)?;
        let mut probe = Probe::new();
        ring.submitter().register_probe(&mut probe)?;
        let needed = [opcode::Write::CODE, opcode::Fsync::CODE, opcode::UnlinkAt::CODE];
        if !needed.into_iter().all(|code| probe.is_supported(code)) {
            return Err(io::Error::other("the kernel is older than 5.11"));
        }
        Ok(Ring { ring, in_flight: (0..ENTRIES).map(|_| None).collect() })
    }

    /// Lets the runtime wake a task when completions arrive.
    pub fn register(self) -> io::Result<AsyncFd<Ring<T>>> {
        // SAFETY: the ring owns its descriptor, and nothing replaces or closes it before the drop.
        Ok(unsafe { AsyncFd::register_with_interest(self, Interest::READABLE) }?)
    }

    /// Queues a write or a flush of a real file. Gives it back if the file is not real, or the ring is full.
    pub fn push(&mut self, operation: Submission<T>) -> Result<(), Submission<T>> {
        self.push_from(operation, Attempt::default())
    }

    fn push_from(
        &mut self,
        operation: Submission<T>,
        attempt: Attempt,
    ) -> Result<(), Submission<T>> {
        let written = attempt.written_bytes;
        let entry = operation.file.descriptor().map(types::Fd).map(|file| match &operation.write {
            Some((position, buffer)) => {
                let rest = &buffer[written..];
                opcode::Write::new(file, rest.as_ptr(), rest.len() as u32)
                    .offset(position + written as u64)
                    .build()
            }
            None => opcode::Fsync::new(file).flags(types::FsyncFlags::DATASYNC).build(),
        });
        let (Some(entry), Some(slot)) = (entry, self.in_flight.iter().position(Option::is_none))
        else {
            return Err(operation);
        };
        // SAFETY: the entry points into the operation's heap buffer and names its open file. Both
        // live in `in_flight` until the completion is reaped, which `drop` waits for too.
        if unsafe { self.ring.submission().push(&entry.user_data(slot as u64)) }.is_err() {
            return Err(operation);
        }
        self.in_flight[slot] = Some((operation, attempt));
        Ok(())
    }

    /// Hands what is queued to the kernel. What a failure leaves queued goes with the next call.
    pub fn submit(&mut self) -> io::Result<()> {
        if !self.ring.submission().is_empty() {
            self.ring.submit()?;
        }
        Ok(())
    }

    /// Takes one completion, with no system call.
    pub fn reap(&mut self) -> Option<(Submission<T>, io::Result<()>)> {
        loop {
            let entry = self.ring.completion().next()?;
            let (operation, attempt) =
                self.in_flight[entry.user_data() as usize].take().expect("completes only once");
            let length = operation.write.as_ref().map_or(0, |(_, buffer)| buffer.len());
            let (operation, result) = match attempt.after(entry.result(), length) {
                ControlFlow::Break(result) => (operation, result),
                ControlFlow::Continue(next) => match self.push_from(operation, next) {
                    Ok(()) => continue,
                    Err(operation) => (operation, Err(io::ErrorKind::WouldBlock.into())),
                },
            };
            return Some((operation, result));
        }
    }
}

impl Attempt {
    /// The outcome, or the next attempt, once the kernel has returned `result` for an operation
    /// that writes `length` bytes.
    fn after(self, result: i32, length: usize) -> ControlFlow<io::Result<()>, Attempt> {
        match usize::try_from(result).map(|count| self.written_bytes + count) {
            Ok(written_bytes) if written_bytes >= length => ControlFlow::Break(Ok(())),
            Ok(_) if result == 0 => ControlFlow::Break(Err(io::ErrorKind::WriteZero.into())),
            Ok(written_bytes) => ControlFlow::Continue(Attempt { written_bytes, ..self }),
            Err(_)
                if matches!(-result, libc::EAGAIN | libc::EINTR)
                    && self.resubmissions < MAX_RESUBMISSIONS =>
            {
                ControlFlow::Continue(Attempt { resubmissions: self.resubmissions + 1, ..self })
            }
            Err(_) => ControlFlow::Break(Err(io::Error::from_raw_os_error(-result))),
        }
    }
}

impl<T> AsRawFd for Ring<T> {
    fn as_raw_fd(&self) -> RawFd {
        self.ring.as_raw_fd()
    }
}

impl<T> Drop for Ring<T> {
    fn drop(&mut self) {
        while self.in_flight.iter().any(Option::is_some) {
            match self.ring.submit_and_wait(1) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                    // The kernel may still read the buffers, so they must never be freed.
                    std::mem::forget(std::mem::take(&mut self.in_flight));
                }
                _ => while self.reap().is_some() {},
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The error that a write of 10 bytes ends with, if the kernel returns each of `results` in turn.
    fn outcome(results: &[i32]) -> Option<i32> {
        let end = results.iter().try_fold(Attempt::default(), |now, result| now.after(*result, 10));
        end.break_value().expect("the write has ended").err().and_then(|error| error.raw_os_error())
    }

    #[test]
    fn a_write_that_the_kernel_puts_off_is_submitted_again_a_bounded_number_of_times() {
        assert_eq!(outcome(&[-libc::EAGAIN, 4, -libc::EINTR, 6]), None);
        assert_eq!(outcome(&[-libc::EAGAIN; MAX_RESUBMISSIONS as usize + 1]), Some(libc::EAGAIN));
        assert_eq!(outcome(&[4, -libc::EIO]), Some(libc::EIO));
    }
}
