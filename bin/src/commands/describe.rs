//! `stoa completions` and `stoa manual`: the command line, described for shells and for `man`.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use clap_complete::Shell;

pub(crate) fn completions(mut command: clap::Command, shell: Shell) -> Result<()> {
    // The generator panics if a write fails, as one to a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "stoa", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

pub(crate) fn manual(command: clap::Command, directory: &Path) -> Result<()> {
    std::fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(command, directory))
        .with_context(|| directory.display().to_string())
}
