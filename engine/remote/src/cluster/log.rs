//! The commit log in a bucket: an object for each commit.
//!
//! Every node has one for every shard. The owner's has claimed the log, and the others read segments
//! through the owner. What the owner removes stays in the bucket for a while, because other nodes'
//! queries hold no pins.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fmt, io};

use stoa_format::{Manifest, Nonce, SegmentNumber, ShardId};
use stoa_io::{Access, Bucket, Clock, File};
use stoa_storage::{CommitLog, CommitRules, Ownership};

use crate::cache::SealedCache;
use crate::cluster::claimed_log::ClaimedLog;
use crate::cluster::membership::Lease;
use crate::scratch::Scratch;

/// What all the shards of a node share.
#[derive(Clone, Debug)]
pub struct NodeStorage {
    pub bucket: Arc<dyn Bucket>,
    pub scratch: Arc<Scratch>,
    pub cache: Arc<SealedCache>,
    pub clock: Arc<dyn Clock>,
    /// Each commit is a request that costs money, so they begin at least this far apart.
    pub linger_us: i64,
    /// A simulation has none.
    pub lease: Option<Arc<Lease>>,
}

/// A segment in a bucket closes after this many commits, because a new owner reads each of them.
const MAX_OBJECTS_IN_SEGMENT: u64 = 512;
/// A new owner copies all of these before it can serve the quiet table that spans them.
const MAX_SEGMENTS_IN_SPAN: u64 = 4;

type OpenAtOwner = Box<dyn Fn(SegmentNumber) -> io::Result<Arc<dyn File>> + Send + Sync>;

pub struct BucketLog {
    pub(crate) storage: NodeStorage,
    pub(crate) shard: ShardId,
    open_at_owner: OpenAtOwner,
    owned: Mutex<Option<Owned>>,
}

struct Owned {
    log: Arc<ClaimedLog>,
    /// Each with the time of its removal, the oldest first.
    garbage: VecDeque<(i64, Garbage)>,
}

#[derive(Clone)]
pub(super) enum Garbage {
    Segment(SegmentNumber),
    /// The name of its object.
    Sealed(String),
}

impl BucketLog {
    pub fn new(storage: NodeStorage, shard: ShardId, open_at_owner: OpenAtOwner) -> Arc<BucketLog> {
        Arc::new(BucketLog { storage, shard, open_at_owner, owned: Mutex::default() })
    }

    fn owned(&self) -> MutexGuard<'_, Option<Owned>> {
        self.owned.lock().expect("no holder panics")
    }

    pub(super) fn log(&self) -> io::Result<Arc<ClaimedLog>> {
        let log = self.owned().as_ref().map(|owned| owned.log.clone());
        log.ok_or_else(|| io::Error::other("this node does not own the shard"))
    }

    /// Fences the old owner, so that the shard can be opened. Returns whether it has ever committed.
    pub fn claim(&self) -> io::Result<bool> {
        let NodeStorage { bucket, scratch, clock, .. } = self.storage.clone();
        let log = Arc::new(ClaimedLog::claim(bucket, scratch, self.shard, Nonce::new(&*clock))?);
        let has_commits = !log.segments().is_empty();
        *self.owned() = Some(Owned { log, garbage: VecDeque::new() });
        Ok(has_commits)
    }

    /// The next owner finds the garbage again, as files that the state does not name.
    pub fn release(&self) {
        *self.owned() = None;
    }

    /// Has it deleted later, if this node is the owner.
    pub(super) fn abandon(&self, unused: Garbage) {
        if let Some(Owned { log, garbage }) = &mut *self.owned() {
            if let Garbage::Segment(number) = unused {
                log.drop_copy(number);
            }
            garbage.push_back((self.storage.clock.steady_ms(), unused));
        }
    }

    /// Deletes what was removed at `before_ms` or earlier.
    pub fn collect(&self, before_ms: i64) -> io::Result<()> {
        let (log, due) = match &*self.owned() {
            Some(Owned { log, garbage }) => {
                let due = garbage.iter().take_while(|(removed_ms, _)| *removed_ms <= before_ms);
                (log.clone(), due.map(|(_, garbage)| garbage.clone()).collect::<Vec<_>>())
            }
            None => return Ok(()),
        };
        let mut sealed = Vec::new();
        for garbage in &due {
            match garbage {
                Garbage::Segment(number) => log.delete(*number)?,
                Garbage::Sealed(object) => sealed.push(object.clone()),
            }
        }
        if !sealed.is_empty() {
            self.storage.bucket.delete(&sealed)?;
        }
        if let Some(owned) = self.owned().as_mut().filter(|owned| Arc::ptr_eq(&owned.log, &log)) {
            owned.garbage.drain(..due.len());
        }
        Ok(())
    }
}

impl CommitLog for BucketLog {
    fn rules(&self) -> CommitRules {
        CommitRules {
            is_flush: false,
            linger_us: self.storage.linger_us,
            commits_in_segment: MAX_OBJECTS_IN_SEGMENT,
            segments_in_span: MAX_SEGMENTS_IN_SPAN,
        }
    }

    fn ownership(&self) -> Ownership {
        match self.storage.lease.as_ref().is_none_or(|lease| lease.holds()) {
            true => Ownership::Leased,
            false => Ownership::Lapsed,
        }
    }

    fn segments(&self, _: &[String]) -> io::Result<Vec<SegmentNumber>> {
        Ok(self.log()?.segments())
    }

    fn create(&self, segment: SegmentNumber, length: u64) -> io::Result<Arc<dyn File>> {
        let file = self.log()?.create(segment)?;
        file.allocate(length).map(|()| file)
    }

    fn commit(
        &self,
        segment: SegmentNumber,
        file: &dyn File,
        manifest: Manifest,
    ) -> io::Result<()> {
        self.log()?.commit(segment, file, manifest)
    }

    fn open(&self, segment: SegmentNumber, _: Access) -> io::Result<Arc<dyn File>> {
        self.log().map_or_else(|_| (self.open_at_owner)(segment), |log| log.open(segment))
    }

    fn remove(&self, segment: SegmentNumber) -> io::Result<()> {
        self.abandon(Garbage::Segment(segment));
        Ok(())
    }
}

impl fmt::Debug for BucketLog {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "BucketLog({}, shard {})", self.storage.bucket.url(), self.shard)
    }
}
