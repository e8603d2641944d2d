//! Takes what the Parquet writer emits, checksums it, and writes it in whole sectors.

use std::io;
use std::sync::Arc;
use std::thread::{Builder, JoinHandle};

use stoa_io::{AlignedBuffer, File, SECTOR_BYTES};

use crate::sealed::RANGE_BYTES;

const WRITE_BYTES: usize = 256 * RANGE_BYTES;
/// Parquet ends with its footer's length and its magic.
const TRAILER_BYTES: usize = 8;

pub(crate) struct Output {
    file: Arc<dyn File>,
    written_bytes: u64,
    buffer: AlignedBuffer,
    /// The buffer before this one, on its way to the disk while this one is filled.
    writing: Option<JoinHandle<io::Result<AlignedBuffer>>>,
    checksums: Vec<u32>,
    /// Where the tail starts in the buffer, which from then on keeps everything.
    tail: Option<usize>,
}

impl Output {
    pub(super) fn new(file: Arc<dyn File>) -> Output {
        let buffer = AlignedBuffer::with_capacity(WRITE_BYTES);
        Output { file, written_bytes: 0, buffer, writing: None, checksums: Vec::new(), tail: None }
    }

    fn await_write(&mut self) -> io::Result<Option<AlignedBuffer>> {
        self.writing.take().map(|thread| thread.join().expect("a write does not panic")).transpose()
    }

    fn write_behind(&mut self) -> io::Result<()> {
        self.checksum_buffer();
        let mut next =
            self.await_write()?.unwrap_or_else(|| AlignedBuffer::with_capacity(WRITE_BYTES));
        next.truncate(0);
        let (file, position, full) =
            (self.file.clone(), self.written_bytes, std::mem::replace(&mut self.buffer, next));
        self.writing =
            Some(Builder::new().spawn(move || file.write(position, &full).map(|()| full))?);
        self.written_bytes += WRITE_BYTES as u64;
        Ok(())
    }

    /// Returns the checksums of everything so far.
    pub(super) fn begin_tail(&mut self) -> Vec<u32> {
        self.checksum_buffer();
        self.tail = Some(self.buffer.len());
        std::mem::take(&mut self.checksums)
    }

    fn checksum_buffer(&mut self) {
        self.checksums.extend(self.buffer.chunks(RANGE_BYTES).map(crc32c::crc32c));
    }

    /// Writes the rest. Returns the file, its length, and its tail's position and checksum.
    pub(super) fn finish(mut self) -> io::Result<(Arc<dyn File>, u64, u64, u32)> {
        // A direct write ends on a sector boundary, and the footer must end the file. Nothing
        // points at the footer but the length after it, so the padding goes before it.
        let trailer = self.buffer.len() - TRAILER_BYTES;
        let footer_bytes = u32::from_le_bytes(
            *self.buffer[trailer..].first_chunk().expect("the trailer is whole"),
        );
        let padding = self.buffer.len().next_multiple_of(SECTOR_BYTES) - self.buffer.len();
        self.buffer.pad_to(SECTOR_BYTES);
        self.buffer[trailer - footer_bytes as usize..].rotate_right(padding);

        self.await_write()?;
        self.file.write(self.written_bytes, &self.buffer)?;
        let tail = self.tail.expect("the directory was written");
        let position = |in_buffer: usize| self.written_bytes + in_buffer as u64;
        Ok((
            self.file.clone(),
            position(self.buffer.len()),
            position(tail),
            crc32c::crc32c(&self.buffer[tail..]),
        ))
    }
}

impl io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.tail.is_some() {
            self.buffer.extend(bytes);
            return Ok(bytes.len());
        }
        if self.buffer.len() == WRITE_BYTES {
            self.write_behind()?;
        }
        let count = bytes.len().min(WRITE_BYTES - self.buffer.len());
        self.buffer.extend(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A write must not outlive a job that has failed.
impl Drop for Output {
    fn drop(&mut self) {
        let _ = self.await_write();
    }
}
