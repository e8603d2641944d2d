//! Files that an edit has replaced, until they can be removed.
//!
//! Invariant: a file is removed only when both manifest slots cover the change that replaced it, and
//! no reader holds a pin from before that change.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

/// The pins that a shard has handed out, and that readers may still hold.
#[derive(Clone, Debug, Default)]
pub struct Pins(Vec<Weak<()>>);

impl Pins {
    fn are_released(&self) -> bool {
        self.0.iter().all(|pin| pin.strong_count() == 0)
    }
}

#[derive(Debug)]
struct Retired {
    commit: u64,
    pin: Arc<()>,
    paths: Vec<PathBuf>,
}

/// Keeps the files that were live when it was taken on the disk.
#[derive(Clone, Debug, Default)]
pub struct FilePin(#[expect(dead_code, reason = "it is held")] Arc<()>);

#[derive(Debug, Default)]
pub struct Retirement {
    /// Readers hold a clone of this while they use the files that are live now.
    pin: Arc<()>,
    /// What readers hold of the shard's earlier lives. They may use any file that is on the disk.
    inherited: Pins,
    retired: VecDeque<Retired>,
    removing: usize,
}

impl Retirement {
    pub fn inheriting(inherited: Pins) -> Retirement {
        Retirement { inherited, ..Retirement::default() }
    }

    pub fn pin(&self) -> FilePin {
        FilePin(self.pin.clone())
    }

    /// For the shard's next life. This one serves reads until then, and so holds them all.
    pub fn pins(&self) -> Pins {
        let Retirement { pin, inherited, retired, .. } = self;
        let own = retired.iter().map(|retired| &retired.pin).chain([pin]).map(Arc::downgrade);
        Pins(inherited.0.iter().filter(|pin| pin.strong_count() > 0).cloned().chain(own).collect())
    }

    /// Schedules the removal of files that `commit` leaves unused.
    pub fn retire(&mut self, commit: u64, mut paths: Vec<PathBuf>) {
        paths.sort();
        paths.dedup();
        if !paths.is_empty() {
            self.retired.push_back(Retired { commit, pin: std::mem::take(&mut self.pin), paths });
        }
    }

    /// The files that have been replaced and not yet removed. A reader may still use them.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.retired.iter().flat_map(|retired| &retired.paths)
    }

    fn is_oldest_unpinned(&self) -> bool {
        self.retired.front().is_some_and(|oldest| Arc::strong_count(&oldest.pin) == 1)
            && self.inherited.are_released()
    }

    /// Whether a replaced file that no reader pins is still on the disk.
    pub fn has_files_to_remove(&self) -> bool {
        self.is_oldest_unpinned() || self.removing > 0
    }

    /// A file that can go, now that commit `durable` is. [`Retirement::removed`] must follow.
    pub fn next_removal(&mut self, durable: u64) -> Option<PathBuf> {
        if !self.is_oldest_unpinned() {
            return None;
        }
        let oldest = self.retired.front_mut().filter(|oldest| oldest.commit < durable)?;
        let path = oldest.paths.pop().expect("an entry leaves with its last path");
        if oldest.paths.is_empty() {
            self.retired.pop_front();
        }
        self.removing += 1;
        Some(path)
    }

    /// After a failure, the next recovery finds the file unused and tries again.
    pub fn removed(&mut self, path: &Path, failure: Option<io::Error>) {
        self.removing -= 1;
        // One that is not found had moved to the replica.
        if let Some(error) = failure.filter(|error| error.kind() != ErrorKind::NotFound) {
            tracing::warn!(path = %path.display(), %error, "could not remove an unused file");
        }
    }
}
