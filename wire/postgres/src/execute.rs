//! Runs a portal. The commands that concern only the connection are answered here.

use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};
use stoa_sql::postgres::{Assignment, Column};

use crate::command::Command;
use crate::connection::Connection;
use crate::error::Error;
use crate::extended::no_statement;
use crate::rows::{Sending, Sent};
use crate::statement::{Portal, Progress};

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
        let command = if portal.cursor.is_some() { &of_cursor } else { &statement.command };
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
                let access = transaction.access();
                let ended = transaction.end(*commits);
                self.portals
                    .retain(|_, portal| portal.outlives_transaction(matches!(ended, Ok("COMMIT"))));
                let tag = ended?;
                if *chains {
                    transaction.begin(&[access])?;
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
            Command::Reset(None) => transaction.reset_settings().map(|()| "RESET"),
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
}
