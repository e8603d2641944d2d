//! What `BEGIN`, `COMMIT` and `ROLLBACK` mean here, and the settings, which they do govern.
//!
//! Each change is committed as its statement ends. So a rollback cannot undo one, and fails to say so.

use pgwire::messages::response::TransactionStatus as Status;
use stoa_sql::postgres::{Assignment, Settings};

use crate::error::Error;

const MAX_SAVEPOINTS: usize = 256;
const MAX_NAME_BYTES: usize = 255;
const NOT_ROLLED_BACK: &str = "25000";

#[derive(Clone)]
struct State {
    settings: Settings,
    /// The same, without what was set for this transaction alone.
    lasting: Settings,
    /// How many statements have changed something: since `BEGIN`, or else since the connection was last idle.
    changes: u64,
}

pub(crate) struct Transaction {
    pub(crate) status: Status,
    initial: Settings,
    now: State,
    /// The settings as they were when no transaction was last open.
    at_rest: Settings,
    all_changes: u64,
    /// The first, which has no name, is where the transaction began.
    savepoints: Vec<(String, State)>,
}

fn committed(changes: u64) -> String {
    match changes {
        1 => "1 earlier statement stays committed".into(),
        _ => format!("{changes} earlier statements stay committed"),
    }
}

fn check_nothing_to_undo(changes: u64) -> Result<(), Error> {
    let message = || {
        format!(
            "nothing was rolled back: Stoa commits each statement as it ends, so {}",
            committed(changes)
        )
    };
    if changes == 0 { Ok(()) } else { Err(Error::new(NOT_ROLLED_BACK, message())) }
}

impl Transaction {
    pub(crate) fn new(settings: Settings) -> Transaction {
        let now = State { settings: settings.clone(), lasting: settings.clone(), changes: 0 };
        Transaction {
            status: Status::Idle,
            at_rest: settings.clone(),
            initial: settings,
            now,
            all_changes: 0,
            savepoints: Vec::new(),
        }
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.now.settings
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.status == Status::Idle
    }

    /// All of them, or none.
    pub(crate) fn assign(&mut self, assignments: &[Assignment]) -> Result<(), Error> {
        let mut next = self.now.clone();
        for Assignment { name, value, is_local } in assignments {
            let is_local = *is_local || name.to_lowercase().starts_with("transaction_");
            for settings in
                [&mut next.settings, &mut next.lasting].into_iter().take(2 - usize::from(is_local))
            {
                match value {
                    Some(value) => settings.set(name, value)?,
                    None => settings.reset(name, &self.initial)?,
                }
            }
        }
        self.now = next;
        Ok(())
    }

    /// A transaction that only reads stays so.
    pub(crate) fn reset_settings(&mut self) -> Result<(), Error> {
        let access = self.access();
        (self.now.settings, self.now.lasting) = (self.initial.clone(), self.initial.clone());
        if self.is_idle() { Ok(()) } else { self.assign(&[access]) }
    }

    /// What makes a transaction read-only if this one is.
    pub(crate) fn access(&self) -> Assignment {
        let value = Some(if self.settings().is_read_only() { "on" } else { "off" }.into());
        Assignment { name: "transaction_read_only".into(), value, is_local: true }
    }

    /// While it stays the same, this connection has done nothing to change a query's result.
    pub(crate) fn version(&self) -> (u64, Settings) {
        (self.all_changes, self.settings().clone())
    }

    /// Returns whether it is the first after a `BEGIN`.
    pub(crate) fn count_changes(&mut self, count: u64) -> bool {
        self.now.changes += count;
        self.all_changes += count;
        !self.is_idle() && self.now.changes == count
    }

    pub(crate) fn begin(&mut self, modes: &[Assignment]) -> Result<(), Error> {
        let start = State { changes: 0, ..self.now.clone() };
        self.assign(modes)?;
        if self.is_idle() {
            (self.status, self.savepoints) = (Status::Transaction, vec![(String::new(), start)]);
        }
        Ok(())
    }

    /// The connection has nothing more to do for now.
    pub(crate) fn rest(&mut self) {
        if self.is_idle() {
            (self.now.settings, self.now.changes) = (self.now.lasting.clone(), 0);
            self.at_rest = self.now.lasting.clone();
        }
    }

    /// In PostgreSQL, an error would undo the changes before it.
    pub(crate) fn fail(&mut self, error: &mut Error) {
        if self.status != Status::Error && self.now.changes > 0 && error.state != NOT_ROLLED_BACK {
            error.detail = Some(format!("Nothing is undone: {}.", committed(self.now.changes)));
        }
        match self.is_idle() {
            true => self.now.lasting = self.at_rest.clone(),
            false => self.status = Status::Error,
        }
    }

    /// Gives the command's tag. The transaction ends even if this fails.
    pub(crate) fn end(&mut self, commits: bool) -> Result<&'static str, Error> {
        let (commits, changes) = (commits && self.status != Status::Error, self.now.changes);
        if let Some((_, start)) =
            std::mem::take(&mut self.savepoints).into_iter().next().filter(|_| !commits)
        {
            self.now = start;
        }
        self.status = Status::Idle;
        self.rest();
        if commits { Ok("COMMIT") } else { check_nothing_to_undo(changes).map(|()| "ROLLBACK") }
    }

    pub(crate) fn check_is_open(&self, command: &str) -> Result<(), Error> {
        match self.is_idle() {
            true => {
                Err(Error::new("25P01", format!("{command} needs a transaction; run BEGIN first")))
            }
            false => Ok(()),
        }
    }

    pub(crate) fn save(&mut self, name: &str) -> Result<(), Error> {
        self.check_is_open("SAVEPOINT")?;
        if self.savepoints.len() > MAX_SAVEPOINTS || name.len() > MAX_NAME_BYTES {
            let limits = format!(
                "at most {MAX_SAVEPOINTS} savepoints, with names of at most {MAX_NAME_BYTES} bytes"
            );
            return Err(Error::new("54000", format!("a transaction has {limits}")));
        }
        self.savepoints.push((name.to_owned(), self.now.clone()));
        Ok(())
    }

    fn find(&self, command: &str, name: &str) -> Result<usize, Error> {
        self.check_is_open(command)?;
        let found = self.savepoints.iter().rposition(|(own, _)| own == name).filter(|at| *at > 0);
        found.ok_or_else(|| Error::new("3B001", format!("there is no savepoint {name:?}")))
    }

    pub(crate) fn release(&mut self, name: &str) -> Result<(), Error> {
        self.find("RELEASE", name).map(|at| self.savepoints.truncate(at))
    }

    pub(crate) fn roll_back_to(&mut self, name: &str) -> Result<(), Error> {
        let at = self.find("ROLLBACK TO", name)?;
        check_nothing_to_undo(self.now.changes - self.savepoints[at].1.changes)?;
        self.savepoints.truncate(at + 1);
        (self.now, self.status) = (self.savepoints[at].1.clone(), Status::Transaction);
        Ok(())
    }
}
