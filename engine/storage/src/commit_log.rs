//! Where a shard's commits go.
//!
//! A shard writes a commit's blocks and its manifest to the file that its log gave it for the
//! segment, and then has the log commit them. A local disk does that with one flush. A bucket does it
//! with one object.

use std::fmt::Debug;
use std::io;
use std::sync::Arc;

use stoa_format::{Manifest, SegmentNumber};
use stoa_io::{Access, File};

/// The segments of one shard. Every call may block, but [`CommitLog::rules`] and
/// [`CommitLog::ownership`].
pub trait CommitLog: Debug + Send + Sync {
    fn rules(&self) -> CommitRules;

    fn ownership(&self) -> Ownership;

    /// In any order. `names` are those in the shard's directory, which may be very many.
    fn segments(&self, names: &[String]) -> io::Result<Vec<SegmentNumber>>;

    /// Begins a segment. The file reads as `length` zeros.
    fn create(&self, segment: SegmentNumber, length: u64) -> io::Result<Arc<dyn File>>;

    /// Makes the segment durable as far as `manifest` says. All of that has been written to `file`,
    /// which [`CommitLog::create`] returned. After an error the commit may or may not be there.
    fn commit(&self, segment: SegmentNumber, file: &dyn File, manifest: Manifest)
    -> io::Result<()>;

    fn open(&self, segment: SegmentNumber, access: Access) -> io::Result<Arc<dyn File>>;

    fn remove(&self, segment: SegmentNumber) -> io::Result<()>;
}

/// How a log wants its commits cut. They never change.
#[derive(Clone, Copy, Debug)]
pub struct CommitRules {
    /// Whether a commit is nothing but a flush of the segment's file. Then io_uring can make it, and
    /// a crash can tear it. Otherwise it is a request, which holds all of it in memory.
    pub is_flush: bool,
    /// Commits begin at least this far apart, unless they are large.
    pub linger_us: i64,
    /// A segment closes after this many.
    pub commits_in_segment: u64,
    /// The most segments over which a quiet table's rows gather before they are sealed.
    pub segments_in_span: u64,
}

/// Whether this process is the one that serves the shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// Nobody else can ever commit.
    Permanent,
    /// Nobody else can for now.
    Leased,
    /// Somebody else may have newer commits.
    Lapsed,
}
