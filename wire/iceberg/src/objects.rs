//! Makes the objects of a snapshot, and keeps them for the next reader. Everything here blocks.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use stoa_engine::error::StorageError;
use stoa_engine::export::{ExportedFile, ExportedFiles, FileAddress};
use stoa_engine::ids::TableId;
use stoa_engine::read::Download;
use twox_hash::XxHash64;

use crate::bounds::measure;
use crate::deletes::deletes_file;
use crate::error::{IcebergError, Result};
use crate::keys::Part;
use crate::manifests::{self, Content, Entry, Made};
use crate::snapshot::Snapshot;

/// Something that a snapshot names, ready to be read.
pub struct Object {
    body: Body,
    length: u64,
    checksum: u32,
}

enum Body {
    Sealed(Download),
    Made(Bytes),
}

impl Object {
    pub(crate) fn sealed(files: &ExportedFiles, address: FileAddress) -> Result<Object> {
        let body = Body::Sealed(files.download(address)?.ok_or(IcebergError::Gone)?);
        Ok(Object { body, length: address.length(), checksum: address.checksum() })
    }

    /// Its key and its `export` settle every byte of it.
    pub(crate) fn made(bytes: Bytes, export: FileAddress) -> Object {
        Object { length: bytes.len() as u64, checksum: export.checksum(), body: Body::Made(bytes) }
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// It differs if the object does.
    pub fn checksum(&self) -> u32 {
        self.checksum
    }

    /// `range` lies in the object. It blocks.
    pub fn read(&self, range: Range<u64>) -> std::result::Result<Bytes, StorageError> {
        match &self.body {
            Body::Sealed(file) => file.read(range),
            Body::Made(bytes) => Ok(bytes.slice(range.start as usize..range.end as usize)),
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum MadeKey {
    Part(TableId, FileAddress, Part),
    /// A data manifest, by its table's schema and a hash of its files.
    Group(TableId, i32, u64),
}

#[derive(Clone)]
pub(crate) struct ByBytes;

impl Weighter<MadeKey, Made> for ByBytes {
    fn weight(&self, _: &MadeKey, made: &Made) -> u64 {
        made.bytes.len() as u64 + 256
    }
}

impl<K> Weighter<K, Arc<Snapshot>> for ByBytes {
    fn weight(&self, _: &K, snapshot: &Arc<Snapshot>) -> u64 {
        snapshot.export.size_bytes() as u64 + 4096
    }
}

pub(crate) struct Maker<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) files: &'a ExportedFiles,
    pub(crate) cache: &'a Cache<MadeKey, Made, ByBytes>,
}

impl Maker<'_> {
    fn key(&self, part: Part) -> Result<MadeKey> {
        let table = self.snapshot.export.table.id;
        let Part::DataManifest(group) = part else {
            return Ok(MadeKey::Part(table, self.snapshot.address, part));
        };
        let mut hasher = XxHash64::default();
        self.group(group)?.for_each(|(_, file)| file.address().hash(&mut hasher));
        Ok(MadeKey::Group(table, self.snapshot.schema.id, hasher.finish()))
    }

    pub(crate) fn cached(&self, part: Part) -> Option<Made> {
        self.cache.get(&self.key(part).ok()?)
    }

    pub(crate) fn part(&self, part: Part) -> Result<Made> {
        self.cache.get_or_insert_with(&self.key(part)?, || match part {
            Part::Table => {
                Ok(Made { bytes: self.snapshot.metadata().to_string().into(), ..Made::default() })
            }
            Part::List => self.list(),
            Part::DataManifest(group) => self.data_manifest(group),
            Part::DeleteManifest(group) => self.delete_manifest(group),
            Part::Deletes(position) => self.deletes(position),
        })
    }

    /// Its files, each with its position in the export.
    fn group(&self, number: usize) -> Result<impl Iterator<Item = (usize, &ExportedFile)>> {
        let positions = self.snapshot.groups.get(number).ok_or(IcebergError::Gone)?;
        Ok(positions.clone().zip(&self.snapshot.export.files[positions.clone()]))
    }

    fn list(&self) -> Result<Made> {
        let groups = || 0..self.snapshot.groups.len();
        let data = groups().map(|group| (Part::DataManifest(group), Content::Data));
        let deletes = groups().map(|group| (Part::DeleteManifest(group), Content::Deletes));
        let manifests = data.chain(deletes).filter_map(|(part, content)| {
            let made = self.part(part).map(|made| (made.files > 0).then_some(made));
            Some(made.transpose()?.map(|made| (self.snapshot.url(part), content, made)))
        });
        manifests::list(self.snapshot, manifests)
    }

    fn data_manifest(&self, group: usize) -> Result<Made> {
        let entries = self.group(group)?.map(|(_, file)| {
            let footer = self.files.footer(file.address())?.ok_or(IcebergError::Gone)?;
            Ok(Entry {
                url: self.snapshot.data_url(file),
                rows: file.rows(),
                size_bytes: file.address().length(),
                measures: measure(footer.parquet.metadata(), &self.snapshot.schema.measured),
                data_url: None,
            })
        });
        manifests::manifest(self.snapshot, Content::Data, entries)
    }

    fn delete_manifest(&self, group: usize) -> Result<Made> {
        let candidates = self.group(group)?.filter(|(_, file)| file.may_hide_rows());
        let entries =
            candidates.filter_map(|(position, file)| {
                let (part, snapshot) = (Part::Deletes(position), self.snapshot);
                let made = self.part(part).map(|made| (made.rows > 0).then_some(made));
                Some(made.transpose()?.map(|made| {
                    Entry::of_deletes(snapshot.url(part), &made, snapshot.data_url(file))
                }))
            });
        manifests::manifest(self.snapshot, Content::Deletes, entries)
    }

    fn deletes(&self, position: usize) -> Result<Made> {
        let export = &self.snapshot.export;
        let file = export.files.get(position).ok_or(IcebergError::Gone)?;
        let footer = self.files.footer(file.address())?.ok_or(IcebergError::Gone)?;
        let positions = export.hidden_positions(&footer)?;
        let bytes = match positions.is_empty() {
            true => Bytes::new(),
            false => deletes_file(&self.snapshot.data_url(file), &positions)?,
        };
        Ok(Made { bytes, files: 1, rows: positions.len() as u64 })
    }
}
