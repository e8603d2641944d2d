//! Reads what format 1 stored, by turning it into the bytes that today's format has for the same.
//!
//! Format 1 encoded its structures with `postcard`, which knows fields only by their order. The
//! copies of them here have that order and today's names, and must never change. Everything else of
//! format 1 differs from today's only in its version number, or is a special case of it.

mod structures;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use stoa_io::AlignedBuffer;

use crate::encoding::encode;

pub(crate) const BLOCK_MAGIC: &[u8; 3] = b"BLK";

/// `None` if the bytes do not begin with a `T`.
fn upgrade<T: DeserializeOwned + Serialize>(bytes: &[u8]) -> Option<Bytes> {
    Some(encode(&postcard::from_bytes::<T>(bytes).ok()?).into())
}

pub(crate) fn checkpoint(body: &[u8]) -> Option<Bytes> {
    upgrade::<structures::State>(body)
}

pub(crate) fn change(body: &[u8]) -> Option<Bytes> {
    upgrade::<structures::Change>(body)
}

pub(crate) fn index(body: &[u8]) -> Option<Bytes> {
    upgrade::<structures::SegmentIndex>(body)
}

pub(crate) fn sealed_directory(bytes: &[u8]) -> Option<Bytes> {
    upgrade::<structures::SealedDirectory>(bytes)
}

/// The buffers stay where they are, and only the directory after them changes.
pub(crate) fn rows(body: &[u8]) -> Option<Bytes> {
    let (rest, length) = body.split_last_chunk()?;
    let (buffers, directory) =
        rest.split_at(rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?);
    let directory = upgrade::<structures::BlockDirectory>(directory)?;
    let mut upgraded = AlignedBuffer::with_capacity(buffers.len() + directory.len() + length.len());
    [buffers, &directory, &(directory.len() as u32).to_le_bytes()]
        .iter()
        .for_each(|part| upgraded.extend(part));
    Some(Bytes::from_owner(upgraded))
}
