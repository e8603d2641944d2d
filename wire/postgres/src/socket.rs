//! Whole messages from a client, and a buffer of those to it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use pgwire::messages::copy::CopyData;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::{
    DecodeContext, Message, PgWireFrontendMessage as Frontend, ProtocolVersion,
    SslNegotiationMetaMessage,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsAcceptor;

use crate::error::{CONNECTION_LOST, Error};
use crate::room::{MAX_MESSAGE_BYTES, SMALL_BYTES};

/// PostgreSQL's own limit, before a login.
const MAX_LOGIN_BYTES: usize = 10_000;
const READ_BYTES: usize = 4 << 10;
const FLUSH_BYTES: usize = 8 << 10;
/// For a long message to arrive, once it has room that others may be waiting for.
const MESSAGE_TIME: Duration = Duration::from_secs(60);
/// For a client to take the next part of an answer.
const WRITE_TIME: Duration = Duration::from_secs(600);

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for S {}

pub(crate) struct Socket {
    stream: Box<dyn Stream>,
    input: BytesMut,
    pub(crate) output: BytesMut,
    room: Arc<Semaphore>,
    /// For a long message that is arriving, with the time by which it must have.
    arriving: Option<(OwnedSemaphorePermit, Instant)>,
    /// For the one that was received last.
    in_use: Option<OwnedSemaphorePermit>,
    /// The kind of a message that is not read whole, and how much of it is still to come.
    unread: Option<(u8, usize)>,
}

fn context(awaits_ssl: bool, awaits_startup: bool) -> DecodeContext {
    let mut context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
    (context.awaiting_frontend_ssl, context.awaiting_frontend_startup) =
        (awaits_ssl, awaits_startup);
    context
}

fn decode(bytes: &mut BytesMut, context: &DecodeContext) -> Result<Frontend, Error> {
    Frontend::decode(bytes, context)?
        .ok_or_else(|| Error::protocol("a message is too short").fatal())
}

/// The decoder would replace what is not UTF-8, and drop what follows a zero byte.
fn check_text(kind: u8, body: &[u8]) -> Result<(), Error> {
    let texts = body.split(|byte| *byte == 0);
    let count = match kind {
        b'Q' if texts.clone().count() != 2 || !body.ends_with(&[0]) => {
            return Err(Error::protocol("a query ends with a zero byte, and has no other"));
        }
        b'Q' => 1,
        b'P' => 2,
        _ => 0,
    };
    let is_sound = texts.take(count).all(|text| str::from_utf8(text).is_ok());
    if is_sound { Ok(()) } else { Err(Error::new("22021", "the query is not UTF-8")) }
}

impl Socket {
    pub(crate) fn new(stream: impl Stream + 'static, room: Arc<Semaphore>) -> Socket {
        let (input, output) = (BytesMut::new(), BytesMut::new());
        Socket {
            stream: Box::new(stream),
            input,
            output,
            room,
            arriving: None,
            in_use: None,
            unread: None,
        }
    }

    /// What came before the handshake could be a stranger's, and must not pass for the client's.
    pub(crate) async fn secure(&mut self, tls: &TlsAcceptor) -> Result<(), Error> {
        if !self.input.is_empty() {
            return Err(Error::protocol("there is more after the request for TLS"));
        }
        let plain = std::mem::replace(&mut self.stream, Box::new(tokio::io::empty()));
        self.stream = Box::new(tls.accept(plain).await?);
        Ok(())
    }

