//! The Parquet reader's only way to a sealed file's bytes. It gets none that did not verify.

use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use bytes::{Buf, Bytes};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use stoa_io::{At, File, StorageError};

use crate::crc;
use crate::sealed::{RANGE_BYTES, SealedDirectory};

const DIRECT_BYTES: usize = 120 << 10;

/// A sealed file's verified tail, which is all that reading its metadata touches.
pub(super) struct FileTail {
    pub(super) position: u64,
    pub(super) bytes: Bytes,
}

impl Length for FileTail {
    fn len(&self) -> u64 {
        self.position + self.bytes.len() as u64
    }
}

impl ChunkReader for FileTail {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(self.get_bytes(start, self.len().saturating_sub(start) as usize)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let start = start
            .checked_sub(self.position)
            .ok_or_else(|| ParquetError::EOF("outside the tail".into()))?;
        self.bytes.get_bytes(start, length)
    }
}

/// Where the bytes come from, unverified.
#[derive(Clone)]
pub(crate) enum Source {
    File(Arc<dyn File>),
    /// Some ranges, each with its position.
    Memory(Arc<[(u64, Bytes)]>),
}

#[derive(Clone)]
pub(crate) struct Checked {
    pub(super) path: Arc<Path>,
    pub(super) directory: Arc<SealedDirectory>,
    /// Where the tail begins.
    pub(super) length: u64,
    pub(super) source: Source,
    /// The same file past the page cache, for large pages that will be read only once.
    pub(super) direct: Option<Arc<dyn File>>,
    /// Parquet turns errors into text, so the first is kept here.
    pub(super) failure: Arc<OnceLock<StorageError>>,
}

impl Checked {
    pub(super) fn read(&self, start: u64, length: usize) -> Result<Bytes, StorageError> {
        let (path, unit) = (&*self.path, RANGE_BYTES as u64);
        let end = start.checked_add(length as u64).filter(|end| *end <= self.len());
        let end = end.ok_or_else(|| StorageError::damaged(path, "a page lies outside it"))?;
        let from = start / unit * unit;
        let whole_bytes = (end.next_multiple_of(unit).min(self.len()) - from) as usize;
        let bytes = match &self.source {
            Source::File(file) => {
                let file = self.direct.as_ref().filter(|_| length >= DIRECT_BYTES).unwrap_or(file);
                file.read(from, whole_bytes).at(path)?
            }
            Source::Memory(ranges) => {
                let inside = ranges.iter().find_map(|(position, bytes)| {
                    let skip = from.checked_sub(*position)? as usize;
                    (skip + whole_bytes <= bytes.len())
                        .then(|| bytes.slice(skip..skip + whole_bytes))
                });
                inside.ok_or_else(|| {
                    StorageError::damaged(path, "a page is not where its index says")
                })?
            }
        };
        for (range, number) in bytes.chunks(RANGE_BYTES).zip(from / unit..) {
            if self.directory.checksums.get(number as usize) != Some(&crc::of(range)) {
                let detail =
                    format!("the {} bytes at {} do not verify", range.len(), number * unit);
                return Err(StorageError::damaged(path, detail));
            }
        }
        Ok(bytes.slice((start - from) as usize..(end - from) as usize))
    }
}

impl Length for Checked {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Checked {
    type T = Stream;

    fn get_read(&self, position: u64) -> Result<Stream, ParquetError> {
        Ok(Stream { file: self.clone(), position, ready: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.read(start, length)
            .map_err(|error| ParquetError::General(self.failure.get_or_init(|| error).to_string()))
    }
}

pub struct Stream {
    file: Checked,
    position: u64,
    ready: Bytes,
}

impl Read for Stream {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        if self.ready.is_empty() {
            let end = (self.position + 1).next_multiple_of(RANGE_BYTES as u64).min(self.file.len());
            self.ready =
                self.file.get_bytes(self.position, end.saturating_sub(self.position) as usize)?;
            self.position = end;
        }
        (&mut self.ready).reader().read(output)
    }
}
