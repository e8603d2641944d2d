//! SQL over Stoa's engine: DataFusion on pinned snapshots, and Arrow Flight SQL.
//!
//! DataFusion cannot be interrupted, and counts only a part of its memory. So a statement runs in a
//! *worker*, a process that can be killed, and the server never so much as parses it.
//!
//! | Module | Runs in | Job |
//! | --- | --- | --- |
//! | `server`, `flight` | The server | Rights, snapshots, commits and limits |
//! | `messages` | Both | What they say to each other |
//! | `worker` | A worker | Plans and runs a statement, and encodes its rows |
//! | `dialect` | A worker | What Stoa's SQL adds to DataFusion's, or corrects |
//! | `postgres` | Both | PostgreSQL's types, formats and settings, for its port |
//! | `load` | A worker | Reads CSV, JSON Lines and Parquet |

#[doc(hidden)]
pub mod cells;
mod change;
mod columns;
mod compat;
mod dialect;
mod encoding;
mod error;
mod flight;
mod floats;
mod load;
mod messages;
#[doc(hidden)]
pub mod postgres;
mod server;
mod session;
mod tokens;
mod walk;
mod worker;

pub use columns::{parse_columns, parse_expanded_columns, parse_table_name};
pub use compat::{QueryThreads, Results};
pub use encoding::Format;
pub use error::SqlError;
pub use flight::flight_service;
pub use load::options::LoadOptions;
pub use server::output::Output;
pub use server::running::RunningQuery;
pub use server::service::{Loaded, Sql, SqlOptions};
pub use session::Session;
pub use tokens::split_statements;
pub use worker::run_worker;
