//! `stoa acl`.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use stoa_engine::access::CLUSTER_NAME;
use ureq::http::Method;

use super::Options;
use crate::client::Client;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  stoa acl add ana read --topic orders --group billing     # consume, query and download
  stoa acl add shop write --topic shop. --prefixed
  stoa acl add ana create,write,read --table scratch. --prefixed";

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Allow or deny each operation on each resource
    #[command(after_help = EXAMPLES)]
    Add(Rules),
    /// List the ACLs
    List,
    /// Remove what `add` added with the same arguments
    Remove(Rules),
}

#[derive(Args)]
pub(crate) struct Rules {
    /// A user's name, or '*' for all
    #[arg(value_name = "USER")]
    grantee: String,
    /// read, write, create, delete, alter, describe, describe-configs, alter-configs or all
    #[arg(value_delimiter = ',', required = true)]
    operations: Vec<String>,
    #[command(flatten)]
    resources: Resources,
    /// The names are prefixes
    #[arg(long)]
    prefixed: bool,
    /// Only from this address
    #[arg(long, value_name = "IP")]
    host: Option<String>,
    /// A denial beats any allowance
    #[arg(long)]
    deny: bool,
}

#[derive(Args)]
#[group(required = true, multiple = true)]
struct Resources {
    /// A topic, or '*' for all
    #[arg(long, value_name = "NAME")]
    topic: Vec<String>,
    /// A consumer group
    #[arg(long, value_name = "NAME")]
    group: Vec<String>,
    /// An ordinary table
    #[arg(long, value_name = "SCHEMA.TABLE")]
    table: Vec<String>,
    /// A subject of the schema registry. Without a rule, TOPIC-value and TOPIC-key follow their topic
    #[arg(long, value_name = "NAME")]
    subject: Vec<String>,
    /// A producer's transactional.id
    #[arg(long, value_name = "NAME")]
    transactional_id: Vec<String>,
    /// The view as a whole
    #[arg(long)]
    cluster: bool,
}

impl Rules {
    fn body(self) -> Value {
        let Resources { topic, group, table, subject, transactional_id, cluster } = self.resources;
        let cluster = Vec::from_iter(cluster.then(|| CLUSTER_NAME.to_owned()));
        let kinds = [
            ("topic", topic),
            ("group", group),
            ("table", table),
            ("subject", subject),
            ("transactional-id", transactional_id),
            ("cluster", cluster),
        ];
        let mut rules = Vec::new();
        for (resource, name) in
            kinds.iter().flat_map(|(kind, names)| names.iter().map(move |name| (kind, name)))
        {
            rules.extend(self.operations.iter().map(|operation| {
                json!({
                    "user": self.grantee, "resource": resource, "name": name, "prefixed": self.prefixed,
                    "host": self.host, "operation": operation, "deny": self.deny,
                })
            }));
        }
        rules.into()
    }
}

pub(crate) fn run(client: &Client, Options { command, output }: Options<Command>) -> Result<()> {
    let rules = match command {
        Command::Add(rules) => client.call(Method::POST, &["acls"], &rules.body())?,
        Command::List => client.get(&["acls"])?,
        Command::Remove(rules) => {
            let removed = client.call(Method::POST, &["acls", "remove"], &rules.body())?;
            ensure!(removed != json!([]), "there is no such ACL; see `stoa acl list`");
            removed
        }
    };
    output.print(&rules, |rules| {
        output::list(rules, &["user", "operation", "resource", "name", "prefixed", "host", "deny"])
    })
}
