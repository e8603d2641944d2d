//! A shard's segments in a bucket, as one owner sees them: one create-only object for each commit.
//!
//! An owner whose last commit is `(S, c)` next creates `(S, c + 1)`, or `(S + 1, 0)` if it rolls. A
//! claimant takes both names, so the old owner can commit nothing more:
//!
//! 1. It creates a fence at `(S, c + 1)`. If the old owner was quicker, it tries the next number.
//! 2. It recovers from `S`, which can no longer change, and its first commit is `(S + 1, 0)`.
//! 3. It lists what follows that commit, and gives up if there is anything. A claimant that stalled
//!    before step 1 finds its numbers free again, because others have used and deleted them.
//!
//! Fences stay for ever, and an epoch's first commit is emptied but never deleted. So an owner that
//! stalls after step 3 never finds its next number free.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use stoa_format::{HEAD_BYTES, Manifest, Nonce, SegmentId, SegmentNumber, ShardId};
use stoa_io::{Bucket, Condition, File};

use crate::cluster::commit::{self, COMMIT_HEADER_BYTES, CommitHeader, CommitNumber};
use crate::scratch::{Scratch, ScratchFile};

/// The content of a fence, and of a first commit that has been emptied.
const FENCE: Bytes = Bytes::from_static(b"STOAFENC");

#[derive(Debug)]
pub(super) struct ClaimedLog {
    bucket: Arc<dyn Bucket>,
    scratch: Arc<Scratch>,
    shard: ShardId,
    writer: Nonce,
    /// Where this owner's first commit goes.
    first: SegmentNumber,
    segments: Mutex<BTreeMap<SegmentNumber, Arc<Segment>>>,
}

#[derive(Debug, Default)]
struct Segment {
    begins_epoch: bool,
    /// Each object's index and length.
    objects: Mutex<Vec<(u64, u64)>>,
    /// Where the bytes in the bucket end, if this owner began the segment.
    end: Mutex<Option<u64>>,
    /// Held while the copy is made.
    copy: Mutex<Option<ScratchFile>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}

fn deposed() -> io::Error {
    io::Error::other("another node has taken the shard")
}

impl ClaimedLog {
    /// Ends the old owner's log with a fence.
    pub(super) fn claim(
        bucket: Arc<dyn Bucket>,
        scratch: Arc<Scratch>,
        shard: ShardId,
        writer: Nonce,
    ) -> io::Result<ClaimedLog> {
        // Each object, with its length unless it is a fence.
        let mut objects = BTreeMap::<CommitNumber, Option<u64>>::new();
        let fence = loop {
            let after = objects.keys().next_back().map(|last| last.name()).unwrap_or_default();
            for listed in bucket.list(&commit::folder(shard), &after)? {
                let length = (listed.length >= COMMIT_HEADER_BYTES as u64).then_some(listed.length);
                objects.extend(CommitNumber::parse(&listed.name).map(|number| (number, length)));
            }
            let next = match objects.last_key_value() {
                Some((last, None)) => break *last,
                Some((last, Some(_))) => CommitNumber { index: last.index + 1, ..*last },
                None => CommitNumber { segment: SegmentNumber(0), index: 1 },
            };
            if bucket.put_and_learn(&next.object(shard), &[FENCE], &Condition::Absent)?.is_some() {
                objects.insert(next, None);
                break next;
            }
        };
        let is_fenced = |segment| {
            let all = objects.range(
                CommitNumber { segment, index: 1 }..=CommitNumber { segment, index: u64::MAX },
            );
            all.into_iter().any(|(_, length)| length.is_none())
        };
        let mut segments = BTreeMap::<_, Arc<Segment>>::new();
        for (number, length) in
            objects.iter().filter_map(|(number, length)| Some((number, (*length)?)))
        {
            let segment = segments.entry(number.segment).or_insert_with(|| {
                let begins_epoch = is_fenced(SegmentNumber(number.segment.0.saturating_sub(1)));
                Arc::new(Segment { begins_epoch, ..Segment::default() })
            });
            lock(&segment.objects).push((number.index, length));
        }
        let first = SegmentNumber(fence.segment.0 + 1);
        Ok(ClaimedLog { bucket, scratch, shard, writer, first, segments: segments.into() })
    }

