//! Runs a portal. The commands that concern only the connection are answered here.

use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};
use stoa_sql::postgres::{Assignment, Column};

use crate::command::Command;
use crate::connection::Connection;
use crate::error::{Error, UNSUPPORTED};
use crate::extended::no_statement;
use crate::rows::{Sending, Sent};
use crate::statement::{Portal, Progress, is_binary};

const SETTING_COLUMNS: [&str; 3] = ["name", "setting", "description"];

impl Connection {
    /// It sends at most `limit` rows. In a simple query, the columns come before them.
    pub(crate) async fn run(
        &mut self,
        portal: &mut Portal,
        limit: Option<u64>,
        is_simple: bool,
    ) -> Result<(), Error> {
        let (statement, of_cursor) = (portal.statement.clone(), Command::Query);
        let command = if portal.is_cursor { &of_cursor } else { &statement.command };
        self.check_may_run(command)?;
        self.interrupts.begin_statement(self.transaction.settings().statement_timeout());
        if !matches!(command, Command::Query) && matches!(portal.progress, Progress::Done) {
            return Err(Error::new("55000", "that portal has run already"));
        }
        if let Some(columns) = self.own_columns(command)?.filter(|_| is_simple) {
            self.send_columns(Some(&columns), &self.formats_of(portal))?;
        }
        let tag = match command {
            Command::Empty => return self.socket.send(EmptyQueryResponse::new()),
            Command::Query | Command::Change | Command::Truncate | Command::Insert(_) => match self
                .send_rows(
                    portal,
                    limit,
                    if is_simple { Sending::ColumnsAndRows } else { Sending::Rows },
                )
                .await?
            {
                Sent::Some(_) => return self.socket.send(PortalSuspended::new()),
                Sent::All(count) => format!("SELECT {count}"),
                Sent::Change(_) if matches!(command, Command::Truncate) => "TRUNCATE TABLE".into(),
                Sent::Change(tag) => tag,
            },
            Command::CopyOut(options) => self.copy_out(portal, options).await?,
            Command::CopyIn { table, columns, options } => {
                self.copy_in(&statement, table, columns, options).await?
            }
            Command::Declare { name, is_binary, outlives_transaction } => {
                if !outlives_transaction {
                    self.transaction.check_is_open("DECLARE")?;
                }
                self.declare(portal, name, *is_binary).await?
            }
            Command::Fetch { name, count, is_move } => {
                self.fetch(portal, name, *count, *is_move).await?
            }
            Command::Show(name) => self.show(name.as_deref())?,
            Command::CreateIndex => {
                self.examine(&statement, Vec::new()).await?;
                self.socket.send_notice(
                    "00000",
                    "no index was made: Stoa has none, and skips files and pages by their bounds",
                )?;
                "CREATE INDEX".into()
            }
            other => self.change_session(other)?.into(),
        };
        portal.progress = Progress::Done;
        self.socket.send(CommandComplete::new(tag))
    }

