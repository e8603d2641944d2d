//! Kafka's five codecs. No input expands past the caller's limit.

use std::cell::RefCell;
use std::io::{self, Read, Write};

use lz4_flex::frame::{BlockMode, BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use zstd::bulk::Compressor;
use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;
use zstd::zstd_safe::{DCtx, ResetDirective};

use crate::batch::codec::Codec;
use crate::batch::error::BatchError;

/// The framing that Java's Snappy library writes: this magic, two big-endian versions, and
/// blocks that each follow their big-endian length.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_MAGIC_BYTES: usize = 8;
const XERIAL_BLOCK_BYTES: usize = 32 << 10;
const MAX_STREAMED_BYTES: usize = 4 << 20;

thread_local! {
    /// Setting a zstd context up costs more than expanding a small batch.
    static ZSTD: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    static ZSTD_COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new(Compressor::new(1).expect("1 is a level"));
}

impl Codec {
    pub const ALL: [Codec; 5] = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

    pub(super) fn from_bits(bits: u16) -> Option<Codec> {
        Codec::ALL.get(usize::from(bits)).copied()
    }

    /// The codec that `compression.type` calls `name`.
    pub fn named(name: &str) -> Option<Codec> {
        Codec::ALL.into_iter().find(|codec| codec.to_string() == name)
    }

    pub(super) fn decompress<'a>(
        self,
        input: &'a [u8],
        scratch: &'a mut Vec<u8>,
        limit_bytes: usize,
    ) -> Result<&'a [u8], BatchError> {
        if self == Codec::Lz4
            && let Some(size) = decompress_plain_lz4(input, scratch, limit_bytes)
        {
            return Ok(&scratch[..size]);
        }
        scratch.clear();
        // A stream would keep a window beside the output, which can be as large.
        if self == Codec::Zstd && scratch.capacity() > MAX_STREAMED_BYTES {
            const TOO_SMALL: usize =
                (ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall as usize).wrapping_neg();
            match ZSTD.with_borrow_mut(|context| context.decompress(scratch, input)) {
                Ok(size) if size <= limit_bytes && !input.is_empty() => return Ok(scratch),
                Err(TOO_SMALL) if scratch.capacity() >= limit_bytes => {
                    return Err(BatchError::ExpandsTooFar { limit_bytes });
                }
                _ => scratch.clear(),
            }
        }
        // One byte past the limit tells a batch that is too large from one that just fits.
        let at_most = limit_bytes.saturating_add(1);
        let mut drain = |reader: &mut dyn Read| reader.take(at_most as u64).read_to_end(scratch);
        let size = match self {
            Codec::None => return Ok(input),
            Codec::Gzip => drain(&mut flate2::bufread::MultiGzDecoder::new(input)),
            Codec::Lz4 => drain(&mut FrameDecoder::new(input)),
            Codec::Zstd => ZSTD.with_borrow_mut(|context| {
                context
                    .reset(ResetDirective::SessionOnly)
                    .map_err(|_| io::ErrorKind::InvalidData)?;
                drain(&mut zstd::Decoder::with_context(input, context))
            }),
            Codec::Snappy => decompress_snappy(input, scratch, limit_bytes),
        };
        match size {
            Ok(size) if size <= limit_bytes => Ok(scratch),
            Ok(_) => Err(BatchError::ExpandsTooFar { limit_bytes }),
            Err(_) => Err(BatchError::Undecodable(self)),
        }
    }

    pub(super) fn compress(self, input: &[u8], output: &mut Vec<u8>) {
        let result = match self {
            Codec::None => output.write_all(input),
            Codec::Gzip => {
                let mut encoder =
                    flate2::write::GzEncoder::new(output, flate2::Compression::fast());
                encoder.write_all(input).and_then(|()| encoder.try_finish())
            }
            Codec::Snappy => compress_snappy(input, output),
            Codec::Lz4 => {
                // Java reads no other kind of frame.
                let frame = FrameInfo::new()
                    .block_mode(BlockMode::Independent)
                    .block_size(BlockSize::Max64KB);
                let mut encoder = FrameEncoder::with_frame_info(frame, output);
                encoder.write_all(input).and_then(|()| Ok(encoder.try_finish()?))
            }
            Codec::Zstd => ZSTD_COMPRESSOR
                .with_borrow_mut(|zstd| zstd.compress(input))
                .and_then(|frame| output.write_all(&frame)),
        };
        result.expect("compressing into memory cannot fail");
    }
}

/// Expands the kind of LZ4 frame that clients write, in place and with no buffer to set up:
/// independent blocks of up to 64 KiB, and no optional field. `None` leaves anything else, and every
/// error, to the general decoder. `output` keeps its length, so that it need not be zeroed again.
fn decompress_plain_lz4(input: &[u8], output: &mut Vec<u8>, limit_bytes: usize) -> Option<usize> {
    const HEADER: &[u8] = b"\x04\x22\x4d\x18\x60\x40\x82";
    const BLOCK_BYTES: usize = 64 << 10;
    let (mut rest, mut size) = (input.strip_prefix(HEADER)?, 0);
    while rest != [0; 4] {
        // A block that is stored as it is has the top bit set, and so is too long here.
        let length = u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?) as usize;
        let block = rest
            .split_off(..length)
            .filter(|_| (1..=BLOCK_BYTES).contains(&length) && size <= limit_bytes)?;
        output.resize(output.len().max(size + BLOCK_BYTES), 0);
        size +=
            lz4_flex::block::decompress_into(block, &mut output[size..size + BLOCK_BYTES]).ok()?;
    }
    (size <= limit_bytes).then_some(size)
}

/// Returns the expanded size, or a size over the limit without expanding that far.
fn decompress_snappy(input: &[u8], output: &mut Vec<u8>, limit_bytes: usize) -> io::Result<usize> {
    let mut expand = |block: &[u8]| -> io::Result<usize> {
        let (start, end) = (output.len(), output.len() + snap::raw::decompress_len(block)?);
        if end <= limit_bytes {
            output.resize(end, 0);
            snap::raw::Decoder::new().decompress(block, &mut output[start..])?;
        }
        Ok(end)
    };
    if !input.starts_with(&XERIAL_HEADER[..XERIAL_MAGIC_BYTES]) {
        return expand(input);
    }
    let mut rest = input.get(XERIAL_HEADER.len()..).ok_or(io::ErrorKind::UnexpectedEof)?;
    let mut size = 0;
    while !rest.is_empty() && size <= limit_bytes {
        let mut length = [0; 4];
        rest.read_exact(&mut length)?;
        let block = rest.split_off(..u32::from_be_bytes(length) as usize);
        size = expand(block.ok_or(io::ErrorKind::UnexpectedEof)?)?;
    }
    Ok(size)
}

fn compress_snappy(input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    output.extend_from_slice(XERIAL_HEADER);
    let mut encoder = snap::raw::Encoder::new();
    for block in input.chunks(XERIAL_BLOCK_BYTES) {
        let block = encoder.compress_vec(block)?;
        output.extend_from_slice(&(block.len() as u32).to_be_bytes());
        output.extend_from_slice(&block);
    }
    Ok(())
}
