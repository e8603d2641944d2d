//! Turns damage into offset gaps, so that a server can start. Every damaged file is copied to the
//! shard's set-aside directory before it is taken out of use.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use super::DataDirectory;
use crate::cache::Key;
use crate::catalog::FILE_NAME;
use crate::clock::SystemClock;
use crate::disk::Disk;
use crate::error::{At, StorageError};
use crate::ids::{ShardId, TableId};
use crate::maintenance::{Maintainer, MaintenanceError, ShardAccess, Unreadable};
use crate::memory::MemoryPlan;
use crate::shard::recovery::Mode;
use crate::shard::{Edit, Shard, ShardContext, Unavailable};
use crate::source::{ClosedSegment, IndexSource, Location, Source};
use crate::store::Store;

/// A shard with no thread of its own.
impl ShardAccess for RefCell<Shard> {
    fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Shard) -> T + Send + 'static,
    ) -> Result<T, Unavailable> {
        Ok(work(&mut self.borrow_mut()))
    }

    fn settle(&self) -> Result<(), Unavailable> {
        let shard = &mut *self.borrow_mut();
        shard.run_until_settled().map_err(|_| Unavailable(shard.id()))
    }
}

/// The caller must hold the directory's lock.
pub fn repair(disk: Arc<dyn Disk>, path: &Path) -> Result<(), MaintenanceError> {
    let directory = DataDirectory::open(disk.clone(), path)?;
    let findings = directory.verify(|_, _| {});
    let store = |shard| {
        Store::new(disk.clone(), path, directory.catalog.layout, ShardId(shard), super::CACHE_BYTES)
    };
    if directory.catalog_damage.is_some() {
        keep_copy(&store(0), &path.join(FILE_NAME))?;
    }
    directory.catalog.store(&*disk, path)?;

    for (store, stopped) in (0..).map(store).zip(&directory.shards) {
        let sources = findings
            .iter()
            .filter_map(|finding| finding.source.filter(|_| finding.error.is_loss()));
        let damaged: Vec<_> = sources.filter(|(shard, ..)| *shard == store.shard).collect();
        if stopped.as_ref().map_err(Clone::clone)?.damage.is_none() && damaged.is_empty() {
            continue;
        }
        let clock = Arc::new(SystemClock::default());
        let context = ShardContext::alone(store, clock, MemoryPlan::default());
        let shard =
            RefCell::new(Shard::open(context.clone(), directory.catalog.clone(), Mode::Repair)?);
        let maintainer = Maintainer { shard, context };
        for (_, table, source) in damaged {
            salvage(&maintainer, table, source)?;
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
    maintainer: &Maintainer<RefCell<Shard>>,
    table: TableId,
    source: Source,
) -> Result<(), MaintenanceError> {
    let (store, survey) = (&maintainer.context.store, maintainer.survey(table)?);
    keep_copy(store, &store.path(source.location))?;
    let add = match source.location {
        Location::Sealed(file) if store.footer(file).is_err_and(|error| error.is_loss()) => None,
        Location::Sealed(_) => {
            return maintainer.replace(&survey, &[source], Unreadable::Omit);
        }
        Location::Segment(segment) => {
            let segment = ClosedSegment { index: IndexSource::Salvaged, ..segment };
            let index = store.rebuild_index(segment).or_else(|error| {
                if error.is_loss() { Ok(Default::default()) } else { Err(error) }
            })?;
            let summary = index.tables.get(&table).and_then(|rows| rows.summary());
            store.cache.insert(Key::Index(segment.number, segment.length), Arc::new(index));
            summary.map(|summary| Source {
                location: Location::Segment(segment),
                summary,
                ..source
            })
        }
    };
    maintainer.apply(
        &survey,
        Edit { remove: vec![source], add: add.into_iter().collect(), ..Edit::default() },
    )
}
