//! The names of a shard's directory, and of the files in it.

use std::path::Path;

use stoa_format::{Epoch, FileId, FileRole, SegmentNumber, ShardId, TableId};
use stoa_io::{At, Disk, StorageError};

pub(crate) const SHARD_PREFIX: &str = "shard-";

const SEGMENT_SUFFIX: &str = ".segment";

const CLOSED_SUFFIX: &str = ".closed";

const PAGE_SUFFIX: &str = ".files";
const VECTOR_SUFFIX: &str = ".deletions";
const EXPORT_SUFFIX: &str = ".export";
pub const SEALED_SUFFIX: &str = ".parquet";

/// In a shard's directory, holds bytes that recovery or repair took out of use.
pub(crate) const SET_ASIDE: &str = "set-aside";

pub fn shard_directory_name(layout: u32, shard: ShardId) -> String {
    match layout {
        0 => format!("{SHARD_PREFIX}{:03}", shard.0),
        _ => format!("{SHARD_PREFIX}{:03}.{layout}", shard.0),
    }
}

fn is_directory_name(name: &str) -> bool {
    let numbers =
        name.strip_prefix(SHARD_PREFIX).map(|rest| rest.split_once('.').unwrap_or((rest, "0")));
    let parsed =
        numbers.and_then(|(shard, layout)| Some((layout.parse().ok()?, shard.parse().ok()?)));
    parsed.is_some_and(|(layout, shard)| name == shard_directory_name(layout, ShardId(shard)))
}

/// Removes the segments and sealed files of each shard's directory whose name `is_obsolete`,
/// and the directory too, unless it holds something else.
pub fn remove_shard_directories(
    disk: &dyn Disk,
    data_directory: &Path,
    is_obsolete: impl Fn(&str) -> bool,
) -> Result<(), StorageError> {
    let names = disk.list(data_directory).at(data_directory)?;
    for name in names.iter().filter(|name| is_directory_name(name) && is_obsolete(name)) {
        let directory = data_directory.join(name);
        let mut files = disk.list(&directory).at(&directory)?;
        for file in files.extract_if(.., |file| is_shard_file(file)) {
            disk.remove(&directory.join(file)).at(&directory)?;
        }
        disk.flush_directory(&directory).at(&directory)?;
        if files.is_empty() {
            disk.remove_directory(&directory).at(&directory)?;
        }
    }
    Ok(())
}

pub fn is_shard_file(file_name: &str) -> bool {
    [SEALED_SUFFIX, PAGE_SUFFIX, VECTOR_SUFFIX, EXPORT_SUFFIX, CLOSED_SUFFIX]
        .iter()
        .any(|suffix| file_name.ends_with(suffix))
        || segment_number(file_name).is_some()
}

pub fn segment_name(number: SegmentNumber) -> String {
    format!("{:012}{SEGMENT_SUFFIX}", number.0)
}

/// An empty file beside a segment that has been sealed from. It proves that a later segment was durable, so a
/// recovery that has lost that one does not quietly go back to this.
pub fn closed_mark_name(number: SegmentNumber) -> String {
    format!("{:012}{CLOSED_SUFFIX}", number.0)
}

pub fn segment_number(file_name: &str) -> Option<SegmentNumber> {
    file_name.strip_suffix(SEGMENT_SUFFIX)?.parse().ok().map(SegmentNumber)
}

fn suffix_of(role: FileRole) -> &'static str {
    match role {
        FileRole::Rows => SEALED_SUFFIX,
        FileRole::Page => PAGE_SUFFIX,
        FileRole::Vector => VECTOR_SUFFIX,
        FileRole::Export => EXPORT_SUFFIX,
    }
}

pub fn file_name(id: FileId) -> String {
    let suffix = suffix_of(id.role);
    format!("{}-{:06}-{:08}{suffix}", id.table, id.epoch.0, id.number)
}

/// What [`file_name`] was given.
pub fn file_id(file_name: &str) -> Option<FileId> {
    let (role, stem) = [FileRole::Rows, FileRole::Page, FileRole::Vector, FileRole::Export]
        .into_iter()
        .find_map(|role| Some((role, file_name.strip_suffix(suffix_of(role))?)))?;
    let (table, rest) = stem.split_once('-')?;
    let (epoch, number) = rest.rsplit_once('-')?;
    let table = TableId(u128::from_str_radix(table, 16).ok()?.to_be_bytes());
    Some(FileId { role, table, epoch: Epoch(epoch.parse().ok()?), number: number.parse().ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_of_a_file_tells_its_id() {
        for role in [FileRole::Rows, FileRole::Page, FileRole::Vector, FileRole::Export] {
            for (byte, epoch, number) in [(0, 0, 0), (7, -1, 12), (255, i32::MAX, u64::MAX)] {
                let id = FileId { role, table: TableId([byte; 16]), epoch: Epoch(epoch), number };
                assert_eq!(file_id(&file_name(id)), Some(id));
            }
        }
        assert_eq!(file_id("orders.parquet"), None);
    }
}
