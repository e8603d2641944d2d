//! What the release of format 1 wrote. `tests/releases` has the script that made it.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bytes::Bytes;

use crate::bench::DIRECTORY;
use crate::disk::SimulatedDisk;

static ARCHIVE: LazyLock<Vec<(PathBuf, Bytes)>> = LazyLock::new(|| {
    let mut compressed = &include_bytes!("../../../tests/releases/format-1/files.tar.xz")[..];
    let mut plain = Vec::new();
    lzma_rs::xz_decompress(&mut compressed, &mut plain).unwrap();
    let mut archive = tar::Archive::new(&plain[..]);
    let entries = archive.entries().unwrap().map(Result::unwrap);
    let files = entries.filter(|entry| entry.header().entry_type().is_file()).map(|mut entry| {
        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes).unwrap();
        (entry.path().unwrap().into_owned(), bytes.into())
    });
    files.collect()
});

/// The files in one folder of the archive, with their paths inside it.
pub(crate) fn released_files(
    folder: &str,
) -> impl Iterator<Item = (&'static Path, &'static Bytes)> {
    ARCHIVE.iter().filter_map(move |(path, bytes)| {
        Some((path.strip_prefix(Path::new(".").join(folder)).ok()?, bytes))
    })
}

/// A disk whose data directory is that folder.
pub(crate) fn released_directory(folder: &str) -> SimulatedDisk {
    let disk = SimulatedDisk::new(0);
    released_files(folder)
        .for_each(|(path, bytes)| disk.plant(&Path::new(DIRECTORY).join(path), bytes));
    disk
}
