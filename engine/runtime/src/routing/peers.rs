//! Messages between the nodes of a cluster.

use std::collections::BTreeSet;
use std::io;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::join_all;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stoa_format::{Epoch, ShardId, decode, encode};
use stoa_remote::{ClusterCatalog, Envelope, Member, Roster, SILENCE_MS};
use subtle::ConstantTimeEq;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use crate::call::{Call, CallOutcome};
use crate::engine::Engine;
use crate::node::Node;
use crate::routing::calls::AnyCall;

const NUDGE_TIME: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
enum Message {
    /// The roster has changed.
    Nudge,
    /// The catalog has. The answer names the shards that have committed it.
    NewCatalog,
    Call(ShardId, Epoch, AnyCall),
}

impl Node {
    /// It starts at once, and stops if it is dropped.
    fn send<T: DeserializeOwned + Send + 'static>(
        &self,
        to: &Member,
        message: &Message,
    ) -> impl Future<Output = CallOutcome<T>> + use<T> {
        let envelope =
            Envelope::new(&self.key, self.id(), to.id, self.serial.fetch_add(1, Ordering::Relaxed));
        let (peers, url, pass) =
            (self.peers.clone(), to.url.clone(), Envelope::pass(&self.key, to.id));
        let (request, mut task) = (encode(message), tokio::task::JoinSet::new());
        let exchange = async move {
            match peers.send(&url, pass, envelope.seal_request(request)).await {
                Ok(answer) => envelope.open_answer(answer).and_then(|answer| decode(&answer)),
                Err(error) => {
                    tracing::debug!(url, %error, "another node did not answer");
                    (error.kind() == io::ErrorKind::ConnectionRefused)
                        .then_some(CallOutcome::NotServed)
                }
            }
        };
        task.spawn_on(exchange, &self.runtime);
        async move {
            task.join_next().await.and_then(Result::ok).flatten().unwrap_or(CallOutcome::Unknown)
        }
    }

    pub(crate) async fn call_owner<Q: Call + Into<AnyCall>>(
        &self,
        shard: ShardId,
        call: Q,
    ) -> CallOutcome<Q::Answer> {
        let mut rosters = self.roster.subscribe();
        let roster = rosters.borrow_and_update().clone();
        let server =
            roster.server_of(shard).filter(|(owner, _)| *owner != self.id() && self.lease.holds());
        let Some((owner, epoch)) =
            server.and_then(|(owner, epoch)| Some((roster.member(owner)?, epoch)))
        else {
            return CallOutcome::NotServed;
        };
        let calling = self.send(owner, &Message::Call(shard, epoch, call.into()));
        tokio::select! {
            outcome = timeout(Q::TIME_LIMIT, calling) => outcome.unwrap_or(CallOutcome::Unknown),
            // A node that is paused never answers. One that only gives the shard up does.
            _ = rosters.wait_for(|roster| roster.member(owner.id).is_none()) => CallOutcome::Unknown,
        }
    }

    /// Spares the others the wait for their next beat. It starts at once.
    pub(crate) fn nudge(&self, roster: &Roster) -> tokio::task::JoinHandle<()> {
        let others = roster.nodes.iter().filter(|member| member.id != self.id());
        let nudges: Vec<_> =
            others.map(|member| self.send::<()>(member, &Message::Nudge)).collect();
        self.runtime.spawn(async { drop(timeout(NUDGE_TIME, join_all(nudges)).await) })
    }

    /// Blocks until every node that serves has the catalog that was just stored. One that does not
    /// answer has either read it or lost its lease, by the time that it could be evicted.
    pub(crate) fn spread_catalog(
        &self,
        adopt_here: impl FnOnce() -> BTreeSet<ShardId>,
    ) -> BTreeSet<ShardId> {
        let deadline = Instant::now() + Duration::from_millis(SILENCE_MS as u64);
        // A node that joins after this reads the catalog after that.
        let nodes = Roster::read_nodes(&*self.bucket);
        let others = nodes.iter().flatten().filter(|member| member.id != self.id());
        let telling: Vec<_> = others
            .map(|member| self.send::<BTreeSet<ShardId>>(member, &Message::NewCatalog))
            .collect();
        let mut committed = adopt_here();
        self.runtime.block_on(async {
            let mut all_have_it = nodes.is_ok();
            for told in telling {
                match timeout_at(deadline, told).await {
                    Ok(CallOutcome::Answered(shards)) => committed.extend(shards),
                    _ => all_have_it = false,
                }
            }
            if !all_have_it {
                sleep_until(deadline).await;
            }
        });
        committed
    }
}

impl Engine {
    /// Whether a request is worth reading.
    pub fn admits_node(&self, pass: &[u8]) -> bool {
        let expected = self.0.node.as_ref().map(|node| Envelope::pass(&node.key, node.id()));
        expected.is_some_and(|expected| expected.as_bytes().ct_eq(pass).into())
    }

    /// `None` unless the request is from a node of this cluster, for this node, and new.
    pub async fn answer_node(&self, request: Vec<u8>) -> Option<Vec<u8>> {
        let node = self.0.node.as_ref()?;
        let (envelope, message) = Envelope::open_request(&node.key, node.id(), request)?;
        if !node.arrivals.lock().expect("no holder panics").is_new(&envelope) {
            return None;
        }
        let answer = match decode(&message)? {
            Message::Nudge => {
                node.wake();
                encode(&CallOutcome::Answered(()))
            }
            Message::NewCatalog => {
                let (engine, bucket) = (self.clone(), node.bucket.clone());
                let adopted = self.offload(move || {
                    ClusterCatalog::read(&*bucket)
                        .map(|(stored, _)| engine.adopt_durably(stored.catalog))
                });
                encode(&adopted.await.map_or(CallOutcome::Unknown, CallOutcome::Answered))
            }
            Message::Call(shard, epoch, call) => {
                let is_member = node.roster.borrow().member(envelope.sender).is_some();
                match self.shards().get(usize::from(shard.0)) {
                    Some(handle) if is_member && handle.signals.epoch() == epoch => {
                        call.answer(self, shard).await
                    }
                    _ => encode(&CallOutcome::<()>::NotServed),
                }
            }
        };
        Some(envelope.seal_answer(answer))
    }
}
