//! This server as one node of a cluster: it keeps its lease, and serves what the roster gives it.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::mpsc::{Receiver, SyncSender};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::watch;

use super::{Engine, Peers, ShardHandle};
use crate::bucket::{Bucket, SealedCache};
use crate::cluster::{
    Address, Arrivals, BEAT_MS, BucketDisk, Lease, Listener, Membership, Roster, Serving,
};
use crate::error::StorageError;
use crate::ids::{Epoch, Nonce, ShardId, ViewId};

/// How long a shard that is given up may take to finish its commits.
const DRAIN_TIME: Duration = Duration::from_secs(2);
/// Between two turns, however often the node is woken.
const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
const COLLECT_EVERY: Duration = Duration::from_secs(5);

pub(super) struct Node {
    pub(super) bucket: Arc<dyn Bucket>,
    pub(super) peers: Arc<dyn Peers>,
    pub(super) key: Vec<u8>,
    /// Has the threads on which messages are sent.
    pub(super) runtime: tokio::runtime::Handle,
    pub(super) lease: Lease,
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
    pub(super) is_leaving: std::sync::atomic::AtomicBool,
}

/// A cluster as one node sees it.
#[derive(Clone, Debug)]
pub struct ClusterStatus {
    /// Each node's URL, with the shards that it serves.
    pub nodes: Vec<(String, Vec<ShardId>)>,
    /// Shards that are on their way to a node.
    pub unserved: Vec<ShardId>,
}

impl Node {
    pub(super) fn id(&self) -> Nonce {
        *self.id.lock().expect("no holder panics")
    }

