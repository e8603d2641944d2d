//! What PostgreSQL's port needs of the SQL service. It is for `stoa-postgres` alone, and may change with it.
//!
//! The port keeps each connection's state. A worker reads the statements and the values, and writes the rows.
//!
//! | Module | Job |
//! | --- | --- |
//! | `request` | What the port asks for, and what it is told |
//! | `types`, `settings` | PostgreSQL's types, and what `SET` and `SHOW` know |
//! | `values`, `text`, `binary`, `json`, `rows` | From Arrow to PostgreSQL's formats |
//! | `literals`, `binary_input`, `copy_input` | From those to Arrow |

mod binary;
pub(crate) mod binary_input;
pub(crate) mod copy_input;
pub(crate) mod identifiers;
mod json;
pub(crate) mod literals;
pub(crate) mod request;
pub(crate) mod rows;
pub(crate) mod settings;
mod text;
pub(crate) mod types;
pub(crate) mod values;

pub use copy_input::unescaped;
pub use request::{
    Action, Assignment, Client, Column, CopyFormat, CopyOptions, Ending, Layout, Parameter, Request,
};
pub use settings::Settings;

pub use crate::server::answer::{Answer, Reply};
