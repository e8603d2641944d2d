//! The one object that says what a replica consists of, and who may write it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stoa_format::{
    CatalogVersion, Document, Epoch, HEAD_BYTES, Manifest, Nonce, SegmentNumber, ShardId,
};
use stoa_offline::Reach;

pub(super) const PARTS_FOLDER: &str = "parts";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    /// The data directory that may write.
    pub(super) writer: Nonce,
    pub(super) layout: u32,
    /// No shard's epoch is higher.
    pub(super) epoch: Epoch,
    /// The run of the server that wrote the parts. No other uses their names.
    pub(super) life: Nonce,
    pub(super) catalog: CatalogVersion,
    pub(super) shards: Vec<ShardHead>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ShardHead {
    /// Of the last of the segments.
    pub(super) manifest: Manifest,
    /// Where each part of each segment ends.
    pub(super) segments: BTreeMap<SegmentNumber, Vec<u64>>,
}

impl Head {
    pub(super) fn reach(&self) -> Reach {
        let end = |shard: &ShardHead| {
            (shard.segments.keys().next_back().copied().unwrap_or_default(), shard.manifest.length)
        };
        Reach { layout: self.layout, ends: self.shards.iter().map(end).collect() }
    }
}

impl Document for Head {
    const MAGIC: &[u8; 8] = b"STOAHEAD";
}

pub(super) fn catalog_object(life: Nonce, version: CatalogVersion) -> String {
    format!("{PARTS_FOLDER}/{life}-catalog-{version}")
}

pub(super) fn part_object(
    life: Nonce,
    shard: ShardId,
    segment: SegmentNumber,
    start: u64,
    end: u64,
) -> String {
    format!("{PARTS_FOLDER}/{life}-{:03}-{:012}-{start}-{end}", shard.0, segment.0)
}

/// A segment's parts, each with its length.
pub(super) fn parts(
    life: Nonce,
    shard: ShardId,
    segment: SegmentNumber,
    ends: &[u64],
) -> Vec<(String, u64)> {
    let starts = std::iter::once(&HEAD_BYTES).chain(ends);
    let part = |(start, end): (&u64, &u64)| {
        (part_object(life, shard, segment, *start, *end), end.saturating_sub(*start))
    };
    starts.zip(ends).map(part).collect()
}
