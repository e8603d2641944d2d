//! `stoa backup`: writes a data directory of what a running server hands out.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Deserialize;
use serde_json::{Value, json};
use stoa_engine::backup::{RESTORING_NAME, finish_backup};
use stoa_engine::disk::DirectoryLock;
use ureq::http::Method;

use super::bucket::contents;
use crate::client::Client;
use crate::output::Output;

#[derive(Args)]
pub(crate) struct Backup {
    /// A new or empty directory on this machine. `stoa serve --data-dir DIR` opens it
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Copies every file, even where a hard link could share it with the server
    #[arg(long)]
    no_links: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Deserialize)]
struct Listing {
    id: String,
    files: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    name: String,
    bytes: u64,
    local: Option<Local>,
}

#[derive(Deserialize)]
struct Local {
    path: PathBuf,
    inode: u64,
    modified: [i64; 2],
}

pub(crate) fn run(client: &Client, Backup { directory, no_links, output }: Backup) -> Result<()> {
    let is_own = |entry: io::Result<fs::DirEntry>| {
        entry.is_ok_and(|entry| entry.file_name() != "lost+found")
    };
    ensure!(
        !fs::read_dir(&directory).is_ok_and(|mut all| all.any(is_own)),
        "{} is not empty, and a backup overwrites nothing",
        directory.display()
    );
    let is_data =
        |folder: &&Path| ["catalog", "lock"].iter().all(|name| folder.join(name).is_file());
    if let Some(data) = std::path::absolute(&directory)?.ancestors().find(is_data) {
        bail!("{} is a data directory; put the backup outside it", data.display());
    }
    let Listing { id, files } =
        serde_json::from_value(client.call(Method::POST, &["backups"], &json!({}))?)?;
    let written = write(client, &id, &files, &directory, !no_links);
    // One that is not ended ends by itself.
    let _ = client.delete(&["backups", &id]);
    let unfinished = || format!("the backup in {} is unfinished; delete it", directory.display());
    let (linked_bytes, _lock) = written.with_context(unfinished)?;
    let catalog = finish_backup(&directory).with_context(unfinished)?;
    let copied_bytes = files.iter().map(|file| file.bytes).sum::<u64>() - linked_bytes;
    let answer = json!({ "directory": directory.display().to_string(), "files": files.len(), "copied_bytes": copied_bytes, "linked_bytes": linked_bytes });
    output.print(&answer, |_| {
        let (copied, linked) = (ByteSize(copied_bytes), ByteSize(linked_bytes));
        format!(
            "Backed up ({}): {copied} copied, and {linked} shared with the server by hard link",
            contents(&catalog)
        )
    })
}

/// Returns how much of it is hard links, and the directory's lock.
fn write(
    client: &Client,
    id: &str,
    files: &[Listed],
    directory: &Path,
    links: bool,
) -> Result<(u64, DirectoryLock)> {
    // It holds every user's secrets.
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let _ = fs::set_permissions(directory, Permissions::from_mode(0o700));
    let lock = DirectoryLock::acquire(directory)?;
    File::create_new(directory.join(RESTORING_NAME))?;
    File::open(directory)?.sync_all()?;
    let (mut folders, mut to_copy, mut linked_bytes) = (BTreeSet::new(), Vec::new(), 0);
    for file in files {
        let is_inside =
            Path::new(&file.name).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(
            is_inside && !file.name.is_empty(),
            "the server lists {:?}, which is no file of a data directory",
            file.name
        );
        let path = directory.join(&file.name);
        let folder = path.parent().expect("it is in the directory").to_owned();
        if !folders.contains(&folder) {
            fs::create_dir_all(&folder)?;
            folders.insert(folder);
        }
        match links && link(file, &path) {
            true => linked_bytes += file.bytes,
            false => to_copy.push((file, path)),
        }
    }
    let bar = ProgressBar::new(to_copy.iter().map(|(file, _)| file.bytes).sum());
    bar.set_style(ProgressStyle::with_template("{bar:30} {bytes} of {total_bytes}")?);
    for (file, path) in to_copy {
        let mut from = bar.wrap_read(
            client
                .send(Method::GET, &["backups", id, "files", &file.name], &Value::Null)?
                .into_body()
                .into_reader(),
        );
        let mut to = io::BufWriter::with_capacity(1 << 20, File::create_new(&path)?);
        let bytes =
            io::copy(&mut from, &mut to).with_context(|| format!("cannot copy {}", file.name))?;
        ensure!(
            bytes == file.bytes,
            "{} has come with {bytes} of its {} bytes",
            file.name,
            file.bytes
        );
        to.into_inner()?.sync_all()?;
    }
    bar.finish_and_clear();
    for folder in folders
        .iter()
        .map(PathBuf::as_path)
        .chain([fs::canonicalize(directory)?.parent().unwrap_or(directory)])
    {
        File::open(folder)?.sync_all()?;
    }
    Ok((linked_bytes, lock))
}

/// The server may be on another machine or in a container, where the same path is another file.
fn link(file: &Listed, to: &Path) -> bool {
    file.local.as_ref().is_some_and(|local| {
        let is_same = |found: fs::Metadata| {
            (found.ino(), found.len(), [found.mtime(), found.mtime_nsec()])
                == (local.inode, file.bytes, local.modified)
        };
        local.path.ends_with(&file.name)
            && local.path.symlink_metadata().is_ok_and(is_same)
            && fs::hard_link(&local.path, to).is_ok()
    })
}
