//! What a server knows of the cluster that it is in.

use std::sync::Arc;

use stoa_format::{Epoch, ShardId, ViewId};
use stoa_remote::Address;

use crate::engine::Engine;
use crate::shard_thread::handle::ShardHandle;

/// A cluster as one node sees it.
#[derive(Clone, Debug)]
pub struct ClusterStatus {
    /// Each node's number and URL, with the shards that it serves.
    pub nodes: Vec<(u64, String, Vec<ShardId>)>,
    /// Shards that are on their way to a node.
    pub unserved: Vec<ShardId>,
}

#[derive(Clone, Debug)]
pub struct ShardAddress {
    /// The node's number, or 0 outside a cluster.
    pub node: u64,
    pub epoch: Epoch,
    pub address: Address,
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
    pub(crate) fn term_of(&self, shard: ShardId) -> Option<Epoch> {
        let (Some(node), shard) = (&self.0.node, self.shard(shard)) else { return Some(Epoch(0)) };
        (shard.signals.tenure().is_some() && shard.signals.is_available() && node.lease.holds())
            .then(|| shard.signals.epoch())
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
    pub fn shard_addresses(
        &self,
        view: ViewId,
        listener: &str,
        own: &[Address],
    ) -> Vec<ShardAddress> {
        let cluster = self.0.node.as_ref().map(|node| (node.id(), node.roster.borrow().clone()));
        let locate = |(shard, address): (&ShardHandle, &Address)| {
            let here =
                ShardAddress { node: 0, epoch: shard.signals.epoch(), address: address.clone() };
            let Some((id, roster)) = &cluster else { return here };
            let (seat, number_of) = (roster.seat(shard.id()), |node| {
                roster.member(node).map_or(0, |member| member.number)
            });
            let there =
                seat.addresses.iter().find(|((of, name), _)| (*of, &**name) == (view, listener));
            let epoch = here.epoch.max(seat.epoch.unwrap_or_default());
            match seat.owner.zip(there).filter(|_| self.term_of(shard.id()).is_none()) {
                Some((owner, (_, address))) => {
                    ShardAddress { node: number_of(owner), epoch, address: address.clone() }
                }
                None => ShardAddress { node: number_of(*id), epoch, ..here },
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
