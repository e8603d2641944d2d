//! PostgreSQL's protocol, as a thin layer over the SQL service.
//!
//! This crate keeps what belongs to a connection, and answers the commands that change only that. Any other
//! statement goes to a worker, and its rows come back as the messages that the client gets. Of those it reads only
//! tokens: it counts the rows of an `INSERT … VALUES`, and turns `COPY … TO` and `CREATE INDEX` into queries.
//!
//! | Module | Job |
//! | --- | --- |
//! | `listener`, `socket`, `login` | Connections, whole messages, TLS and SCRAM |
//! | `connection`, `extended` | What each message does |
//! | `lexer`, `command`, `copy_command` | Splits a query into statements, and tells what each is |
//! | `execute`, `rows`, `copy`, `cursors`, `inserts` | Runs them |
//! | `statement`, `transaction`, `room`, `cancel` | What is kept between messages |
//!
//! `pgwire` encodes and decodes the messages. Its server is not used: that has its own SCRAM, reads a message of up
//! to a gigabyte, and encodes each row in this process.

mod cancel;
mod command;
mod connection;
mod copy;
mod copy_command;
mod cursors;
mod error;
mod execute;
mod extended;
mod inserts;
mod lexer;
mod listener;
mod login;
mod room;
mod rows;
mod socket;
mod statement;
mod transaction;

pub use listener::Postgres;
