//! The file of a deletion vector: a set of rows, in *parts* that are read one at a time.
//!
//! ```text
//! | part | the same again | part | the same again | ... | "STOADELS", version u32, directory | the same again |
//! ```
//!
//! Each copy fills whole sectors. A part that was lost would bring deleted rows back, which is why there are two.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use stoa_io::{Access, At, Disk, FORMAT_VERSION, File, SECTOR_BYTES, StorageError};

use crate::crc;
use crate::data_file::{FileId, SealedFile};
use crate::encoding::{decode, encode};
use crate::row_set::{ChunkId, RowSet};

const MAGIC: &[u8; 8] = b"STOADELS";
const PART_BYTES: usize = 64 << 10;

/// Where the first of two copies is.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Copies {
    position: u64,
    length: u64,
    checksum: u32,
}

impl Copies {
    fn of_directory(file: SealedFile) -> Copies {
        let length = file.length.saturating_sub(file.tail_position) / 2;
        Copies { position: file.tail_position, length, checksum: file.tail_checksum }
    }

    fn each(
        self,
        file: &dyn File,
        path: &Path,
    ) -> impl Iterator<Item = Result<Bytes, StorageError>> {
        [self.position, self.position.saturating_add(self.length)].into_iter().map(
            move |position| {
                let length = self.length.min(file.length().at(path)?);
                let bytes = file.read(position, length as usize).at(path)?;
                let detail = format!("its copy at byte {position} does not verify");
                let is_sound = crc::of(&bytes) == self.checksum;
                is_sound.then_some(bytes).ok_or_else(|| StorageError::damaged(path, detail))
            },
        )
    }

    fn read(self, disk: &dyn Disk, path: &Path) -> Result<Bytes, StorageError> {
        let file = disk.open(path, Access::Cached).at(path)?;
        let mut copies = self.each(&*file, path);
        copies.next().expect("there are two").or_else(|error| copies.next().unwrap_or(Err(error)))
    }
}

/// The first chunk of each part, and where the part is.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct VectorDirectory(Vec<(ChunkId, Copies)>);

impl VectorDirectory {
    pub fn read(disk: &dyn Disk, path: &Path, file: SealedFile) -> Result<Self, StorageError> {
        let bytes = Copies::of_directory(file).read(disk, path)?;
        let malformed = || StorageError::damaged(path, "its directory is malformed");
        let rest = bytes.strip_prefix(MAGIC).and_then(|rest| rest.split_first_chunk());
        let (version, rest) = rest.ok_or_else(malformed)?;
        StorageError::check_version(path, u32::from_le_bytes(*version))?;
        decode(rest).ok_or_else(malformed)
    }

    /// Fails unless both copies of everything in the file are sound.
    pub fn verify(disk: &dyn Disk, path: &Path, file: SealedFile) -> Result<(), StorageError> {
        let parts = VectorDirectory::read(disk, path, file)?.0.into_iter().map(|(_, part)| part);
        let opened = disk.open(path, Access::Cached).at(path)?;
        (parts.chain([Copies::of_directory(file)]).flat_map(|copies| copies.each(&*opened, path)))
            .try_for_each(|copy| copy.map(drop))
    }

    /// Where each part begins.
    pub fn first_chunks(&self) -> impl ExactSizeIterator<Item = ChunkId> {
        self.0.iter().map(|(first, _)| *first)
    }

    /// The numbers of those that may have any of `chunks`.
    pub fn parts_with(&self, chunks: RangeInclusive<ChunkId>) -> std::ops::Range<usize> {
        let up_to = |chunk: &ChunkId| self.0.partition_point(|(first, _)| first <= chunk);
        up_to(chunks.start()).saturating_sub(1)..up_to(chunks.end())
    }

    pub fn read_part(
        &self,
        disk: &dyn Disk,
        path: &Path,
        part: usize,
    ) -> Result<RowSet, StorageError> {
        decode(&self.0[part].1.read(disk, path)?)
            .ok_or_else(|| StorageError::damaged(path, "a part of it is malformed"))
    }

    pub fn size_bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

pub struct VectorWriter<'a> {
    disk: &'a dyn Disk,
    path: PathBuf,
    /// Made with the first part, so that a file with no rows never exists.
    file: Option<Arc<dyn File>>,
    length: u64,
    directory: VectorDirectory,
}

impl VectorWriter<'_> {
    pub fn new(disk: &dyn Disk, path: PathBuf) -> VectorWriter<'_> {
        VectorWriter { disk, path, file: None, length: 0, directory: VectorDirectory::default() }
    }

    /// All their chunks come after those that were pushed before.
    pub fn push(&mut self, mut rows: RowSet) -> Result<(), StorageError> {
        rows.compress();
        for part in rows.into_parts(PART_BYTES) {
            let copies = self.write(encode(&part))?;
            self.directory.0.extend(part.first_chunk().map(|first| (first, copies)));
        }
        Ok(())
    }

    fn write(&mut self, mut bytes: Vec<u8>) -> Result<Copies, StorageError> {
        bytes.resize(bytes.len().next_multiple_of(SECTOR_BYTES), 0);
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(self.disk.create(&self.path, Access::Cached).at(&self.path)?),
        };
        file.write(self.length, &bytes.repeat(2)).at(&self.path)?;
        let (position, length) = (self.length, bytes.len() as u64);
        self.length += 2 * length;
        Ok(Copies { position, length, checksum: crc::of(&bytes) })
    }

    /// Makes the file durable, but not its name. `None` if no row was pushed.
    pub fn finish(mut self, id: FileId) -> Result<Option<SealedFile>, StorageError> {
        let Some(file) = self.file.clone() else { return Ok(None) };
        let tail = [&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &encode(&self.directory)].concat();
        let Copies { position, checksum, .. } = self.write(tail)?;
        file.flush().at(&self.path)?;
        self.file = None;
        Ok(Some(SealedFile {
            id,
            length: self.length,
            tail_position: position,
            tail_checksum: checksum,
        }))
    }
}

/// Removes an unfinished file. Where that fails, the next recovery does it.
impl Drop for VectorWriter<'_> {
    fn drop(&mut self) {
        self.file.iter().for_each(|_| drop(self.disk.remove(&self.path)));
    }
}
