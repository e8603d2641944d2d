//! The file that says what one export of a table holds. It is kept only for hours, so it has one copy.
//!
//! ```text
//! | "STOAXPRT" | version u32 | the export |
//! ```

use std::path::Path;

use serde::de::DeserializeOwned;
use stoa_io::{Access, At, Disk, FORMAT_VERSION, StorageError};

use crate::crc;
use crate::data_file::{FileId, SealedFile};
use crate::encoding::decode;
use crate::sealed::footer::read_tail;

const MAGIC: &[u8; 8] = b"STOAXPRT";

/// Makes the file durable, but not its name.
pub fn write_export(
    disk: &dyn Disk,
    path: &Path,
    id: FileId,
    encoded: &[u8],
) -> Result<SealedFile, StorageError> {
    let bytes = [&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), encoded].concat();
    let file = disk.create(path, Access::Cached).at(path)?;
    file.write(0, &bytes).and_then(|()| file.flush()).at(path)?;
    Ok(SealedFile {
        id,
        length: bytes.len() as u64,
        tail_position: 0,
        tail_checksum: crc::of(&bytes),
    })
}

pub fn read_export<T: DeserializeOwned>(
    disk: &dyn Disk,
    path: &Path,
    file: SealedFile,
) -> Result<T, StorageError> {
    let bytes = read_tail(&*disk.open(path, Access::Cached).at(path)?, path, file)?;
    let malformed = || StorageError::damaged(path, "it is malformed");
    let (version, rest) = bytes
        .strip_prefix(MAGIC)
        .and_then(|rest| rest.split_first_chunk())
        .ok_or_else(malformed)?;
    StorageError::check_version(path, u32::from_le_bytes(*version))?;
    decode(rest).ok_or_else(malformed)
}
