//! Turns damage into offset gaps, so that a server can start. Every damaged file is copied to the
//! shard's set-aside directory before it is taken out of use.

use std::path::Path;
use std::sync::Arc;

use stoa_catalog::CATALOG_FILE;
use stoa_format::{
    ClosedSegment, DataFile, FileLocation, FileRole, IndexLocation, ShardId, TableId,
};
use stoa_io::{At, Disk, MemoryPlan, StorageError, SystemClock};
use stoa_storage::{Edit, Effort, Maintainer, MaintenanceError, ShardContext, Store, Unreadable};

use crate::directory::DataDirectory;
use crate::recovery::{Mode, open_shard};
use crate::replica_link::{Link, Reach};
use crate::shards::CACHE_BYTES;
use crate::standalone::{BlockingDriver, StandaloneShard};

impl DataDirectory {
    /// Fails if [`repair`] could not make the directory sound. Then it changes nothing.
    pub fn check_repairable(&self) -> Result<(), StorageError> {
        if self.shards.iter().flatten().any(|shard| shard.state.catalog > self.catalog.version) {
            let detail = "what is left of its catalog is older than its shards, which a repair cannot mend. Restore the file `catalog` from a backup";
            return Err(StorageError::unusable(&self.path, detail));
        }
        // The files that only the page names could not be set aside, and the replica would delete them.
        let lost = self
            .shards
            .iter()
            .flatten()
            .find_map(|shard| Some((shard.store.shard, shard.lost_page.as_ref()?)));
        if let (Some(url), Some((shard, page))) = (&self.tier, lost) {
            let detail = format!(
                "it lists files that may be only in the replica, so a repair must not give it up. Replace it with the object of the same name in {url}/shard-{:03}/sealed/",
                shard.0
            );
            return Err(StorageError::unusable(page, detail));
        }
        for shard in self.shards.iter().flatten() {
            let all = shard.state.tables.values().filter_map(|table| table.deletions.as_ref());
            for vector in all.flat_map(|own| [&own.rows, &own.events]) {
                if let (Some(file), Err(_)) =
                    (vector.stored, vector.each_part(&shard.store, |_| Ok(())))
                {
                    let detail = "it says which rows are deleted, and without it they would come back. Restore it from a backup or the replica, or drop its table";
                    return Err(StorageError::unusable(&shard.store.sealed_path(file.id), detail));
                }
            }
        }
        self.shards.iter().try_for_each(|shard| shard.as_ref().map(drop).map_err(Clone::clone))
    }
}

/// The caller must hold the directory's lock.
pub fn repair(disk: Arc<dyn Disk>, path: &Path) -> Result<(), MaintenanceError> {
    let directory = DataDirectory::open(disk.clone(), path)?;
    directory.check_repairable()?;
    let findings = directory.verify(|_, _| {});
    let store = |shard| {
        Store::new(disk.clone(), path, directory.catalog.layout, ShardId(shard), CACHE_BYTES)
    };
    if directory.catalog_damage.is_some() {
        keep_copy(&store(0), &path.join(CATALOG_FILE))?;
    }
    directory.catalog.store(&*disk, path)?;

    for (store, stopped) in (0..).map(store).zip(&directory.shards) {
        let files = findings
            .iter()
            .filter_map(|finding| finding.data_file.filter(|_| finding.error.is_loss()));
        let damaged: Vec<_> = files.filter(|(shard, ..)| *shard == store.shard).collect();
        let pages: Vec<_> = findings
            .iter()
            .filter_map(|finding| finding.page)
            .filter(|(shard, ..)| *shard == store.shard)
            .collect();
        if stopped.as_ref().map_err(Clone::clone)?.damage.is_none()
            && damaged.is_empty()
            && pages.is_empty()
        {
            continue;
        }
        let ends = directory.shards.iter().flatten().map(|own| (own.newest, own.end)).collect();
        Link::part_ways(&disk, path, Reach { layout: directory.catalog.layout, ends })?;
        let clock = Arc::new(SystemClock::default());
        let context = ShardContext::alone(store, clock, MemoryPlan::default());
        let maintainer = StandaloneShard::maintained(open_shard(
            context,
            directory.catalog.clone(),
            Mode::Repair,
        )?);
        pages.into_iter().try_for_each(|(_, stored)| match stored.id.role {
            FileRole::Vector => maintainer.store_vectors(stored.id.table, Effort::Thorough),
            _ => maintainer.mend_page(stored),
        })?;
        for (_, table, data_file) in damaged {
            salvage(&maintainer, table, data_file)?;
        }
        maintainer.shard.borrow_mut().run_until_settled()?;
    }
    Ok(())
}

fn keep_copy(store: &Store, path: &Path) -> Result<(), StorageError> {
    let parent = path.parent().unwrap_or(path);
    if store
        .disk
        .list(parent)
        .at(parent)?
        .iter()
        .any(|name| Some(name.as_ref()) == path.file_name())
    {
        store.set_aside(path, 0..u64::MAX, "")?;
    }
    Ok(())
}

/// Keeps what can still be read of one table's rows in one file.
fn salvage(
    maintainer: &Maintainer<StandaloneShard>,
    table: TableId,
    data_file: DataFile,
) -> Result<(), MaintenanceError> {
    let (store, job) = (&maintainer.context.store, maintainer.job_snapshot(table)?);
    let segments = job.rows.files.segments.of(&data_file).map(FileLocation::Segment);
    for location in segments.chain(data_file.sealed().map(FileLocation::Sealed)) {
        keep_copy(store, &store.path(location))?;
    }
    match data_file.location {
        FileLocation::Sealed(file) if store.footer(file).is_err_and(|error| error.is_loss()) => {
            maintainer.apply(&job, Edit { remove: vec![data_file], ..Edit::default() })
        }
        FileLocation::Sealed(_) => maintainer.replace(&job, &[data_file], Unreadable::Omit),
        FileLocation::Segment(last) => {
            let location =
                FileLocation::Segment(ClosedSegment { index: IndexLocation::Salvaged, ..last });
            let (salvaged, mut parts) = (DataFile { location, ..data_file }, Vec::new());
            for segment in job.rows.files.segments.of(&salvaged) {
                let index = store.rebuild_index(segment).or_else(|error| {
                    if error.is_loss() { Ok(Default::default()) } else { Err(error) }
                })?;
                parts.extend(index.tables.get(&table).and_then(|rows| rows.data_file(segment)));
                store.keep_index(segment, Arc::new(index));
            }
            // Each on its own, so that a segment that is gone is not among them.
            maintainer.apply(&job, Edit { remove: vec![data_file], add: parts, ..Edit::default() })
        }
    }
}
