//! Snapshots and readers without their table and their store, so that they can go to another node.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoa_catalog::Table;
use stoa_format::{BlockEntry, Offset, PartitionId, SegmentIndex, SegmentNumber};

use crate::closed_segments::ClosedSegments;
use crate::deletions::Deletions;
use crate::file_list::FileList;
use crate::keyed::resolution::KeyedState;
use crate::read::files::TableFiles;
use crate::read::partition::{PartitionReader, RecentRun};
use crate::read::snapshot::{Ends, Snapshot};
use crate::retirement::FilePin;
use crate::store::Store;
use crate::visibility::Visibility;
use crate::writer::Progress;

#[derive(Clone, Default, Serialize, Deserialize)]
struct PortableFiles {
    #[serde(serialize_with = "without_pages")]
    list: FileList,
    segments: ClosedSegments,
    deletions: Option<Arc<Deletions>>,
    closing: Option<(SegmentNumber, Arc<SegmentIndex>)>,
    /// It holds only on the shard's own node.
    #[serde(skip)]
    pin: FilePin,
}

/// The other node gets every file, so that it need not read the list's pages.
fn without_pages<S: serde::Serializer>(list: &FileList, serializer: S) -> Result<S::Ok, S::Error> {
    list.iter().copied().collect::<FileList>().serialize(serializer)
}

impl PortableFiles {
    fn of(
        TableFiles { list, segments, deletions, closing, _pin: pin, .. }: TableFiles,
    ) -> PortableFiles {
        PortableFiles { list, segments, deletions, closing, pin }
    }

    fn attach(self, table: &Table, store: &Arc<Store>) -> TableFiles {
        let PortableFiles { list, segments, deletions, closing, pin } = self;
        TableFiles {
            store: store.clone(),
            table: table.id,
            list,
            segments,
            deletions,
            window: Default::default(),
            closing,
            _pin: pin,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct PortableSnapshot {
    files: PortableFiles,
    active: (SegmentNumber, Vec<BlockEntry>),
    durable: Progress,
    hiding: BTreeMap<PartitionId, Visibility>,
    keyed: KeyedState,
    is_locked: bool,
    ends: Ends,
}

impl PortableSnapshot {
    pub fn of(
        Snapshot { files, active, durable, hiding, keyed, is_locked, ends, .. }: Snapshot,
    ) -> PortableSnapshot {
        PortableSnapshot {
            files: PortableFiles::of(files),
            active,
            durable,
            hiding,
            keyed,
            is_locked,
            ends,
        }
    }

    pub fn attach(self, table: &Arc<Table>, store: &Arc<Store>) -> Snapshot {
        let PortableSnapshot { files, active, durable, hiding, keyed, is_locked, ends } = self;
        Snapshot {
            table: table.clone(),
            files: files.attach(table, store),
            active,
            durable,
            hiding,
            keyed,
            is_locked,
            ends,
        }
    }
}

/// Readers of one table, made by one shard at one moment.
#[derive(Default, Serialize, Deserialize)]
pub struct PortableReaders {
    files: PortableFiles,
    partitions: Vec<PortableReader>,
}

#[derive(Serialize, Deserialize)]
struct PortableReader {
    partition: PartitionId,
    from: Offset,
    until: Offset,
    visibility: Visibility,
    recent: Vec<RecentRun>,
    all_recent: bool,
    share: f32,
}

impl PortableReaders {
    pub fn push(&mut self, reader: PartitionReader) {
        let PartitionReader {
            partition,
            from,
            until,
            visibility,
            files,
            recent,
            all_recent,
            share,
            ..
        } = reader;
        self.files = PortableFiles::of(files);
        self.partitions.push(PortableReader {
            partition,
            from,
            until,
            visibility,
            recent,
            all_recent,
            share,
        });
    }

    pub fn attach(
        self,
        table: &Arc<Table>,
        store: &Arc<Store>,
    ) -> impl Iterator<Item = PartitionReader> {
        let files = self.files.attach(table, store);
        self.partitions.into_iter().map(move |reader| {
            let PortableReader { partition, from, until, visibility, recent, all_recent, share } =
                reader;
            let (table, files) = (table.clone(), files.clone());
            PartitionReader {
                table,
                partition,
                from,
                until,
                visibility,
                files,
                recent,
                all_recent,
                share,
                has_neighbours: false,
                expected_bytes: None,
            }
        })
    }
}
