//! Many reads at once, so that a disk with a deep queue is kept busy.

#![expect(unsafe_code)]

use std::cell::RefCell;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use io_uring::{IoUring, opcode, types};

use crate::disk::File;
use crate::disk::aligned::{AlignedBuffer, SECTOR_BYTES};

/// Reads that are in flight together. More bytes gain nothing, and commits would queue behind them.
const DEPTH: usize = 64;
const BYTES_IN_FLIGHT: u64 = 12 << 20;
/// Neighbouring ranges become one read of up to this size, with the bytes between them.
const JOINED_BYTES: u64 = 1 << 20;
const GAP_BYTES: u64 = SECTOR_BYTES as u64;

thread_local! {
    /// `None` where the kernel refuses one more.
    static RING: RefCell<Option<IoUring>> = RefCell::new(IoUring::new(DEPTH as u32).ok());
}

/// Some bytes of a file.
pub type FileRange = (Arc<dyn File>, Range<u64>);

/// Reads each range. Those that follow one another closely in one file share a read, and its memory.
pub fn read_all(wanted: &[FileRange]) -> io::Result<Vec<Bytes>> {
    let (mut joined, mut positions) = (Vec::<FileRange>::new(), Vec::with_capacity(wanted.len()));
    for (file, range) in wanted {
        if range.is_empty() {
            positions.push(None);
            continue;
        }
        let joins = |(other, before): &&mut FileRange| {
            Arc::ptr_eq(file, other)
                && range.start.checked_sub(before.end).is_some_and(|gap| gap <= GAP_BYTES)
                && range.end - before.start <= JOINED_BYTES
        };
        match joined.last_mut().filter(joins) {
            Some((_, before)) => before.end = range.end,
            None => joined.push((file.clone(), range.clone())),
        }
        positions.push(Some(joined.len() - 1));
    }
    let mut read = Vec::with_capacity(joined.len());
    while read.len() < joined.len() {
        let (rest, mut size_bytes) = (&joined[read.len()..], 0);
        let count = rest.iter().take(DEPTH).take_while(|(_, range)| {
            let has_room = size_bytes < BYTES_IN_FLIGHT;
            size_bytes += range.end - range.start;
            has_room
        });
        let some = &rest[..count.count()];
        let mut early = read_in_ring(some).into_iter();
        for (file, range) in some {
            // Whatever went wrong in the ring, a plain read either succeeds or names it.
            let plain = || file.read(range.start, (range.end - range.start) as usize);
            read.push(early.next().flatten().map_or_else(plain, Ok)?);
        }
    }
    let part = |((_, range), at): (&FileRange, Option<usize>)| {
        let Some(at) = at else { return Bytes::new() };
        let start = joined[at].1.start;
        read[at].slice((range.start - start) as usize..(range.end - start) as usize)
    };
    Ok(wanted.iter().zip(positions).map(part).collect())
}

/// Has `None`, or nothing, for each range that it could not read whole.
fn read_in_ring(wanted: &[FileRange]) -> Vec<Option<Bytes>> {
    let descriptors: Option<Vec<_>> =
        wanted.iter().map(|(file, _)| file.ring_descriptor()).collect();
    let Some(descriptors) = descriptors.filter(|all| all.len() > 1) else { return Vec::new() };
    RING.with_borrow_mut(|kept| {
        let Some(ring) = kept else { return Vec::new() };
        let mut buffers = Vec::with_capacity(wanted.len());
        for ((_, range), descriptor) in wanted.iter().zip(descriptors) {
            let start = range.start - range.start % SECTOR_BYTES as u64;
            let length = ((range.end - start) as usize).next_multiple_of(SECTOR_BYTES);
            let mut buffer = AlignedBuffer::with_capacity(length);
            let target = buffer.storage().spare_capacity_mut().as_mut_ptr().cast();
            let entry =
                opcode::Read::new(types::Fd(descriptor), target, length as u32).offset(start);
            // SAFETY: the entry points to `length` spare bytes of a heap buffer, which is freed only
            // after its completion has been reaped, or never. `wanted` keeps the file open.
            unsafe { ring.submission().push(&entry.build().user_data(buffers.len() as u64)) }
                .expect("the queue is empty between calls, and has room for them all");
            buffers.push((buffer, 0));
        }
        let mut left = buffers.len();
        while left > 0 {
            if ring
                .submit_and_wait(left)
                .is_err_and(|error| error.kind() != io::ErrorKind::Interrupted)
            {
                // The kernel may yet write to them.
                std::mem::forget(buffers);
                *kept = None;
                return Vec::new();
            }
            for entry in ring.completion() {
                buffers[entry.user_data() as usize].1 =
                    usize::try_from(entry.result()).unwrap_or(0);
                left -= 1;
            }
        }
        let finish = |((mut buffer, count), (_, range)): ((AlignedBuffer, usize), &FileRange)| {
            let storage = buffer.storage();
            // SAFETY: the kernel has initialised the first `count` bytes of the spare capacity.
            unsafe { storage.set_len(storage.len() + count) };
            let skip = (range.start % SECTOR_BYTES as u64) as usize;
            let end = skip + (range.end - range.start) as usize;
            (end <= count).then(|| Bytes::from_owner(buffer).slice(skip..end))
        };
        buffers.into_iter().zip(wanted).map(finish).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::os::OsDisk;
    use crate::disk::{Access, Disk};

    #[test]
    fn any_ranges_read_as_they_do_one_by_one_and_one_past_the_end_fails() {
        let (directory, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let (path, mut bytes) = (directory.path().join("file"), vec![0; 3_000_001]);
        random.fill(&mut bytes);
        std::fs::write(&path, &bytes).unwrap();
        for disk in [OsDisk::CACHED, OsDisk::CACHED.with_ring()] {
            let (file, mut end) = (disk.open(&path, Access::Direct).unwrap(), 0);
            let mut next = || {
                let start = (end + random.u64(..8000)) % 2_900_000;
                end = start + random.u64(..100_000);
                (file.clone(), start..end)
            };
            let mut wanted: Vec<_> = std::iter::repeat_with(&mut next).take(300).collect();
            wanted.push((file.clone(), 3_000_000..3_000_001));
            for (read, (_, range)) in read_all(&wanted).unwrap().iter().zip(&wanted) {
                assert!(read == &bytes[range.start as usize..range.end as usize]);
            }
            wanted.push((file, 2_999_999..3_000_002));
            assert_eq!(read_all(&wanted).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
        }
    }
}
