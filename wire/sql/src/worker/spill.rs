//! Files for what does not fit in memory. They have no names, so none outlives the worker.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::{SpillFile, SpillWriter, TempFileFactory};
use futures::Stream;

use crate::messages::Call;
use crate::worker::link::Link;

const GRANT_BYTES: u64 = 4 << 20;
const READ_BYTES: u64 = 128 << 10;

#[derive(Debug)]
struct Account {
    link: Arc<Link>,
    /// What the server has granted, and no file uses.
    unused_bytes: Mutex<u64>,
}

impl Account {
    fn take(&self, bytes: u64) -> io::Result<()> {
        let mut unused_bytes = self.unused_bytes.lock().expect("no holder panics");
        if bytes > *unused_bytes {
            let more_bytes = (bytes - *unused_bytes).next_multiple_of(GRANT_BYTES);
            self.link.call::<()>(Call::Spill(more_bytes))?;
            *unused_bytes += more_bytes;
        }
        *unused_bytes -= bytes;
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct SpillDirectory {
    path: PathBuf,
    account: Arc<Account>,
}

impl SpillDirectory {
    pub(super) fn new(link: Arc<Link>, path: PathBuf) -> SpillDirectory {
        SpillDirectory { path, account: Arc::new(Account { link, unused_bytes: Mutex::new(0) }) }
    }

    /// A grant is for one statement.
    pub(super) fn forget_grants(&self) {
        *self.account.unused_bytes.lock().expect("no holder panics") = 0;
    }

    pub(crate) fn create(&self) -> io::Result<Spilled> {
        // The server makes the directory with its first grant.
        self.account.take(1)?;
        let file = tempfile::tempfile_in(&self.path)?;
        Ok(Spilled(Arc::new(Contents { file, length: 0.into(), account: self.account.clone() })))
    }
}

impl TempFileFactory for SpillDirectory {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(self.create()?))
    }
}

/// Writes go to its end.
#[derive(Clone)]
pub(crate) struct Spilled(Arc<Contents>);

struct Contents {
    file: File,
    length: AtomicU64,
    account: Arc<Account>,
}

impl Drop for Contents {
    fn drop(&mut self) {
        *self.account.unused_bytes.lock().expect("no holder panics") += self.length.load(Relaxed);
    }
}

impl Spilled {
    pub(crate) fn file(&self) -> &File {
        &self.0.file
    }
}

impl Write for Spilled {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.account.take(bytes.len() as u64)?;
        self.0.file.write_all_at(bytes, self.0.length.load(Relaxed))?;
        self.0.length.fetch_add(bytes.len() as u64, Relaxed);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for Spilled {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

impl SpillFile for Spilled {
    fn size(&self) -> Option<u64> {
        Some(self.0.length.load(Relaxed))
    }

    /// It follows a file that is still being written.
    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let (contents, mut position) = (self.0.clone(), 0);
        let parts = std::iter::from_fn(move || {
            let length = Some(READ_BYTES.min(contents.length.load(Relaxed) - position))
                .filter(|length| *length > 0)?;
            let mut bytes = vec![0; length as usize];
            let read = contents.file.read_exact_at(&mut bytes, position);
            position += length;
            Some(read.map(|()| bytes.into()).map_err(Into::into))
        });
        Ok(Box::pin(futures::stream::iter(parts)))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}
