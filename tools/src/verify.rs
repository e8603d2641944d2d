//! `verify` and `repair`.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use indicatif::ProgressBar;
use stoa_engine::disk::{DirectoryLock, OsDisk};

/// Prints what is damaged, and returns how many findings there are.
fn report(path: &Path) -> Result<usize> {
    let bar = ProgressBar::no_length();
    let directory = crate::open(path)?;
    let findings = directory.verify(|done, total| {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    });
    bar.finish_and_clear();
    // The exit status is the verdict, whether or not anybody reads this.
    let _ = findings.iter().try_for_each(|finding| {
        writeln!(io::stdout(), "{}", finding.error.cause())?;
        finding.lost.iter().try_for_each(|lost| writeln!(io::stdout(), "  lost: {lost}"))
    });
    if let count @ 1.. = directory.remote_files() {
        let _ = writeln!(
            io::stdout(),
            "Sealed files that are only in the replica, and were not checked: {count}"
        );
    }
    Ok(findings.len())
}

pub(crate) fn verify(path: &Path) -> Result<()> {
    match report(path)? {
        0 => Ok(writeln!(io::stdout(), "{} is sound", path.display())?),
        _ => bail!("found the damage above; `stoa-tools repair` shows what can be saved"),
    }
}

pub(crate) fn repair(path: &Path, apply: bool) -> Result<()> {
    let _lock = apply.then(|| DirectoryLock::acquire(path)).transpose()?;
    let message = match (report(path)?, apply) {
        (0, _) => "Nothing needs repair",
        (_, false) => {
            crate::open(path)?.check_repairable()?;
            "Nothing was changed. With --apply, what is lost becomes gaps in the offsets, and the damaged files are kept aside"
        }
        (_, true) => {
            stoa_engine::offline::repair(Arc::new(OsDisk::CACHED), path)?;
            if report(path)? > 0 {
                bail!("the damage above cannot be repaired; restore those files from a backup");
            }
            "Repaired. The damaged files are in each shard's set-aside directory"
        }
    };
    Ok(writeln!(io::stdout(), "{message}")?)
}
