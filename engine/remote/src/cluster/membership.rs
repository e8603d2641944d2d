//! One node's heartbeat, its lease, and its watch on the others.
//!
//! A node swaps its heartbeat object to beat, and another node swaps the same object to evict it, so
//! only one of the two can win:
//!
//! 1. At `t0` a node begins a beat that succeeds. Its lease ends at `t0 + LEASE_MS`.
//! 2. A watcher has seen that beat by `t1`, which is after `t0`.
//! 3. From `t1 + SILENCE_MS` it may evict, on the condition that the beat is still the last.
//!
//! So the lease has ended before the node's shards move, and an evicted node never gets another.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use serde::{Deserialize, Serialize};
use stoa_catalog::Catalog;
use stoa_format::{Document, Documents, Nonce};
use stoa_io::{At, Bucket, Clock, SECOND_MS, StorageError, Version};

use crate::cluster::FOLDER;
use crate::cluster::catalog::ClusterCatalog;
use crate::cluster::roster::{Member, Roster};
use crate::object_names::CATALOG_NAME;

pub const BEAT_MS: i64 = SECOND_MS;
const LEASE_MS: i64 = 6 * SECOND_MS;
/// It is longer than a lease by more than two clocks can drift apart.
pub const SILENCE_MS: i64 = 7 * SECOND_MS;
const ROSTER_NAME: &str = "cluster/roster";

/// While it holds, the node's shards are its own, and it has every catalog that has been answered.
#[derive(Debug)]
pub struct Lease {
    clock: Arc<dyn Clock>,
    /// On the steady clock and on the wall clock, because the first stands still while a machine sleeps.
    ends_ms: [AtomicI64; 2],
}

impl Lease {
    pub fn new(clock: Arc<dyn Clock>) -> Lease {
        Lease { clock, ends_ms: [i64::MIN; 2].map(AtomicI64::new) }
    }

    fn now_ms(&self) -> [i64; 2] {
        [self.clock.steady_ms(), self.clock.wall_ms()]
    }

    pub fn holds(&self) -> bool {
        self.ends_ms
            .iter()
            .zip(self.now_ms())
            .all(|(end_ms, now_ms)| now_ms < end_ms.load(Ordering::Acquire))
    }

    /// For when the node has acted on what it polled.
    pub fn extend(&self, polled: &Polled) {
        for (end_ms, began_ms) in self.ends_ms.iter().zip(polled.began_ms) {
            end_ms.store(began_ms + LEASE_MS, Ordering::Release);
        }
    }

    pub fn end(&self) {
        self.ends_ms[0].store(i64::MIN, Ordering::Release);
    }
}

#[derive(Serialize, Deserialize)]
struct Heartbeat {
    /// `None` once the node has been evicted.
    count: Option<u64>,
}

impl Document for Heartbeat {
    const MAGIC: &[u8; 8] = b"STOABEAT";
}

/// Format 1 had other names. So a node of that format is silent to these, however much it beats.
fn heartbeat_name(node: Nonce) -> String {
    format!("{FOLDER}/beat-{node}")
}

/// What a node learnt after a beat.
pub struct Polled {
    began_ms: [i64; 2],
    /// If it has changed.
    pub catalog: Option<Arc<Catalog>>,
}

pub struct Membership {
    bucket: Arc<dyn Bucket>,
    clock: Arc<dyn Clock>,
    pub id: Nonce,
    pub roster: Arc<Roster>,
    beats: u64,
    heartbeat: Option<Version>,
    /// The versions that were listed when the roster and the catalog were last read.
    listed: BTreeMap<String, Version>,
    /// Each other node's last beat, or `None` if it has no heartbeat, and since when that is known.
    watched: BTreeMap<Nonce, (Option<Version>, i64)>,
}

impl Membership {
    pub fn new(bucket: Arc<dyn Bucket>, clock: Arc<dyn Clock>, shards: u16) -> Membership {
        let (id, roster) = (Nonce::new(&*clock), Arc::new(Roster::new(shards)));
        let (listed, watched) = Default::default();
        Membership { bucket, clock, id, roster, beats: 0, heartbeat: None, listed, watched }
    }

