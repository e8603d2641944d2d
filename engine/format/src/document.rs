//! Small documents, as files or as objects: `magic | format version u32 | checksum u32 | JSON`.

use std::path::{Path, PathBuf};

use bytes::{Buf, Bytes};
use serde::Serialize;
use serde::de::DeserializeOwned;
use stoa_io::{Access, At, Bucket, Condition, Disk, FORMAT_VERSION, StorageError, Version};

use crate::crc;

pub trait Document: Serialize + DeserializeOwned {
    const MAGIC: &[u8; 8];

    fn encode(&self) -> Bytes {
        let json = serde_json::to_vec(self).expect("a document is plain data");
        let checksum = crc::extend(FORMAT_VERSION, &json);
        let head = [FORMAT_VERSION, checksum].map(u32::to_le_bytes).concat();
        [&Self::MAGIC[..], &head, &json].concat().into()
    }

    /// `path` is for the error.
    fn decode(bytes: &[u8], path: &Path) -> Result<Self, StorageError> {
        Self::decode_with_format(bytes, path).map(|(document, _)| document)
    }

    /// The same, with the version of the format that it was written in.
    fn decode_with_format(bytes: &[u8], path: &Path) -> Result<(Self, u32), StorageError> {
        let Some(mut rest) = bytes.strip_prefix(Self::MAGIC).filter(|rest| rest.len() >= 8) else {
            return Err(StorageError::damaged(path, "it does not begin as Stoa wrote it"));
        };
        let (version, checksum) = (rest.get_u32_le(), rest.get_u32_le());
        if crc::extend(version, rest) != checksum {
            return Err(StorageError::damaged(path, "its checksum is wrong"));
        }
        StorageError::check_version(path, version)?;
        Ok((
            serde_json::from_slice(rest).map_err(|error| StorageError::damaged(path, error))?,
            version,
        ))
    }

    fn load(disk: &dyn Disk, path: &Path) -> Result<Self, StorageError> {
        Self::load_with_format(disk, path).map(|(document, _)| document)
    }

    fn load_with_format(disk: &dyn Disk, path: &Path) -> Result<(Self, u32), StorageError> {
        let file = disk.open(path, Access::Cached).at(path)?;
        Self::decode_with_format(&file.read(0, file.length().at(path)? as usize).at(path)?, path)
    }

    /// Replaces the files in turn, each by renaming, so a crash leaves it old or new.
    fn store_as(
        &self,
        disk: &dyn Disk,
        directory: &Path,
        names: &[&str],
    ) -> Result<(), StorageError> {
        let bytes = self.encode();
        names.iter().try_for_each(|name| replace_file(disk, &directory.join(name), &bytes))?;
        disk.flush_directory(directory).at(directory)
    }
}

/// Puts a file of these bytes in the place of `path`. That is durable once the directory is flushed.
pub fn replace_file(disk: &dyn Disk, path: &Path, bytes: &[u8]) -> Result<(), StorageError> {
    let draft = write_draft(disk, path, bytes)?;
    disk.rename(&draft, path).at(&draft)
}

/// Returns the name of a flushed file of these bytes beside `path`.
pub fn write_draft(disk: &dyn Disk, path: &Path, bytes: &[u8]) -> Result<PathBuf, StorageError> {
    let draft = path.with_added_extension("draft");
    let file = disk.create(&draft, Access::Cached).at(&draft)?;
    file.write(0, bytes).and_then(|()| file.flush()).at(&draft)?;
    Ok(draft)
}

/// Documents as the objects of a bucket.
pub trait Documents {
    /// `None` if there is no such object.
    fn read<T: Document>(&self, name: &str) -> Result<Option<(T, Version)>, StorageError>;

    /// Replaces the document that was read as `before`, or with `None` creates it.
    fn swap(
        &self,
        name: &str,
        document: &impl Document,
        before: Option<&Version>,
    ) -> Result<Option<Version>, StorageError>;
}

impl Documents for dyn Bucket {
    fn read<T: Document>(&self, name: &str) -> Result<Option<(T, Version)>, StorageError> {
        let path = self.path(name);
        let found = self.find(name).at(&path)?;
        found.map(|(bytes, version)| Ok((T::decode(&bytes, &path)?, version))).transpose()
    }

    fn swap(
        &self,
        name: &str,
        document: &impl Document,
        before: Option<&Version>,
    ) -> Result<Option<Version>, StorageError> {
        let condition = before.cloned().map_or(Condition::Absent, Condition::Unchanged);
        self.put_and_learn(name, &[document.encode()], &condition).at(&self.path(name))
    }
}
