//! One export as an Iceberg snapshot, and the table's metadata that has it as its only one.

use std::hash::Hasher;
use std::ops::Range;
use std::sync::Arc;

use serde_json::{Value, json};
use stoa_engine::export::{Export, ExportedFile, FileAddress};
use twox_hash::XxHash64;

use crate::keys::{self, Name, Part};
use crate::schema::Schema;

/// Readers apply deletes to data of the same number or a lower one, and no snapshot has a history.
pub(crate) const SEQUENCE_NUMBER: i64 = 1;
/// DuckDB takes no snapshot that is younger than its transaction, and no table that has changed since that began.
/// But it is its own load that makes the snapshot. So a snapshot is dated this much earlier, and the table not at all.
const BACKDATING_MS: i64 = 60_000;
/// A group of files has one manifest. It ends after one file in so many, or when it is full.
const USUAL_GROUP_FILES: u32 = 512;
const MAX_GROUP_FILES: usize = 2048;

pub(crate) struct Snapshot {
    pub(crate) export: Arc<Export>,
    pub(crate) address: FileAddress,
    pub(crate) location: String,
    pub(crate) schema: Schema,
    /// The same for as long as the table's rows and columns are.
    pub(crate) id: i64,
    /// Positions in the export's files.
    pub(crate) groups: Vec<Range<usize>>,
}

/// The files themselves decide where groups end. So the next snapshot has mostly the same groups, whose
/// manifests are in the cache, even if files have gone from its start or its middle.
fn groups_of(files: &[ExportedFile]) -> Vec<Range<usize>> {
    let groups =
        files.split_inclusive(|file| file.address().checksum().is_multiple_of(USUAL_GROUP_FILES));
    let ranges = groups.flat_map(|group| group.chunks(MAX_GROUP_FILES)).scan(0, |end, group| {
        *end += group.len();
        Some(*end - group.len()..*end)
    });
    ranges.collect()
}

impl Snapshot {
    pub(crate) fn new(bucket: &str, export: Arc<Export>, address: FileAddress) -> Snapshot {
        let schema = Schema::of(&export.table);
        let mut hasher = XxHash64::with_seed(schema.id as u64);
        hasher.write(&export.table.id.0);
        export.hash_rows(&mut hasher);
        Snapshot {
            id: (hasher.finish() >> 1) as i64,
            location: keys::location(bucket, export.table.id),
            groups: groups_of(&export.files),
            schema,
            export,
            address,
        }
    }

    pub(crate) fn url(&self, part: Part) -> String {
        Name::Metadata(self.address, part).url(&self.location)
    }

    pub(crate) fn data_url(&self, file: &ExportedFile) -> String {
        Name::Data(file.address()).url(&self.location)
    }

    fn summary(&self) -> Value {
        let Export { files, offsets, taken_ms, .. } = &*self.export;
        let offsets = offsets
            .iter()
            .map(|(partition, own)| (partition.to_string(), json!([own.start, own.end])));
        json!({
            "operation": "overwrite",
            "total-data-files": files.len().to_string(),
            "total-records": files.iter().map(ExportedFile::rows).sum::<u64>().to_string(),
            "total-files-size": files.iter().map(|file| file.address().length()).sum::<u64>().to_string(),
            "stoa.taken-ms": taken_ms.to_string(),
            "stoa.offsets": Value::Object(offsets.collect()).to_string(),
        })
    }

    pub(crate) fn metadata(&self) -> Value {
        let (Snapshot { id, schema, .. }, taken_ms) = (self, self.export.taken_ms);
        json!({
            "format-version": 2,
            "table-uuid": uuid::Uuid::from_bytes(self.export.table.id.0).to_string(),
            "location": self.location,
            "last-sequence-number": SEQUENCE_NUMBER,
        "last-updated-ms": 0,
            "last-column-id": schema.last_column,
            "schemas": [schema.json],
            "current-schema-id": schema.id,
            "partition-specs": [{ "spec-id": 0, "fields": [] }],
            "default-spec-id": 0,
            "last-partition-id": 999,
            "sort-orders": [{ "order-id": 0, "fields": [] }],
            "default-sort-order-id": 0,
            "properties": {},
            "current-snapshot-id": id,
            "refs": { "main": { "snapshot-id": id, "type": "branch" } },
            "snapshots": [{
                "snapshot-id": id,
                "sequence-number": SEQUENCE_NUMBER,
                "timestamp-ms": taken_ms - BACKDATING_MS,
                "schema-id": schema.id,
                "manifest-list": self.url(Part::List),
                "summary": self.summary(),
            }],
            "snapshot-log": [],
            "metadata-log": [],
        })
    }
}
