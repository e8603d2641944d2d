//! Jars from Maven Central, kept in a cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::machine::output;

/// Returns the directory with all that `pom` depends on at `release`, and downloads it if it is missing.
pub(super) fn jars(cache: &Path, pom: &str, release: &str) -> Result<PathBuf> {
    let jars = cache.join(release);
    if !jars.is_dir() {
        eprintln!("Fetching jars into {}", jars.display());
        fs::create_dir_all(cache)?;
        // An interrupted download must not look like a whole one.
        let download = tempfile::tempdir_in(cache)?;
        fs::write(download.path().join("pom.xml"), pom)?;
        output(
            Command::new("mvn")
                .current_dir(download.path())
                .args([
                    "--batch-mode",
                    "--quiet",
                    "-DincludeScope=runtime",
                    "-DoutputDirectory=jars",
                ])
                .arg("org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies")
                .arg(format!("-Drelease={release}")),
        )?;
        fs::rename(download.path().join("jars"), &jars)?;
    }
    Ok(jars)
}