    async fn fill(&mut self, length: usize) -> io::Result<()> {
        while self.input.len() < length {
            if self.input.is_empty() {
                // The old one may be large.
                self.input = BytesMut::new();
            }
            let missing = length - self.input.len();
            // A long message gets no more than its length, so that nothing after it keeps its buffer.
            self.input.reserve(if length > SMALL_BYTES {
                missing
            } else {
                missing.max(READ_BYTES)
            });
            let most = if length > SMALL_BYTES { missing } else { SMALL_BYTES };
            if (&mut self.stream).take(most as u64).read_buf(&mut self.input).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }

    /// Reads a message whose length begins at `start`, before the client has logged in.
    async fn short(&mut self, start: usize) -> Result<BytesMut, Error> {
        self.fill(start + 4).await?;
        let length = (&self.input[start..]).get_u32() as usize;
        if !(4..=MAX_LOGIN_BYTES).contains(&length) {
            return Err(Error::protocol("that is not a message of PostgreSQL's protocol 3"));
        }
        self.fill(start + length).await?;
        Ok(self.input.split_to(start + length))
    }

    pub(crate) async fn receive_opening(&mut self) -> Result<Frontend, Error> {
        let mut bytes = self.short(0).await?;
        match decode(&mut bytes, &context(true, true))? {
            Frontend::SslNegotiation(SslNegotiationMetaMessage::None) => {
                decode(&mut bytes, &context(false, true))
            }
            request => Ok(request),
        }
    }

    pub(crate) async fn receive_short(&mut self) -> Result<Frontend, Error> {
        decode(&mut self.short(1).await?, &context(false, false))
    }

    /// The next message's kind, and the message unless it is refused. Nothing is lost if the wait is given up.
    ///
    /// A long `CopyData` comes as several. Any other message that is too long is passed over.
    pub(crate) async fn receive(&mut self) -> Result<(u8, Result<Frontend, Error>), Error> {
        self.give_back_room();
        if self.unread.is_none() {
            self.fill(5).await?;
            let (kind, length @ 4..) = (self.input[0], (&self.input[1..]).get_i32()) else {
                return Err(Error::protocol("a message has an impossible length").fatal());
            };
            if length as usize <= if kind == b'd' { SMALL_BYTES - 1 } else { MAX_MESSAGE_BYTES } {
                return Ok((kind, self.whole(kind, 1 + length as usize).await?));
            }
            self.input.advance(5);
            self.unread = Some((kind, length as usize - 4));
        }
        loop {
            let (kind, left) = self.unread.expect("there is more of it");
            self.fill(left.min(SMALL_BYTES)).await?;
            let part = self.input.split_to(left.min(self.input.len()));
            self.unread = Some((kind, left - part.len())).filter(|(_, left)| *left > 0);
            if kind == b'd' {
                return Ok((kind, Ok(Frontend::CopyData(CopyData::new(part.freeze())))));
            } else if self.unread.is_none() {
                return Ok((
                    kind,
                    Err(Error::new(
                        "54000",
                        format!("a message has at most {} MiB", MAX_MESSAGE_BYTES >> 20),
                    )),
                ));
            }
        }
    }

    /// That of the last message.
    pub(crate) fn give_back_room(&mut self) {
        self.in_use = None;
    }

    /// The outer error is the connection's.
    async fn whole(&mut self, kind: u8, length: usize) -> Result<Result<Frontend, Error>, Error> {
        if length > SMALL_BYTES && self.arriving.is_none() {
            let busy =
                |_| Error::new("53000", "too many long messages are arriving; try again").fatal();
            let room =
                timeout(2 * MESSAGE_TIME, self.room.clone().acquire_many_owned(length as u32))
                    .await
                    .map_err(busy)?
                    .expect("it is never closed");
            self.arriving = Some((room, Instant::now() + MESSAGE_TIME));
        }
        match self.arriving {
            Some((_, deadline)) => {
                timeout_at(deadline, self.fill(length)).await.map_err(io::Error::from)??
            }
            None => self.fill(length).await?,
        }
        self.in_use = self.arriving.take().map(|(room, _)| room);
        let mut bytes = self.input.split_to(length);
        Ok(check_text(kind, &bytes[5..]).and_then(|()| decode(&mut bytes, &context(false, false))))
    }

    /// The kind of the next message and what has arrived of its body, if that needs no wait.
    pub(crate) fn peek(&self) -> Option<(u8, &[u8])> {
        Some((*self.input.first()?, self.input.get(5..).unwrap_or_default()))
    }

    /// Returns when the client has gone. It reads ahead to find out, but not far.
    pub(crate) async fn closed(&mut self) -> Error {
        match self.fill(SMALL_BYTES).await {
            Ok(()) => std::future::pending().await,
            Err(error) => error.into(),
        }
    }

    pub(crate) fn send(&mut self, message: impl Message) -> Result<(), Error> {
        let start = self.output.len();
        message.encode(&mut self.output).map_err(|error| {
            self.output.truncate(start);
            Error::new("54000", format!("the answer is too long: {error}"))
        })
    }

    pub(crate) fn send_error(&mut self, error: &Error) -> Result<(), Error> {
        self.send(ErrorResponse::new(error.fields(if error.is_fatal { "FATAL" } else { "ERROR" })))
    }

    pub(crate) fn send_notice(&mut self, state: &'static str, message: &str) -> Result<(), Error> {
        let severity = if state == "00000" { "NOTICE" } else { "WARNING" };
        self.send(NoticeResponse::new(Error::new(state, message).fields(severity)))
    }

    /// For whole messages. Many bytes are written at once, and not copied.
    pub(crate) async fn send_bytes(&mut self, bytes: &[u8]) -> Result<(), Error> {
        if self.output.len() + bytes.len() < FLUSH_BYTES {
            self.output.extend_from_slice(bytes);
            return Ok(());
        }
        self.write(bytes).await
    }

    pub(crate) async fn flush(&mut self) -> Result<(), Error> {
        self.write(&[]).await
    }

    async fn write(&mut self, more: &[u8]) -> Result<(), Error> {
        let mut bytes = Buf::chain(std::mem::take(&mut self.output), more);
        let writing = async {
            self.stream.write_all_buf(&mut bytes).await?;
            self.stream.flush().await
        };
        Ok(timeout(WRITE_TIME, writing).await.map_err(io::Error::from)??)
    }

    /// The client may have gone already.
    pub(crate) async fn end_with(mut self, error: Error) {
        if error.state != CONNECTION_LOST && self.send_error(&error.fatal()).is_ok() {
            let _ = timeout(Duration::from_secs(1), self.flush()).await;
        }
    }
}
