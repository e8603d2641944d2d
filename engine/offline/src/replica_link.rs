//! What a data directory remembers of its replica.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoa_format::{Document, Nonce, SegmentNumber};
use stoa_io::{At, Clock, Disk, StorageError};
use stoa_shard::Shard;

const FILE_NAME: &str = "replica";
/// It is written first, so it is never the older of the two.
const COPY_NAME: &str = "replica.copy";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    pub url: String,
    /// Names this directory in the replica's head. A backup of the directory has it too.
    pub writer: Nonce,
    /// Where the last run that reached the bucket had got to, if a later one has begun. A replica
    /// that is further than this was written by another copy of the directory.
    pub reach: Option<Reach>,
    pub has_connected: bool,
    /// Whether some sealed files may be only in the bucket.
    pub is_tiered: bool,
}

/// How far the shards have got.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reach {
    pub layout: u32,
    /// Each shard's newest segment, and its length.
    pub ends: Vec<(SegmentNumber, u64)>,
}

impl Reach {
    /// Before these shards were opened.
    pub fn recovered(shards: &[Shard]) -> Reach {
        Reach {
            layout: shards[0].catalog().layout,
            ends: shards.iter().map(|shard| shard.recovered()).collect(),
        }
    }

    pub fn covers(&self, other: &Reach) -> bool {
        self.layout > other.layout
            || self.layout == other.layout
                && self.ends.iter().zip(&other.ends).all(|(own, other)| own >= other)
    }
}

impl Document for Link {
    const MAGIC: &[u8; 8] = b"STOALINK";
}

impl Link {
    pub fn new(url: &str, writer: Nonce) -> Link {
        Link { url: url.to_owned(), writer, reach: None, has_connected: false, is_tiered: false }
    }

    pub fn find(disk: &dyn Disk, directory: &Path) -> Result<Option<Link>, StorageError> {
        let exists = disk.list(directory).at(directory)?.iter().any(|name| name == FILE_NAME);
        let load = || match Link::load(disk, &directory.join(FILE_NAME)) {
            Err(error) if error.is_loss() => {
                tracing::warn!(error = error.cause(), "its copy is used");
                Link::load(disk, &directory.join(COPY_NAME)).map_err(|_| error)
            }
            loaded => loaded,
        };
        exists.then(load).transpose()
    }

    /// For whoever writes the directory and not its replica. What it writes must not make an old
    /// backup look newer than the replica.
    pub fn part_ways(
        disk: &Arc<dyn Disk>,
        directory: &Path,
        reach: Reach,
    ) -> Result<(), StorageError> {
        let Some(link) = Link::find(&**disk, directory)?.filter(|link| link.reach.is_none()) else {
            return Ok(());
        };
        LinkFile { link, disk: disk.clone(), directory: directory.to_owned() }
            .change(|link| link.reach = Some(reach))
    }

    /// For whoever needs every file, and has no bucket or another one.
    pub fn check_all_local(disk: &dyn Disk, directory: &Path) -> Result<(), StorageError> {
        let Some(Link { url, is_tiered: true, .. }) = Link::find(disk, directory)? else {
            return Ok(());
        };
        let detail = format!(
            "some of its sealed files are only in {url}. Serve it with --replicate-to {url}, \
             or let `stoa restore` make a directory that has them all"
        );
        Err(StorageError::unusable(directory, detail))
    }
}

/// A link, and where it is stored.
pub struct LinkFile {
    pub link: Link,
    pub disk: Arc<dyn Disk>,
    pub directory: PathBuf,
}

impl LinkFile {
    /// For a server that is starting. It stores nothing.
    pub fn open(
        disk: Arc<dyn Disk>,
        directory: &Path,
        url: &str,
        clock: &dyn Clock,
    ) -> Result<LinkFile, StorageError> {
        let link = match Link::find(&*disk, directory)? {
            Some(link) if link.url == url => link,
            Some(other) => {
                Link::check_all_local(&*disk, directory)?;
                Link { reach: other.reach, ..Link::new(url, other.writer) }
            }
            None => Link::new(url, Nonce::new(clock)),
        };
        Ok(LinkFile { link, disk, directory: directory.to_owned() })
    }

    pub fn change(&mut self, change: impl FnOnce(&mut Link)) -> Result<(), StorageError> {
        let mut next = self.link.clone();
        change(&mut next);
        next.store_as(&*self.disk, &self.directory, &[COPY_NAME, FILE_NAME])
            .map(|()| self.link = next)
    }
}
