//! What a running shard wants done to its files. Operations complete in any order.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use stoa_format::{Manifest, SegmentNumber};
use stoa_io::{AlignedBuffer, File};

use crate::store::Store;

#[derive(Debug)]
pub enum LogOperation {
    /// Makes a segment of `length` zeros, with a durable name.
    Create {
        segment: SegmentNumber,
        length: u64,
    },
    Allocate {
        file: Arc<dyn File>,
        length: u64,
    },
    /// Grows the file from `from` to `length` by writing zeros. Flushing what is then written there
    /// changes nothing in the file system's own records, and so takes less time.
    Zero {
        file: Arc<dyn File>,
        from: u64,
        length: u64,
    },
    /// `commit` tells the shard, on completion, which commit the bytes belong to.
    Write {
        file: Arc<dyn File>,
        position: u64,
        buffer: AlignedBuffer,
        commit: u64,
    },
    /// Makes all that has been written up to the manifest's length durable.
    Commit {
        segment: SegmentNumber,
        file: Arc<dyn File>,
        manifest: Manifest,
    },
    Remove {
        path: PathBuf,
    },
}

#[derive(Debug)]
pub struct Completion {
    pub operation: LogOperation,
    /// Holds the file that [`LogOperation::Create`] made.
    pub result: io::Result<Option<Arc<dyn File>>>,
}

impl LogOperation {
    /// Carries the operation out with blocking calls.
    pub fn run(self, store: &Store) -> Completion {
        let result = match &self {
            LogOperation::Create { segment, length } => {
                store.log.create(*segment, *length).map(Some)
            }
            LogOperation::Allocate { file, length } => file.allocate(*length).map(|()| None),
            LogOperation::Zero { file, from, length } => {
                let mut zeros = AlignedBuffer::default();
                zeros.extend(&[0]);
                zeros.pad_to((length - from) as usize);
                file.write(*from, &zeros).map(|()| None)
            }
            LogOperation::Write { file, position, buffer, .. } => {
                file.write(*position, buffer).map(|()| None)
            }
            LogOperation::Commit { segment, file, manifest } => {
                store.log.commit(*segment, &**file, *manifest).map(|()| None)
            }
            LogOperation::Remove { path } => store.remove(path).map(|()| None),
        };
        Completion { operation: self, result }
    }
}
