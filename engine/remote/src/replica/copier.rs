//! Brings the replica up to the shards' newest commits, one round at a time.
//!
//! A round copies a state, not a history. Files that came and went while the bucket was away are
//! never copied, and a round that fails lets go of its files, so nothing piles up on the disk.
//! For the same reason, a long round breaks off, and the next goes on from newer commits.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use stoa_catalog::Catalog;
use stoa_format::{
    CatalogVersion, Document, Documents, Epoch, FileRole, Nonce, SegmentNumber, ShardId,
};
use stoa_io::{At, Bucket, Clock, Condition, StorageError, Version};
use stoa_offline::{LinkFile, Reach};
use stoa_storage::{Cut, Store};

use crate::cluster::catalog::ClusterCatalog;
use crate::object_names::{CATALOG_NAME, HEAD_NAME, sealed_folder, sealed_object};
use crate::replica::ahead::Ahead;
use crate::replica::cut::Cuts;
use crate::replica::head::{self, Head, PARTS_FOLDER};
use crate::replica::shard_copy::ShardCopy;

/// A round begins no further object after this long.
const MAX_ROUND_MS: i64 = 5000;

/// What a round needs to know of the running shards.
pub trait CopierAccess {
    /// The replaced files that a reader may still use, or `None` if the shard cannot tell.
    fn retired_paths(&self, shard: ShardId) -> Option<Vec<PathBuf>>;
    /// Whether to make each shard's requests on a thread of its own.
    fn is_parallel(&self) -> bool;
}

pub struct Copier {
    bucket: Arc<dyn Bucket>,
    clock: Arc<dyn Clock>,
    link: LinkFile,
    /// How far this directory is known to have got by itself.
    reach: Reach,
    life: Nonce,
    /// How much of the sealed files stays on the disk.
    budget_bytes: Option<u64>,
    /// `None` until the bucket has been reached.
    found: Option<ReplicaContents>,
}

/// What the bucket holds.
struct ReplicaContents {
    head: Option<Version>,
    epoch: Epoch,
    catalog: Option<CatalogVersion>,
    shards: Vec<ShardCopy>,
    /// Objects that no later head will need.
    garbage: Vec<String>,
}

impl Copier {
    /// `recovered` is how far the shards had got before this run.
    pub fn new(
        bucket: Arc<dyn Bucket>,
        clock: Arc<dyn Clock>,
        mut link: LinkFile,
        recovered: Reach,
        budget_bytes: Option<u64>,
    ) -> Result<Copier, StorageError> {
        let reach = link.link.reach.clone().unwrap_or(recovered);
        link.change(|link| link.reach = Some(reach.clone()))?;
        Ok(Copier {
            life: Nonce::new(&*clock),
            bucket,
            clock,
            link,
            reach,
            budget_bytes,
            found: None,
        })
    }

    fn refusal(&self, detail: &str) -> StorageError {
        StorageError::unusable(&self.bucket.path(""), detail)
    }

    /// The head, if this run may replace it.
    fn own_head(&self) -> Result<Option<(Head, Version)>, StorageError> {
        let found = self.bucket.read::<Head>(HEAD_NAME)?;
        match &found {
            Some((head, _)) if head.writer != self.link.link.writer => Err(self.refusal(
                "it is the replica of another data directory, or `stoa restore` has given it to one. \
                 Give this directory a prefix of its own",
            )),
            Some((head, _)) if head.life != self.life && !self.reach.covers(&head.reach()) => Err(self.refusal(
                "it has commits that this data directory lacks, so the directory is an old copy. \
                 `stoa restore` makes a current one",
            )),
            _ => Ok(found),
        }
    }

