//! The messages of an extended query.
//!
//! To describe a statement takes a worker as long as to start it. So that is left out where the messages that
//! have already arrived show that it is about to run.

use std::sync::Arc;

use bytes::Bytes;
use pgwire::messages::data::ParameterDescription;
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete,
};
use stoa_sql::postgres::{Action, Column, Parameter, Reply};

use crate::command::{Command, parameter_count};
use crate::connection::Connection;
use crate::error::{Error, SYNTAX};
use crate::lexer;
use crate::statement::{Description, Portal, Progress, Statement, is_binary, size_of_parameters};

const MAX_STATEMENTS: usize = 10_000;
const MAX_PORTALS: usize = 256;
const MAX_PARAMETERS: usize = u16::MAX as usize;

fn formats(codes: &[i16]) -> Result<Vec<bool>, Error> {
    let format = |code: &i16| (0..=1).contains(code).then_some(*code == 1);
    codes
        .iter()
        .map(format)
        .collect::<Option<_>>()
        .ok_or_else(|| Error::new("22023", "a format is 0 for text, or 1 for binary"))
}

pub(crate) fn no_statement(name: &str) -> Error {
    Error::new("26000", format!("there is no prepared statement {name:?}"))
}

impl Connection {
    pub(crate) async fn parse(
        &mut self,
        Parse { name, query, mut type_oids, .. }: Parse,
    ) -> Result<(), Error> {
        let name = name.unwrap_or_default();
        if name.is_empty() {
            self.statements.remove("");
        } else if self.statements.contains_key(&name) {
            return Err(Error::new(
                "42P05",
                format!("there is a prepared statement {name:?} already"),
            ));
        } else if self.statements.len() >= MAX_STATEMENTS {
            return Err(Error::new(
                "54000",
                format!("a connection has at most {MAX_STATEMENTS} prepared statements"),
            ));
        }
        let mut all = lexer::statements(&query);
        let ((start, text), None) = (all.next().unwrap_or_default(), all.next()) else {
            return Err(Error::new(SYNTAX, "a prepared statement is one statement, not several"));
        };
        let count = parameter_count(text).max(type_oids.len());
        if count > MAX_PARAMETERS {
            return Err(Error::new(
                "54000",
                format!("a statement has at most {MAX_PARAMETERS} parameters"),
            ));
        }
        type_oids.resize(count, 0);
        let letters_before = query[..start].chars().count();
        let statement = Statement::new(&self.room, &name, text, type_oids)
            .map_err(|error| error.after(|| letters_before))?;
        let statement = Arc::new(Statement { letters_before, ..statement });
        self.check_may_run(&statement.command)?;
        if !matches!(self.socket.peek(), Some((b'B', _))) && self.inserts.is_none() {
            self.description(&name, &statement).await?;
        }
        if let Some(inserts) = self.inserts.as_mut().filter(|_| !name.is_empty()) {
            inserts.parsed.push(name.clone());
        }
        self.statements.insert(name, statement);
        self.socket.send(ParseComplete::new())
    }

    pub(crate) fn bind(&mut self, bind: Bind) -> Result<(), Error> {
        let (name, statement) =
            (bind.portal_name.unwrap_or_default(), bind.statement_name.unwrap_or_default());
        let statement =
            self.statements.get(&statement).ok_or_else(|| no_statement(&statement))?.clone();
        self.check_may_run(&statement.command)?;
        let type_oids =
            statement.description.get().map_or(&statement.type_oids, |told| &told.type_oids);
        let (given, results) =
            (formats(&bind.parameter_format_codes)?, formats(&bind.result_column_format_codes)?);
        if bind.parameters.len() != type_oids.len()
            || given.len() > 1 && given.len() != type_oids.len()
        {
            let (count, wanted) = (bind.parameters.len(), type_oids.len());
            return Err(Error::protocol(format!(
                "the statement takes {wanted} parameters, and was given {count}, with {} formats",
                given.len()
            )));
        }
        // A slice would keep the whole buffer that it arrived in.
        let parameter = |(at, value): (usize, &Option<Bytes>)| Parameter {
            type_oid: type_oids[at],
            is_binary: is_binary(&given, at),
            value: value.as_deref().map(Bytes::copy_from_slice),
        };
        let parameters: Vec<_> = bind.parameters.iter().enumerate().map(parameter).collect();
        self.add_portal(name, Portal::new(statement, parameters, results))?;
        self.socket.send(BindComplete::new())
    }

    pub(crate) fn add_portal(&mut self, name: String, mut portal: Portal) -> Result<(), Error> {
        if name.is_empty() {
            self.portals.remove("");
        } else if self.portals.contains_key(&name) {
            return Err(Error::new(
                "42P03",
                format!("there is a portal or a cursor {name:?} already"),
            ));
        } else if self.portals.len() >= MAX_PORTALS {
            return Err(Error::new(
                "54000",
                format!("a connection has at most {MAX_PORTALS} portals and cursors"),
            ));
        }
        // It may outlive a statement that needed no room.
        let text_bytes = if name.is_empty() { 0 } else { portal.statement.text.len() };
        portal.room = self.room.keep(
            &name,
            size_of_parameters(&portal.parameters) + portal.formats.len() + text_bytes,
        )?;
        self.portals.insert(name, portal);
        Ok(())
    }

