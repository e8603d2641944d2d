//! One client's connection. Answers go out in the order of the requests.
//!
//! Produces are appended as they arrive and wait in a queue for their commit, so several share one.
//! Any other request first waits for that queue to empty.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};

use crate::api::{self, Header, Produced, Session};
use crate::broker::{Admission, Broker};
use crate::budget::BudgetPermit;
use crate::codec::Fatal;
use crate::frames::Frames;
use crate::login::Login;
use crate::pace::{Pace, TURN};
use crate::socket::Socket;
use crate::throttle::Throttle;

const MAX_WAITING_PRODUCES: usize = 128;
/// Other connections get a turn after this much, if not sooner.
const TURN_BYTES: usize = 1 << 20;
/// A request that has waited this long is given up if its client has gone.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long a large request may wait for its answer while others wait for its memory.
const CROWDED_WAIT: Duration = Duration::from_secs(15);
/// For TLS's handshake and the login together.
const LOGIN_TIME: Duration = Duration::from_secs(10);

pub(crate) struct Connection {
    broker: Rc<Broker>,
    socket: Socket,
    login: Login,
    frames: Frames,
    waiting: VecDeque<Waiting>,
    session: Option<Session>,
    /// What the last request has earned.
    throttle: Option<Throttle>,
}

struct Waiting {
    produced: Produced,
    arrived: Instant,
    _permit: BudgetPermit,
}

impl Connection {
    pub(crate) async fn serve(admission: Admission, socket: TcpStream, peer: SocketAddr) {
        let (broker, deadline) = (admission.broker.clone(), Instant::now() + LOGIN_TIME);
        let socket =
            match timeout_at(deadline, Socket::new(socket, broker.kafka.tls.as_ref())).await {
                Ok(Ok(socket)) => socket,
                Ok(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                    return tracing::warn!(%peer, %error, "a TLS handshake failed");
                }
                Ok(Err(_)) | Err(_) => return,
            };
        let (frames, login) = (
            Frames::new(broker.budgets.requests.clone()),
            Login::new(&broker, peer, socket.common_name()),
        );
        let mut connection = Connection {
            broker,
            socket,
            login,
            frames,
            waiting: VecDeque::new(),
            session: None,
            throttle: None,
        };
        match connection.run(deadline).await {
            Ok(()) | Err(Fatal::Io(_)) => {}
            Err(Fatal::NoLease) => connection.socket.reset(),
            Err(error) => {
                tracing::warn!(%peer, %error, "closed a connection");
                // The requests before the bad one were accepted, and their answers are owed.
                let _ = connection.answer_all().await;
            }
        }
    }

    async fn run(&mut self, mut login_deadline: Instant) -> Result<(), Fatal> {
        let (mut turn_bytes, mut turn_time) = (0, Duration::ZERO);
        loop {
            while self.login.is_pending() || self.frames.peek()?.is_some() {
                if self.login.is_pending() {
                    let logged_in = timeout_at(login_deadline, Box::pin(self.log_in())).await;
                    logged_in.map_err(|_| Fatal::Slow("log in"))??;
                } else {
                    let arrived = Instant::now();
                    turn_bytes += self.handle(arrived).await? + 1024;
                    turn_time += arrived.elapsed();
                    // That request may have begun another login.
                    login_deadline = arrived + LOGIN_TIME;
                }
                if let Some(throttle) = self.throttle.take() {
                    self.answer_all().await?;
                    Box::pin(throttle.wait(&self.broker, &self.login.principal, &self.socket))
                        .await;
                }
                // A few bytes can be much work, so time counts too.
                if turn_bytes >= TURN_BYTES || turn_time >= TURN {
                    self.broker.shard.pump();
                    tokio::task::yield_now().await;
                    (turn_bytes, turn_time) = (0, Duration::ZERO);
                }
            }
            self.broker.shard.pump();
            let oldest = self.waiting.front().map(|waiting| waiting.produced.ticket);
            tokio::select! {
                biased;
                _ = async { self.broker.shard.durable(oldest?).await.ok() }, if oldest.is_some() => self.answer_committed().await?,
                open = self.frames.fill(&mut self.socket) => if !open? {
                    return self.answer_all().await;
                },
            }
        }
    }

