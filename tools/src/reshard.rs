//! `reshard`.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use indicatif::ProgressBar;
use stoa_engine::disk::{DirectoryLock, OsDisk};

pub(crate) fn run(path: &Path, shards: u16) -> Result<()> {
    let (_lock, bar) = (DirectoryLock::acquire(path)?, ProgressBar::new(shards.into()));
    stoa_engine::offline::reshard(Arc::new(OsDisk::CACHED), path, shards, |built| {
        bar.set_position(built.into())
    })?;
    bar.finish_and_clear();
    Ok(writeln!(io::stdout(), "The shard count of {} is now {shards}", path.display())?)
}