    /// Whoever takes it puts it back, unless it has failed.
    pub(crate) fn take_portal(&mut self, name: &str) -> Result<Portal, Error> {
        self.portals
            .remove(name)
            .ok_or_else(|| Error::new("34000", format!("there is no portal or cursor {name:?}")))
    }

    /// The parameters' types and the columns, from a worker.
    pub(crate) async fn examine(
        &mut self,
        statement: &Statement,
        type_oids: Vec<u32>,
    ) -> Result<(Vec<u32>, Option<Vec<Column>>), Error> {
        self.interrupts.begin_statement(self.transaction.settings().statement_timeout());
        let (mut answer, mut columns) =
            (self.start(statement, Action::Describe(type_oids), None)?, None);
        loop {
            match self.reply(statement, &mut answer).await? {
                Reply::End(ending) => return Ok((ending.parameter_types, columns)),
                Reply::Columns(own) => columns = Some(own),
                Reply::Rows(..) => {}
            }
        }
    }

    async fn description<'s>(
        &mut self,
        name: &str,
        statement: &'s Statement,
    ) -> Result<&'s Description, Error> {
        if let Some(told) = statement.description.get() {
            return Ok(told);
        }
        let given = statement.type_oids.clone();
        let (type_oids, columns) = match statement.command {
            Command::Query | Command::Change | Command::Insert(_) => {
                self.examine(statement, given).await?
            }
            Command::Declare { .. } | Command::CopyOut(_) => {
                (self.examine(statement, given).await?.0, None)
            }
            _ => (given, None),
        };
        let size_bytes =
            columns.iter().flatten().map(|column| size_of::<Column>() + column.name.len()).sum();
        let _room = self.room.keep(name, size_bytes)?;
        Ok(statement.description.get_or_init(|| Description { type_oids, columns, _room }))
    }

    pub(crate) async fn describe(
        &mut self,
        Describe { target_type, name, .. }: Describe,
    ) -> Result<(), Error> {
        let name = name.unwrap_or_default();
        if target_type == b'S' {
            let statement = self.statements.get(&name).ok_or_else(|| no_statement(&name))?.clone();
            self.check_may_run(&statement.command)?;
            let told = self.description(&name, &statement).await?;
            self.socket.send(ParameterDescription::new(told.type_oids.clone()))?;
            let columns = self.own_columns(&statement.command)?;
            return self.send_columns(columns.as_deref().or(told.columns.as_deref()), &[]);
        }
        let mut portal = self.take_portal(&name)?;
        let (statement, own_name) = (portal.statement.clone(), [name.as_bytes(), &[0]].concat());
        self.check_may_run(&statement.command)?;
        match statement.command {
            _ if portal.columns.is_some() || matches!(portal.progress, Progress::Done) => {}
            Command::Query if statement.description.get().is_some() => {
                portal.columns = statement.told_columns().map(Vec::from)
            }
            Command::Query if matches!(self.socket.peek(), Some((b'E', body)) if body.starts_with(&own_name)) => {
                self.owes_description = true
            }
            Command::Query => {
                let type_oids =
                    portal.parameters.iter().map(|parameter| parameter.type_oid).collect();
                portal.columns = self.examine(&statement, type_oids).await?.1;
            }
            _ => portal.columns = self.own_columns(&statement.command)?,
        }
        if !self.owes_description {
            self.send_columns(portal.columns.as_deref(), &self.formats_of(&portal))?;
        }
        self.portals.insert(name, portal);
        Ok(())
    }

    pub(crate) async fn execute(
        &mut self,
        Execute { name, max_rows, .. }: Execute,
    ) -> Result<(), Error> {
        let (name, limit) =
            (name.unwrap_or_default(), u64::try_from(max_rows).ok().filter(|rows| *rows > 0));
        let mut portal = self.take_portal(&name)?;
        match portal.statement.command {
            Command::Insert(rows) if !portal.parameters.is_empty() => {
                self.hold_insert(&mut portal, rows).await?
            }
            _ => self.run(&mut portal, limit, false).await?,
        }
        self.portals.entry(name).or_insert(portal);
        Ok(())
    }

    pub(crate) fn close(&mut self, Close { target_type, name, .. }: Close) -> Result<(), Error> {
        match target_type {
            b'S' => drop(self.statements.remove(&name.unwrap_or_default())),
            _ => drop(self.portals.remove(&name.unwrap_or_default())),
        }
        self.socket.send(CloseComplete::new())
    }
}
