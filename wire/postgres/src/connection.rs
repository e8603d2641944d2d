//! One client, from its login to its end: the order of messages, and what an error does to it.

use std::collections::HashMap;
use std::sync::Arc;

use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::response::{EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::startup::ParameterStatus;
use stoa_engine::access::Principal;
use stoa_sql::postgres::Settings;

use crate::cancel::Interrupts;
use crate::command::Command;
use crate::error::Error;
use crate::inserts::Inserts;
use crate::lexer;
use crate::listener::Postgres;
use crate::room::Room;
use crate::socket::Socket;
use crate::statement::{Portal, Statement};
use crate::transaction::Transaction;

/// Answers that no `Sync` or `Flush` has asked for wait until they are this many bytes.
const MAX_UNSENT_BYTES: usize = 128 << 10;

pub(crate) struct Connection {
    pub(crate) port: Postgres,
    pub(crate) socket: Socket,
    pub(crate) principal: Principal,
    pub(crate) interrupts: Interrupts,
    pub(crate) transaction: Transaction,
    pub(crate) room: Room,
    pub(crate) statements: HashMap<String, Arc<Statement>>,
    pub(crate) portals: HashMap<String, Portal>,
    pub(crate) inserts: Option<Inserts>,
    /// Whether the `Execute` that is next must also answer the `Describe` before it.
    pub(crate) owes_description: bool,
    /// The settings as the client was last told them.
    reported: Option<Settings>,
}

impl Connection {
    pub(crate) fn new(
        port: Postgres,
        socket: Socket,
        principal: Principal,
        settings: Settings,
        interrupts: Interrupts,
    ) -> Connection {
        Connection {
            room: port.rooms.for_connection(),
            port,
            socket,
            principal,
            interrupts,
            transaction: Transaction::new(settings),
            statements: HashMap::new(),
            portals: HashMap::new(),
            inserts: None,
            owes_description: false,
            reported: None,
        }
    }

    pub(crate) async fn serve(mut self) {
        if let Err(error) = self.converse().await {
            self.forget_inserts();
            self.socket.end_with(error).await;
        }
    }

    /// After an error, the messages until the next `Sync` are passed over.
    async fn converse(&mut self) -> Result<(), Error> {
        loop {
            self.ready().await?;
            let (mut has_failed, mut next) = (false, self.socket.receive().await?);
            self.interrupts.forget();
            loop {
                let (kind, message) = next;
                let ends_turn = kind == b'S' || kind == b'Q' && !has_failed;
                match kind {
                    b'X' => return Ok(()),
                    // They are what is left of a COPY that has failed.
                    b'd' | b'c' | b'f' => {}
                    _ if has_failed => {}
                    _ => match Box::pin(self.handle(message)).await {
                        Ok(()) => {}
                        Err(error) if error.is_fatal => return Err(error),
                        Err(error) => {
                            has_failed = true;
                            self.fail(error).await?;
                        }
                    },
                }
                if ends_turn {
                    break;
                }
                next = self.socket.receive().await?;
            }
        }
    }

    async fn handle(&mut self, message: Result<Frontend, Error>) -> Result<(), Error> {
        let (message, is_full) = (message?, self.socket.output.len() > MAX_UNSENT_BYTES);
        if is_full || !self.continues_inserts(&message) {
            self.finish_inserts().await?;
        }
        if is_full {
            self.socket.flush().await?;
        }
        match message {
            Frontend::Query(query) => self.query(&query.query).await,
            Frontend::Parse(parse) => self.parse(parse).await,
            Frontend::Bind(bind) => self.bind(bind),
            Frontend::Describe(describe) => self.describe(describe).await,
            Frontend::Execute(execute) => self.execute(execute).await,
            Frontend::Close(close) => self.close(close),
            Frontend::Flush(_) => self.socket.flush().await,
            Frontend::Sync(_) => Ok(()),
            _ => Err(Error::protocol("that message has no place after a login").fatal()),
        }
    }

    async fn query(&mut self, query: &str) -> Result<(), Error> {
        self.statements.remove("");
        self.portals.remove("");
        // It may run for long, and other long messages must not wait for that.
        let _room = self.room.keep("", query.len())?;
        self.socket.give_back_room();
        let mut statements = lexer::statements(query).peekable();
        if statements.peek().is_none() {
            return self.socket.send(EmptyQueryResponse::new());
        }
        for (start, text) in statements {
            let run = async {
                let statement = Statement::new(&self.room, "", text, Vec::new())?.into();
                self.run(&mut Portal::new(statement, Vec::new(), Vec::new()), None, true).await?;
                self.socket.send_bytes(&[]).await
            };
            run.await.map_err(|error| error.after(|| query[..start].chars().count()))?;
        }
        Ok(())
    }

    pub(crate) fn check_may_run(&self, command: &Command) -> Result<(), Error> {
        match self.transaction.status == TransactionStatus::Error && !command.recovers() {
            true => Err(Error::new(
                "25P02",
                "a statement of this transaction has failed; run ROLLBACK before any other",
            )),
            false => Ok(()),
        }
    }

    /// The client may be waiting for an answer before it sends its `Sync`.
    async fn fail(&mut self, mut error: Error) -> Result<(), Error> {
        self.forget_inserts();
        self.owes_description = false;
        self.transaction.fail(&mut error);
        self.socket.send_error(&error)?;
        self.socket.flush().await
    }

    async fn ready(&mut self) -> Result<(), Error> {
        self.transaction.rest();
        if self.transaction.is_idle() {
            self.portals.retain(|_, portal| portal.outlives_transaction(true));
        }
        let settings = self.transaction.settings();
        if self.reported.as_ref() != Some(settings) {
            let before = Vec::from_iter(self.reported.iter().flat_map(Settings::reported));
            for [name, value, _] in settings.reported().filter(|setting| !before.contains(setting))
            {
                self.socket.send(ParameterStatus::new(name, value))?;
            }
            self.reported = Some(settings.clone());
        }
        self.socket.send(ReadyForQuery::new(self.transaction.status))?;
        self.socket.flush().await
    }
}