    pub(super) fn disk(&self, shard: ShardId) -> &BucketDisk {
        &self.disks[usize::from(shard.0)]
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

/// The node's thread.
pub(super) struct Member {
    engine: Engine,
    node: Arc<Node>,
    membership: Membership,
    tenures: u64,
}

impl Member {
    pub(super) fn run(engine: Engine, membership: Membership, woken: &Receiver<()>) {
        let (node, clock) = (engine.0.node.clone().expect("it is a node"), engine.0.clock.clone());
        let (mut member, mut is_failing) =
            (Member { engine, node: node.clone(), membership, tenures: 0 }, false);
        while !node.is_leaving.load(std::sync::atomic::Ordering::Relaxed) {
            let began_ms = clock.steady_ms();
            let outcome = node.url.get().map_or(Ok(()), |url| member.take_turn(url));
            match &outcome {
                Err(error) if !is_failing => {
                    tracing::warn!(%error, "cannot reach the bucket; this node stops answering when its lease ends")
                }
                Ok(()) if is_failing => tracing::info!("reached the bucket again"),
                _ => {}
            }
            is_failing = outcome.is_err();
            std::thread::sleep(SHORTEST_PAUSE);
            let _ = woken.recv_timeout(Duration::from_millis(
                (began_ms + BEAT_MS - clock.steady_ms()).max(0) as u64,
            ));
        }
        if let Err(error) = node.url.get().map_or(Ok(()), |_| member.leave()) {
            tracing::warn!(%error, "could not leave the cluster, so its shards move only when its lease has ended");
        }
    }

    fn take_turn(&mut self, url: &str) -> Result<(), StorageError> {
        let (node, id) = (self.node.clone(), self.membership.id);
        let Some(mut polled) = self.membership.poll(&node.lease)? else {
            tracing::warn!("the other nodes have given this one up; it joins again with no shards");
            node.lease.end();
            self.serve_only(&[]);
            self.membership = Membership::new(
                node.bucket.clone(),
                self.engine.0.clock.clone(),
                node.disks.len() as u16,
            );
            *node.id.lock().expect("no holder panics") = self.membership.id;
            node.wake();
            return Ok(());
        };
        if let Some(catalog) = polled.catalog.take() {
            self.engine.adopt(catalog);
        }
        if self.membership.roster.url_of(id).is_none() {
            // The lease waits for the next turn, which reads the catalog as a member.
            self.serve_only(&[]);
            node.wake();
            return self.change(|roster| roster.join(id, url));
        }
        let surplus = self.follow_roster();
        node.lease.extend(&polled);

        let serving = self.serving();
        self.change(|roster| {
            // Only from a roster in which they are surplus. If this swap is done late, the node has
            // seen no later roster, and so has not opened them again.
            let still_surplus: Vec<_> =
                roster.surplus_of(id).into_iter().filter(|shard| surplus.contains(shard)).collect();
            roster.release(id, &still_surplus);
            serving.iter().for_each(|(shard, serving)| roster.serve(id, *shard, serving));
        })?;
        let evicted = self.membership.evict_the_silent()?;
        if !evicted.is_empty() {
            tracing::warn!(
                count = evicted.len(),
                "took the shards of nodes that have fallen silent"
            );
            self.announce();
        }
        Ok(())
    }

    /// Returns the shards that the roster gives this node, and that it has stopped serving.
    fn follow_roster(&mut self) -> Vec<ShardId> {
        let (roster, id) = (self.membership.roster.clone(), self.membership.id);
        let (mut wanted, surplus) = (roster.shards_of(id), roster.surplus_of(id));
        wanted.retain(|shard| !surplus.contains(shard));
        self.node
            .arrivals
            .lock()
            .expect("no holder panics")
            .shrink(|sender| roster.url_of(sender).is_none());
        self.node.roster.send_replace(roster);
        self.serve_only(&wanted);
        surplus
    }

    /// Opens those of `wanted` that are not open, and returns once it serves no others.
    fn serve_only(&mut self, wanted: &[ShardId]) {
        let mut draining = Vec::new();
        for shard in self.engine.shards() {
            match (shard.tenure(), wanted.contains(&shard.id())) {
                (None, true) => {
                    self.tenures += 1;
                    shard.tenure.send_replace(Some(self.tenures));
                }
                (Some(_), false) => {
                    shard.tenure.send_replace(None);
                    draining.push(shard);
                }
                _ => {}
            }
        }
        self.node.runtime.block_on(join_all(draining.iter().map(|shard| {
            shard.run(|shard| async move {
                let _ = tokio::time::timeout(DRAIN_TIME, shard.commit(|_| ())).await;
                shard.vacate();
            })
        })));
        draining.iter().for_each(|shard| self.node.disk(shard.id()).release());
    }

    fn serving(&self) -> Vec<(ShardId, Serving)> {
        let listeners = &mut *self.node.listeners.lock().expect("no holder panics");
        listeners.retain(|_, addresses| addresses.strong_count() > 0);
        let describe = |shard: &ShardHandle| {
            let addresses = listeners.iter().filter_map(|(listener, addresses)| {
                Some((listener.clone(), addresses.upgrade()?[usize::from(shard.id().0)].clone()))
            });
            (shard.id(), Serving { epoch: shard.epoch(), addresses: addresses.collect() })
        };
        self.engine.shards().iter().filter(|shard| shard.is_available()).map(describe).collect()
    }

    /// Asks the bucket only if the change does something to the roster as it was last read.
    fn change(&mut self, change: impl Fn(&mut Roster)) -> Result<(), StorageError> {
        let mut next = Roster::clone(&self.membership.roster);
        change(&mut next);
        if next != *self.membership.roster && self.membership.change(change)? {
            self.announce();
        }
        Ok(())
    }

    fn announce(&self) {
        self.node.roster.send_replace(self.membership.roster.clone());
        self.node.nudge(&self.membership.roster);
        self.node.wake();
    }

    fn leave(&mut self) -> Result<(), StorageError> {
        self.serve_only(&[]);
        self.node.lease.end();
        self.membership.remove(self.membership.id)?;
        let _ = self.node.runtime.block_on(self.node.nudge(&self.membership.roster));
        Ok(())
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
    pub fn term_of(&self, shard: ShardId) -> Option<Epoch> {
        let (Some(node), shard) = (&self.0.node, self.shard(shard)) else { return Some(Epoch(0)) };
        (shard.tenure().is_some() && shard.is_available() && node.lease.holds())
            .then(|| shard.epoch())
    }

    /// The shard's epoch, wherever it is served.
    pub fn epoch_of(&self, shard: ShardId) -> Epoch {
        let elsewhere =
            self.0.node.as_ref().and_then(|node| node.roster.borrow().seat(shard).epoch);
        self.shard(shard).epoch().max(elsewhere.unwrap_or_default())
    }

    /// Tells the other nodes where a listener of this one has each shard, for as long as `addresses` lives.
    pub fn advertise(&self, view: ViewId, listener: &str, addresses: &Arc<[Address]>) {
        if let Some(node) = &self.0.node {
            let listeners = &mut *node.listeners.lock().expect("no holder panics");
            listeners.insert((view, listener.to_owned()), Arc::downgrade(addresses));
            node.wake();
        }
    }

    /// Where the same listener of another node has the shard, if another node serves it.
    pub fn address_elsewhere(
        &self,
        view: ViewId,
        listener: &str,
        shard: ShardId,
    ) -> Option<Address> {
        let roster =
            self.0.node.as_ref().filter(|_| self.term_of(shard).is_none())?.roster.borrow();
        let found = roster
            .seat(shard)
            .addresses
            .iter()
            .find(|((of, name), _)| (*of, &**name) == (view, listener));
        found.map(|(_, address)| address.clone())
    }

    pub fn cluster_status(&self) -> Option<ClusterStatus> {
        let roster = self.0.node.as_ref()?.roster.borrow().clone();
        let served_by = |node| {
            self.shard_ids()
                .filter(|shard| roster.server_of(*shard).map(|(owner, _)| owner) == node)
                .collect()
        };
        let nodes = roster.nodes.iter().map(|(node, url)| (url.clone(), served_by(Some(*node))));
        Some(ClusterStatus { nodes: nodes.collect(), unserved: served_by(None) })
    }
}
