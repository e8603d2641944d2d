//! One worker, as the server holds it. Dropping it kills the worker.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytes::{BufMut, Bytes};
use rustix::process::{Pid, Signal};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::error::SqlError;
use crate::messages::{self, LENGTHS_BYTES, Setup, ToServer, ToWorker};

/// The lowest priority there is.
const LONG_QUERY_NICE: i32 = 19;

/// Makes the command that starts a worker, given the share for queries in bytes.
pub(crate) type Launch = fn(usize) -> Command;

pub(super) struct Worker {
    process: Option<Child>,
    socket: BufReader<OwnedReadHalf>,
    pub(super) handle: WorkerHandle,
    /// Whether it has answered its setup.
    is_ready: bool,
    _writer: JoinSet<io::Result<()>>,
}

/// What others may do to a worker while a statement has it.
#[derive(Clone)]
pub(super) struct WorkerHandle {
    /// `None` for one that is a thread of this process.
    id: Option<u32>,
    /// It has at most an answer for each of the worker's threads, and a few of the watch's messages.
    outbox: mpsc::UnboundedSender<(ToWorker, Bytes)>,
    is_demoted: Arc<AtomicBool>,
}

impl Worker {
    pub(super) fn start(launch: Option<Launch>, setup: &Setup) -> io::Result<Worker> {
        let (ours, theirs) = UnixStream::pair()?;
        let process = match launch {
            // In a group of its own, it does not get the signals that a terminal sends to the server.
            Some(launch) => Some(
                launch(setup.share_bytes)
                    .stdin(OwnedFd::from(theirs))
                    .stdout(Stdio::null())
                    .stderr(Stdio::piped())
                    .process_group(0)
                    .spawn()?,
            ),
            None => {
                std::thread::Builder::new()
                    .name("stoa-query".into())
                    .spawn(|| crate::worker::serve(theirs, None))?;
                None
            }
        };
        ours.set_nonblocking(true)?;
        let (reading, mut writing) = tokio::net::UnixStream::from_std(ours)?.into_split();
        let ((outbox, mut messages), mut writer) =
            (mpsc::unbounded_channel::<(ToWorker, Bytes)>(), JoinSet::new());
        writer.spawn(async move {
            while let Some((message, body)) = messages.recv().await {
                writing.write_all(&messages::frame_head(&message, body.len())).await?;
                writing.write_all(&body).await?;
            }
            Ok(())
        });
        let handle = WorkerHandle {
            id: process.as_ref().map(Child::id),
            outbox,
            is_demoted: Arc::default(),
        };
        handle.send(ToWorker::Setup(setup.clone()), Bytes::new());
        Ok(Worker {
            process,
            socket: BufReader::new(reading),
            handle,
            is_ready: false,
            _writer: writer,
        })
    }

    pub(super) async fn ready(&mut self) -> io::Result<()> {
        if !self.is_ready {
            self.receive(usize::MAX).await?;
            self.is_ready = true;
        }
        Ok(())
    }

    /// The next message, and the length of its body, which must be read next. `None` if either is
    /// longer than `max_bytes`.
    pub(super) async fn receive(
        &mut self,
        max_bytes: usize,
    ) -> io::Result<Option<(ToServer, usize)>> {
        let mut lengths = [0; LENGTHS_BYTES];
        self.socket.read_exact(&mut lengths).await?;
        let [message_bytes, body_bytes] = messages::frame_lengths(lengths);
        if message_bytes.max(body_bytes) > max_bytes {
            return Ok(None);
        }
        Ok(Some((messages::from_bytes(&self.read(message_bytes).await?)?, body_bytes)))
    }

    pub(super) async fn read(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length);
        while let left @ 1.. = length - bytes.len() {
            if self.socket.read_buf(&mut (&mut bytes).limit(left)).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(bytes)
    }

    pub(super) fn is_alive(&mut self) -> bool {
        self.process.as_mut().is_none_or(|process| matches!(process.try_wait(), Ok(None)))
    }

    /// For one whose socket has failed.
    pub(super) async fn cause_of_death(&mut self) -> SqlError {
        let Some(mut process) = self.process.take() else {
            return SqlError::Internal("its worker ended".into());
        };
        let last_words = tokio::task::spawn_blocking(move || {
            let (mut words, _) = (String::new(), process.kill());
            let _ =
                process.stderr.take().map(|pipe| pipe.take(64 << 10).read_to_string(&mut words));
            (process.wait().ok(), words)
        });
        let (status, words) = last_words.await.unwrap_or_default();
        if words.contains("memory allocation of") {
            return SqlError::OutOfMemory(
                "It asked for more than the whole share for queries".into(),
            );
        }
        if words.contains("overflowed its stack") {
            return SqlError::invalid("the statement is too deep");
        }
        tracing::warn!(?status, words = words.trim(), "a query's worker ended");
        match status.and_then(|status| status.signal()) == Some(Signal::KILL.as_raw()) {
            true => SqlError::OutOfMemory(
                "Its worker was killed, as the kernel does when memory is short".into(),
            ),
            false => SqlError::Internal("its worker ended; the server's log has more".into()),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let Some(mut process) = self.process.take() else { return };
        let _ = process.kill();
        // A large process takes a while to end. Without a runtime, the server is ending too.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn_blocking(move || process.wait());
        }
    }
}

impl WorkerHandle {
    /// If the worker is gone, whoever reads its socket finds out.
    pub(super) fn send(&self, message: ToWorker, body: Bytes) {
        let _ = self.outbox.send((message, body));
    }

    /// Its resident memory, without the code that it shares with the server.
    pub(super) fn memory_bytes(&self) -> usize {
        let read = || {
            let status = std::fs::read_to_string(format!("/proc/{}/status", self.id?)).ok()?;
            status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse::<usize>().ok()
        };
        read().unwrap_or(0) << 10
    }

    /// Has it give way to other workers. That cannot be undone.
    pub(super) fn demote(&self) {
        let Some(id) = self.id.filter(|_| !self.is_demoted.swap(true, Relaxed)) else { return };
        let threads = std::fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
        for thread in
            threads.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
        {
            // It may have ended.
            let _ = rustix::process::setpriority_process(Some(thread), LONG_QUERY_NICE);
        }
    }

    pub(super) fn is_demoted(&self) -> bool {
        self.is_demoted.load(Relaxed)
    }
}
