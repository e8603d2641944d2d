//! The seam between the engine and an object store, for replicas and clusters.
//!
//! A write ends in one of three ways: done, refused, or unknown. An unknown one may take effect at
//! any later time. So whatever is written under a condition holds a nonce, by which its writer can
//! tell its own success from a rival's.

mod check;

use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::path::PathBuf;

use bytes::Bytes;

use crate::disk::File;

/// How often a write of unknown outcome is sent.
const ATTEMPTS: usize = 3;
/// The most that one download or one upload holds in memory at a time.
pub const TRANSFER_BYTES: u64 = 8 << 20;

/// Changes whenever an object's content does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version(pub String);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    Always,
    /// There is no object of this name.
    Absent,
    Unchanged(Version),
}

#[derive(Clone, Debug)]
pub struct Listed {
    /// Without the folder.
    pub name: String,
    pub length: u64,
    pub version: Version,
}

/// What a bucket has been asked since the server started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub reads: u64,
    pub writes: u64,
    pub lists: u64,
    pub deletes: u64,
    pub failures: u64,
}

/// Everything under one prefix of an object store. Every call blocks, for a bounded time.
///
/// Reads and listings must show every write that was done before they began.
pub trait Bucket: Debug + Send + Sync {
    fn url(&self) -> &str;
    fn get(&self, name: &str) -> io::Result<(Bytes, Version)>;
    fn get_range(&self, name: &str, range: Range<u64>) -> io::Result<Bytes>;
    /// Several objects at once.
    fn get_all(&self, names: &[String]) -> io::Result<Vec<Bytes>>;
    fn length(&self, name: &str) -> io::Result<u64>;
    /// `None` if the condition does not hold. After an error, the outcome is unknown.
    fn put(
        &self,
        name: &str,
        parts: &[Bytes],
        condition: &Condition,
    ) -> io::Result<Option<Version>>;
    /// Stores a whole file, without holding it in memory.
    fn upload(&self, name: &str, file: &dyn File) -> io::Result<()>;
    /// The objects in a folder whose names sort after `after`, in order.
    fn list(&self, folder: &str, after: &str) -> io::Result<Vec<Listed>>;
    /// A name that does not exist is no error.
    fn delete(&self, names: &[String]) -> io::Result<()>;
    fn usage(&self) -> Usage;
}

fn is_made_of(whole: &[u8], parts: &[Bytes]) -> bool {
    parts.iter().try_fold(whole, |rest, part| rest.strip_prefix(&part[..])) == Some(&[])
}

impl dyn Bucket {
    /// Names an object in an error.
    pub fn path(&self, name: &str) -> PathBuf {
        format!("{}/{name}", self.url()).trim_end_matches('/').into()
    }

    pub fn find(&self, name: &str) -> io::Result<Option<(Bytes, Version)>> {
        match self.get(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    /// Tries to learn the outcome of a write. `None` means that the object now has other content,
    /// which may have come before this write or after it.
    pub fn put_and_learn(
        &self,
        name: &str,
        parts: &[Bytes],
        condition: &Condition,
    ) -> io::Result<Option<Version>> {
        let mut unknown = io::Error::other("the store refuses the write for no reason that shows");
        for _ in 0..ATTEMPTS {
            let found = match self.put(name, parts, condition) {
                Ok(Some(version)) => return Ok(Some(version)),
                Ok(None) => self.find(name),
                Err(error) => Err(error),
            };
            match (found, condition) {
                (Ok(Some((bytes, version))), _) if is_made_of(&bytes, parts) => {
                    return Ok(Some(version));
                }
                // S3 also refuses a write while a rival's is under way, and that one may fail.
                (Ok(None), Condition::Absent) => {}
                (Ok(Some((_, found))), Condition::Unchanged(expected)) if found == *expected => {}
                (Ok(_), _) => return Ok(None),
                (Err(error), _) => unknown = error,
            }
        }
        Err(unknown)
    }

    /// The whole name of each object in a folder.
    pub fn objects_in(&self, folder: &str) -> io::Result<Vec<String>> {
        Ok(self
            .list(folder, "")?
            .iter()
            .map(|object| format!("{folder}/{}", object.name))
            .collect())
    }

    /// Copies a whole object to a file, in steps.
    pub fn download(&self, name: &str, length: u64, file: &dyn File) -> io::Result<()> {
        (0..length).step_by(TRANSFER_BYTES as usize).try_for_each(|position| {
            file.write(
                position,
                &self.get_range(name, position..length.min(position + TRANSFER_BYTES))?,
            )
        })
    }

    /// Reads objects in order, as many at a time as is quick and small. Each comes with its length.
    pub fn read_each(
        &self,
        mut objects: &[(String, u64)],
        mut visit: impl FnMut(&str, Bytes) -> io::Result<()>,
    ) -> io::Result<()> {
        const OBJECTS_AT_A_TIME: usize = 64;
        while !objects.is_empty() {
            let mut total = 0;
            let turn = objects.iter().take(OBJECTS_AT_A_TIME).take_while(|(_, length)| {
                total += length;
                total == *length || total <= TRANSFER_BYTES
            });
            let names: Vec<_> = turn.map(|(name, _)| name.clone()).collect();
            names
                .iter()
                .zip(self.get_all(&names)?)
                .try_for_each(|(name, bytes)| visit(name, bytes))?;
            objects = &objects[names.len()..];
        }
        Ok(())
    }
}
