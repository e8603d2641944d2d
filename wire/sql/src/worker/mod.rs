//! A worker: it runs one statement at a time for the server at the other end of its socket.
//!
//! One thread only reads the socket, so the worker ends with the server whatever its statement is doing.

mod catalog;
mod changes;
mod compact;
mod constants;
mod context;
mod deletions;
mod event_json;
mod execute;
mod failure;
mod frugal;
mod limits;
pub(crate) mod link;
mod memory;
mod plan;
mod postgres;
mod prune;
mod run;
mod scan;
pub(crate) mod spill;
mod sql_views;
mod target;
pub(crate) mod types;
mod window;
mod wording;
pub(crate) mod writing;

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};

use bytes::Bytes;

use crate::messages::{ToServer, ToWorker};
use crate::worker::context::{Context, STACK_BYTES};
use crate::worker::link::Link;
use crate::worker::memory::OVERHEAD_BYTES;

/// The whole of a worker's process, whose standard input is its socket. It returns when the server has
/// gone, and the process must then exit at once.
///
/// `keep_within` tells the allocator how much it may hold, counting what has been freed.
pub fn run_worker(keep_within: fn(usize)) -> io::Result<()> {
    limits::give_way_to_the_server();
    serve(io::stdin().as_fd().try_clone_to_owned()?.into(), Some(keep_within))
}

/// `keep_within` is there if the process is the worker's own.
pub(crate) fn serve(socket: UnixStream, keep_within: Option<fn(usize)>) -> io::Result<()> {
    limits::give_way_to_shards();
    let (link, mut reader) = Link::new(socket)?;
    let ToWorker::Setup(setup) = reader.next()? else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let context = Arc::new(Context::new(link.clone(), &setup)?);
    let ((statements, received), own) = (mpsc::channel(), context.clone());
    std::thread::Builder::new().name("stoa-query".into()).stack_size(STACK_BYTES).spawn(
        move || received.into_iter().try_for_each(|statement| run::statement(&own, statement)),
    )?;
    if keep_within.is_some() {
        limits::bound_memory(setup.share_bytes)?;
    }
    link.send(&ToServer::Idle, &Bytes::new())?;
    let set_room = |room_bytes: usize| {
        context.memory.set_room(room_bytes);
        keep_within
            .inspect(|keep_within| keep_within(room_bytes.saturating_sub(OVERHEAD_BYTES) * 3 / 4));
    };
    loop {
        match reader.next()? {
            ToWorker::Room(bytes) => set_room(bytes),
            ToWorker::Start(statement) => {
                set_room(setup.share_bytes);
                statements.send(*statement).map_err(io::Error::other)?;
            }
            ToWorker::Setup(_) | ToWorker::Answer(..) => {
                return Err(io::ErrorKind::InvalidData.into());
            }
        }
    }
}