    /// [`StorageError::Unusable`] means that trying again cannot help.
    pub fn connect(&mut self, shards: u16) -> Result<(), StorageError> {
        if self.found.is_some() {
            return Ok(());
        }
        if self.bucket.read::<ClusterCatalog>(CATALOG_NAME)?.is_some() {
            return Err(self.refusal("it holds a cluster, so a replica needs another prefix"));
        }
        self.bucket.check(&*self.clock)?;
        let head = self.own_head()?;
        if head.is_none() && self.link.link.is_tiered {
            tracing::warn!(
                url = self.bucket.url(),
                "the replica is empty; any sealed file that was only there is gone"
            );
        }
        let list = |folder: &str| self.bucket.objects_in(folder).at(&self.bucket.path(folder));
        // They are listed before this run's first head, and so before any later writer's objects.
        let (mut garbage, mut copies) = (list(PARTS_FOLDER)?, Vec::new());
        let before = head.as_ref().map_or(0, |(head, _)| head.shards.len() as u16);
        for shard in 0..shards.max(before) {
            let sealed = list(&sealed_folder(ShardId(shard)))?;
            match shard < shards {
                true => copies.push(ShardCopy {
                    sealed: sealed.into_iter().collect(),
                    ..ShardCopy::default()
                }),
                false => garbage.extend(sealed),
            }
        }
        if head.is_none() {
            // Whoever left them there, they are not known to be this directory's.
            copies.iter_mut().for_each(|copy| copy.sealed.clear());
            garbage.clear();
        }
        // What it writes to a new replica must not make it look newer than an earlier one.
        let is_new = head.is_none() && !self.link.link.has_connected;
        let writer = if is_new { Nonce::new(&*self.clock) } else { self.link.link.writer };
        self.link
            .change(|link| (link.writer, link.reach, link.has_connected) = (writer, None, true))?;
        let epoch = head.as_ref().map_or(Epoch(0), |(head, _)| head.epoch);
        let head = head.map(|(_, version)| version);
        self.found = Some(ReplicaContents { head, epoch, catalog: None, shards: copies, garbage });
        Ok(())
    }

    /// Returns false if it broke off. It makes no request if the replica has every commit and no garbage.
    pub fn round(
        &mut self,
        cuts: &Cuts,
        stores: &[Arc<Store>],
        access: &impl CopierAccess,
    ) -> Result<bool, StorageError> {
        self.connect(stores.len() as u16)?;
        cuts.ahead.bucket.get_or_init(|| self.bucket.clone());
        if let Some(taken) = cuts.take() {
            let catalog =
                taken.iter().map(|cut| &cut.catalog).max_by_key(|catalog| catalog.version);
            let catalog = catalog.expect("there is a shard");
            self.copy_catalog(catalog)?;
            if !self.copy_shards(&taken, &cuts.ahead, stores, access.is_parallel())? {
                return Ok(false);
            }
            self.swap_head(&taken, catalog)?;
            cuts.copied();
            self.found()
                .shards
                .iter_mut()
                .zip(taken)
                .for_each(|(copy, cut)| copy.live = Arc::clone(&**cut.files));
            self.evict(stores)?;
        }
        let unneeded = cuts.ahead.take_unneeded(&*self.link.disk);
        self.found().garbage.extend(unneeded);
        self.collect(stores, access)?;
        cuts.rounds.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        Ok(true)
    }

    fn found(&mut self) -> &mut ReplicaContents {
        self.found.as_mut().expect("a round connects first")
    }

    fn copy_catalog(&mut self, catalog: &Catalog) -> Result<(), StorageError> {
        if self.found().catalog != Some(catalog.version) {
            let (life, name) = (self.life, head::catalog_object(self.life, catalog.version));
            self.bucket
                .put(&name, &[catalog.encode()], &Condition::Always)
                .at(&self.bucket.path(&name))?;
            let before = self.found().catalog.replace(catalog.version);
            self.found().garbage.extend(before.map(|version| head::catalog_object(life, version)));
        }
        Ok(())
    }

    fn copy_shards(
        &mut self,
        cuts: &[Cut],
        ahead: &Ahead,
        stores: &[Arc<Store>],
        is_parallel: bool,
    ) -> Result<bool, StorageError> {
        let (bucket, clock, life) = (self.bucket.clone(), self.clock.clone(), self.life);
        let end_ms = clock.steady_ms() + MAX_ROUND_MS;
        let (bucket, is_late) = (&*bucket, &|| clock.steady_ms() >= end_ms);
        let shards = self.found().shards.iter_mut().zip(cuts).zip(stores);
        let jobs = shards.map(|((copy, cut), store)| {
            move || copy.catch_up(bucket, life, store, cut, ahead, is_late)
        });
        let outcomes: Vec<_> = match is_parallel {
            false => jobs.map(|mut job| job()).collect(),
            true => std::thread::scope(|scope| {
                let start = |job| {
                    std::thread::Builder::new().name("stoa-replica".into()).spawn_scoped(scope, job)
                };
                let threads: Vec<_> = jobs.map(start).collect();
                let outcomes = threads.into_iter().map(|thread| {
                    thread
                        .at(&bucket.path(""))?
                        .join()
                        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                });
                outcomes.collect()
            }),
        };
        outcomes.into_iter().try_fold(true, |all, finished| Ok(finished? && all))
    }