    pub(super) fn segments(&self) -> Vec<SegmentNumber> {
        lock(&self.segments).keys().copied().collect()
    }

    pub(super) fn create(&self, number: SegmentNumber) -> io::Result<Arc<dyn File>> {
        if number < self.first {
            return Err(io::Error::other("the log's newest commits are gone from the bucket"));
        }
        let (copy, file) = self.scratch.create()?;
        let segment = Segment {
            begins_epoch: number == self.first,
            copy: Some(copy).into(),
            end: Some(HEAD_BYTES).into(),
            ..Segment::default()
        };
        lock(&self.segments).insert(number, Arc::new(segment));
        Ok(file)
    }

    /// Makes one object of what `file` has gained since the segment's last commit.
    pub(super) fn commit(
        &self,
        segment: SegmentNumber,
        file: &dyn File,
        manifest: Manifest,
    ) -> io::Result<()> {
        let own = lock(&self.segments).get(&segment).cloned().ok_or_else(deposed)?;
        let mut end = lock(&own.end);
        let start = end.ok_or_else(deposed)?;
        let id = SegmentId { shard: self.shard, number: segment };
        let header = CommitHeader { writer: self.writer, start, manifest }.encode(id);
        let blocks = file.read(start, (manifest.length - start) as usize)?;
        let (number, length) =
            (CommitNumber { segment, index: manifest.commit }, COMMIT_HEADER_BYTES + blocks.len());
        self.bucket
            .put_and_learn(&number.object(self.shard), &[header, blocks], &Condition::Absent)?
            .ok_or_else(deposed)?;
        if number == (CommitNumber { segment: self.first, index: 0 })
            && !self.bucket.list(&commit::folder(self.shard), &number.name())?.is_empty()
        {
            return Err(deposed());
        }
        lock(&own.objects).push((number.index, length as u64));
        *end = Some(manifest.length);
        Ok(())
    }

    /// Copies the segment to the local disk, unless it is there.
    pub(super) fn open(&self, number: SegmentNumber) -> io::Result<Arc<dyn File>> {
        let segment = lock(&self.segments).get(&number).cloned().ok_or(io::ErrorKind::NotFound)?;
        let mut copy = lock(&segment.copy);
        if let Some(copy) = &*copy {
            return copy.open();
        }
        let (id, (kept, file)) = (SegmentId { shard: self.shard, number }, self.scratch.create()?);
        let object = |(index, length): &(u64, u64)| {
            (CommitNumber { segment: number, index: *index }.object(self.shard), *length)
        };
        let objects: Vec<_> = lock(&segment.objects).iter().map(object).collect();
        let mut manifest = Manifest { length: HEAD_BYTES, ..Manifest::default() };
        self.bucket.read_each(&objects, |name, bytes| {
            let header = CommitHeader::decode(&bytes, id, manifest.length, &self.bucket.path(name));
            let header = header.map_err(|error| io::Error::other(error.cause()))?;
            manifest = header.manifest;
            file.write(header.start, &bytes[COMMIT_HEADER_BYTES..])
        })?;
        manifest.write_to_both_slots(&*file, id)?;
        *copy = Some(kept);
        Ok(file)
    }

    pub(super) fn drop_copy(&self, number: SegmentNumber) {
        let segment = lock(&self.segments).get(&number).cloned();
        // One that is being made goes when the segment is deleted.
        if let Some(Ok(mut copy)) = segment.as_ref().map(|segment| segment.copy.try_lock()) {
            *copy = None;
        }
    }

    pub(super) fn delete(&self, number: SegmentNumber) -> io::Result<()> {
        let Some(segment) = lock(&self.segments).get(&number).cloned() else { return Ok(()) };
        let mut names = Vec::new();
        for (index, _) in lock(&segment.objects).clone() {
            let name = CommitNumber { segment: number, index }.object(self.shard);
            match index == 0 && segment.begins_epoch {
                true => drop(self.bucket.put(&name, &[FENCE], &Condition::Always)?),
                false => names.push(name),
            }
        }
        self.bucket.delete(&names)?;
        lock(&self.segments).remove(&number);
        Ok(())
    }
}
