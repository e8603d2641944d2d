//! `inspect`: a whole directory, one shard's manifest, or one file.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use stoa_engine::ids::TableId;
use stoa_engine::offline::{
    DataDirectory, FileKind, FileStatistics, ShardStatistics, SlotContents,
};
use stoa_engine::read::Summary;

use crate::{grid, time};

pub(crate) fn run(given: &Path) -> Result<()> {
    let path = given.canonicalize().with_context(|| given.display().to_string())?;
    let is_root =
        |path: &&Path| ["catalog", "catalog.copy"].iter().any(|name| path.join(name).is_file());
    let root =
        path.ancestors().take(3).find(is_root).with_context(|| {
            format!("{} is not a Stoa data directory, nor in one", given.display())
        })?;
    let directory = crate::open(root)?;
    if path == root
        || path.parent() == Some(root)
            && path.is_file()
            && path.file_stem().is_some_and(|stem| stem == "catalog")
    {
        return whole(&directory);
    }
    if path.is_file() {
        return file(&directory, &path);
    }
    let shards = directory.shard_statistics()?;
    let shard = shards.iter().find(|shard| shard.newest_segment.parent() == Some(&path));
    manifest(
        &directory,
        shard.with_context(|| format!("{} is not a shard's directory", given.display()))?,
    )
}

fn name(directory: &DataDirectory, table: TableId) -> String {
    directory
        .catalog()
        .table(table)
        .map_or_else(|| table.to_string(), |table| table.name.to_string())
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn span<T: std::fmt::Display>((first, last): (T, T)) -> String {
    format!("{first} to {last}")
}

fn times(summary: &Summary) -> String {
    span((time(summary.broker_ms.0), time(summary.broker_ms.1)))
}

fn ratio(plain_bytes: u64, stored_bytes: u64) -> String {
    if stored_bytes == 0 {
        String::new()
    } else {
        format!("{:.1}x", plain_bytes as f64 / stored_bytes as f64)
    }
}

fn whole(directory: &DataDirectory) -> Result<()> {
    let shards = directory.shard_statistics()?;
    let rows = shards.iter().map(|shard| {
        let newest = file_name(&shard.newest_segment)
            + if shard.torn { " (its last commit is torn)" } else { "" };
        [
            shard.shard.to_string(),
            shard.epoch.to_string(),
            newest,
            shard.groups.to_string(),
            shard.transactional_ids.to_string(),
        ]
    });
    grid(["shard", "epoch", "newest segment", "groups", "transactional IDs"], rows)?;

    let tables =
        directory.catalog().views().flat_map(|view| view.tables().map(move |table| (view, table)));
    let rows = tables.map(|(view, table)| {
        let files: Vec<_> = shards
            .iter()
            .flat_map(|shard| &shard.files)
            .filter(|file| file.table == table.id)
            .collect();
        let sum = |kind: FileKind, of: fn(&FileStatistics) -> u64| {
            files.iter().filter(|file| file.kind == kind).map(|file| of(file)).sum::<u64>()
        };
        let (all, sealed_bytes) = (
            files.iter().map(|file| file.summary).reduce(Summary::merge),
            sum(FileKind::Sealed, |file| file.length),
        );
        [
            view.name.clone(),
            table.name.to_string(),
            table.partition_count().to_string(),
            all.map_or(0, |all| all.rows).to_string(),
            all.map(|all| span(all.offsets)).unwrap_or_default(),
            all.as_ref().map(times).unwrap_or_default(),
            ByteSize(sum(FileKind::Segment, |file| file.summary.event_bytes)).to_string(),
            ByteSize(sealed_bytes).to_string(),
            ratio(sum(FileKind::Sealed, |file| file.summary.event_bytes), sealed_bytes),
        ]
    });
    grid(
        [
            "view",
            "table",
            "partitions",
            "stored rows",
            "offsets",
            "received",
            "unsealed",
            "sealed",
            "compression",
        ],
        rows,
    )
}

fn manifest(directory: &DataDirectory, shard: &ShardStatistics) -> Result<()> {
    let files =
        shard.files.iter().map(|FileStatistics { path, length, table, summary, .. }| {
            [
                file_name(path),
                ByteSize(*length).to_string(),
                name(directory, *table),
                summary.rows.to_string(),
                span(summary.offsets),
                times(summary),
            ]
        });
    grid(["live file", "size", "table", "rows", "offsets", "received"], files)?;
    let partitions = shard.partitions.iter().map(|(table, partition, bounds)| {
        [
            name(directory, *table),
            partition.to_string(),
            bounds.start.to_string(),
            bounds.last_stable.to_string(),
            bounds.high_watermark.to_string(),
        ]
    });
    grid(["table", "partition", "start", "last stable", "end"], partitions)
}

fn file(directory: &DataDirectory, path: &Path) -> Result<()> {
    let (manifests, parts) = directory.inspect_file(path)?;
    for (slot, manifest) in manifests.iter().enumerate() {
        let text = match manifest {
            SlotContents::Valid { commit, length, chain } => {
                format!("commit {commit}, {length} bytes, checksum chain {chain:08x}")
            }
            SlotContents::Blank => "blank".into(),
            SlotContents::Damaged => "damaged".into(),
        };
        writeln!(io::stdout(), "Manifest slot {slot}: {text}")?;
    }
    for part in parts {
        writeln!(io::stdout(), "{}", name(directory, part.table))?;
        let partitions = part.partitions.iter().map(|of| {
            [of.partitions.0.to_string(), of.rows.to_string(), span(of.offsets), times(of)]
        });
        grid(["partition", "rows", "offsets", "received"], partitions)?;
        let columns = part.columns.into_iter().map(|column| {
            let [stored, plain] =
                [column.stored_bytes, column.plain_bytes].map(|bytes| ByteSize(bytes).to_string());
            [column.name, stored, plain, ratio(column.plain_bytes, column.stored_bytes)]
        });
        grid(["column", "stored", "uncompressed", "compression"], columns)?;
    }
    Ok(())
}
