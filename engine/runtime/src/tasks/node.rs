//! A node's own thread: it keeps the lease, and serves what the roster gives it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use futures::future::join_all;
use stoa_format::ShardId;
use stoa_io::StorageError;
use stoa_remote::{BEAT_MS, Membership, Roster, SealedCache, Serving};
use stoa_shard::Shard;

use crate::engine::Engine;
use crate::node::Node;
use crate::shard_thread::handle::ShardHandle;
use crate::tasks::node_disk::NodeDisk;

/// How long a shard that is given up may take to finish its commits.
const DRAIN_TIME: Duration = Duration::from_secs(2);
/// Between two turns, however often the node is woken.
const SHORTEST_PAUSE: Duration = Duration::from_millis(25);

pub(crate) struct NodeTask {
    engine: Engine,
    node: Arc<Node>,
    membership: Membership,
    tenures: u64,
    disk: NodeDisk,
}

impl NodeTask {
    pub(crate) fn run(
        engine: Engine,
        membership: Membership,
        disk: NodeDisk,
        woken: &Receiver<()>,
    ) {
        let (node, clock) = (engine.0.node.clone().expect("it is a node"), engine.0.clock.clone());
        let mut task = NodeTask { engine, node: node.clone(), membership, tenures: 0, disk };
        let mut is_failing = false;
        while !node.is_leaving.load(Ordering::Relaxed) {
            let began_ms = clock.steady_ms();
            let outcome = node.url.get().map_or(Ok(()), |url| task.take_turn(url));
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
        if let Err(error) = node.url.get().map_or(Ok(()), |_| task.leave()) {
            tracing::warn!(%error, "could not leave the cluster, so its shards move only when its lease has ended");
        }
    }

    fn take_turn(&mut self, url: &str) -> Result<(), StorageError> {
        let (node, id) = (self.node.clone(), self.membership.id);
        if self.stays_out()? {
            return Ok(());
        }
        node.resolve_swap()?;
        let Some(mut polled) = self.membership.poll(&node.lease)? else {
            tracing::warn!("the other nodes have given this one up; it joins again with no shards");
            node.lease.end();
            self.serve_only(&[]);
            self.start_afresh();
            return Ok(());
        };
        if let Some(catalog) = polled.catalog.take() {
            self.engine.adopt(catalog);
        }
        if self.membership.roster.member(id).is_none() {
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

    fn start_afresh(&mut self) {
        let (node, clock) = (&self.node, self.engine.0.clock.clone());
        self.membership = Membership::new(node.bucket.clone(), clock, node.logs.len() as u16);
        *node.id.lock().expect("no holder panics") = self.membership.id;
        node.wake();
    }

    /// With a failing disk, a node serves only if no other would.
    fn stays_out(&mut self) -> Result<bool, StorageError> {
        let id = self.membership.id;
        if !self.disk.is_failing(&self.engine) {
            return Ok(false);
        }
        let members = Roster::read_nodes(&*self.node.bucket)?;
        if members.iter().all(|member| member.id == id) {
            return Ok(false);
        }
        // Its own roster knows of a membership from which it has since been evicted.
        if members.iter().chain(&self.membership.roster.nodes).any(|member| member.id == id) {
            self.leave()?;
            self.start_afresh();
        }
        Ok(true)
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
            .shrink(|sender| roster.member(sender).is_none());
        self.node.roster.send_replace(roster);
        self.serve_only(&wanted);
        surplus
    }

    /// Opens those of `wanted` that are not open, and returns once it serves no others.
    fn serve_only(&mut self, wanted: &[ShardId]) {
        let mut draining = Vec::new();
        for shard in self.engine.shards() {
            match (shard.signals.tenure(), wanted.contains(&shard.id())) {
                (None, true) => {
                    self.tenures += 1;
                    shard.signals.tenure.send_replace(Some(self.tenures));
                }
                (Some(_), false) => {
                    shard.signals.tenure.send_replace(None);
                    draining.push(shard);
                }
                _ => {}
            }
        }
        self.node.runtime.block_on(join_all(draining.iter().map(|shard| {
            shard.run(|shard| async move {
                let _ = tokio::time::timeout(DRAIN_TIME, shard.commit(Shard::stop_accepting)).await;
                shard.vacate();
            })
        })));
        draining.iter().for_each(|shard| self.node.log(shard.id()).release());
    }

    fn serving(&self) -> Vec<(ShardId, Serving)> {
        let listeners = &mut *self.node.listeners.lock().expect("no holder panics");
        listeners.retain(|_, addresses| addresses.strong_count() > 0);
        let describe = |shard: &ShardHandle| {
            let addresses = listeners.iter().filter_map(|(listener, addresses)| {
                Some((listener.clone(), addresses.upgrade()?[usize::from(shard.id().0)].clone()))
            });
            (shard.id(), Serving { epoch: shard.signals.epoch(), addresses: addresses.collect() })
        };
        self.engine
            .shards()
            .iter()
            .filter(|shard| shard.signals.is_available())
            .map(describe)
            .collect()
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

const COLLECT_EVERY: Duration = Duration::from_secs(5);

/// Deletes from the bucket what this node's shards removed `delay_ms` ago.
pub(crate) async fn keep_collecting(engine: Engine, cache: Arc<SealedCache>, delay_ms: i64) {
    loop {
        tokio::time::sleep(COLLECT_EVERY).await;
        let (node, now_ms) =
            (engine.0.node.clone().expect("it is a node"), engine.0.clock.steady_ms());
        cache.expire(now_ms);
        let collect = move || node.logs.iter().try_for_each(|log| log.collect(now_ms - delay_ms));
        if let Ok(Err(error)) = tokio::task::spawn_blocking(collect).await {
            tracing::warn!(%error, "unused objects could not be deleted, and will be tried again");
        }
    }
}
