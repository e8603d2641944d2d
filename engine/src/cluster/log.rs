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
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;

use super::commit::{self, HEADER_BYTES, Header, Number};
use crate::bucket::{Bucket, Condition, Scratch, ScratchFile};
use crate::disk::File;
use crate::ids::{Nonce, SegmentNumber, ShardId};
use crate::segment::{HEAD_BYTES, Manifest, SegmentId, Slot};

/// The content of a fence, and of a first commit that has been emptied.
const FENCE: Bytes = Bytes::from_static(b"STOAFENC");

#[derive(Debug)]
pub(super) struct Log {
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
    /// Held while the copy is made.
    copy: Mutex<Option<ScratchFile>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}

fn deposed() -> io::Error {
    io::Error::other("another node has taken the shard")
}

impl Log {
    /// Ends the old owner's log with a fence.
    pub(super) fn claim(
        bucket: Arc<dyn Bucket>,
        scratch: Arc<Scratch>,
        shard: ShardId,
        writer: Nonce,
    ) -> io::Result<Log> {
        // Each object, with its length unless it is a fence.
        let mut objects = BTreeMap::<Number, Option<u64>>::new();
        let fence = loop {
            let after = objects.keys().next_back().map(|last| last.name()).unwrap_or_default();
            for listed in bucket.list(&commit::folder(shard), &after)? {
                let length = (listed.length >= HEADER_BYTES as u64).then_some(listed.length);
                objects.extend(Number::parse(&listed.name).map(|number| (number, length)));
            }
            let next = match objects.last_key_value() {
                Some((last, None)) => break *last,
                Some((last, Some(_))) => Number { index: last.index + 1, ..*last },
                None => Number { segment: SegmentNumber(0), index: 1 },
            };
            if bucket.put_and_learn(&next.object(shard), &[FENCE], &Condition::Absent)?.is_some() {
                objects.insert(next, None);
                break next;
            }
        };
        let is_fenced = |segment| {
            let all =
                objects.range(Number { segment, index: 1 }..=Number { segment, index: u64::MAX });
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
        Ok(Log { bucket, scratch, shard, writer, first, segments: segments.into() })
    }

    pub(super) fn segments(&self) -> Vec<SegmentNumber> {
        lock(&self.segments).keys().copied().collect()
    }

    pub(super) fn create(self: &Arc<Self>, number: SegmentNumber) -> io::Result<Arc<dyn File>> {
        if number < self.first {
            return Err(io::Error::other("the log's newest commits are gone from the bucket"));
        }
        let (copy, file) = self.scratch.create()?;
        let segment = Segment {
            begins_epoch: number == self.first,
            copy: Some(copy).into(),
            ..Segment::default()
        };
        let segment = Arc::new(segment);
        lock(&self.segments).insert(number, segment.clone());
        let id = SegmentId { shard: self.shard, number };
        Ok(Arc::new(ActiveSegment {
            log: self.clone(),
            id,
            segment,
            file,
            ends: Mutex::new((HEAD_BYTES, None)),
        }))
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
            (Number { segment: number, index: *index }.object(self.shard), *length)
        };
        let objects: Vec<_> = lock(&segment.objects).iter().map(object).collect();
        let mut manifest = Manifest { length: HEAD_BYTES, ..Manifest::default() };
        self.bucket.read_each(&objects, |name, bytes| {
            let header = Header::decode(&bytes, id, manifest.length, &self.bucket.path(name));
            let header = header.map_err(|error| io::Error::other(error.cause()))?;
            manifest = header.manifest;
            file.write(header.start, &bytes[HEADER_BYTES..])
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
            let name = Number { segment: number, index }.object(self.shard);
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

/// Takes the writes of a segment's commits, and makes each flush one object.
#[derive(Debug)]
struct ActiveSegment {
    log: Arc<Log>,
    id: SegmentId,
    segment: Arc<Segment>,
    file: Arc<dyn File>,
    /// Where the bucket's bytes end, and the manifest that waits for its flush.
    ends: Mutex<(u64, Option<Manifest>)>,
}

impl File for ActiveSegment {
    fn length(&self) -> io::Result<u64> {
        self.file.length()
    }

    fn read(&self, position: u64, length: usize) -> io::Result<Bytes> {
        self.file.read(position, length)
    }

    fn write(&self, position: u64, bytes: &[u8]) -> io::Result<()> {
        if position < HEAD_BYTES {
            let slot = Slot::decode(bytes, position, Path::new(""), self.id);
            lock(&self.ends).1 = slot.map_err(io::Error::other)?.manifest();
        }
        self.file.write(position, bytes)
    }

    fn allocate(&self, length: u64) -> io::Result<()> {
        self.file.allocate(length)
    }

    fn flush(&self) -> io::Result<()> {
        let (log, mut ends) = (&self.log, lock(&self.ends));
        let (start, manifest) = (ends.0, ends.1.take().expect("a flush follows its manifest"));
        let header = Header { writer: log.writer, start, manifest }.encode(self.id);
        let blocks = self.file.read(start, (manifest.length - start) as usize)?;
        let (number, length) = (
            Number { segment: self.id.number, index: manifest.commit },
            HEADER_BYTES + blocks.len(),
        );
        log.bucket
            .put_and_learn(&number.object(log.shard), &[header, blocks], &Condition::Absent)?
            .ok_or_else(deposed)?;
        if number == (Number { segment: log.first, index: 0 })
            && !log.bucket.list(&commit::folder(log.shard), &number.name())?.is_empty()
        {
            return Err(deposed());
        }
        lock(&self.segment.objects).push((number.index, length as u64));
        ends.0 = manifest.length;
        Ok(())
    }
}
