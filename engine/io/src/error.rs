//! Failures of the stored data, or of the disk under it.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The version of every file format that this build writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 2;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StorageError {
    #[error("{path}: {cause}")]
    Io { path: PathBuf, cause: Arc<io::Error> },
    #[error("{path} is damaged: {detail}. `stoa-tools repair` shows what can be saved")]
    Damaged { path: PathBuf, detail: String },
    #[error(
        "{path} has format version {version}, and this Stoa reads up to {FORMAT_VERSION}. \
         Use a newer Stoa"
    )]
    NewerFormat { path: PathBuf, version: u32 },
    #[error("{path}: {detail}")]
    Unusable { path: PathBuf, detail: String },
}

impl StorageError {
    pub fn io(path: &Path, cause: io::Error) -> StorageError {
        match cause.kind() {
            io::ErrorKind::UnexpectedEof => StorageError::damaged(path, "it is cut short"),
            _ => StorageError::Io { path: path.to_owned(), cause: Arc::new(cause) },
        }
    }

    pub fn damaged(path: &Path, detail: impl Display) -> StorageError {
        StorageError::Damaged { path: path.to_owned(), detail: detail.to_string() }
    }

    pub fn unusable(path: &Path, detail: impl Display) -> StorageError {
        StorageError::Unusable { path: path.to_owned(), detail: detail.to_string() }
    }

    /// Only for a version that a checksum has confirmed. Any other may be damage.
    pub fn check_version(path: &Path, version: u32) -> Result<(), StorageError> {
        if version > FORMAT_VERSION {
            return Err(StorageError::NewerFormat { path: path.to_owned(), version });
        }
        Ok(())
    }

    /// The message without its advice.
    pub fn cause(&self) -> String {
        match self {
            StorageError::Damaged { path, detail } => {
                format!("{} is damaged: {detail}", path.display())
            }
            other => other.to_string(),
        }
    }

    /// Whether the bytes are wrong or gone, so that reading them again cannot help.
    pub fn is_loss(&self) -> bool {
        match self {
            StorageError::Damaged { .. } => true,
            StorageError::Io { cause, .. } => {
                cause.kind() == io::ErrorKind::NotFound || cause.raw_os_error() == Some(libc::EIO)
            }
            StorageError::NewerFormat { .. } | StorageError::Unusable { .. } => false,
        }
    }
}

/// Adds the file's name to an I/O error.
pub trait At<T> {
    fn at(self, path: &Path) -> Result<T, StorageError>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, StorageError> {
        self.map_err(|cause| StorageError::io(path, cause))
    }
}
