//! What a running shard asks of the disk. Operations complete in any order.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Access, AlignedBuffer, Disk, File};

#[derive(Debug)]
pub(crate) enum Operation {
    /// Makes a segment of `length` zeros, with a durable name.
    Create {
        path: PathBuf,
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
    Flush {
        file: Arc<dyn File>,
    },
    Remove {
        path: PathBuf,
    },
}

#[derive(Debug)]
pub(crate) struct Completion {
    pub(crate) operation: Operation,
    /// Holds the file that [`Operation::Create`] made.
    pub(crate) result: io::Result<Option<Arc<dyn File>>>,
}

impl Operation {
    /// Carries the operation out with blocking calls.
    pub(crate) fn run(self, disk: &dyn Disk) -> Completion {
        let result = match &self {
            Operation::Create { path, length } => {
                disk.create(path, Access::Direct).and_then(|file| {
                    file.allocate(*length)?;
                    disk.flush_directory(
                        path.parent().expect("a segment is in its shard's directory"),
                    )?;
                    Ok(Some(file))
                })
            }
            Operation::Allocate { file, length } => file.allocate(*length).map(|()| None),
            Operation::Zero { file, from, length } => {
                let mut zeros = AlignedBuffer::default();
                zeros.extend(&[0]);
                zeros.pad_to((length - from) as usize);
                file.write(*from, &zeros).map(|()| None)
            }
            Operation::Write { file, position, buffer, .. } => {
                file.write(*position, buffer).map(|()| None)
            }
            Operation::Flush { file } => file.flush().map(|()| None),
            Operation::Remove { path } => disk.remove(path).map(|()| None),
        };
        Completion { operation: self, result }
    }
}
