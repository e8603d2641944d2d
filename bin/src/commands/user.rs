//! `stoa user`.

use std::io::{self, BufRead, IsTerminal, Read};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use serde_json::{Value, json};
use ureq::http::Method;

use super::Options;
use crate::client::Client;
use crate::output::{self, cell};

/// More than the server takes, so that it gives the refusal.
const MAX_LINE_BYTES: u64 = 4096;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Create a user. The password comes from standard input
    #[command(
        after_help = "Example:\n  stoa user create ana < password.txt\n  stoa acl add ana read --topic orders --group billing"
    )]
    Create {
        name: String,
        /// May do everything in the view. The default view's admins also manage views
        #[arg(long)]
        admin: bool,
        /// For a user who logs in to Kafka's ports only with a certificate
        #[arg(long, conflicts_with = "admin")]
        no_password: bool,
    },
    /// List the users and their S3 access keys
    List,
    /// Change a password. The new one comes from standard input
    Password { name: String },
    /// Delete a user, with their access keys and ACLs
    Delete { name: String },
    /// Make and revoke access keys for the S3 port
    #[command(subcommand)]
    Key(Key),
}

#[derive(Subcommand)]
pub(crate) enum Key {
    /// Make a key. Its secret is shown only now
    Create { name: String },
    /// End a key at once
    Revoke { name: String, access_key: String },
}

fn new_password() -> Result<String> {
    if io::stdin().is_terminal() {
        let password = rpassword::prompt_password("New password: ")?;
        ensure!(password == rpassword::prompt_password("Once more: ")?, "the two passwords differ");
        return Ok(password);
    }
    let line = io::stdin().lock().take(MAX_LINE_BYTES).lines().next().transpose()?;
    line.context("give the password on standard input")
}

pub(crate) fn run(client: &Client, Options { command, output }: Options<Command>) -> Result<()> {
    match command {
        Command::Create { name, admin, no_password } => {
            let password = (!no_password).then(new_password).transpose()?;
            let body = json!({ "name": name, "password": password, "admin": admin });
            output.print(&client.call(Method::POST, &["users"], &body)?, |_| {
                format!("Created user {name}")
            })
        }
        Command::List => output.print(&client.get(&["users"])?, |users| {
            output::list(users, &["name", "admin", "access_keys"])
        }),
        Command::Password { name } => {
            let body = json!({ "password": new_password()? });
            output.print(&client.call(Method::PATCH, &["users", &name], &body)?, |_| {
                format!("Changed the password of {name}")
            })
        }
        Command::Delete { name } => {
            output.print(&client.delete(&["users", &name])?, |_| format!("Deleted user {name}"))
        }
        Command::Key(Key::Create { name }) => output.print(
            &client.call(Method::POST, &["users", &name, "keys"], &Value::Null)?,
            |key| {
                format!(
                    "AWS_ACCESS_KEY_ID={}\nAWS_SECRET_ACCESS_KEY={}",
                    cell(&key["access_key"]),
                    cell(&key["secret_key"])
                )
            },
        ),
        Command::Key(Key::Revoke { name, access_key }) => output
            .print(&client.delete(&["users", &name, "keys", &access_key])?, |_| {
                format!("Revoked {access_key}")
            }),
    }
}
