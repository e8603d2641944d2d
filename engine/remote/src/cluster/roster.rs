//! Which nodes there are, and which of them owns each shard.
//!
//! Invariant: a shard leaves its owner only when the owner has stopped serving it and says so, or
//! when the owner's lease has ended.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use stoa_format::{Document, Epoch, Nonce, ShardId, ViewId};

/// Where Kafka clients are told to find a shard.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { host, port } = self;
        if host.contains(':') {
            write!(formatter, "[{host}]:{port}")
        } else {
            write!(formatter, "{host}:{port}")
        }
    }
}

/// A view, and the name that one of its listeners has on every node.
pub type Listener = (ViewId, String);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster {
    /// Rises with every change, so that no two rosters are alike.
    pub(crate) revision: u64,
    /// In the order in which they joined.
    pub nodes: Vec<Member>,
    /// How many have ever joined.
    joins: u64,
    pub(crate) seats: Vec<Seat>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub id: Nonce,
    /// Counts the joins from 1, for people and for Kafka's clients.
    pub number: u64,
    /// Of its HTTP port.
    pub url: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    pub owner: Option<Nonce>,
    /// The last that any owner has served. `None` for a shard that has never been opened.
    pub epoch: Option<Epoch>,
    /// Whether the owner has opened the shard, and so `addresses` are its own.
    pub(crate) is_served: bool,
    pub addresses: Vec<(Listener, Address)>,
}

/// What an owner says of a shard that it has opened.
pub struct Serving {
    pub epoch: Epoch,
    pub addresses: Vec<(Listener, Address)>,
}

impl Document for Roster {
    const MAGIC: &[u8; 8] = b"STOAROST";
}

impl Roster {
    pub(crate) fn new(shards: u16) -> Roster {
        Roster { seats: vec![Seat::default(); shards.into()], ..Roster::default() }
    }

    pub fn seat(&self, shard: ShardId) -> &Seat {
        &self.seats[usize::from(shard.0)]
    }

    pub fn member(&self, node: Nonce) -> Option<&Member> {
        self.nodes.iter().find(|member| member.id == node)
    }

    /// The node that serves a shard, and in which epoch.
    pub fn server_of(&self, shard: ShardId) -> Option<(Nonce, Epoch)> {
        let seat = self.seat(shard);
        seat.owner.zip(seat.epoch).filter(|_| seat.is_served)
    }

    pub fn shards_of(&self, node: Nonce) -> Vec<ShardId> {
        let all = (0..).map(ShardId).zip(&self.seats);
        all.filter(|(_, seat)| seat.owner == Some(node)).map(|(shard, _)| shard).collect()
    }

    /// How many shards each node should have. Where they do not divide, older nodes get more.
    fn quotas(&self) -> BTreeMap<Nonce, usize> {
        let (shards, nodes) = (self.seats.len(), self.nodes.len());
        let quota = |rank| shards / nodes + usize::from(rank < shards % nodes);
        self.nodes.iter().enumerate().map(|(rank, member)| (member.id, quota(rank))).collect()
    }

    /// The shards that `node` should give up.
    pub fn surplus_of(&self, node: Nonce) -> Vec<ShardId> {
        let quota = self.quotas().get(&node).copied().unwrap_or(0);
        self.shards_of(node).into_iter().skip(quota).collect()
    }

    pub fn join(&mut self, node: Nonce, url: &str) {
        if self.member(node).is_none() {
            self.joins += 1;
            self.nodes.push(Member { id: node, number: self.joins, url: url.to_owned() });
        }
        self.assign();
    }

    pub(crate) fn remove(&mut self, node: Nonce) {
        self.nodes.retain(|member| member.id != node);
        self.release(node, &self.shards_of(node));
    }

    pub fn release(&mut self, node: Nonce, shards: &[ShardId]) {
        for shard in shards {
            let seat = &mut self.seats[usize::from(shard.0)];
            if seat.owner == Some(node) {
                *seat = Seat { epoch: seat.epoch, ..Seat::default() };
            }
        }
        self.assign();
    }

    pub fn serve(&mut self, node: Nonce, shard: ShardId, serving: &Serving) {
        let seat = &mut self.seats[usize::from(shard.0)];
        if seat.owner == Some(node) {
            (seat.epoch, seat.is_served) = (Some(serving.epoch), true);
            seat.addresses.clone_from(&serving.addresses);
        }
    }

    /// Gives each shard that has no owner to the node that is furthest below its quota.
    fn assign(&mut self) {
        let mut room: BTreeMap<_, _> =
            self.quotas().into_iter().map(|(id, quota)| (id, quota as isize)).collect();
        for owner in self.seats.iter().filter_map(|seat| seat.owner) {
            room.entry(owner).and_modify(|room| *room -= 1);
        }
        for seat in self.seats.iter_mut().filter(|seat| seat.owner.is_none()) {
            if let Some((node, room)) = room.iter_mut().max_by_key(|(_, room)| **room) {
                (seat.owner, *room) = (Some(*node), *room - 1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_end_up_shared_evenly_however_nodes_come_and_go() {
        let mut random = fastrand::Rng::with_seed(1);
        for shards in [1, 3, 8, 256] {
            let mut roster = Roster::new(shards);
            for _ in 0..200 {
                let node = Nonce(random.u64(..12));
                if random.u8(..3) > 0 {
                    roster.join(node, "")
                } else {
                    roster.remove(node)
                }
                for Member { id: node, .. } in roster.nodes.clone() {
                    roster.release(node, &roster.surplus_of(node));
                }
                let counts: Vec<_> =
                    roster.nodes.iter().map(|member| roster.shards_of(member.id).len()).collect();
                let Some((fewest, most)) = counts.iter().min().zip(counts.iter().max()) else {
                    continue;
                };
                assert!(most - fewest <= 1, "{counts:?}");
                assert_eq!(counts.iter().sum::<usize>(), usize::from(shards));
            }
        }
    }
}
