//! A whole sealed file, read by ranges of verified bytes.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use stoa_io::{Access, File, StorageError};

use crate::data_file::SealedFile;
use crate::sealed::checked::{Checked, Source};
use crate::sealed::footer::{Footer, read_tail};

/// An open sealed file. It can be read even after it has been replaced.
pub struct Download(Checked, SealedFile, Arc<dyn File>);

impl Download {
    /// It blocks.
    pub fn open(footer: &Footer) -> Result<Download, StorageError> {
        let file = footer.open_file(Access::Cached)?;
        Ok(Download(footer.checked(Source::File(file.clone())), footer.file, file))
    }

    /// `range` lies in the file. It blocks.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes, StorageError> {
        let tail = self.1.tail_position;
        let before_tail = match range.start < tail {
            true => self.0.read(range.start, (range.end.min(tail) - range.start) as usize)?,
            false => Bytes::new(),
        };
        if range.end <= tail {
            return Ok(before_tail);
        }
        let in_tail = range.start.saturating_sub(tail) as usize..(range.end - tail) as usize;
        Ok([before_tail, read_tail(&*self.2, &self.0.path, self.1)?.slice(in_tail)].concat().into())
    }
}
