//! A growable buffer that direct I/O accepts: the kernel wants its address on a sector boundary.

use std::fmt;
use std::ops::{Deref, DerefMut};

use crate::memory::spare::SpareBuffers;

/// The unit of direct I/O, and the most that a torn write is assumed to damage around itself.
pub const SECTOR_BYTES: usize = 4096;

/// A `Vec` whose contents start after as many filler bytes as alignment needs.
#[derive(Default)]
pub struct AlignedBuffer {
    bytes: Vec<u8>,
    filler: usize,
}

impl AlignedBuffer {
    pub fn with_capacity(capacity: usize) -> AlignedBuffer {
        let mut bytes = SpareBuffers::take(capacity + SECTOR_BYTES);
        let filler = bytes.as_ptr().addr().wrapping_neg() % SECTOR_BYTES;
        bytes.resize(filler, 0);
        AlignedBuffer { bytes, filler }
    }

    pub fn capacity(&self) -> usize {
        self.bytes.capacity() - self.filler
    }

    #[inline]
    pub fn reserve(&mut self, additional: usize) {
        if self.bytes.capacity() - self.bytes.len() < additional {
            self.grow(additional);
        }
    }

    /// `Vec` would move the bytes to an address with another alignment.
    #[cold]
    fn grow(&mut self, additional: usize) {
        let needed = self.len() + additional;
        let mut larger = AlignedBuffer::with_capacity(needed + needed / 4);
        larger.bytes.extend_from_slice(self);
        *self = larger;
    }

    #[inline]
    pub fn extend(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len());
        self.bytes.extend_from_slice(bytes);
    }

    /// Adds zeros until the length is a multiple of `unit`.
    pub fn pad_to(&mut self, unit: usize) {
        let padding = self.len().next_multiple_of(unit) - self.len();
        self.reserve(padding);
        self.bytes.resize(self.bytes.len() + padding, 0);
    }

    pub fn truncate(&mut self, length: usize) {
        self.bytes.truncate(self.filler + length);
    }

    /// Lends the `Vec` to a reader that fills its spare capacity and never reallocates it.
    pub(super) fn storage(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }
}

impl Drop for AlignedBuffer {
    fn drop(&mut self) {
        SpareBuffers::give_back(std::mem::take(&mut self.bytes));
    }
}

impl Deref for AlignedBuffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[self.filler..]
    }
}

impl DerefMut for AlignedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.filler..]
    }
}

impl AsRef<[u8]> for AlignedBuffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for AlignedBuffer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "AlignedBuffer({} bytes)", self.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_keeps_the_contents_and_the_alignment() {
        let mut buffer = AlignedBuffer::default();
        for byte in 0..200u8 {
            buffer.extend(&[byte; 300]);
            assert_eq!(buffer.as_ptr().addr() % SECTOR_BYTES, 0);
        }
        assert!(buffer.chunks(300).zip(0..).all(|(chunk, byte)| chunk == [byte; 300]));
    }
}
