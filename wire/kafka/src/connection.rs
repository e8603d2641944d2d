//! One client's connection. Answers go out in the order of the requests.
//!
//! Produces are appended as they arrive and wait in a queue for their commit, so several share one.
//! Any other request first waits for that queue to empty.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::api::{self, Header, Produced, Session};
use crate::broker::Broker;
use crate::budget::Lease;
use crate::codec::Fatal;
use crate::frames::{Frames, SMALL_BYTES};

/// What an idle connection costs: its buffer, its task and its queue.
pub(crate) const CONNECTION_BYTES: usize = SMALL_BYTES + (6 << 10);
const MAX_WAITING_PRODUCES: usize = 128;
/// Other connections get a turn after this much.
const TURN_BYTES: usize = 1 << 20;
/// An answer holds memory that others wait for, so a client must keep reading it.
const WRITE_STALL: Duration = Duration::from_secs(30);
/// A request that has waited this long is given up if its client has gone.
const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Connection {
    broker: Rc<Broker>,
    socket: TcpStream,
    peer: SocketAddr,
    frames: Frames,
    waiting: VecDeque<(Produced, Lease)>,
    session: Option<Session>,
}

impl Connection {
    pub(crate) async fn serve(
        broker: Rc<Broker>,
        socket: TcpStream,
        peer: SocketAddr,
        _lease: Lease,
    ) {
        let frames = Frames::new(broker.requests.clone());
        let mut connection =
            Connection { broker, socket, peer, frames, waiting: VecDeque::new(), session: None };
        match connection.run().await {
            Ok(()) | Err(Fatal::Io(_)) => {}
            Err(error) => {
                tracing::warn!(%peer, %error, "closed a connection");
                // The requests before the bad one were accepted, and their answers are owed.
                let _ = connection.answer_all().await;
            }
        }
    }

    async fn run(&mut self) -> Result<(), Fatal> {
        self.socket.set_nodelay(true)?;
        // Without this, a client whose machine died would hold its connection for ever.
        socket2::SockRef::from(&self.socket).set_keepalive(true)?;
        let mut turn_bytes = 0;
        loop {
            while let Some(request_bytes) = self.frames.peek()?.map(<[u8]>::len) {
                self.handle().await?;
                self.frames.advance(request_bytes);
                turn_bytes += request_bytes + 1024;
            }
            self.broker.shard.pump();
            if turn_bytes >= TURN_BYTES {
                turn_bytes = 0;
                tokio::task::yield_now().await;
            }
            let oldest = self.waiting.front().map(|(produced, _)| produced.ticket);
            tokio::select! {
                biased;
                _ = async { self.broker.shard.durable(oldest?).await.ok() }, if oldest.is_some() => self.answer_committed().await?,
                open = self.frames.fill(&mut self.socket) => if !open? {
                    return self.answer_all().await;
                },
            }
        }
    }

    async fn handle(&mut self) -> Result<(), Fatal> {
        let is_produce = self.frames.peek()?.is_some_and(api::is_produce);
        if !is_produce || self.waiting.len() >= MAX_WAITING_PRODUCES {
            self.answer_all().await?;
        }
        let (header, body) =
            Header::read(self.frames.peek()?.expect("the caller found a request"))?;
        if is_produce {
            self.broker.shard.uncongested().await;
            if let Some(produced) = api::produce(&self.broker, &header, body)? {
                let lease = self.broker.responses.charge(produced.size_bytes());
                self.waiting.push_back((produced, lease));
            }
            return Ok(());
        }
        let gone = async {
            tokio::time::sleep(PATIENCE).await;
            while self.socket.peek(&mut [0]).await.is_ok_and(|count| count > 0) {
                std::future::pending::<()>().await;
            }
        };
        // Boxed, or every connection's task would be as large as the largest handler.
        let answer =
            Box::pin(api::dispatch(&self.broker, self.peer, &mut self.session, &header, body));
        let response = tokio::select! {
            biased;
            response = answer => response?,
            () = gone => return Err(Fatal::Io(std::io::ErrorKind::ConnectionAborted.into())),
        };
        let _lease = self.broker.responses.charge(response.iter().map(|part| part.len()).sum());
        write(&mut self.socket, response.iter().map(|part| &part[..])).await
    }

    async fn answer_committed(&mut self) -> Result<(), Fatal> {
        let outcomes = self.waiting.iter_mut().map_while(|(produced, _)| {
            self.broker.shard.with(|shard| produced.settle(shard)).then_some(())
        });
        let count = outcomes.count();
        write(
            &mut self.socket,
            self.waiting.iter().take(count).map(|(produced, _)| produced.frame()),
        )
        .await?;
        self.waiting.drain(..count);
        Ok(())
    }

    async fn answer_all(&mut self) -> Result<(), Fatal> {
        while let Some((oldest, _)) = self.waiting.front() {
            // A failure shows in the answer.
            let _ = self.broker.shard.durable(oldest.ticket).await;
            self.answer_committed().await?;
        }
        Ok(())
    }
}

async fn write(socket: &mut TcpStream, parts: impl Iterator<Item = &[u8]>) -> Result<(), Fatal> {
    let mut slices: Vec<_> = parts.filter(|part| !part.is_empty()).map(IoSlice::new).collect();
    let mut rest = &mut slices[..];
    while !rest.is_empty() {
        // Part of an answer may have gone out, so nothing more can be said on this socket.
        let written = tokio::time::timeout(WRITE_STALL, socket.write_vectored(rest))
            .await
            .map_err(std::io::Error::from)??;
        IoSlice::advance_slices(&mut rest, written);
    }
    Ok(())
}