    /// Gives the command's tag.
    fn change_session(&mut self, command: &Command) -> Result<&'static str, Error> {
        let transaction = &mut self.transaction;
        match command {
            Command::Begin(modes) => {
                if !transaction.is_idle() {
                    self.socket.send_notice("25001", "a transaction is open already")?;
                }
                transaction.begin(modes).map(|()| "BEGIN")
            }
            Command::End { commits, chains } => {
                if transaction.is_idle() {
                    self.socket.send_notice("25P01", "no transaction is open")?;
                }
                let value =
                    Some(if transaction.settings().is_read_only() { "on" } else { "off" }.into());
                self.portals.retain(|_, portal| portal.outlives_transaction());
                let tag = transaction.end(*commits)?;
                if *chains {
                    transaction.begin(&[Assignment {
                        name: "transaction_read_only".into(),
                        value,
                        is_local: true,
                    }])?;
                }
                Ok(tag)
            }
            Command::Savepoint(name) => transaction.save(name).map(|()| "SAVEPOINT"),
            Command::Release(name) => transaction.release(name).map(|()| "RELEASE"),
            Command::RollbackTo(name) => transaction.roll_back_to(name).map(|()| "ROLLBACK"),
            Command::Set(assignments) => transaction.assign(assignments).map(|()| "SET"),
            Command::Reset(Some(name)) => transaction
                .assign(&[Assignment { name: name.clone(), value: None, is_local: false }])
                .map(|()| "RESET"),
            Command::Reset(None) => {
                transaction.reset_settings();
                Ok("RESET")
            }
            Command::Close(Some(name)) => self.take_portal(name).map(|_| "CLOSE CURSOR"),
            Command::Close(None) => {
                self.portals.clear();
                Ok("CLOSE CURSOR ALL")
            }
            Command::Deallocate(Some(name)) => {
                self.statements.remove(name).map(|_| "DEALLOCATE").ok_or_else(|| no_statement(name))
            }
            Command::Deallocate(None) => {
                self.statements.retain(|name, _| name.is_empty());
                Ok("DEALLOCATE ALL")
            }
            Command::DiscardAll if !transaction.is_idle() => {
                Err(Error::new("25001", "DISCARD ALL cannot run in a transaction"))
            }
            Command::DiscardAll => {
                let each = [Command::Close(None), Command::Deallocate(None), Command::Reset(None)];
                each.iter()
                    .try_for_each(|command| self.change_session(command).map(drop))
                    .map(|()| "DISCARD ALL")
            }
            Command::Nothing(tag) => Ok(tag),
            _ => unreachable!("it is for a worker"),
        }
    }

    /// Those of a command that no worker describes.
    pub(crate) fn own_columns(&self, command: &Command) -> Result<Option<Vec<Column>>, Error> {
        Ok(match command {
            Command::Show(Some(name)) => {
                Some(vec![Column::of_text(&self.transaction.settings().get(name)?.0)])
            }
            Command::Show(None) => Some(SETTING_COLUMNS.map(Column::of_text).into()),
            Command::Fetch { name, is_move: false, .. } => {
                self.portals.get(name).and_then(|cursor| cursor.columns.clone())
            }
            _ => None,
        })
    }

    /// A `FETCH` that names no formats has those of its cursor.
    pub(crate) fn formats_of(&self, portal: &Portal) -> Vec<bool> {
        match &portal.statement.command {
            Command::Fetch { name, .. }
                if let (Some(cursor), []) = (self.portals.get(name), &portal.formats[..]) =>
            {
                cursor.formats.clone()
            }
            _ => portal.formats.clone(),
        }
    }

    fn show(&mut self, name: Option<&str>) -> Result<String, Error> {
        let settings = self.transaction.settings().clone();
        match name {
            Some(name) => self.send_texts(&[settings.get(name)?.1])?,
            None => settings.all().try_for_each(|row| self.send_texts(&row))?,
        }
        Ok("SHOW".into())
    }

    /// Its query starts with the first `FETCH`, which says in which formats the rows are wanted.
    async fn declare(
        &mut self,
        portal: &mut Portal,
        name: &str,
        is_binary: bool,
    ) -> Result<String, Error> {
        let (statement, parameters) =
            (portal.statement.clone(), std::mem::take(&mut portal.parameters));
        let (_, columns) =
            self.examine(&statement, parameters.iter().map(|own| own.type_oid).collect()).await?;
        let columns = Some(
            columns
                .ok_or_else(|| Error::new("42P11", "a cursor is for a query, not for a change"))?,
        );
        let cursor = Portal {
            columns,
            is_cursor: true,
            ..Portal::new(statement, parameters, vec![is_binary])
        };
        self.add_portal(name.to_owned(), cursor).map(|()| "DECLARE CURSOR".into())
    }

    async fn fetch(
        &mut self,
        portal: &Portal,
        name: &str,
        count: Option<u64>,
        is_move: bool,
    ) -> Result<String, Error> {
        let (formats, mut cursor) = (self.formats_of(portal), self.take_portal(name)?);
        let differs = |at| is_binary(&formats, at) != is_binary(&cursor.formats, at);
        match cursor.progress {
            _ if !cursor.is_cursor => {
                return Err(Error::new("55000", format!("{name:?} is not a cursor")));
            }
            Progress::New => cursor.formats = formats,
            _ if !is_move && (0..formats.len().max(cursor.formats.len())).any(differs) => {
                return Err(Error::new(
                    UNSUPPORTED,
                    "another format is not supported once a cursor has given rows",
                ));
            }
            _ => {}
        }
        let sent = self
            .send_rows(&mut cursor, count, if is_move { Sending::Nothing } else { Sending::Rows })
            .await?;
        self.portals.insert(name.to_owned(), cursor);
        Ok(match sent {
            Sent::Some(count) | Sent::All(count) => {
                format!("{} {count}", if is_move { "MOVE" } else { "FETCH" })
            }
            Sent::Change(tag) => tag,
        })
    }
}
