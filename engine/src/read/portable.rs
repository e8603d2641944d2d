//! Snapshots and readers without their table and their store, so that they can go to another node.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Files, PartitionReader, RecentRun, Snapshot, Visibility};
use crate::catalog::Table;
use crate::ids::{Offset, PartitionId, SegmentNumber};
use crate::segment::{BlockEntry, Progress, SegmentIndex};
use crate::source::Source;
use crate::store::Store;

#[derive(Clone, Default, Serialize, Deserialize)]
struct PortableFiles {
    sources: Arc<Vec<Source>>,
    closing: Option<(SegmentNumber, Arc<SegmentIndex>)>,
    /// It holds only on the shard's own node.
    #[serde(skip)]
    pin: Arc<()>,
}

impl PortableFiles {
    fn of(Files { sources, closing, _pin: pin, .. }: Files) -> PortableFiles {
        PortableFiles { sources, closing, pin }
    }

    fn attach(self, table: &Table, store: &Arc<Store>) -> Files {
        let PortableFiles { sources, closing, pin } = self;
        Files { store: store.clone(), table: table.id, sources, closing, _pin: pin }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PortableSnapshot {
    files: PortableFiles,
    active: (SegmentNumber, Vec<BlockEntry>),
    durable: Progress,
    hiding: BTreeMap<PartitionId, Visibility>,
}

impl PortableSnapshot {
    pub(crate) fn of(
        Snapshot { files, active, durable, hiding, .. }: Snapshot,
    ) -> PortableSnapshot {
        PortableSnapshot { files: PortableFiles::of(files), active, durable, hiding }
    }

    pub(crate) fn attach(self, table: &Arc<Table>, store: &Arc<Store>) -> Snapshot {
        let PortableSnapshot { files, active, durable, hiding } = self;
        Snapshot {
            table: table.clone(),
            files: files.attach(table, store),
            active,
            durable,
            hiding,
        }
    }
}

/// Readers of one table, made by one shard at one moment.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PortableReaders {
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
}

impl PortableReaders {
    pub(crate) fn push(&mut self, reader: PartitionReader) {
        let PartitionReader {
            partition, from, until, visibility, files, recent, all_recent, ..
        } = reader;
        self.files = PortableFiles::of(files);
        self.partitions.push(PortableReader {
            partition,
            from,
            until,
            visibility,
            recent,
            all_recent,
        });
    }

    pub(crate) fn attach(
        self,
        table: &Arc<Table>,
        store: &Arc<Store>,
    ) -> impl Iterator<Item = PartitionReader> {
        let files = self.files.attach(table, store);
        self.partitions.into_iter().map(move |reader| {
            let PortableReader { partition, from, until, visibility, recent, all_recent } = reader;
            let (table, files) = (table.clone(), files.clone());
            PartitionReader { table, partition, from, until, visibility, files, recent, all_recent }
        })
    }
}
