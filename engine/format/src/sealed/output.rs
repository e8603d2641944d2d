//! Takes what the Parquet writer emits, checksums it, and writes it in whole sectors.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use stoa_io::{AlignedBuffer, File, SECTOR_BYTES};

use crate::crc;
use crate::sealed::RANGE_BYTES;

const WRITE_BYTES: usize = 64 * RANGE_BYTES;
/// Parquet ends with its footer's length and its magic.
const TRAILER_BYTES: usize = 8;

/// Bytes that take the place of as many placeholders from the Parquet writer.
///
/// That writer must count every byte of the file, and would copy them twice to do so.
pub(super) trait Splice: Send {
    fn write_to(&self, output: &mut Output) -> io::Result<()>;
}

pub(crate) struct Output {
    file: Arc<dyn File>,
    written_bytes: u64,
    buffer: AlignedBuffer,
    checksums: Vec<u32>,
    /// Where the tail starts in the buffer, which from then on keeps everything.
    tail: Option<usize>,
    /// How many bytes the Parquet writer has handed over, and which of them are placeholders.
    received_bytes: usize,
    placeholders: Range<usize>,
    splice: Option<Box<dyn Splice>>,
}

impl Output {
    pub(super) fn new(file: Arc<dyn File>) -> Output {
        let buffer = AlignedBuffer::with_capacity(WRITE_BYTES);
        Output {
            file,
            written_bytes: 0,
            buffer,
            checksums: Vec::new(),
            tail: None,
            received_bytes: 0,
            placeholders: 0..0,
            splice: None,
        }
    }

    /// The bytes at these positions of the file will be those of `splice`, whatever is written there.
    pub(super) fn splice(&mut self, positions: Range<usize>, splice: Box<dyn Splice>) {
        assert!(
            self.splice.is_none() && self.received_bytes <= positions.start,
            "splices come in order"
        );
        (self.placeholders, self.splice) = (positions, Some(splice));
    }

    #[inline]
    pub(super) fn put(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while self.tail.is_none() && self.buffer.len() + bytes.len() > WRITE_BYTES {
            let (fitting, rest) = bytes.split_at(WRITE_BYTES - self.buffer.len());
            self.buffer.extend(fitting);
            self.write_buffer()?;
            bytes = rest;
        }
        self.buffer.extend(bytes);
        Ok(())
    }

    fn write_buffer(&mut self) -> io::Result<()> {
        self.checksum_buffer();
        self.file.write(self.written_bytes, &self.buffer)?;
        self.written_bytes += WRITE_BYTES as u64;
        self.buffer.truncate(0);
        Ok(())
    }

    /// Returns the checksums of everything so far.
    pub(super) fn begin_tail(&mut self) -> Vec<u32> {
        self.checksum_buffer();
        self.tail = Some(self.buffer.len());
        std::mem::take(&mut self.checksums)
    }

    fn checksum_buffer(&mut self) {
        self.checksums.extend(self.buffer.chunks(RANGE_BYTES).map(crc::of));
    }

    /// Writes the rest. Returns the file, its length, and its tail's position and checksum.
    pub(super) fn finish(mut self, leaves: usize) -> io::Result<(Arc<dyn File>, u64, u64, u32)> {
        // A direct write ends on a sector boundary, and the footer must end the file. Nothing
        // points at the footer but the length after it, so the padding goes before it.
        let trailer = self.buffer.len() - TRAILER_BYTES;
        let footer_bytes = u32::from_le_bytes(
            *self.buffer[trailer..].first_chunk().expect("the trailer is whole"),
        );
        declare_type_defined_order(&mut self.buffer[..trailer], leaves);
        let padding = self.buffer.len().next_multiple_of(SECTOR_BYTES) - self.buffer.len();
        self.buffer.pad_to(SECTOR_BYTES);
        self.buffer[trailer - footer_bytes as usize..].rotate_right(padding);

        self.file.write(self.written_bytes, &self.buffer)?;
        let tail = self.tail.expect("the directory was written");
        let position = |in_buffer: usize| self.written_bytes + in_buffer as u64;
        Ok((
            self.file.clone(),
            position(self.buffer.len()),
            position(tail),
            crc::of(&self.buffer[tail..]),
        ))
    }
}

impl io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (position, Range { start, end }) = (self.received_bytes, self.placeholders.clone());
        if let Some(splice) = self.splice.take_if(|_| position == start) {
            splice.write_to(self)?;
        }
        let count = match position {
            _ if position < start => bytes.len().min(start - position),
            _ if position < end => bytes.len().min(end - position),
            _ => bytes.len(),
        };
        if !(start..end).contains(&position) {
            self.put(&bytes[..count])?;
        }
        self.received_bytes += count;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `parquet` says that floats' statistics are in the total order of IEEE 754, and readers that do not
/// know that order refuse the whole file. The statistics hold in the older order too, which ignores NaN.
///
/// A footer ends with the order of each leaf, as three bytes of Thrift, and then a zero.
fn declare_type_defined_order(footer: &mut [u8], leaves: usize) {
    const TYPE_DEFINED: [u8; 3] = [0x1c, 0, 0];
    const TOTAL: [u8; 3] = [0x2c, 0, 0];
    let end = footer.len() - 1;
    for order in footer[end - 3 * leaves..end].as_chunks_mut().0 {
        assert!([TYPE_DEFINED, TOTAL].contains(order), "the footer ends with the columns' orders");
        *order = TYPE_DEFINED;
    }
}