    /// Beats, and then looks at the others. `None` means that the node has been evicted, and can
    /// come back only as a new one.
    pub fn poll(&mut self, lease: &Lease) -> Result<Option<Polled>, StorageError> {
        let began_ms = lease.now_ms();
        if !self.beat()? {
            return Ok(None);
        }
        let listed = self.bucket.list(FOLDER, "").at(&self.bucket.path(FOLDER))?;
        let listed: BTreeMap<_, _> = listed
            .into_iter()
            .map(|object| (format!("{FOLDER}/{}", object.name), object.version))
            .collect();
        let has_changed = |name| listed.get(name) != self.listed.get(name);
        let catalog =
            has_changed(CATALOG_NAME).then(|| ClusterCatalog::read(&*self.bucket)).transpose()?;
        if has_changed(ROSTER_NAME) {
            self.roster = Arc::new(self.read_roster()?.0);
        }
        // If the bucket was away for this node, it may have been for all, and silence meant nothing.
        if !lease.holds() {
            self.watched.clear();
        }
        let now_ms = self.clock.steady_ms();
        let beating = listed
            .keys()
            .filter_map(|name| u64::from_str_radix(name.rsplit_once("beat-")?.1, 16).ok());
        let others = beating.map(Nonce).chain(self.roster.nodes.iter().map(|member| member.id));
        let watched = others.filter(|id| *id != self.id).map(|id| {
            let version = listed.get(&heartbeat_name(id)).cloned();
            let known = self.watched.get(&id).filter(|(known, _)| *known == version);
            (id, (version, known.map_or(now_ms, |(_, since_ms)| *since_ms)))
        });
        (self.watched, self.listed) = (watched.collect(), listed);
        Ok(Some(Polled { began_ms, catalog: catalog.map(|(stored, _)| stored.catalog) }))
    }

    fn beat(&mut self) -> Result<bool, StorageError> {
        let name = heartbeat_name(self.id);
        loop {
            self.beats += 1;
            let beat = Heartbeat { count: Some(self.beats) };
            if let Some(version) = self.bucket.swap(&name, &beat, self.heartbeat.as_ref())? {
                self.heartbeat = Some(version);
                return Ok(true);
            }
            // An earlier beat of unknown outcome may have been done.
            match self.bucket.read(&name)? {
                Some((Heartbeat { count: Some(_) }, version)) => self.heartbeat = Some(version),
                _ => return Ok(false),
            }
        }
    }

    /// Returns the nodes that it evicted.
    pub fn evict_the_silent(&mut self) -> Result<Vec<Nonce>, StorageError> {
        let (now_ms, mut evicted) = (self.clock.steady_ms(), Vec::new());
        let silent =
            self.watched.iter().filter(|(_, (_, since_ms))| now_ms - since_ms >= SILENCE_MS);
        for (node, version) in
            silent.map(|(node, (version, _))| (*node, version.clone())).collect::<Vec<_>>()
        {
            if self
                .bucket
                .swap(&heartbeat_name(node), &Heartbeat { count: None }, version.as_ref())?
                .is_some()
            {
                self.remove(node)?;
                evicted.push(node);
            }
        }
        Ok(evicted)
    }

    /// For a node that has been evicted, or for this one once it serves nothing.
    pub fn remove(&mut self, node: Nonce) -> Result<(), StorageError> {
        self.change(|roster| roster.remove(node))?;
        self.watched.remove(&node);
        self.bucket.delete(&[heartbeat_name(node)]).at(&self.bucket.path(FOLDER))
    }

    fn read_roster(&self) -> Result<(Roster, Option<Version>), StorageError> {
        let (found, shards) = (self.bucket.read::<Roster>(ROSTER_NAME)?, self.roster.seats.len());
        match found {
            Some((roster, _)) if roster.seats.len() != shards => Err(StorageError::unusable(
                &self.bucket.path(ROSTER_NAME),
                "it is of another cluster",
            )),
            Some((roster, version)) => Ok((roster, Some(version))),
            None => Ok((Roster::new(shards as u16), None)),
        }
    }

    /// `change` must do nothing when it is made again. Returns whether it did anything.
    pub fn change(&mut self, change: impl Fn(&mut Roster)) -> Result<bool, StorageError> {
        let mut has_tried = false;
        loop {
            let (current, version) = self.read_roster()?;
            let mut next = current.clone();
            change(&mut next);
            if next == current {
                self.roster = Arc::new(current);
                return Ok(has_tried);
            }
            (next.revision, has_tried) = (next.revision + 1, true);
            if self.bucket.swap(ROSTER_NAME, &next, version.as_ref())?.is_some() {
                self.roster = Arc::new(next);
                return Ok(true);
            }
        }
    }
}

impl Roster {
    /// The nodes as they are in the bucket now.
    pub fn read_nodes(bucket: &(dyn Bucket + 'static)) -> Result<Vec<Member>, StorageError> {
        Ok(bucket.read::<Roster>(ROSTER_NAME)?.map(|(roster, _)| roster.nodes).unwrap_or_default())
    }
}
