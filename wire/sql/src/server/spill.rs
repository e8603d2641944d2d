//! The room on the disk for what does not fit in a worker's memory.
//!
//! A worker asks before it writes. Its files have no names, so they end with it.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use stoa_engine::host::Engine;

use crate::error::SqlError;
use crate::server::running::{Registry, Running};

pub(super) struct SpillSpace {
    engine: Engine,
    pub(super) directory: PathBuf,
    limit_bytes: Option<u64>,
}

impl SpillSpace {
    pub(super) fn new(
        engine: Engine,
        directory: Option<PathBuf>,
        limit_bytes: Option<u64>,
    ) -> SpillSpace {
        SpillSpace {
            directory: directory.unwrap_or_else(|| engine.directory().join("spill")),
            engine,
            limit_bytes,
        }
    }

    /// An upload has no limit but the disk, where its table must fit too.
    pub(super) fn grant(
        &self,
        to: &Running,
        bytes: u64,
        is_upload: bool,
        registry: &Registry,
    ) -> Result<(), SqlError> {
        let directory = self.directory.display();
        let unusable = |error| SqlError::OutOfSpace(format!("cannot use {directory}: {error}"));
        std::fs::create_dir_all(&self.directory).map_err(unusable)?;
        let disk = rustix::fs::statvfs(&self.directory).map_err(|error| unusable(error.into()))?;
        let limit_bytes = self.limit_bytes.unwrap_or(disk.f_blocks * disk.f_frsize / 4);
        if is_upload { &to.uploaded_bytes } else { &to.spill_bytes }.fetch_add(bytes, Relaxed);
        let used_bytes: u64 =
            registry.all().iter().map(|running| running.spill_bytes.load(Relaxed)).sum();
        if used_bytes > limit_bytes && !is_upload {
            let limit = format!(
                "all queries together may spill {} MiB. Narrow it, or raise --spill-size",
                limit_bytes >> 20
            );
            return Err(SqlError::OutOfSpace(limit));
        }
        self.check_log_has_room(bytes)
    }

    /// Whether the log would have all the room that it keeps for itself, with `more_bytes` spilled.
    pub(super) fn check_log_has_room(&self, more_bytes: u64) -> Result<(), SqlError> {
        let device = |path| rustix::fs::stat(path).map(|status| status.st_dev).ok();
        match device(&*self.directory) == device(self.engine.directory()) && self.engine.spare_disk_bytes() <= more_bytes {
            true => Err(SqlError::OutOfSpace("what is left of it is kept for events. Add space, or give --spill-dir on another disk".into())),
            false => Ok(()),
        }
    }
}
