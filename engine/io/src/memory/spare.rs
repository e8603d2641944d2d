//! Buffers of about a mebibyte that have been used, and wait to be used again.
//!
//! Blocks and slabs are read, written and freed by different threads at a gigabyte a second. Left to
//! the allocator, much of that memory goes back to the kernel, and is faulted in and zeroed anew.
//!
//! The process has one such store. It keeps nothing until it has been lent some memory.

use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard};

const KEPT_BYTES: RangeInclusive<usize> = 512 << 10..=2 << 20;
/// Sizes are rounded up to this, so that more of them match.
const STEP_BYTES: usize = 64 << 10;
const MAX_BUFFERS: usize = 256;
const MAX_IDLE_MS: i64 = 2000;

static SPARE: Mutex<SpareBuffers> = Mutex::new(SpareBuffers::new());

#[derive(Debug)]
pub struct SpareBuffers {
    /// Each with when it came, oldest first.
    all: Vec<(Vec<u8>, i64)>,
    /// As of the last call of [`SpareBuffers::free_idle`].
    now_ms: i64,
    size_bytes: usize,
    limit_bytes: usize,
}

fn spare() -> MutexGuard<'static, SpareBuffers> {
    SPARE.lock().expect("no holder panics")
}

impl SpareBuffers {
    const fn new() -> SpareBuffers {
        SpareBuffers { all: Vec::new(), now_ms: 0, size_bytes: 0, limit_bytes: 0 }
    }

    /// An empty buffer with room for `capacity` bytes, and at most an eighth more.
    pub(crate) fn take(capacity: usize) -> Vec<u8> {
        if !KEPT_BYTES.contains(&capacity) {
            return Vec::with_capacity(capacity);
        }
        let kept = spare().remove(capacity);
        kept.unwrap_or_else(|| Vec::with_capacity(capacity.next_multiple_of(STEP_BYTES)))
    }

    pub(crate) fn give_back(buffer: Vec<u8>) {
        if KEPT_BYTES.contains(&buffer.capacity()) {
            // Whatever is freed is freed after the lock.
            let _freed = { spare().add(buffer) };
        }
    }

    /// Holds no more than `limit_bytes` from now on.
    pub fn keep_within(limit_bytes: usize) {
        let _freed = {
            let mut spare = spare();
            spare.limit_bytes = limit_bytes;
            spare.trim(|_| false)
        };
    }

    /// Frees those that nobody has wanted for a while.
    pub fn free_idle(now_ms: i64) {
        let _freed = {
            let mut spare = spare();
            spare.now_ms = now_ms;
            spare.trim(|since_ms| now_ms - since_ms > MAX_IDLE_MS)
        };
    }

    /// The newest that fits, which is the likeliest to be in the processor's cache.
    fn remove(&mut self, capacity: usize) -> Option<Vec<u8>> {
        let fitting = capacity..=capacity + capacity / 8;
        let at = self.all.iter().rposition(|(buffer, _)| fitting.contains(&buffer.capacity()))?;
        let (buffer, _) = self.all.remove(at);
        self.size_bytes -= buffer.capacity();
        Some(buffer)
    }

    fn add(&mut self, mut buffer: Vec<u8>) -> Vec<Vec<u8>> {
        buffer.clear();
        self.size_bytes += buffer.capacity();
        self.all.push((buffer, self.now_ms));
        self.trim(|_| false)
    }

    /// Returns the oldest, for as long as they are too many or `is_idle`.
    fn trim(&mut self, is_idle: impl Fn(i64) -> bool) -> Vec<Vec<u8>> {
        let mut freed = Vec::new();
        while let Some(&(_, since_ms)) = self.all.first()
            && (self.size_bytes > self.limit_bytes
                || self.all.len() > MAX_BUFFERS
                || is_idle(since_ms))
        {
            let (buffer, _) = self.all.remove(0);
            self.size_bytes -= buffer.capacity();
            freed.push(buffer);
        }
        freed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::MIB;

    #[test]
    fn the_newest_buffers_are_kept_within_the_limit_and_come_back_empty_for_a_size_that_fits() {
        let mut spare = SpareBuffers { limit_bytes: 2 * MIB, ..SpareBuffers::new() };
        let buffers = [(); 3].map(|()| vec![1; MIB]);
        let newest = buffers[2].as_ptr();
        assert_eq!(buffers.map(|buffer| spare.add(buffer).len()), [0, 0, 1]);
        assert!(spare.remove(MIB + 1).is_none() && spare.remove(MIB / 2).is_none());
        let again = spare.remove(MIB - 1000).unwrap();
        assert_eq!((again.as_ptr(), again.len(), spare.size_bytes), (newest, 0, MIB));
    }
}
