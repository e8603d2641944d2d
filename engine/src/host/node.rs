//! This server as one node of a cluster, and what it knows of the others.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use std::time::Duration;

use tokio::sync::watch;

use super::{Engine, Peers, ShardHandle};
use crate::bucket::{Bucket, SealedCache};
use crate::cluster::{Address, Arrivals, BucketDisk, CatalogSwap, Lease, Listener, Roster};
use crate::error::StorageError;
use crate::ids::{Epoch, Nonce, ShardId, ViewId};

const COLLECT_EVERY: Duration = Duration::from_secs(5);

pub(super) struct Node {
    pub(super) bucket: Arc<dyn Bucket>,
    pub(super) peers: Arc<dyn Peers>,
    pub(super) key: Vec<u8>,
    /// Has the threads on which messages are sent.
    pub(super) runtime: tokio::runtime::Handle,
    pub(super) lease: Arc<Lease>,
    pub(super) roster: watch::Sender<Arc<Roster>>,
    /// Numbers the messages that it sends.
    pub(super) serial: AtomicU64,
    pub(super) arrivals: Mutex<Arrivals>,
    pub(super) disks: Vec<Arc<BucketDisk>>,
    /// It changes when the node comes back from an eviction.
    pub(super) id: Mutex<Nonce>,
    /// Of its HTTP port. The node joins once this is known.
    pub(super) url: OnceLock<String>,
    pub(super) listeners: Mutex<BTreeMap<Listener, Weak<[Address]>>>,
    pub(super) wake: SyncSender<()>,
    pub(super) is_leaving: AtomicBool,
    /// A change to the catalog whose outcome is unknown. The lease is not extended while there is one.
    pub(super) swap_in_doubt: Mutex<Option<CatalogSwap>>,
}

/// A cluster as one node sees it.
#[derive(Clone, Debug)]
pub struct ClusterStatus {
    /// Each node's number and URL, with the shards that it serves.
    pub nodes: Vec<(u64, String, Vec<ShardId>)>,
    /// Shards that are on their way to a node.
    pub unserved: Vec<ShardId>,
}

#[derive(Clone, Debug)]
pub struct Whereabouts {
    /// The node's number, or 0 outside a cluster.
    pub node: u64,
    pub epoch: Epoch,
    pub address: Address,
}

impl Node {
    pub(super) fn id(&self) -> Nonce {
        *self.id.lock().expect("no holder panics")
    }

    pub(super) fn disk(&self, shard: ShardId) -> &BucketDisk {
        &self.disks[usize::from(shard.0)]
    }

    pub(super) fn swap_in_doubt(&self) -> MutexGuard<'_, Option<CatalogSwap>> {
        self.swap_in_doubt.lock().expect("no holder panics")
    }

    /// Makes sure that the swap in doubt has happened or never will. It blocks.
    pub(super) fn resolve_swap(&self) -> Result<(), StorageError> {
        let mut in_doubt = self.swap_in_doubt();
        in_doubt.iter().try_for_each(|swap| swap.resolve(&*self.bucket))?;
        *in_doubt = None;
        Ok(())
    }

    /// Has the node take a turn now. A full queue tells it that already.
    pub(super) fn wake(&self) {
        let _ = self.wake.try_send(());
    }

    /// Deletes from the bucket what this node's shards removed `delay_ms` ago.
    pub(super) async fn keep_collecting(engine: Engine, cache: Arc<SealedCache>, delay_ms: i64) {
        loop {
            tokio::time::sleep(COLLECT_EVERY).await;
            let (node, now_ms) =
                (engine.0.node.clone().expect("it is a node"), engine.0.clock.steady_ms());
            cache.expire(now_ms);
            let collect =
                move || node.disks.iter().try_for_each(|disk| disk.collect(now_ms - delay_ms));
            if let Ok(Err(error)) = tokio::task::spawn_blocking(collect).await {
                tracing::warn!(%error, "unused objects could not be deleted, and will be tried again");
            }
        }
    }
}

/// Outside a cluster, the server serves every shard at all times.
impl Engine {
    /// Makes this node a member. Other nodes reach its HTTP port at `url`.
    pub fn join(&self, url: String) {
        if let Some(node) = &self.0.node {
            node.url.get_or_init(|| url);
            node.wake();
        }
    }

    /// False while a node has no lease. Its catalog may then be stale, and it must answer nobody.
    pub fn is_current(&self) -> bool {
        self.0.node.as_ref().is_none_or(|node| node.lease.holds())
    }

    /// `Some` while this server serves the shard. An answer is fresh if this is the same before and after it.
    pub(super) fn term_of(&self, shard: ShardId) -> Option<Epoch> {
        let (Some(node), shard) = (&self.0.node, self.shard(shard)) else { return Some(Epoch(0)) };
        (shard.tenure().is_some() && shard.is_available() && node.lease.holds())
            .then(|| shard.epoch())
    }

    /// Tells the other nodes where a listener of this one has each shard, for as long as `addresses` lives.
    pub fn advertise(&self, view: ViewId, listener: &str, addresses: &Arc<[Address]>) {
        if let Some(node) = &self.0.node {
            let listeners = &mut *node.listeners.lock().expect("no holder panics");
            listeners.insert((view, listener.to_owned()), Arc::downgrade(addresses));
            node.wake();
        }
    }

    /// Where a listener's clients find each shard. `own` has its addresses on this server. A shard
    /// that no node serves is said to be here, where its clients are refused until one does.
    pub fn whereabouts(&self, view: ViewId, listener: &str, own: &[Address]) -> Vec<Whereabouts> {
        let cluster = self.0.node.as_ref().map(|node| (node.id(), node.roster.borrow().clone()));
        let locate = |(shard, address): (&ShardHandle, &Address)| {
            let here = Whereabouts { node: 0, epoch: shard.epoch(), address: address.clone() };
            let Some((id, roster)) = &cluster else { return here };
            let (seat, number_of) = (roster.seat(shard.id()), |node| {
                roster.member(node).map_or(0, |member| member.number)
            });
            let there =
                seat.addresses.iter().find(|((of, name), _)| (*of, &**name) == (view, listener));
            let epoch = here.epoch.max(seat.epoch.unwrap_or_default());
            match seat.owner.zip(there).filter(|_| self.term_of(shard.id()).is_none()) {
                Some((owner, (_, address))) => {
                    Whereabouts { node: number_of(owner), epoch, address: address.clone() }
                }
                None => Whereabouts { node: number_of(*id), epoch, ..here },
            }
        };
        self.shards().iter().zip(own).map(locate).collect()
    }

    pub fn cluster_status(&self) -> Option<ClusterStatus> {
        let roster = self.0.node.as_ref()?.roster.borrow().clone();
        let served_by = |node| {
            self.shard_ids()
                .filter(|shard| roster.server_of(*shard).map(|(owner, _)| owner) == node)
                .collect()
        };
        let nodes = roster
            .nodes
            .iter()
            .map(|member| (member.number, member.url.clone(), served_by(Some(member.id))));
        Some(ClusterStatus { nodes: nodes.collect(), unserved: served_by(None) })
    }
}