    fn swap_head(&mut self, cuts: &[Cut], catalog: &Catalog) -> Result<(), StorageError> {
        let (life, writer) = (self.life, self.link.link.writer);
        let found = self.found();
        for ((copy, cut), shard) in found.shards.iter_mut().zip(cuts).zip((0..).map(ShardId)) {
            let is_dead = |number: &SegmentNumber, _: &mut _| {
                *number != cut.segment && !cut.files.segments.contains_key(number)
            };
            for (number, ends) in copy.head.segments.extract_if(.., is_dead) {
                found.garbage.extend(
                    head::parts(life, shard, number, &ends).into_iter().map(|(name, _)| name),
                );
            }
            (copy.head.manifest, found.epoch) = (cut.manifest, found.epoch.max(cut.epoch));
        }
        let shards = found.shards.iter().map(|copy| copy.head.clone()).collect();
        let head = Head {
            writer,
            layout: catalog.layout,
            epoch: found.epoch,
            life,
            catalog: catalog.version,
            shards,
        };
        loop {
            let before = self.found().head.clone();
            if let Some(version) = self.bucket.swap(HEAD_NAME, &head, before.as_ref())? {
                self.found().head = Some(version);
                return Ok(());
            }
            // An earlier swap of unknown outcome may have been done.
            let Some((_, version)) = self.own_head()? else {
                return Err(self.refusal(
                    "the replica has been deleted. Start the server again to make a new one",
                ));
            };
            self.found().head = Some(version);
        }
    }

    /// Removes the oldest sealed files from the disk, until the rest are within the budget.
    fn evict(&mut self, stores: &[Arc<Store>]) -> Result<(), StorageError> {
        let Some(budget_bytes) = self.budget_bytes else { return Ok(()) };
        let files = self.found().shards.iter().zip(stores).flat_map(|(copy, store)| {
            copy.live.sealed.iter().map(move |(newest_ms, file)| (*newest_ms, *file, store))
        });
        let (mut files, mut kept_bytes) = (files.collect::<Vec<_>>(), 0);
        files.sort_by_key(|(newest_ms, ..)| std::cmp::Reverse(*newest_ms));
        for (_, file, store) in files {
            let (path, shard) = (store.sealed_path(file.id), usize::from(store.shard.0));
            let object = sealed_object(store.shard, &path);
            kept_bytes += file.length;
            let ShardCopy { sealed, moved, .. } = &self.found().shards[shard];
            if kept_bytes <= budget_bytes
                || file.id.role != FileRole::Rows
                || moved.contains(&object)
                || !sealed.contains(&object)
            {
                continue;
            }
            if !self.link.link.is_tiered {
                self.link.change(|link| link.is_tiered = true)?;
            }
            if !store.disk.is_remote(&path) {
                store.disk.remove(&path).at(&path)?;
            }
            self.found().shards[shard].moved.insert(object);
        }
        Ok(())
    }

    /// The last head must be this run's, and no later one in doubt.
    fn collect(
        &mut self,
        stores: &[Arc<Store>],
        access: &impl CopierAccess,
    ) -> Result<(), StorageError> {
        let (bucket, is_tiered) = (self.bucket.clone(), self.link.link.is_tiered);
        let found = self.found();
        for (copy, store) in found.shards.iter_mut().zip(stores) {
            // Every live file has been copied or is lost, so equal counts mean that none is dead.
            if copy.lost.is_empty() && copy.sealed.len() == copy.live.sealed.len() {
                continue;
            }
            let retired =
                if is_tiered { access.retired_paths(store.shard) } else { Some(Vec::new()) };
            let Some(retired) = retired else { continue };
            let live = copy.live.sealed.iter().map(|(_, file)| store.sealed_path(file.id));
            let needed: BTreeSet<_> =
                live.chain(retired).map(|path| sealed_object(store.shard, &path)).collect();
            found.garbage.extend(copy.sealed.extract_if(.., |object| !needed.contains(object)));
            copy.moved.retain(|object| needed.contains(object));
            copy.lost.retain(|object| needed.contains(object) && !copy.sealed.contains(object));
        }
        if !found.garbage.is_empty() {
            bucket.delete(&found.garbage).at(&bucket.path(""))?;
            found.garbage.clear();
        }
        Ok(())
    }
}
