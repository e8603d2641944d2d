//! Messages between the nodes of a cluster.

use std::collections::BTreeSet;
use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures::future::{BoxFuture, join_all};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::node::Node;
use super::question::{AnyQuestion, Outcome, Question};
use super::{Engine, LocalShard, Shared};
use crate::cluster::{Envelope, Member, Roster, SILENCE_MS, Stored};
use crate::disk::{Access, AlignedBuffer, File, SECTOR_BYTES};
use crate::ids::{Epoch, SegmentNumber, ShardId};
use crate::shard::Unavailable;

const NUDGE_TIME: Duration = Duration::from_secs(1);

/// Carries sealed messages to other nodes' HTTP ports.
pub trait Peers: std::fmt::Debug + Send + Sync {
    /// The other end shows `pass` to [`Engine::admits_node`], and `request` to [`Engine::answer_node`].
    /// The error is [`io::ErrorKind::ConnectionRefused`] only if the request got to neither.
    fn send(
        &self,
        url: &str,
        pass: String,
        request: Vec<u8>,
    ) -> BoxFuture<'static, io::Result<Vec<u8>>>;
}

/// Sent by variant number: new variants go at the end.
#[derive(Serialize, Deserialize)]
enum Message {
    /// The roster has changed.
    Nudge,
    /// The catalog has. The answer names the shards that have committed it.
    NewCatalog,
    Question(ShardId, Epoch, AnyQuestion),
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("a message is plain data")
}

impl Node {
    /// It starts at once, and stops if it is dropped.
    fn send<T: DeserializeOwned + Send + 'static>(
        &self,
        to: &Member,
        message: &Message,
    ) -> impl Future<Output = Outcome<T>> + use<T> {
        let envelope =
            Envelope::new(&self.key, self.id(), to.id, self.serial.fetch_add(1, Ordering::Relaxed));
        let (peers, url, pass) =
            (self.peers.clone(), to.url.clone(), Envelope::pass(&self.key, to.id));
        let (request, mut task) = (encode(message), tokio::task::JoinSet::new());
        let exchange = async move {
            match peers.send(&url, pass, envelope.seal_request(request)).await {
                Ok(answer) => envelope
                    .open_answer(answer)
                    .and_then(|answer| postcard::from_bytes(&answer).ok()),
                Err(error) => {
                    tracing::debug!(url, %error, "another node did not answer");
                    (error.kind() == io::ErrorKind::ConnectionRefused).then_some(Outcome::NotServed)
                }
            }
        };
        task.spawn_on(exchange, &self.runtime);
        async move { task.join_next().await.and_then(Result::ok).flatten().unwrap_or(Outcome::Unknown) }
    }

    pub(super) async fn ask_owner<Q: Question>(
        &self,
        shard: ShardId,
        question: Q,
    ) -> Outcome<Q::Answer> {
        let mut rosters = self.roster.subscribe();
        let roster = rosters.borrow_and_update().clone();
        let server =
            roster.server_of(shard).filter(|(owner, _)| *owner != self.id() && self.lease.holds());
        let Some((owner, epoch)) =
            server.and_then(|(owner, epoch)| Some((roster.member(owner)?, epoch)))
        else {
            return Outcome::NotServed;
        };
        let asking = self.send(owner, &Message::Question(shard, epoch, question.into()));
        tokio::select! {
            outcome = timeout(Q::TIME_LIMIT, asking) => outcome.unwrap_or(Outcome::Unknown),
            // A node that is paused never answers. One that only gives the shard up does.
            _ = rosters.wait_for(|roster| roster.member(owner.id).is_none()) => Outcome::Unknown,
        }
    }

    /// Spares the others the wait for their next beat. It starts at once.
    pub(super) fn nudge(&self, roster: &Roster) -> tokio::task::JoinHandle<()> {
        let others = roster.nodes.iter().filter(|member| member.id != self.id());
        let nudges: Vec<_> =
            others.map(|member| self.send::<()>(member, &Message::Nudge)).collect();
        self.runtime.spawn(async { drop(timeout(NUDGE_TIME, join_all(nudges)).await) })
    }

    /// Blocks until every node that serves has the catalog that was just stored. One that does not
    /// answer has either read it or lost its lease, by the time that it could be evicted.
    pub(super) fn spread_catalog(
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
                    Ok(Outcome::Answered(shards)) => committed.extend(shards),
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
        let answer = match postcard::from_bytes(&message).ok()? {
            Message::Nudge => {
                node.wake();
                encode(&Outcome::Answered(()))
            }
            Message::NewCatalog => {
                let (engine, bucket) = (self.clone(), node.bucket.clone());
                let adopted = self.offload(move || {
                    Stored::read(&*bucket).map(|(stored, _)| engine.adopt_durably(stored.catalog))
                });
                encode(&adopted.await.map_or(Outcome::Unknown, Outcome::Answered))
            }
            Message::Question(shard, epoch, question) => {
                let is_member = node.roster.borrow().member(envelope.sender).is_some();
                match self.shards().get(usize::from(shard.0)) {
                    Some(handle) if is_member && handle.epoch() == epoch => {
                        question.answer(self, shard).await
                    }
                    _ => encode(&Outcome::<()>::NotServed),
                }
            }
        };
        Some(envelope.seal_answer(answer))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ReadSegment {
    number: SegmentNumber,
    position: u64,
    length: usize,
}

impl Question for ReadSegment {
    /// The segment's length, and the bytes.
    type Answer = Result<(u64, Bytes), String>;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        let store = shard.with(|shard| shard.context.store.clone());
        let read = tokio::task::spawn_blocking(move || {
            let file = store.disk.open(&store.segment_path(self.number), Access::Cached)?;
            Ok((file.length()?, file.read(self.position, self.length)?))
        });
        let read: io::Result<_> = read.await.map_err(|_| Unavailable(shard.handle().id()))?;
        Ok(read.map_err(|error| error.to_string()))
    }
}

/// A segment, read through the node that serves its shard.
#[derive(Debug)]
pub(super) struct SegmentAtOwner {
    pub(super) engine: Weak<Shared>,
    pub(super) shard: ShardId,
    pub(super) number: SegmentNumber,
}

impl SegmentAtOwner {
    fn ask(&self, position: u64, length: usize) -> io::Result<(u64, Bytes)> {
        let stopped = || io::Error::other(Unavailable(self.shard));
        let engine = Engine(self.engine.upgrade().ok_or_else(stopped)?);
        let node = Arc::clone(engine.0.node.as_ref().expect("only a cluster has owners"));
        let (shard, question) = (self.shard, ReadSegment { number: self.number, position, length });
        let (reply, answer) = std::sync::mpsc::channel();
        node.runtime.spawn(async move { reply.send(engine.ask(shard, question).await) });
        answer.recv().map_err(|_| stopped())?.map_err(io::Error::other)?.map_err(io::Error::other)
    }
}

impl File for SegmentAtOwner {
    fn length(&self) -> io::Result<u64> {
        Ok(self.ask(0, 0)?.0)
    }

    fn read(&self, position: u64, length: usize) -> io::Result<Bytes> {
        // Columns are read in place, so they must be aligned as they are in the file.
        let skip = (position % SECTOR_BYTES as u64) as usize;
        let mut aligned = AlignedBuffer::with_capacity(skip + length);
        aligned.extend(&[0; SECTOR_BYTES][..skip]);
        aligned.extend(&self.ask(position, length)?.1);
        Ok(Bytes::from_owner(aligned).slice(skip..))
    }
}
