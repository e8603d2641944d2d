//! The commit log on a local disk: a file for each segment, and a flush for each commit.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use stoa_format::{Manifest, SegmentNumber};
use stoa_io::{Access, Disk, File};

use crate::commit_log::{CommitLog, CommitRules, Ownership};
use crate::names::{segment_name, segment_number};

#[derive(Debug)]
pub struct LocalLog {
    disk: Arc<dyn Disk>,
    directory: PathBuf,
}

impl LocalLog {
    /// `directory` is the shard's own.
    pub fn new(disk: Arc<dyn Disk>, directory: PathBuf) -> LocalLog {
        LocalLog { disk, directory }
    }

    fn path(&self, segment: SegmentNumber) -> PathBuf {
        self.directory.join(segment_name(segment))
    }
}

impl CommitLog for LocalLog {
    fn rules(&self) -> CommitRules {
        CommitRules {
            is_flush: true,
            linger_us: 0,
            commits_in_segment: u64::MAX,
            segments_in_span: u64::MAX,
        }
    }

    fn ownership(&self) -> Ownership {
        Ownership::Permanent
    }

    fn segments(&self, names: &[String]) -> io::Result<Vec<SegmentNumber>> {
        Ok(names.iter().filter_map(|name| segment_number(name)).collect())
    }

    fn create(&self, segment: SegmentNumber, length: u64) -> io::Result<Arc<dyn File>> {
        let file = self.disk.create(&self.path(segment), Access::Direct)?;
        file.allocate(length)?;
        self.disk.flush_directory(&self.directory)?;
        Ok(file)
    }

    fn commit(&self, _: SegmentNumber, file: &dyn File, _: Manifest) -> io::Result<()> {
        file.flush()
    }

    fn open(&self, segment: SegmentNumber, access: Access) -> io::Result<Arc<dyn File>> {
        self.disk.open(&self.path(segment), access)
    }

    fn remove(&self, segment: SegmentNumber) -> io::Result<()> {
        self.disk.remove(&self.path(segment))
    }
}
