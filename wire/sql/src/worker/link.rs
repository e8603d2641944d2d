//! A worker's end of its socket. Any thread may send, or make a call and block for its answer.

use std::collections::HashMap;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};

use bytes::Bytes;
use serde::de::DeserializeOwned;
use stoa_engine::ids::ShardId;
use stoa_engine::read::SnapshotHolder;

use crate::encoding::Chunk;
use crate::messages::{self, Call, LENGTHS_BYTES, ToServer, ToWorker};

type Waiting = HashMap<u64, mpsc::SyncSender<(Bytes, Bytes)>>;

#[derive(Debug)]
pub(crate) struct Link {
    socket: Mutex<UnixStream>,
    /// `None` once the server has gone.
    waiting: Mutex<Option<Waiting>>,
    calls: AtomicU64,
}

pub(super) struct Reader {
    socket: BufReader<UnixStream>,
    link: Arc<Link>,
}

fn gone() -> io::Error {
    io::ErrorKind::BrokenPipe.into()
}

impl Link {
    pub(super) fn new(socket: UnixStream) -> io::Result<(Arc<Link>, Reader)> {
        let link = Arc::new(Link {
            socket: Mutex::new(socket.try_clone()?),
            waiting: Mutex::new(Some(HashMap::new())),
            calls: 0.into(),
        });
        Ok((link.clone(), Reader { socket: BufReader::new(socket), link }))
    }

    pub(super) fn send(&self, message: &ToServer, body: &Bytes) -> io::Result<()> {
        let head = messages::frame_head(message, body.len());
        let mut socket = self.socket.lock().expect("no holder panics");
        socket.write_all(&head).and_then(|()| socket.write_all(body))
    }

    pub(super) fn send_rows(&self, chunk: Chunk) -> io::Result<()> {
        self.send(&ToServer::Rows(chunk.header), &chunk.body)
    }

    pub(crate) fn call<T: DeserializeOwned>(&self, call: Call) -> io::Result<T> {
        Ok(self.call_for_body(call)?.0)
    }

    pub(super) fn call_for_body<T: DeserializeOwned>(&self, call: Call) -> io::Result<(T, Bytes)> {
        let ((sender, answer), number) = (mpsc::sync_channel(1), self.calls.fetch_add(1, Relaxed));
        self.waiting
            .lock()
            .expect("no holder panics")
            .as_mut()
            .ok_or_else(gone)?
            .insert(number, sender);
        self.send(&ToServer::Call(number, call), &Bytes::new())?;
        let (value, body) = answer.recv().map_err(|_| gone())?;
        Ok((messages::from_bytes(&value)?, body))
    }

    /// What the client sends with its statement.
    pub(crate) fn input(
        self: &Arc<Self>,
    ) -> impl Iterator<Item = io::Result<Chunk>> + Send + use<> {
        let link = self.clone();
        std::iter::from_fn(move || {
            let next = link.call_for_body::<Option<Bytes>>(Call::Input);
            next.map(|(header, body)| Some(Chunk { header: header?, body })).transpose()
        })
    }
}

impl SnapshotHolder for Link {
    fn read_file(
        &self,
        shard: ShardId,
        name: &str,
        position: u64,
        length: usize,
    ) -> io::Result<(u64, Bytes)> {
        let (outcome, bytes): (Result<u64, String>, _) =
            self.call_for_body(Call::ReadFile { shard, name: name.to_owned(), position, length })?;
        Ok((outcome.map_err(io::Error::other)?, bytes))
    }
}

impl Reader {
    /// The next message that is no answer. Answers go to their callers.
    pub(super) fn next(&mut self) -> io::Result<ToWorker> {
        loop {
            let mut lengths = [0; LENGTHS_BYTES];
            self.socket.read_exact(&mut lengths)?;
            let [message, body] = messages::frame_lengths(lengths).map(|length| {
                let mut bytes = vec![0; length];
                self.socket.read_exact(&mut bytes).map(|()| bytes)
            });
            match (messages::from_bytes(&message?)?, body?) {
                (ToWorker::Answer(number, value), body) => {
                    let caller = self
                        .link
                        .waiting
                        .lock()
                        .expect("no holder panics")
                        .as_mut()
                        .and_then(|all| all.remove(&number));
                    caller.inspect(|caller| drop(caller.send((value, body.into()))));
                }
                (message, _) => return Ok(message),
            }
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        *self.link.waiting.lock().expect("no holder panics") = None;
    }
}