    /// Takes small requests, and only those of a login, until the client has proved who it is.
    async fn log_in(&mut self) -> Result<(), Fatal> {
        while self.login.is_pending() {
            self.frames.check_small()?;
            match self.frames.peek()?.map(<[u8]>::to_vec) {
                _ if self.login.has_failed() => {
                    return Err(Fatal::Io(io::ErrorKind::PermissionDenied.into()));
                }
                Some(message) if self.login.expects_bare_message() => {
                    if let Ok(answer) = self.login.step(&self.broker, &message).await {
                        self.socket
                            .write(
                                &self.broker.budgets.responses,
                                [&(answer.len() as u32).to_be_bytes(), &answer[..]].into_iter(),
                            )
                            .await?;
                    }
                    self.frames.advance(message.len());
                }
                Some(request) if api::is_of_login(&request) => {
                    _ = self.handle(Instant::now()).await?
                }
                Some(_) => return Err(Fatal::NotLoggedIn),
                None if self.frames.fill(&mut self.socket).await? => {}
                None => return Err(Fatal::Io(io::ErrorKind::UnexpectedEof.into())),
            }
        }
        Ok(())
    }

    /// Handles the request that has arrived, and returns its size.
    async fn handle(&mut self, arrived: Instant) -> Result<usize, Fatal> {
        let is_produce = self.frames.peek()?.is_some_and(api::is_produce);
        if !is_produce || self.waiting.len() >= MAX_WAITING_PRODUCES {
            self.answer_all().await?;
        }
        if !self.broker.engine.is_current() {
            return Err(Fatal::NoLease);
        }
        if self.login.principal.user().is_some()
            && !self.broker.view().rights(&self.login.principal).has_any()
        {
            return Err(Fatal::UserDeleted);
        }
        let request = self.frames.peek()?.expect("the caller found a request");
        if self.login.has_expired(arrived) && !api::is_of_login(request) {
            return Err(Fatal::LoginExpired);
        }
        let (size_bytes, responses) = (request.len(), &self.broker.budgets.responses);
        let pace = Pace::new(&self.broker, arrived);
        if is_produce {
            let (request, _permit) = self.frames.take(size_bytes);
            let producing = api::produce(&self.broker, &self.login.principal, &pace, request);
            if let Some(produced) = Box::pin(producing).await? {
                self.waiting.push_back(Waiting {
                    _permit: responses.charge(produced.size_bytes()),
                    produced,
                    arrived,
                });
            }
            self.throttle = pace.take_throttle();
            return Ok(size_bytes);
        }
        let (header, body) = Header::read(request)?;
        let given_up = async {
            loop {
                tokio::time::sleep(PATIENCE).await;
                if self.socket.is_closed().await {
                    return Fatal::Io(io::ErrorKind::ConnectionAborted.into());
                }
                if !self.broker.engine.is_current() {
                    return Fatal::NoLease;
                }
                if arrived.elapsed() > CROWDED_WAIT && self.frames.keeps_others_waiting() {
                    return Fatal::Slow(
                        "get an answer while others waited for its request's memory",
                    );
                }
            }
        };
        // Boxed, or every connection's task would be as large as the largest handler.
        let answer = Box::pin(api::dispatch(
            &self.broker,
            &mut self.login,
            &mut self.session,
            &pace,
            &header,
            body,
        ));
        let mut response = tokio::select! {
            biased;
            response = answer => response?,
            cause = given_up => return Err(cause),
        };
        if pace.holds_blocks.get() {
            response = vec![self.socket.write_now(&response)?.into()];
        }
        let permit = pace.permit.take();
        self.throttle = pace.take_throttle();
        drop(pace);
        self.broker.traffic().record(header.name(), arrived.elapsed());
        self.frames.advance(size_bytes);
        let _permit = responses.charge(response.iter().map(|part| part.len()).sum());
        let writing = self.socket.write(responses, response.iter().map(|part| &part[..]));
        match &permit {
            None => writing.await?,
            Some(permit) => tokio::select! {
                written = writing => written?,
                () = Box::pin(permit.overdue()) => return Err(Fatal::Slow("read a large answer")),
            },
        }
        Ok(size_bytes)
    }

    async fn answer_committed(&mut self) -> Result<(), Fatal> {
        let (broker, now) = (&self.broker, Instant::now());
        let settled = self.waiting.iter_mut().map_while(|Waiting { produced, arrived, .. }| {
            let is_settled = broker.shard.with(|shard| produced.settle(shard));
            is_settled.then(|| broker.traffic().record("Produce", now - *arrived))
        });
        let count = settled.count();
        self.socket
            .write(
                &broker.budgets.responses,
                self.waiting.iter().take(count).map(|waiting| waiting.produced.frame()),
            )
            .await?;
        self.waiting.drain(..count);
        Ok(())
    }

    async fn answer_all(&mut self) -> Result<(), Fatal> {
        while let Some(oldest) = self.waiting.front() {
            // A failure shows in the answer.
            let _ = self.broker.shard.durable(oldest.produced.ticket).await;
            self.answer_committed().await?;
        }
        Ok(())
    }
}
