//! The file of one page of a table's list of files.
//!
//! ```text
//! | "STOAPAGE" | version u32 | the files and their index | zeros to a sector | all that again |
//! ```
//!
//! The shard's state has the checksum of one copy. A page that is lost takes its files with it,
//! which is why there are two.

use std::collections::BTreeMap;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stoa_io::{Access, At, Disk, FORMAT_VERSION, SECTOR_BYTES, StorageError};

use crate::crc;
use crate::data_file::{DataFile, FileId, SealedFile};
use crate::encoding::{decode, encode};
use crate::ids::{Offset, PartitionId};
use crate::summary::Extent;

const MAGIC: &[u8; 8] = b"STOAPAGE";

/// How far each partition's rows reach in the files of a page. It may claim too much.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PageIndex(BTreeMap<PartitionId, Reached>);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Reached {
    #[serde(rename = "n")]
    pub end: Offset,
    #[serde(rename = "t")]
    pub broker_ms: i64,
    #[serde(rename = "m")]
    pub producer_ms: i64,
}

impl PageIndex {
    /// `None` if the page has no row of the partition.
    pub fn get(&self, partition: PartitionId) -> Option<Reached> {
        self.0.get(&partition).copied()
    }

    fn raise(&mut self, partition: PartitionId, to: Reached) {
        let own = self.0.entry(partition).or_insert(to);
        own.end = own.end.max(to.end);
        own.broker_ms = own.broker_ms.max(to.broker_ms);
        own.producer_ms = own.producer_ms.max(to.producer_ms);
    }

    pub fn add(&mut self, extent: &Extent) {
        let reached = Reached {
            end: extent.end,
            broker_ms: extent.broker_ms.1,
            producer_ms: extent.max_producer_ms,
        };
        self.raise(extent.partition, reached);
    }

    pub fn merge(&mut self, other: &PageIndex) {
        other.0.iter().for_each(|(partition, reached)| self.raise(*partition, *reached));
    }

    pub fn size_bytes(&self) -> usize {
        64 * self.0.len()
    }
}

#[derive(Serialize)]
struct Whole<'a> {
    files: &'a [DataFile],
    index: Option<&'a PageIndex>,
}

/// Makes the file durable, but not its name.
pub fn write_page(
    disk: &dyn Disk,
    path: &Path,
    id: FileId,
    files: &[DataFile],
    index: Option<&PageIndex>,
) -> Result<SealedFile, StorageError> {
    let mut copy =
        [&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &encode(&Whole { files, index })].concat();
    copy.resize(copy.len().next_multiple_of(SECTOR_BYTES), 0);
    let file = disk.create(path, Access::Cached).at(path)?;
    file.write(0, &copy.repeat(2)).and_then(|()| file.flush()).at(path)?;
    let length = copy.len() as u64;
    Ok(SealedFile { id, length: 2 * length, tail_position: length, tail_checksum: crc::of(&copy) })
}

/// Reads the copy that begins at `position`.
fn read_copy<T: DeserializeOwned>(
    disk: &dyn Disk,
    path: &Path,
    page: SealedFile,
    position: u64,
) -> Result<T, StorageError> {
    let file = disk.open(path, Access::Cached).at(path)?;
    let length = page.tail_position.min(file.length().at(path)?);
    let copy = file.read(position, length as usize).at(path)?;
    let damaged =
        || StorageError::damaged(path, format!("its copy at byte {position} does not verify"));
    let verified = copy.strip_prefix(MAGIC).filter(|_| crc::of(&copy) == page.tail_checksum);
    let (version, rest) = verified.and_then(|rest| rest.split_first_chunk()).ok_or_else(damaged)?;
    StorageError::check_version(path, u32::from_le_bytes(*version))?;
    decode(rest).ok_or_else(damaged)
}

fn read_either<T: DeserializeOwned>(
    disk: &dyn Disk,
    path: &Path,
    page: SealedFile,
) -> Result<T, StorageError> {
    read_copy(disk, path, page, 0).or_else(|error| match error.is_loss() {
        true => read_copy(disk, path, page, page.tail_position),
        false => Err(error),
    })
}

#[derive(Deserialize)]
struct OnlyFiles {
    files: Vec<DataFile>,
}

pub fn read_page(
    disk: &dyn Disk,
    path: &Path,
    page: SealedFile,
) -> Result<Vec<DataFile>, StorageError> {
    read_either(disk, path, page).map(|OnlyFiles { files }| files)
}

/// `None` if the page has none.
pub fn read_page_index(
    disk: &dyn Disk,
    path: &Path,
    page: SealedFile,
) -> Result<Option<PageIndex>, StorageError> {
    #[derive(Deserialize)]
    struct OnlyIndex {
        index: Option<PageIndex>,
    }
    read_either(disk, path, page).map(|OnlyIndex { index }| index)
}

/// Fails unless both copies are sound.
pub fn verify_page(disk: &dyn Disk, path: &Path, page: SealedFile) -> Result<(), StorageError> {
    [0, page.tail_position]
        .into_iter()
        .try_for_each(|position| read_copy::<OnlyFiles>(disk, path, page, position).map(drop))
}
